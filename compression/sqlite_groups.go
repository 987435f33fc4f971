package compression

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// SQLite decides which rows belong together, by its collations. Their age and their sums are worked out here,
// because it reads only some timestamps and adds decimals in binary.
const sqliteGroups = `
SELECT dense_rank() OVER (ORDER BY {dimensions}), {place literal}, {marked}, +{stamp}, {bare dimensions}, {bare figures}
FROM {table} t WHERE {slice} ORDER BY {dimensions}`

// group is the old rows that have one combination of dimensions.
type group struct {
	dimensions []engine.Value
	sums       []sum
	stamp      engine.Value // the latest, as it is stored
	latest     time.Time
	rows       int64
	unmarked   bool     // some row lacks the fixed audit values
	places     []string // kept only if asked for, since a whole table's would not fit in memory
}

func (g *group) String() string {
	return "(" + sqltext.Join(g.dimensions, ",", engine.Value.String) + ")"
}

// void reports whether the group leaves no row.
func (f *sqliteFolder) void(g *group) bool {
	return !f.KeepZeros && !slices.ContainsFunc(g.sums, func(s sum) bool { return s.total.Sign() != 0 })
}

// settled reports whether the group is already as folding would leave it.
func (f *sqliteFolder) settled(g *group) bool { return g.rows == 1 && !g.unmarked && !f.void(g) }

func (f *sqliteFolder) age(place, stamp engine.Value) (at time.Time, old bool, err error) {
	if stamp.IsNull() {
		return at, false, nil
	}
	if at, err = instant(stamp, f.TimeUnit, f.Location); err != nil {
		return at, false, f.rowError(place, f.Timestamp, err)
	}
	return at, at.Before(f.cutoff), nil
}

func (f *sqliteFolder) rowError(place engine.Value, column string, err error) error {
	key := sqltext.Join(sqlitePlace(f.table), ",", func(name string) string { return name })
	return &engine.RowError{Key: key + "=" + place.String(), Column: column, Err: err}
}

// groups streams the groups of the old rows in a slice. each must not use the transaction.
func (f *sqliteFolder) groups(ctx context.Context, tx engine.Tx, slice string, withPlaces bool, each func(*group) error,
) error {
	var g *group
	var rank int64
	err := tx.Query(ctx, func(row []engine.Value) error {
		place, marked, stamp := row[1], row[2].Bool(), row[3]
		dimensions, figures := row[4:4+len(f.Dimensions)], row[4+len(f.Dimensions):]
		at, old, err := f.age(place, stamp)
		if !old {
			return err
		}
		if row[0].Int() != rank {
			if g != nil {
				if err := each(g); err != nil {
					return err
				}
			}
			rank, g = row[0].Int(), &group{dimensions: cloned(dimensions), sums: make([]sum, len(figures))}
		}
		if g.rows++; g.rows == 1 || at.After(g.latest) {
			g.stamp, g.latest = stamp.Clone(), at
		}
		g.unmarked = g.unmarked || !marked
		if withPlaces {
			g.places = append(g.places, place.String())
		}
		for i, figure := range figures {
			if err := g.sums[i].add(figure); err != nil {
				return f.rowError(place, f.KeyFigures[i], err)
			}
		}
		return nil
	}, fill(sqliteGroups, f.vars, sqltext.Vars{"slice": slice}))
	if err != nil || g == nil {
		return err
	}
	return each(g)
}

// foldedRow gives the values of a group's row, for the columns that are inserted and not fixed.
func (f *sqliteFolder) foldedRow(g *group) (row []engine.Value, err error) {
	for _, name := range f.computed {
		value := g.stamp
		if i := slices.Index(f.Dimensions, name); i >= 0 {
			value = g.dimensions[i]
		} else if i := slices.Index(f.KeyFigures, name); i >= 0 {
			if value, err = g.sums[i].value(f.table.Column(name)); err != nil {
				return nil, fmt.Errorf("group %s: %w", g, err)
			}
		}
		row = append(row, value)
	}
	return row, nil
}

func (f *sqliteFolder) predict(ctx context.Context) (predicted change, err error) {
	err = transact(ctx, f.db, engine.Read, func(tx engine.Tx) error {
		predicted = change{}
		return f.groups(ctx, tx, "1", false, func(g *group) error {
			if f.settled(g) {
				return nil
			}
			predicted.removed += g.rows
			if f.void(g) {
				return nil
			}
			predicted.added++
			_, err := f.foldedRow(g)
			return err
		})
	})
	return predicted, err
}
