package dbtest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

// The judge shares no code with the product, not even its quoting, so that one fault cannot hide in both.

const rowsShown = 5

// ErrDiffer is in the error of a comparison that read both sides and found them different.
var ErrDiffer = errors.New("the rows differ")

// RequireEqual ends the test unless Compare finds no difference.
func RequireEqual(t testing.TB, source, target *DB, tables ...string) {
	t.Helper()
	require.NoError(t, Compare(context.Background(), source, target, tables...))
}

// RequireEqualQueries ends the test unless CompareQueries finds no difference.
func RequireEqualQueries(t testing.TB, source *DB, sourceQuery string, target *DB, targetQuery string) {
	t.Helper()
	require.NoError(t, CompareQueries(context.Background(), source, sourceQuery, target, targetQuery))
}

// Compare checks that tables hold the same rows, each as often, as their copies. Tables are named as in the source,
// unquoted: orders or sales.orders. None means all. Columns that only the target has are ignored.
//
// Within one engine values must be identical. From PostgreSQL to SQLite each must have the documented form; from
// SQLite to PostgreSQL it must mean the same in the type of the target's column.
func Compare(ctx context.Context, source, target *DB, tables ...string) error {
	chosen, err := source.choose(ctx, tables)
	if err != nil {
		return err
	}
	targetTables, err := target.tables(ctx)
	if err != nil {
		return err
	}
	var faults []error
	for _, original := range chosen {
		copied, err := original.copyAmong(targetTables, target.Dialect)
		if err == nil {
			err = compare(ctx, side{db: source, query: original.query(original.columns)},
				side{db: target, query: copied.query(original.columns)}, source.Dialect == engine.Postgres)
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("table %s: %w", original, err))
		}
	}
	return errors.Join(faults...)
}

// CompareQueries is Compare for the rows of two queries, in any order. Across engines values need only mean the same.
func CompareQueries(ctx context.Context, source *DB, sourceQuery string, target *DB, targetQuery string) error {
	return compare(ctx, side{db: source, query: sourceQuery}, side{db: target, query: targetQuery}, false)
}

// side is one of two sets of rows, with the form in which each column is compared.
type side struct {
	db    *DB
	query string
	forms []form
}

func (s side) each(ctx context.Context, visit func(row []byte)) error {
	var line []byte
	return s.db.read(ctx, s.query, func(row []cell) {
		line = line[:0]
		for i, value := range row {
			if s.forms != nil && value.class != null {
				value = s.forms[i](value)
			}
			line = append(value.appendTo(line), ' ')
		}
		visit(line)
	})
}

func compare(ctx context.Context, source, target side, documentedForm bool) error {
	sourceTypes, sourceErr := source.db.types(ctx, source.query)
	targetTypes, targetErr := target.db.types(ctx, target.query)
	if err := errors.Join(sourceErr, targetErr); err != nil {
		return err
	}
	if len(sourceTypes) != len(targetTypes) {
		return fmt.Errorf("%w: the source has %d columns and the target %d", ErrDiffer, len(sourceTypes), len(targetTypes))
	}
	if source.db.Dialect != target.db.Dialect {
		pg, lite, types := &source, &target, sourceTypes
		if target.db.Dialect == engine.Postgres {
			pg, lite, types = &target, &source, targetTypes
		}
		for _, typ := range types {
			fromPostgres, fromSQLite := typ.byMeaning()
			if documentedForm {
				fromPostgres, fromSQLite = typ.asDocumented()
			}
			pg.forms, lite.forms = append(pg.forms, fromPostgres), append(lite.forms, fromSQLite)
		}
	}
	return compareRows(ctx, source, target)
}

// compareRows keeps only digests, so that millions of rows fit, and reads again to show the rows that differ.
func compareRows(ctx context.Context, source, target side) error {
	type digest [16]byte
	digestOf := func(row []byte) digest {
		sum := sha256.Sum256(row)
		return digest(sum[:])
	}
	sides := []struct {
		side
		name string
		sign int32
	}{{source, "source", 1}, {target, "target", -1}}

	surplus := map[digest]int32{}
	for _, s := range sides {
		err := s.each(ctx, func(row []byte) {
			key := digestOf(row)
			if surplus[key] += s.sign; surplus[key] == 0 {
				delete(surplus, key)
			}
		})
		if err != nil {
			return fmt.Errorf("read the %s: %w", s.name, err)
		}
	}
	if len(surplus) == 0 {
		return nil
	}

	var report strings.Builder
	for _, s := range sides {
		unmatched := 0
		err := s.each(ctx, func(row []byte) {
			if key := digestOf(row); surplus[key]*s.sign > 0 {
				surplus[key] -= s.sign
				if unmatched++; unmatched <= rowsShown {
					fmt.Fprintf(&report, "\n  %s: %.600s", s.name, row)
				}
			}
		})
		if err != nil {
			return fmt.Errorf("%w; read the %s again: %w", ErrDiffer, s.name, err)
		}
		fmt.Fprintf(&report, "\n%d only in the %s", unmatched, s.name)
	}
	return fmt.Errorf("%w:%s", ErrDiffer, report.String())
}
