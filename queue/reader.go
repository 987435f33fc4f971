package queue

import (
	"context"
	"slices"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

const (
	// One query reads up to this many entries, which spreads its cost over several packages.
	readRows = 4000
	// The payloads of one read, and of one package, come to no more than this and one entry.
	readBytes = 8 << 20
	// Small payloads share allocations of up to this size.
	arenaBytes = 64 << 10
)

// scanner reads a batch's entries in the order of their ids. It needs no one transaction: the batch's two snapshots
// pick the same entries in any later one.
type scanner struct {
	topic Topic
	where string
	// Ids above scanned and up to last are yet to be read.
	scanned, last int64

	// A query covers a window of ids and not just a number of rows, or else each would scan the other table for
	// its first match all over again. The window widens across gaps; the limit narrows for large payloads.
	window int64
	limit  int

	arena []byte
}

func (s Subscriber) newScanner(settings Settings, since Position, p progress) *scanner {
	return &scanner{
		topic: s.Topic, where: s.Topic.dialect().within(since, p.Until) + " AND " + s.takes(settings),
		scanned: p.After, last: p.Last, window: readRows, limit: min(settings.PackageSize, readRows),
	}
}

func (s *scanner) ended() bool { return s.scanned >= s.last }

const selectEntries = `
	SELECT {id}, kind, payload, enqueued FROM (SELECT * FROM {table0} UNION ALL SELECT * FROM {table1}) entries
	WHERE {id} > {from} AND {id} <= {to} AND {where} ORDER BY {id} LIMIT {limit}`

// read returns the entries of the next window, which may have none.
func (s *scanner) read(run func(each func([]engine.Value) error, query string) error) ([]Entry, error) {
	to := s.scanned + min(s.window, s.last-s.scanned)
	query := s.topic.fill(selectEntries, sqltext.Vars{
		"from": number(s.scanned), "to": number(to), "where": s.where, "limit": number(int64(s.limit)),
	})
	entries := make([]Entry, 0, min(int64(s.limit), to-s.scanned))
	var bytes int
	var kind string
	err := run(func(row []engine.Value) error {
		if bytes >= readBytes {
			return nil
		}
		if kind != string(row[1].Bytes()) {
			kind = text(row[1])
		}
		payload := s.keep(row[2].Bytes())
		entries = append(entries, Entry{ID: row[0].Int(), Kind: kind, Payload: payload, Enqueued: time.UnixMicro(row[3].Int())})
		bytes += len(payload)
		return nil
	}, s.topic.dialect().ordered(query))
	if err != nil {
		return nil, err
	}
	n := len(entries)
	if s.scanned = to; bytes >= readBytes || n == s.limit {
		s.scanned = entries[n-1].ID
	}
	switch {
	case n == 0:
		s.window = min(2*s.window, s.last)
	case bytes >= readBytes:
		s.window, s.limit = readRows, n
	default:
		s.window, s.limit = readRows, min(2*s.limit, readRows)
	}
	return entries, nil
}

// keep copies a payload.
func (s *scanner) keep(payload []byte) []byte {
	if len(payload) > cap(s.arena)-len(s.arena) || s.arena == nil {
		s.arena = make([]byte, 0, max(len(payload), min(2*cap(s.arena), arenaBytes)))
	}
	start := len(s.arena)
	s.arena = append(s.arena, payload...)
	return s.arena[start:len(s.arena):len(s.arena)]
}

// cut returns how many of the entries make a package of up to size, and whether that package is full.
func cut(entries []Entry, size int) (n int, full bool) {
	for bytes := 0; n < size && bytes < readBytes; n++ {
		if n == len(entries) {
			return n, false
		}
		bytes += len(entries[n].Payload)
	}
	return n, true
}

// reader keeps one read ahead of the handler, so that reading overlaps handling and the wait for each commit. Each
// read has a short transaction of its own; with a pool of one connection it merely takes its turn.
type reader struct {
	scanner *scanner // belongs to the pending read, while there is one
	pending chan reading
	ahead   []Entry
}

type reading struct {
	entries []Entry
	err     error
}

func newReader(ctx context.Context, s *scanner) *reader {
	r := &reader{scanner: s}
	r.readAhead(ctx)
	return r
}

func (r *reader) readAhead(ctx context.Context) {
	if r.pending = nil; r.scanner.ended() {
		return
	}
	pending := make(chan reading, 1)
	r.pending = pending
	go func() {
		entries, err := r.scanner.read(func(each func([]engine.Value) error, query string) error {
			return r.scanner.topic.queryAlone(ctx, engine.Read, each, query)
		})
		pending <- reading{entries, err}
	}()
}

// next returns the next package, and whether it is known to be the last. Only the last can be empty.
func (r *reader) next(ctx context.Context, size int) (entries []Entry, last bool, err error) {
	n, full := cut(r.ahead, size)
	for ; !full && r.pending != nil; n, full = cut(r.ahead, size) {
		read := <-r.pending
		if r.pending = nil; read.err != nil {
			return nil, false, read.err
		}
		if len(r.ahead) == 0 {
			r.ahead = read.entries
		} else {
			// Copying lets go of the entries that were handed over.
			r.ahead = slices.Concat(r.ahead, read.entries)
		}
		r.readAhead(ctx)
	}
	entries, r.ahead = r.ahead[:n:n], r.ahead[n:]
	return entries, len(r.ahead) == 0 && r.pending == nil, nil
}

// close waits for the pending read, which is short; to cancel it would cost the pool a connection.
func (r *reader) close() {
	if r.pending != nil {
		<-r.pending
		r.pending = nil
	}
}
