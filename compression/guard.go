package compression

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
)

// guard locks the table against migrations until the transaction ends, and checks that none since the run began has
// added a column that would be lost, a foreign key that would cascade, or a rule.
func guard(ctx context.Context, tx engine.Tx, table *engine.Table, run *record) error {
	if tx.Dialect() == engine.Postgres {
		if err := lockPostgresTable(ctx, tx, table); err != nil {
			return err
		}
	}
	now, err := tx.DescribeAll(ctx, []engine.Name{table.Name})
	if err != nil {
		return err
	}
	if now[0] == nil || !slices.Equal(signature(now[0]), run.Columns) {
		return fmt.Errorf("%w: it had the columns %s", ErrChanged, strings.Join(run.Columns, ", "))
	}
	return refuseEntangled(ctx, tx, table)
}

func (l *layout) guard(ctx context.Context, tx engine.Tx, run *record) error {
	if err := guard(ctx, tx, l.table, run); err != nil {
		return err
	}
	return l.checkTriggers(ctx, tx)
}

func (l *layout) checkTriggers(ctx context.Context, tx engine.Tx) (err error) {
	if l.triggers, err = userTriggers(ctx, tx, l.table); l.triggers != nil && !l.FireTriggers {
		return fmt.Errorf("the triggers %s would take folding for real deletes and inserts; if that is harmless, "+
			"set Config.FireTriggers", strings.Join(l.triggers, ", "))
	}
	return err
}

// refuseEntangled refuses a table on which a DELETE or an INSERT would do more, or less, than it reports.
func refuseEntangled(ctx context.Context, tx engine.Tx, table *engine.Table) error {
	children, err := catalogNames(ctx, tx, table, postgresReferrers, sqliteReferrers)
	if err == nil && children != nil {
		err = fmt.Errorf("%w, from %s; drop that foreign key first", ErrReferenced, strings.Join(children, ", "))
	}
	if err != nil || tx.Dialect() != engine.Postgres {
		return err
	}
	rules, err := texts(ctx, tx, postgresRules, table.Name.SQL())
	if err == nil && rules != nil {
		err = fmt.Errorf("the rules %s would rewrite the deletes and inserts of folding; disable or drop them first",
			strings.Join(rules, ", "))
	}
	return err
}

// userTriggers lists the triggers on insert or delete that are not tablerelay's own.
func userTriggers(ctx context.Context, tx engine.Tx, table *engine.Table) ([]string, error) {
	if tx.Dialect() == engine.SQLite {
		return sqliteTriggers(ctx, tx, table)
	}
	return texts(ctx, tx, postgresTriggers, table.Name.SQL())
}

func catalogNames(ctx context.Context, tx engine.Tx, table *engine.Table, postgres, sqlite string) ([]string, error) {
	if tx.Dialect() == engine.SQLite {
		return texts(ctx, tx, sqlite, table.Name.Name)
	}
	return texts(ctx, tx, postgres, table.Name.SQL())
}

// texts returns the first column of a query.
func texts(ctx context.Context, tx engine.Tx, sql string, args ...any) (all []string, err error) {
	err = tx.Query(ctx, func(row []engine.Value) error {
		all = append(all, row[0].String())
		return nil
	}, sql, args...)
	return all, err
}

// watch runs work, which says how many rows it removed from the table and added to it, and fails if triggers wrote
// to the table besides.
func watch(ctx context.Context, tx engine.Tx, table *engine.Table, triggers []string, work func() (change, error),
) (change, error) {
	if triggers == nil {
		return work()
	}
	count := countPostgresWrites
	if tx.Dialect() == engine.SQLite {
		count = countSQLiteWrites
	}
	var own change
	writes, err := count(ctx, tx, table, func() (err error) {
		own, err = work()
		return err
	})
	if err == nil && writes != own.removed+own.added {
		err = fmt.Errorf("%w: one of the triggers %s writes to the table itself", ErrInexact, strings.Join(triggers, ", "))
	}
	return own, err
}
