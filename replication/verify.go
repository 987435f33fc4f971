package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/trigger"
)

const (
	defaultVerifyLimit = 20
	// settlePatience is how long a table gets to come into a state in which it can be compared.
	settlePatience = 5 * time.Second
	// repairRounds bounds the repairs of one table. One may not be enough: the source's changes can get in its way, and
	// in a table without a key SQLite removes a row that holds 0 along with one that holds -0.
	repairRounds = 3
)

// VerifyOptions says what Verify does. The zero value compares all of the target's tables, and changes nothing.
type VerifyOptions struct {
	// Tables holds names and globs.
	Tables []string
	// Repair rewrites the rows that differ, and then compares again.
	Repair bool
	// Limit is the number of differing rows to name for each table. The default is 20; a negative one names none.
	Limit int
}

// VerifyReport is what Verify found in one target.
type VerifyReport struct {
	Source string `json:"source"`
	Target string `json:"target"`
	// Tables lists those that could be compared.
	Tables []TableVerification `json:"tables"`
}

// Remaining is the number of rows that differ, after any repair.
func (r VerifyReport) Remaining() (rows int64) {
	for _, table := range r.Tables {
		rows += table.Remaining
	}
	return rows
}

// TableVerification is what Verify found in one table. All but Remaining is from before any repair.
type TableVerification struct {
	Table engine.Name `json:"table"`
	Copy  engine.Name `json:"copy"`
	// Replicating is false of a copy that is the user's, where a difference may be a write of theirs.
	Replicating bool `json:"replicating"`

	// Rows is the number of the source's rows that were compared.
	Rows int64 `json:"rows"`
	// Pending is the number of keys that were not, because replication has yet to rewrite their rows. Without a key,
	// it is the number of rows that changed during the comparison.
	Pending int64 `json:"pending"`

	Missing   int64 `json:"missing"`
	Extra     int64 `json:"extra"`
	Different int64 `json:"different"`
	// Remaining is the sum of those three, or after a repair of what a new comparison found.
	Remaining int64 `json:"remaining"`

	// Differences names the first of them, in order of key.
	Differences []Difference `json:"differences"`
}

// DifferenceKind says how a row of a copy is wrong.
type DifferenceKind string

// The kinds. In a table without a key, a changed row is one that is missing and one that is extra.
const (
	MissingRow   DifferenceKind = "missing"
	ExtraRow     DifferenceKind = "extra"
	DifferentRow DifferenceKind = "different"
)

// Difference is a wrong row. Columns have their names in the copy, and values the form that they have there.
type Difference struct {
	Kind DifferenceKind `json:"kind"`
	// Key names the row, like id=1841. Without a key it has all columns.
	Key string `json:"key"`
	// Count is the number of such rows, which is 1 unless they are doubled.
	Count   int64              `json:"count"`
	Columns []ColumnDifference `json:"columns,omitempty"`

	key []engine.Value
}

// ColumnDifference is a wrong value, spelt for people: text is quoted, and long values are cut to where they differ.
type ColumnDifference struct {
	Column string `json:"column"`
	Source string `json:"source"`
	Target string `json:"target"`
}

// Verify is Target.Verify for all targets. A named table need be in only one of them.
func (r *Replicator) Verify(ctx context.Context, options VerifyOptions) ([]VerifyReport, error) {
	targets := r.Targets()
	reports := make([]VerifyReport, len(targets))
	turns := make(chan struct{}, mostSnapshots)
	err := r.control(func(t *Target) error {
		turns <- struct{}{}
		defer func() { <-turns }()
		report, err := t.Verify(ctx, options)
		if i := slices.Index(targets, t); i >= 0 {
			reports[i] = report
		}
		return err
	})
	return reports, err
}

