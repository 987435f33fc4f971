package replication

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/tablerelay/tablerelay/engine"
)

// consumerSeparator ends a replication's name in the name of one target's consumer.
const consumerSeparator = " -> "

// store is one replication's state in its target.
type store struct {
	*destination
	owner  owner
	source engine.Info
	parsed *parsedRecords
}

// parsedRecords has the records of the latest reading by their stored text, so that readings share those which have
// not changed. A thousand take 7 MB.
type parsedRecords = atomic.Pointer[map[string]*record]

// openStore identifies both ends. name is the replication's, or its consumer's.
func openStore(ctx context.Context, source engine.Source, sink engine.Sink, name string) (*store, error) {
	if source == nil || sink == nil {
		return nil, errors.New("a source and a sink are both required")
	}
	info, err := source.Info(ctx)
	if err != nil {
		return nil, fmt.Errorf("source: %w", err)
	}
	d, err := openDestination(ctx, sink)
	if err != nil {
		return nil, err
	}
	name, _, _ = strings.Cut(cmp.Or(name, DefaultName), consumerSeparator)
	return &store{destination: d, owner: owner{Source: info.ID, Name: name}, source: info, parsed: new(parsedRecords)}, nil
}

func (s *store) tableError(table engine.Name, err error) error {
	if err == nil {
		return nil
	}
	return &TableError{Table: table, Target: s.info.Label, Err: err}
}

// state is what a store held at one moment, or just after: records may be newer than the head's Revision.
type state struct {
	head head
	own  []*record // in order of name
	all  map[string]*record
}

func (s *store) head(ctx context.Context) (h head, err error) {
	text, err := s.checkpoint(ctx, s.owner.key())
	if err != nil {
		return h, err
	}
	err = decode(text, &h)
	return h, err
}

// read returns the present state. Given the previous one, it reads no record unless some have changed.
func (s *store) read(ctx context.Context, previous *state) (*state, error) {
	h, err := s.head(ctx)
	if err != nil {
		return nil, err
	}
	if previous != nil && previous.head.Revision == h.Revision {
		return &state{h, previous.own, previous.all}, nil
	}

	stored, err := s.Checkpoints(ctx, recordPrefix)
	if err != nil {
		return nil, err
	}
	st := &state{head: h, all: map[string]*record{}}
	known, parsed := *cmp.Or(s.parsed.Load(), new(map[string]*record)), map[string]*record{}
	for _, checkpoint := range stored {
		r := known[checkpoint.Value]
		if r == nil {
			r = new(record)
			if err := decode(checkpoint.Value, r); err != nil {
				return nil, err
			}
		}
		st.all[checkpoint.Key], parsed[checkpoint.Value] = r, r
		if s.owns(r) {
			st.own = append(st.own, r)
		}
	}
	s.parsed.Store(&parsed)
	slices.SortFunc(st.own, func(a, b *record) int { return cmp.Compare(a.Source.Name.String(), b.Source.Name.String()) })
	return st, nil
}

func (s *store) owns(r *record) bool {
	return r.Owner == s.owner || !r.active() && r.Owner.Name == s.owner.Name && r.Place == s.source.Place
}

// where lists the replication's records that meet a test.
func (st *state) where(test func(*record) bool) []*record {
	return slices.DeleteFunc(slices.Clone(st.own), func(r *record) bool { return !test(r) })
}

// rules gives the rules of each of the replication's tables.
func (st *state) rules() map[engine.Name]Rules {
	rules := map[engine.Name]Rules{}
	for _, r := range st.own {
		rules[r.Source.Name] = r.Rules
	}
	return rules
}

// decode reads a checkpoint. An absent one leaves the value as it is.
func decode(text string, value any) error {
	if text == "" {
		return nil
	}
	// The version is read by itself, since a newer format may not fit the value at all.
	if rest, ok := strings.CutPrefix(text, `{"format":`); ok {
		version, _ := strconv.Atoi(rest[:max(0, strings.IndexAny(rest, ",}"))])
		if err := engine.CheckFormat("the replication's state in the target", version); err != nil {
			return err
		}
	}
	if err := json.Unmarshal([]byte(text), value); err != nil {
		return fmt.Errorf("the replication's state in the target is damaged: %w", err)
	}
	return nil
}

