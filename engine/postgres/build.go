package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tablerelay/tablerelay/engine"
)

// try runs statements, all or none. An error of the server leaves the transaction usable.
func (s *sinkTx) try(ctx context.Context, statements ...string) error {
	const release = "RELEASE SAVEPOINT tablerelay_try"
	if _, err := s.exec(ctx, "SAVEPOINT tablerelay_try"); err != nil { // apart, or a syntax error would take it along
		return err
	}
	_, err := s.exec(ctx, append(slices.Clip(statements), release)...)
	if sqlState(err) != "" {
		if _, undoErr := s.exec(ctx, "ROLLBACK TO SAVEPOINT tablerelay_try", release); undoErr != nil {
			return errors.Join(err, undoErr)
		}
	}
	return err
}

// lacking reports whether a definition failed because of something that the target does not have: a function, type,
// relation, column or extension, a feature of a later version, or an operator for the types that it was given.
func lacking(err error) bool {
	return slices.Contains([]string{
		"42883", "42704", stateNoTable, stateNoSchema, "42703", "58P01", stateNotSupported, "42601", "42804", "42830",
		"42846", "22P02", "22007",
	}, sqlState(err))
}

// optional runs statements that the data does not need, and reports them if the target cannot follow.
func (s *sinkTx) optional(ctx context.Context, t *engine.Table, omitted *omissions, what string, statements ...string) error {
	err := s.try(ctx, statements...)
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && lacking(err) {
		omitted.add(t, "%s (%s)", what, server.Message)
		return nil
	}
	return err
}

func (s *sinkTx) Create(ctx context.Context, tables ...*engine.Table) ([]string, error) {
	var omitted omissions
	stock, err := s.provide(ctx, tables, &omitted)
	if err != nil {
		return nil, err
	}
	// Several sources may set out to create one shared table.
	tables = slices.DeleteFunc(slices.Clone(tables), func(t *engine.Table) bool { return t.Share != nil && stock.relations[t.Name] })
	var whole []string
	after := make([][]string, len(tables))
	for i, t := range tables {
		stock.nameIdentities(t)
		after[i] = slices.Concat(stock.partitions(t, t.Partitions), stock.ownSequences(t))
		whole = slices.Concat(whole, []string{s.createTableSQL(t, stock, true)}, after[i])
	}
	if err := s.try(ctx, whole...); !lacking(err) {
		return omitted, err
	}
	for i, t := range tables {
		if err := s.createPiecemeal(ctx, t, stock, &omitted); err != nil {
			return nil, err
		}
		if _, err := s.exec(ctx, after[i]...); err != nil {
			return nil, fmt.Errorf("create %s: %w", t.Name, err)
		}
	}
	return omitted, nil
}

// createPiecemeal finds out which defaults and checks a table must go without.
func (s *sinkTx) createPiecemeal(ctx context.Context, t *engine.Table, stock *stock, omitted *omissions) error {
	if err := s.try(ctx, s.createTableSQL(t, stock, true)); !lacking(err) {
		return err
	}
	if _, err := s.exec(ctx, s.createTableSQL(t, stock, false)); err != nil {
		return fmt.Errorf("create %s: %w; make in the target what its types, generated columns and partition key need, "+
			"or leave those columns out", t.Name, err)
	}
	for _, c := range t.Columns {
		if err := s.setDefault(ctx, t, c, omitted); err != nil {
			return err
		}
	}
	for _, check := range t.Checks {
		if check.NotValid {
			continue
		}
		if err := s.optional(ctx, t, omitted, "check "+check.Name, alterSQL(t, "ADD "+checkSQL(check))); err != nil {
			return err
		}
	}
	return nil
}

func (s *sinkTx) setDefault(ctx context.Context, t *engine.Table, c engine.Column, omitted *omissions) error {
	if !hasDefault(c) {
		return nil
	}
	return s.optional(ctx, t, omitted, "default of column "+c.Name, alterColumnSQL(t, c.Name, "SET DEFAULT "+c.Default))
}

func hasDefault(c engine.Column) bool {
	return c.Default != "" && c.Generated == "" && c.Identity == ""
}

func alterSQL(t *engine.Table, action string) string {
	return "ALTER TABLE " + t.Name.SQL() + " " + action
}

func alterColumnSQL(t *engine.Table, column, action string) string {
	return alterSQL(t, "ALTER COLUMN "+engine.Quote(column)+" "+action)
}

// clause is SQL that is there only if its subject is.
func clause(keyword, subject string) string {
	if subject == "" {
		return ""
	}
	return " " + strings.TrimSpace(keyword+" "+subject)
}

// constraintSQL leaves the name to the server if there is none.
func constraintSQL(name, definition string) string {
	if name == "" {
		return definition
	}
	return "CONSTRAINT " + engine.Quote(name) + " " + definition
}

func checkSQL(check engine.Check) string {
	return constraintSQL(check.Name, "CHECK ("+check.Expression+")")
}

func bareColumnSQL(c engine.Column) string {
	return engine.Quote(c.Name) + " " + c.Type + clause("COLLATE", c.Collation)
}

func (s *sinkTx) generatedSQL(c engine.Column) string {
	switch {
	case c.Generated == "":
		return ""
	case c.Virtual && majorVersion(s.tx.conn) >= 18:
		return " GENERATED ALWAYS AS (" + c.Generated + ") VIRTUAL"
	}
	return " GENERATED ALWAYS AS (" + c.Generated + ") STORED"
}

// createTableSQL leaves out checks that are NOT VALID: they would reject the old rows that they excuse in the source.
func (s *sinkTx) createTableSQL(t *engine.Table, stock *stock, whole bool) string {
	var parts []string
	for _, c := range t.Columns {
		part := bareColumnSQL(c) + s.generatedSQL(c)
		if c.NotNull {
			part += " NOT NULL"
		}
		if c.Identity != "" {
			part += " GENERATED " + c.Identity + " AS IDENTITY" + stock.identities[identityOf{t.Name, c.Name}]
		}
		if whole && hasDefault(c) {
			part += " DEFAULT (" + c.Default + ")"
		}
		parts = append(parts, part)
	}
	for _, check := range t.Checks {
		if whole && !check.NotValid {
			parts = append(parts, checkSQL(check))
		}
	}
	return "CREATE TABLE " + t.Name.SQL() + " (" + strings.Join(parts, ", ") + ")" + clause("PARTITION BY", t.PartitionBy)
}
