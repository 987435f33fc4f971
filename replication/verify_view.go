package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/queue"
)

// comparison is one look at a table and its copy.
//
// The copy is read at one snapshot, which also gives its position, and the source at a later one. The rows whose keys
// were logged between the two are excused. That hides nothing, because those are the rows that the next batch
// replaces; all others must be equal.
type comparison struct {
	verifier
	rec *record
	// since is the copy's position, and until the source's.
	since, until queue.Position
	// earlier is kept from look to look, for bracket.
	earlier *sighting

	source, copy side
	// key has the places of the key among the columns of either side: all of them, if the table has none.
	key []int
	// into is the table that repairs are written to.
	into *engine.Table
	// hasher is local, unless the servers can do the work.
	hasher hasher
	local  localHasher

	result *TableVerification
}

// side is the source or the copy at one snapshot.
type side struct {
	db       engine.Source
	snapshot engine.Snapshot
	// blocking says that a reader keeps writers out. Once turn is set, it reads by glances and not at the snapshot.
	blocking bool
	turn     *semaphore.Weighted
	table    *engine.Table
	// sel has the columns that are compared, in the same order on both sides.
	sel     engine.Selection
	chunks  []engine.Range
	excused keyHashes
	// probe is the same for two PostgreSQL servers that hash alike.
	probe, encoding string
}

func (c *comparison) run(ctx context.Context, repair bool) error {
	suspects := newPiles()
	defer suspects.close()
	var compared int64
	err := c.pinned(ctx, func() (err error) {
		c.loosen()
		compared, err = c.findSuspects(ctx, suspects)
		return err
	})
	if err != nil || c.result != nil {
		return err
	}
	if suspects.size() > 0 {
		c.spare.drop() // a repair must be seen by the next look
	}
	j := judge{comparison: c, repair: repair, found: c.outcome(compared, int64(len(c.source.excused)))}
	return j.judgeAll(ctx, suspects)
}

// outcome is a result without differences.
func (c *comparison) outcome(rows, pending int64) TableVerification {
	return TableVerification{
		Table: c.rec.Source.Name, Copy: c.rec.Design.Name, Replicating: c.rec.active(),
		Rows: rows, Pending: pending, Differences: []Difference{},
	}
}

// pinned calls read with both sides at their snapshots, and their pending keys excused. If there are no keys to
// excuse the changes by, bracket gives the result instead.
func (c *comparison) pinned(ctx context.Context, read func() error) (err error) {
	c.source.db, c.copy.db = c.relay.source, c.readable
	c.source.blocking, c.copy.blocking = blocksWriters(c.source.db, c.store.source), blocksWriters(c.copy.db, c.store.info)
	v, secondHand, err := c.takeVantage(ctx)
	if err != nil {
		return err
	}
	c.source.snapshot, c.copy.snapshot = v.source, v.copy
	var passOn bool
	defer func() {
		if passOn {
			c.spare.vantage = v
		} else {
			v.close()
		}
		if err != nil && secondHand {
			err = engine.Passing(err) // the table may have been altered since, and gets a vantage of its own
		}
	}()

	if err := c.copy.look(ctx, func(tx engine.Tx) error { return c.readRecord(ctx, tx) }); err != nil {
		return fmt.Errorf("target: %w", err)
	}
	if err := c.align(ctx); err != nil {
		return err
	}
	switch err := c.excuse(ctx, v); {
	case errors.Is(err, errAllPending) && len(c.rec.Source.Key) == 0 && c.earlier != nil:
		v.releaseLog()
		return c.bracket(ctx)
	case err != nil:
		return err
	}
	v.doneWithLog()
	err = read()
	passOn = err == nil && !c.source.blocking && !c.copy.blocking
	return err
}

// bothSides works on the source and the copy at once.
func (c *comparison) bothSides(work func(*side) error) error {
	var onCopy errgroup.Group
	onCopy.Go(func() error { return work(&c.copy) })
	switch sourceErr, copyErr := work(&c.source), onCopy.Wait(); {
	case sourceErr != nil:
		return fmt.Errorf("source: %w", sourceErr)
	case copyErr != nil:
		return fmt.Errorf("target: %w", copyErr)
	}
	return nil
}

func (s *side) look(ctx context.Context, work func(engine.Tx) error) error {
	if s.turn != nil {
		return s.glance(ctx, work)
	}
	tx, err := s.snapshot.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	return work(tx)
}

// checkpointAt reads a checkpoint as of a transaction's snapshot, which a Sink cannot.
func checkpointAt(ctx context.Context, tx engine.Tx, key string, value any) error {
	row, err := engine.QueryRow(ctx, tx, sqltext.Fill(`SELECT value FROM {checkpoints} WHERE key = $1`,
		sqltext.Vars{"checkpoints": tx.Dialect().Own("checkpoints").SQL()}), key)
	if err != nil || row == nil {
		return err
	}
	return decode(row[0].String(), value)
}