// marks reads the marks of a load's finished chunks, by chunk number.
func marks(ctx context.Context, sink engine.Sink, l load) (map[int]mark, error) {
	stored, err := sink.Checkpoints(ctx, l.marksPrefix())
	if err != nil {
		return nil, err
	}
	found := make(map[int]mark, len(stored))
	for _, checkpoint := range stored {
		var chunk int
		var m mark
		if err := errors.Join(decode(strings.TrimPrefix(checkpoint.Key, l.marksPrefix()), &chunk), decode(checkpoint.Value, &m)); err != nil {
			return nil, err
		}
		found[chunk] = m
	}
	return found, nil
}

// edit is a change of state, made in a target transaction that holds the head.
type edit struct {
	writer
	head    head
	pending map[string]string
	changed bool
}

// edit holds the head for the rest of a transaction, and saves what work changes.
func (s *store) edit(ctx context.Context, w writer, work func(*edit) error) error {
	e := &edit{writer: w, pending: map[string]string{}}
	text, err := w.Hold(ctx, s.owner.key(), false)
	if err != nil {
		return err
	}
	if err := decode(text, &e.head); err != nil {
		return err
	}
	if err := work(e); err != nil {
		return err
	}
	e.head.Format = engine.FormatVersion
	if e.changed {
		e.head.Revision++
	}
	e.set(s.owner.key(), encode(e.head))
	var checkpoints []engine.Checkpoint
	for _, key := range slices.Sorted(maps.Keys(e.pending)) {
		checkpoints = append(checkpoints, engine.Checkpoint{Key: key, Value: e.pending[key]})
	}
	return w.Save(ctx, checkpoints...)
}

// update is edit in a durable transaction of its own.
func (s *store) update(ctx context.Context, work func(*edit) error) error {
	return s.write(ctx, engine.Write, func(w writer) error { return s.edit(ctx, w, work) })
}

// updateEach changes the latest state of each record, if it still exists.
func (s *store) updateEach(ctx context.Context, records []*record, change func(*edit, *record) error) error {
	return s.update(ctx, func(e *edit) error {
		latest, err := e.holdAll(ctx, records)
		if err != nil {
			return err
		}
		for _, r := range latest {
			if err := change(e, r); err != nil {
				return s.tableError(r.Source.Name, err)
			}
			e.put(r)
		}
		return nil
	})
}

// hold locks a record against chunks that are about to commit, and returns its latest state, or nil.
func (e *edit) hold(ctx context.Context, key string) (*record, error) {
	text, err := e.Hold(ctx, key, false)
	if err != nil || text == "" {
		return nil, err
	}
	r := new(record)
	return r, decode(text, r)
}

// holdAll is hold for those of some records that still exist. The head's lock keeps them all as they are, and only a
// table that is loading has chunks to fence out; a lock each for thousands would fill PostgreSQL's table of locks.
func (e *edit) holdAll(ctx context.Context, records []*record) ([]*record, error) {
	prefix := recordPrefix
	if len(records) == 1 {
		prefix = records[0].key()
	}
	stored, err := e.Checkpoints(ctx, prefix)
	if err != nil {
		return nil, err
	}
	texts := make(map[string]string, len(stored))
	for _, checkpoint := range stored {
		texts[checkpoint.Key] = checkpoint.Value
	}
	var latest []*record
	for _, known := range records {
		text, found := texts[known.key()]
		if !found {
			continue
		}
		r := new(record)
		if err = decode(text, r); err == nil && r.Phase == phaseLoading {
			_, err = e.Hold(ctx, known.key(), false)
		}
		if err != nil {
			return nil, err
		}
		latest = append(latest, r)
	}
	return latest, nil
}

func (e *edit) put(r *record) {
	r.Format = engine.FormatVersion
	e.set(r.key(), encode(r))
	e.changed = true
}

// set stores a checkpoint, or removes it if the value is empty.
func (e *edit) set(key, value string) { e.pending[key] = value }

// forget removes a load's plan and marks.
func (e *edit) forget(l load) {
	if l.Chunks == 0 {
		return
	}
	e.set(l.planKey(), "")
	for chunk := range l.Chunks {
		e.set(l.markKey(chunk), "")
	}
}

// abandon throws away what an unfinished load has left, apart from its rows in the target itself.
func (e *edit) abandon(ctx context.Context, l load) error {
	e.forget(l)
	if !l.staged() {
		return nil
	}
	return e.Drop(ctx, l.Stage)
}