// Verify compares copies with their source, through the rules that they were made with. The source may be written to
// and replication may run: rows whose changes are on their way are left out, and no writer is held up. A copy that
// the target has no record of is compared through the configured rules.
//
// Differences are in the report, and are no error. The error joins those of the tables that could not be compared.
func (t *Target) Verify(ctx context.Context, options VerifyOptions) (VerifyReport, error) {
	report := VerifyReport{Target: t.Label(), Tables: []TableVerification{}}
	sink := t.sink
	if plain, ok := sink.(*plainSink); ok {
		sink = plain.Sink
	}
	readable, ok := sink.(engine.Source)
	if !ok {
		return report, fmt.Errorf("the sink %T cannot be verified: it must be an engine.Source, so that its rows can be read back", sink)
	}
	s, st, err := t.open(ctx)
	if err != nil {
		return report, err
	}
	report.Source, report.Target = s.source.Label, t.Label()
	records, err := t.verifiable(ctx, s, st, options.Tables)
	if err != nil {
		return report, err
	}

	options.Limit = max(cmp.Or(options.Limit, defaultVerifyLimit), 0)
	v := verifier{
		Target: t, store: s, state: st, readable: readable, options: options, seed: maphash.MakeSeed(),
		rewrote: new(bool), spare: new(spareVantage),
	}
	defer v.spare.drop()
	results, failures := v.verifyAll(ctx, records)
	for _, result := range results {
		if result != nil {
			report.Tables = append(report.Tables, *result)
		}
	}
	return report, cmp.Or(ctx.Err(), errors.Join(failures...))
}

// verifiable picks the tables to compare, parents first. One that has no record gets one with only its name.
func (t *Target) verifiable(ctx context.Context, s *store, st *state, patterns []string) ([]*record, error) {
	if err := t.checkLineage(ctx, st); err != nil {
		return nil, err
	}
	c, err := t.list(ctx, s, st, t.log(st))
	if err != nil {
		return nil, err
	}
	records := st.where(func(r *record) bool {
		return !r.released() || !slices.ContainsFunc(st.own, func(o *record) bool { return o.Source.Name == r.Source.Name && !o.released() })
	})
	for _, name := range c.names {
		recorded := c.underWay[name] != nil || slices.ContainsFunc(st.own, func(r *record) bool { return r.Source.Name == name })
		if !recorded && (len(st.own) == 0 || len(patterns) > 0 || len(t.config.Tables) > 0) {
			records = append(records, &record{Source: &engine.Table{Name: name}, Chosen: name})
		}
	}
	if c.missing == nil && slices.ContainsFunc(records, func(r *record) bool { return r.Design == nil }) {
		// A mistyped name in the settings would leave a filter off, and a repair would then copy what it keeps out.
		if _, err := t.choose(ctx, s, st, t.log(st)); err != nil {
			return nil, err
		}
	}
	if len(patterns) == 0 {
		if patterns = t.config.Tables; c.missing != nil {
			return nil, errors.Join(c.missing...)
		}
	}
	if records, err = named(s, records, patterns); err != nil {
		return nil, err
	}
	slices.SortStableFunc(records, func(a, b *record) int { return cmp.Compare(a.Depth, b.Depth) })
	return records, nil
}

// verifier verifies the tables of one target.
type verifier struct {
	*Target
	store    *store
	state    *state
	readable engine.Source
	options  VerifyOptions
	seed     maphash.Seed
	// rewrote is set by each repair that commits.
	rewrote *bool
	spare   *spareVantage
}

// verifyAll gives each table's result and error. Where foreign keys stay in force, one table's repair may have to wait
// for another's, so those that failed are tried again for as long as any gets on.
func (v verifier) verifyAll(ctx context.Context, records []*record) ([]*TableVerification, []error) {
	results, failures := make([]*TableVerification, len(records)), make([]error, len(records))
	for pass := 0; pass == 0 || *v.rewrote && pass <= len(records); pass++ {
		*v.rewrote = false
		for i, r := range records {
			if ctx.Err() != nil || pass > 0 && (failures[i] == nil || results[i] == nil) {
				continue
			}
			result, err := v.verify(ctx, r)
			if results[i] = cmp.Or(results[i], result); result != nil {
				results[i].Remaining = result.Remaining
			}
			failures[i] = v.store.tableError(r.Source.Name, err)
		}
	}
	return results, failures
}

// verify compares a table, and repairs it if that is asked for. It may have a result as well as an error.
func (v verifier) verify(ctx context.Context, r *record) (first *TableVerification, err error) {
	if r.Design == nil || r.released() {
		if r, err = v.mapPresent(ctx, r); err != nil {
			return nil, err
		}
	}
	for round := 0; ; round++ {
		repair := v.options.Repair && round < repairRounds
		result, err := v.compareSettled(ctx, r, repair)
		if first = cmp.Or(first, result); err != nil {
			return first, err
		}
		if first.Remaining = result.Remaining; !repair || result.Remaining == 0 {
			return first, nil
		}
	}
}

