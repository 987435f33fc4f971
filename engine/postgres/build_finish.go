package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// The target is asked, since a table that the user made has counters of its own.
const countersSQL = `
SELECT a.attname, q.seqrelid::regclass, q.seqincrement > 0, q.seqmin, q.seqmax, y.typcategory = 'N' AND y.oid <> 'money'::regtype
FROM (
	SELECT refobjsubid, objid FROM pg_depend
	WHERE refclassid = 'pg_class'::regclass AND refobjid = {oid} AND classid = 'pg_class'::regclass AND deptype IN ('i', 'a')
	UNION
	SELECT f.adnum, d.refobjid FROM pg_attrdef f JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid
	WHERE f.adrelid = {oid} AND d.refclassid = 'pg_class'::regclass
) AS feeds(attnum, sequence)
JOIN pg_sequence q ON q.seqrelid = feeds.sequence
JOIN pg_attribute a ON a.attrelid = {oid} AND a.attnum = feeds.attnum
JOIN pg_type y ON y.oid = a.atttypid`

const advanceCounterSQL = `
SELECT setval({name}, greatest({min}, least({max}, reached))::bigint)
FROM {sequence}, (SELECT {furthest}({last}::numeric, {stored}::numeric) AS reached) AS r
WHERE reached {beyond} last_value`

func (s *sinkTx) SetSequences(ctx context.Context, t *engine.Table) error {
	counters, err := s.query(ctx, sqltext.Fill(countersSQL, sqltext.Vars{"oid": regclassSQL(t.Name)}))
	if err != nil {
		return err
	}
	var statements []string
	for _, counter := range counters {
		column, sequence, ascending, numeric := counter[0], counter[1], counter[2] == "t", counter[5] == "t"
		if t.Column(column) == nil {
			continue
		}
		vars := sqltext.Vars{
			"name": sqltext.PostgresString(sequence), "sequence": sequence, "min": counter[3], "max": counter[4],
			"furthest": "greatest", "beyond": ">=", "last": "NULL", "stored": "NULL",
		}
		extreme, reachable := "max", "< "+vars["max"]
		if !ascending {
			vars["furthest"], vars["beyond"], extreme, reachable = "least", "<=", "min", "> "+vars["min"]
		}
		if numeric { // A value that the counter could not get past would leave it with none to give.
			vars["stored"] = fmt.Sprintf("(SELECT %s(%s) FROM %s WHERE %[2]s %[4]s)", extreme, engine.Quote(column), t.Name.SQL(), reachable)
		}
		for _, known := range t.Sequences {
			if known.Column == column && known.Last != nil {
				vars["last"] = "(" + strconv.FormatInt(*known.Last, 10) + ")"
			}
		}
		statements = append(statements, sqltext.Fill(advanceCounterSQL, vars))
	}
	_, err = s.exec(ctx, statements...)
	return err
}

// AddForeignKeys also adds the checks that the table lacks, such as those that are NOT VALID and had to wait for the
// rows.
func (s *sinkTx) AddForeignKeys(ctx context.Context, t *engine.Table) ([]string, error) {
	if len(t.ForeignKeys)+len(t.Checks) == 0 {
		return nil, nil
	}
	actual, err := s.actualInTurn(ctx, t)
	if err != nil {
		return nil, err
	}
	var omitted omissions
	for _, check := range t.Checks {
		if check.Name == "" || slices.ContainsFunc(actual.Checks, func(c engine.Check) bool { return c.Name == check.Name }) {
			continue
		}
		if err := s.optional(ctx, t, &omitted, "check "+check.Name, alterSQL(t, "ADD "+checkSQL(check)+" NOT VALID")); err != nil {
			return nil, err
		}
	}
	for _, key := range t.ForeignKeys {
		what := "foreign key " + key.Name + " to " + key.Parent.String()
		switch {
		case findForeignKey(actual, key) != nil:
		case !s.checksAtOnce(actual):
			err = s.optional(ctx, t, &omitted, what, addForeignKeySQL(actual, key)+" NOT VALID")
		case key.NotValid:
			omitted.add(t, "%s (it is NOT VALID, which a partitioned table cannot have before PostgreSQL 18)", what)
		}
		if err != nil {
			return nil, err
		}
	}
	return omitted, nil
}

func (s *sinkTx) ValidateForeignKeys(ctx context.Context, t *engine.Table) error {
	if len(t.ForeignKeys)+len(t.Checks) == 0 {
		return nil
	}
	actual, err := s.actualInTurn(ctx, t)
	if err != nil {
		return err
	}
	for _, key := range t.ForeignKeys {
		switch found := findForeignKey(actual, key); {
		case key.NotValid: // the source does not vouch for its rows either
		case found == nil && s.checksAtOnce(actual):
			_, err = s.exec(ctx, addForeignKeySQL(actual, key))
		case found != nil && found.NotValid:
			_, err = s.exec(ctx, alterSQL(t, "VALIDATE CONSTRAINT "+engine.Quote(found.Name)))
		}
		if err != nil {
			return fmt.Errorf("foreign key from %s to %s: %w", t.Name, key.Parent, err)
		}
	}
	for _, found := range actual.Checks {
		if found.NotValid && slices.ContainsFunc(t.Checks, func(c engine.Check) bool { return c.Name == found.Name && !c.NotValid }) {
			if _, err := s.exec(ctx, alterSQL(t, "VALIDATE CONSTRAINT "+engine.Quote(found.Name))); err != nil {
				return fmt.Errorf("check %s of %s: %w", found.Name, t.Name, err)
			}
		}
	}
	return nil
}

func (s *sinkTx) actualInTurn(ctx context.Context, t *engine.Table) (*engine.Table, error) {
	if _, err := s.exec(ctx, takeTurns(t)...); err != nil {
		return nil, err
	}
	return s.actual(ctx, t.Name)
}

// checksAtOnce reports whether a table cannot have a foreign key that is NOT VALID.
func (s *sinkTx) checksAtOnce(actual *engine.Table) bool {
	return actual.PartitionBy != "" && majorVersion(s.tx.conn) < 18
}

func findForeignKey(actual *engine.Table, key engine.ForeignKey) *engine.ForeignKey {
	for _, found := range actual.ForeignKeys {
		if found.Parent == key.Parent && slices.Equal(found.Columns, key.Columns) &&
			(len(key.ParentColumns) == 0 || slices.Equal(found.ParentColumns, key.ParentColumns)) {
			return &found
		}
	}
	return nil
}

func addForeignKeySQL(actual *engine.Table, key engine.ForeignKey) string {
	if slices.ContainsFunc(actual.ForeignKeys, func(k engine.ForeignKey) bool { return k.Name == key.Name }) {
		key.Name = ""
	}
	definition := "FOREIGN KEY (" + sqltext.Idents(key.Columns) + ") REFERENCES " + key.Parent.SQL()
	if len(key.ParentColumns) > 0 {
		definition += " (" + sqltext.Idents(key.ParentColumns) + ")"
	}
	return alterSQL(actual, "ADD "+constraintSQL(key.Name, definition+clause("", key.Options)))
}
