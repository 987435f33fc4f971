package queue

import (
	"context"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

const (
	// One query reads up to this many entries, which spreads its cost over several packages.
	readRows = 4000
	// The payloads of a package, and of all that is read ahead, come to no more than this and one entry.
	readBytes = 16 << 20
	// Small payloads share allocations of this size.
	arenaBytes = 64 << 10
)

// reader reads a batch's entries in the order of their ids. It keeps no transaction open between reads: the batch's
// two snapshots pick the same entries in any later one.
type reader struct {
	topic Topic
	where string
	// Ids above scanned and up to last are yet to be read.
	scanned, last int64

	// A query covers a window of ids and not just a number of rows, or else each would scan the other table for
	// its first match all over again. The window widens across gaps; the limit narrows for large payloads.
	window int64
	limit  int

	ahead      []Entry
	aheadBytes int
	arena      []byte
}

func (s Subscriber) newReader(settings Settings, since Position, p progress) *reader {
	return &reader{
		topic: s.Topic, where: s.Topic.dialect().within(since, p.Until) + " AND " + s.takes(settings),
		scanned: p.After, last: p.Last, window: readRows, limit: min(settings.PackageSize, readRows),
	}
}

func (r *reader) exhausted() bool { return len(r.ahead) == 0 && r.scanned >= r.last }

func (r *reader) lacks(n int) bool {
	return len(r.ahead) < n && r.aheadBytes < readBytes && r.scanned < r.last
}

// take removes up to n entries from those that are read ahead.
func (r *reader) take(n int) []Entry {
	n = min(n, len(r.ahead))
	entries := r.ahead[:n:n]
	r.ahead = r.ahead[n:]
	for _, entry := range entries {
		r.aheadBytes -= len(entry.Payload)
	}
	return entries
}

// fill reads ahead until there are n entries, or their bytes are too many, or the batch ends.
func (r *reader) fill(ctx context.Context, tx engine.Tx, n int) error {
	for r.lacks(n) {
		if err := r.read(ctx, tx); err != nil {
			return err
		}
	}
	return nil
}

const selectEntries = `
	SELECT {id}, kind, payload, enqueued FROM (SELECT * FROM {table0} UNION ALL SELECT * FROM {table1}) entries
	WHERE {id} > {from} AND {id} <= {to} AND {where} ORDER BY {id} LIMIT {limit}`

func (r *reader) read(ctx context.Context, tx engine.Tx) error {
	to := r.scanned + min(r.window, r.last-r.scanned)
	query := r.topic.fill(selectEntries, sqltext.Vars{
		"from": number(r.scanned), "to": number(to), "where": r.where, "limit": number(int64(r.limit)),
	})
	// A new slice lets go of the entries that were handed over.
	r.ahead = append(make([]Entry, 0, len(r.ahead)+int(min(int64(r.limit), to-r.scanned))), r.ahead...)
	var rows, kept int
	var kind string
	err := tx.Query(ctx, func(row []engine.Value) error {
		if rows++; r.aheadBytes >= readBytes {
			return nil
		}
		if kind != string(row[1].Bytes()) {
			kind = text(row[1])
		}
		entry := Entry{ID: row[0].Int(), Kind: kind, Payload: r.keep(row[2].Bytes()), Enqueued: time.UnixMicro(row[3].Int())}
		r.ahead, r.aheadBytes, r.scanned = append(r.ahead, entry), r.aheadBytes+len(entry.Payload), entry.ID
		kept++
		return nil
	}, r.topic.buffer().dialect().briefly(r.topic.dialect().ordered(query)))
	if err != nil {
		return err
	}
	if kept == rows && rows < r.limit {
		r.scanned = to
	}
	switch {
	case rows == 0:
		r.window = min(2*r.window, r.last)
	case r.aheadBytes >= readBytes:
		r.window, r.limit = readRows, kept
	default:
		r.window, r.limit = readRows, min(2*r.limit, readRows)
	}
	return nil
}

// keep copies a payload.
func (r *reader) keep(payload []byte) []byte {
	if len(payload) > cap(r.arena)-len(r.arena) || r.arena == nil {
		r.arena = make([]byte, 0, max(len(payload), min(2*cap(r.arena), arenaBytes)))
	}
	start := len(r.arena)
	r.arena = append(r.arena, payload...)
	return r.arena[start:len(r.arena):len(r.arena)]
}