// readRecord finds the table's record and position as they stand beside the copy's rows.
func (c *comparison) readRecord(ctx context.Context, tx engine.Tx) error {
	if c.rec.Phase == "" {
		return nil
	}
	var h head
	r := new(record)
	if err := cmp.Or(checkpointAt(ctx, tx, c.store.owner.key(), &h), checkpointAt(ctx, tx, c.rec.key(), r)); err != nil {
		return err
	}
	if r.Design == nil || !c.store.owns(r) {
		return errors.New("its copy was renamed or taken over meanwhile; verify again")
	}
	c.rec, c.since = r, r.since(&h)
	config, err := c.config.PerTable.of(r.Source.Dialect, r.Chosen)
	if err != nil {
		return err
	}
	return r.bind(config.Rules)
}

// settled fails unless the copy holds what the source held at its position.
func settled(r *record) error {
	switch {
	case r.Phase == "", r.released():
		return nil
	case !r.captured():
		return errors.New(`its load has not finished; run "tablerelay load"`)
	case r.Phase != phaseReplicating && r.Phase != phaseReady:
		return unsettledError{"it is being loaded"}
	case len(r.Attached) > 0:
		return unsettledError{"a new partition has yet to be copied"}
	}
	return nil
}

// align describes both tables as they are, and pairs their columns.
func (c *comparison) align(ctx context.Context) error {
	r := c.rec
	if err := settled(r); err != nil {
		return err
	}
	if r.active() {
		if err := c.source.look(ctx, func(tx engine.Tx) error { return refuseDrift(ctx, tx, r) }); err != nil {
			return err
		}
	}
	tables := map[*side]engine.Name{&c.source: r.Source.Name, &c.copy: r.Design.Name}
	if err := c.bothSides(func(s *side) error { return s.describe(ctx, tables[s]) }); err != nil {
		return err
	}
	c.source.table.Key, c.source.sel.Filter = r.Source.Key, r.Rules.Where

	into := *r.target()
	into.Columns, c.into = slices.Clone(into.Columns), &into
	var names []string
	for i, designed := range r.Design.Columns {
		held := c.copy.column(designed.Name)
		if held == nil {
			return fmt.Errorf("the target's %s has no column %s; add it again, or reload", r.Design.Name, designed.Name)
		}
		held.TargetType, into.Columns[i].Generated = designed.TargetType, held.Generated
		if held.Generated != "" && designed.Generated == "" && !slices.Contains(r.Design.Key, designed.Name) {
			continue // the user's own formula fills it
		}
		read := r.Reads[i]
		if read.Expression == "" {
			present := c.source.column(read.Name)
			if present == nil {
				return fmt.Errorf("the source no longer has its column %s", read.Name)
			}
			read = *present
		}
		c.source.sel.Columns, c.copy.sel.Columns = append(c.source.sel.Columns, read), append(c.copy.sel.Columns, *held)
		names = append(names, designed.Name)
	}
	key := r.Design.Key
	if len(key) == 0 {
		key = names
	}
	for _, name := range key {
		c.key = append(c.key, slices.Index(names, name))
	}
	if share := r.Design.Share; share != nil {
		c.copy.sel.Filter.SQL = engine.Quote(share.Column) + " = " + literal(c.copy.table.Dialect, engine.TextValue(share.Value))
	}
	return c.chooseHasher()
}

func refuseDrift(ctx context.Context, tx engine.Tx, r *record) error {
	drifts, err := findDrifts(ctx, tx, []*record{r})
	if slices.ContainsFunc(drifts, drifted.matters) {
		return unsettledError{cmp.Or(drifts[0].Reason, "its schema has changed")}
	}
	return err
}

func (s *side) describe(ctx context.Context, name engine.Name) error {
	return s.look(ctx, func(tx engine.Tx) error {
		tables, err := tx.DescribeAll(ctx, []engine.Name{name})
		if err != nil {
			return err
		}
		if s.table = tables[0]; s.table == nil {
			return fmt.Errorf("%s: %w", name, engine.ErrNotFound)
		}
		if tx.Dialect() != engine.Postgres {
			return nil
		}
		row, err := engine.QueryRow(ctx, tx, postgresProbe)
		if err == nil {
			s.probe, s.encoding = row[0].String(), row[1].String()
		}
		return err
	})
}

func (s *side) column(name string) *engine.Column {
	i := slices.IndexFunc(s.table.Columns, func(c engine.Column) bool { return strings.EqualFold(c.Name, name) })
	if exact := s.table.Column(name); exact != nil || i < 0 || s.table.Dialect != engine.SQLite {
		return exact
	}
	return &s.table.Columns[i]
}

// pick returns the items at the given places.
func pick[T any](items []T, places []int) []T {
	picked := make([]T, len(places))
	for i, place := range places {
		picked[i] = items[place]
	}
	return picked
}
