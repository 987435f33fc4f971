package postgres

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// neverRounds lists the types that either keep all that a text says or refuse it, and so need no confirming.
func neverRounds(declared string) bool {
	return slices.Contains([]string{
		"smallint", "integer", "bigint", "numeric", "boolean", "uuid", "text", "character varying",
		"inet", "macaddr", "xml", "bit varying", "int4range", "int8range", "int4multirange", "int8multirange",
	}, strings.TrimSuffix(declared, "[]"))
}

// copyConfirmed copies batch by batch, since the server cannot be asked about values in the middle of a COPY.
func (d *destination) copyConfirmed(ctx context.Context, into string, e encoder, feed engine.Feed, first []string) (int64, error) {
	var last []string
	if d.referenced && into == d.table.Name.SQL() { // a row may refer to a later batch's, so one statement must write all
		fresh, columns := d.temporary(), engine.Names(e.columns())
		first = append(slices.Clip(first), d.likeness(fresh, columns))
		last = []string{sqltext.Fill(insertFreshSQL, sqltext.Vars{
			"table": into, "fresh": fresh, "columns": sqltext.Idents(columns), "n.columns": qualified("n", columns),
		}), "DROP TABLE " + fresh}
		into = fresh
	}
	if _, err := d.exec(ctx, first...); err != nil {
		return 0, err
	}
	var total int64
	err := feed.Rows(ctx, func(rows *engine.Rows) error {
		// The copy comes first, for it has the better words for a value that the type cannot read at all.
		n, err := d.copyIn(ctx, into, e, batchFeed(feed.Columns, rows))
		if err != nil {
			return err
		}
		total += n
		return d.confirmRows(ctx, e, rows)
	})
	if err == nil {
		_, err = d.exec(ctx, last...)
	}
	if err != nil {
		return 0, err
	}
	return total, nil
}

// confirmRows fails on a value that was not stored as it came. The transaction must then be rolled back.
func (s *sinkTx) confirmRows(ctx context.Context, e encoder, rows *engine.Rows) error {
	for i, c := range e.codecs {
		var inputs []string
		var places []int
		for n := 0; c.doubtful && n < rows.Len(); n++ {
			if v := rows.Row(n)[i]; !v.IsNull() {
				inputs, places = append(inputs, string(c.input(v))), append(places, n)
			}
		}
		refusals, err := s.confirm(ctx, c, inputs)
		if err != nil {
			return err
		}
		for j, refusal := range refusals {
			if refusal != nil {
				return engine.NewRowError(e.key, e.columns(), rows.Row(places[j]), c.column.Name, refusal)
			}
		}
	}
	return nil
}

// Unlike a cast to text, concat gives what the type prints.
const printBackSQL = `
SELECT pg_catalog.concat(CAST(input AS {type})) FROM pg_catalog.unnest($1::text[]) WITH ORDINALITY AS given(input, n) ORDER BY n`

// confirm says of each text why it does not fit, or nil. What the server prints back as it was given has lost nothing,
// whatever the type.
func (s *sinkTx) confirm(ctx context.Context, c *codec, inputs []string) ([]error, error) {
	refusals := make([]error, len(inputs))
	if !c.doubtful || len(inputs) == 0 {
		return refusals, nil
	}
	printed, err := s.readBack(ctx, c, printBackSQL, inputs)
	if err != nil {
		return nil, err
	}
	for i, input := range inputs {
		switch back := string(printed[i].Bytes()); {
		case printed[i].IsNull():
			refusals[i] = c.misfit(engine.TextValue([]byte(input)))
		case back != input && (c.inKey || back != tighten(input)):
			refusals[i] = fmt.Errorf("%.80q would become %.80q in a column of type %s; if that will do, convert it in a rule: %w",
				input, back, c.column.Type, engine.ErrMisfit)
		}
	}
	return refusals, nil
}

// Quoted text matches so that it is skipped. A timetz that we have read has minutes in its offset.
var slack = regexp.MustCompile(`(?s)("(?:[^"\\]|\\.)*")|(,) +|^([\d:.]+[+-]\d\d):00$`)

// tighten drops what says nothing: spaces after commas, and an offset's zero minutes.
func tighten(text string) string { return slack.ReplaceAllString(text, "$1$2$3") }