// mapPresent works out the mapping of a copy that no replication follows, unless its record has one with the columns
// that the source has now.
func (v verifier) mapPresent(ctx context.Context, r *record) (*record, error) {
	tables, err := describe(ctx, v.relay.source, []engine.Name{r.Source.Name})
	if err != nil || tables[0] == nil {
		return nil, fmt.Errorf("source: %w", cmp.Or(err, engine.ErrNotFound))
	}
	table := tables[0]
	if r.Design != nil && slices.Equal(engine.Names(table.Columns), engine.Names(r.Source.Columns)) {
		return r, nil
	}
	config, err := v.config.PerTable.of(table.Dialect, r.Chosen)
	if err != nil {
		return nil, err
	}
	rules := config.Rules
	if stored := r.mapping; stored.Design != nil {
		if err := stored.bind(rules); err != nil {
			return nil, err
		}
		rules = stored.Rules
	}
	m, err := mapper{source: v.relay.source, sink: v.store.destination}.mapTable(ctx, table, rules)
	if err != nil {
		return nil, err
	}
	return &record{mapping: *m, Chosen: r.Chosen}, v.refuseOthersRows(m)
}

// refuseOthersRows refuses a table whose rows are not all this source's to judge, and to repair.
func (v verifier) refuseOthersRows(m *mapping) error {
	name, ours := m.Design.Name, m.Design.Share
	if v.store.source.Place == v.store.info.Place && name == m.Source.Name {
		return errors.New("the source is its own target")
	}
	for _, holder := range v.state.all {
		switch theirs := holder.Design.Share; {
		case holder.Design.Name != name:
		case theirs != nil && ours == nil:
			return fmt.Errorf("the target's %s is shared among sources by its column %s; verify it with the rules that say which rows are this one's",
				name, theirs.Column)
		case holder.active() && (theirs == nil || *theirs == *ours): // only that replication's log could excuse rows
			return fmt.Errorf("the target's %s is being filled from %s by the replication %q; verify it with that source and name",
				name, holder.Source.Name, holder.Owner.Name)
		}
	}
	return nil
}

// log is the source's log, as this replication reads it.
func (v verifier) log() *trigger.Log { return v.Target.log(v.state) }

// unsettledError says that a table cannot be compared until replication has done something to it.
type unsettledError struct{ why string }

func (e unsettledError) Error() string {
	return "it cannot be compared yet: " + e.why + `; let "tablerelay replicate" catch up, and verify again`
}

var errAllPending = unsettledError{"all its rows are waiting to be copied again"}

// compareSettled compares a table, looking again after passing faults and while it is unsettled.
func (v verifier) compareSettled(ctx context.Context, r *record, repair bool) (result *TableVerification, err error) {
	patience := cmp.Or(v.config.Patience, defaultPatience)
	var backoff retry.Backoff
	var firstLook *comparison
	var earlier sighting
	for began := time.Now(); ; {
		var c *comparison
		err := retry.Do(ctx, patience, func() error {
			c = &comparison{verifier: v, rec: r, earlier: &earlier}
			err := c.run(ctx, repair)
			if c.result != nil && (result == nil || !repair) {
				result = c.result // a repair that is taken up again finds less
			}
			if errors.Is(err, engine.ErrRewritten) || errors.Is(err, engine.ErrSnapshotLost) {
				return engine.Passing(err)
			}
			return err
		})
		if firstLook == nil {
			firstLook, began = c, time.Now() // however long that one took, there is time for another
		}
		if !errors.As(err, new(unsettledError)) || c.rec.obstacle() != nil {
			return result, err
		}
		// A table that moves has not lost its log: it had only moved on between the two snapshots.
		moving := firstLook.since.Before(c.since)
		if waited := time.Since(began); waited > patience || waited > settlePatience && (!moving || !errors.Is(err, errLogGone)) {
			return result, err
		}
		if err := backoff.Wait(ctx); err != nil {
			return result, err
		}
	}
}
