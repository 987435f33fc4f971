package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// leftBehindComment marks a column that the source dropped, so that a later one of its name does not inherit its values.
const leftBehindComment = "tablerelay: dropped in the source"

// alteration is a table on its way from one design to the next. Each step looks at what the target really has, since
// the user, or another source of a shared table, may have gone ahead.
type alteration struct {
	*sinkTx
	old, next, target *engine.Table
	stock             *stock
	omitted           omissions
}

func (s *sinkTx) Alter(ctx context.Context, old, next *engine.Table) ([]string, error) {
	a := &alteration{sinkTx: s, old: old, next: next}
	var err error
	if a.stock, err = s.provide(ctx, []*engine.Table{next}, &a.omitted); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{a.renameTable, a.relax, a.renameColumns, a.followColumns, a.followChecks, a.followPartitions} {
		if err := step(ctx); err != nil {
			return nil, fmt.Errorf("alter %s: %w", next.Name, err)
		}
	}
	return a.omitted, nil
}

// apply runs statements, and looks at the table again.
func (a *alteration) apply(ctx context.Context, statements []string) (err error) {
	if len(statements) == 0 && a.target != nil {
		return nil
	}
	if _, err = a.exec(ctx, statements...); err == nil {
		a.target, err = a.actual(ctx, a.next.Name)
	}
	return err
}

func (a *alteration) renameTable(ctx context.Context) error {
	from, to := a.old.Name, a.next.Name
	var statements []string
	if from.Schema != to.Schema {
		statements = append(statements, "ALTER TABLE IF EXISTS "+from.SQL()+" SET SCHEMA "+engine.Quote(to.Schema))
		from.Schema = to.Schema
	}
	if from != to {
		statements = append(statements, "ALTER TABLE IF EXISTS "+from.SQL()+" RENAME TO "+engine.Quote(to.Name))
	}
	return a.apply(ctx, statements)
}

// counterpart finds the column of another design that is the same as c.
func counterpart(t *engine.Table, c engine.Column) *engine.Column {
	for i, other := range t.Columns {
		if c.ID != 0 && other.ID == c.ID {
			return &t.Columns[i]
		}
	}
	if other := t.Column(c.Name); other != nil && (c.ID == 0 || other.ID == 0) {
		return other
	}
	return nil
}

// relax removes what could reject the rows that the source may now hold.
func (a *alteration) relax(ctx context.Context) error {
	var statements []string
	for _, check := range a.old.Checks {
		kept := slices.ContainsFunc(a.next.Checks, func(c engine.Check) bool { return c.Expression == check.Expression })
		if (!kept || a.usesDropped(check)) && check.Name != "" {
			statements = append(statements, alterSQL(a.next, "DROP CONSTRAINT IF EXISTS "+engine.Quote(check.Name)))
		}
	}
	for _, index := range a.target.Indexes {
		like := func(x engine.Index) bool { return alikeIndexes(x, index) }
		switch {
		case !index.Unique && index.Definition == "", !slices.ContainsFunc(a.old.Indexes, like), a.keeps(index):
		case index.Constraint || index.Primary || index.Definition != "":
			statements = append(statements, alterSQL(a.next, "DROP CONSTRAINT "+engine.Quote(index.Name)))
		default:
			statements = append(statements, "DROP INDEX "+engine.Name{Schema: a.next.Name.Schema, Name: index.Name}.SQL())
		}
	}
	for _, was := range a.old.Columns {
		c := a.target.Column(was.Name)
		if c == nil || counterpart(a.next, was) != nil {
			continue
		}
		for _, action := range []string{"DROP IDENTITY IF EXISTS", "DROP EXPRESSION IF EXISTS", "DROP DEFAULT", "DROP NOT NULL"} {
			statements = append(statements, alterColumnSQL(a.next, c.Name, action))
		}
		statements = append(statements,
			"COMMENT ON COLUMN "+a.next.Name.SQL()+"."+engine.Quote(c.Name)+" IS "+sqltext.PostgresString(leftBehindComment))
	}
	return a.apply(ctx, statements)
}

// usesDropped reports whether an old check names a column that the source has dropped. If another column has taken
// the name, the check reads the same but belongs on that one.
func (a *alteration) usesDropped(check engine.Check) bool {
	for token := range sqltext.Postgres.Tokens(check.Expression) {
		if slices.ContainsFunc(a.old.Columns, func(was engine.Column) bool {
			return (token.Text == was.Name || token.Text == engine.Quote(was.Name)) && counterpart(a.next, was) == nil
		}) {
			return true
		}
	}
	return false
}

// keeps reports whether the next design still has an index, allowing for renamed columns.
func (a *alteration) keeps(index engine.Index) bool {
	if index.Primary && slices.ContainsFunc(index.Parts, func(part engine.IndexPart) bool {
		was := a.old.Column(part.Column)
		return was != nil && was.NotNull && counterpart(a.next, *was) != nil && !counterpart(a.next, *was).NotNull
	}) {
		return false
	}
	index.Parts, index.Include = slices.Clone(index.Parts), slices.Clone(index.Include)
	rename := func(name *string) {
		if was := a.old.Column(*name); was != nil && counterpart(a.next, *was) != nil {
			*name = counterpart(a.next, *was).Name
		}
	}
	for i := range index.Parts {
		rename(&index.Parts[i].Column)
	}
	for i := range index.Include {
		rename(&index.Include[i])
	}
	return slices.ContainsFunc(a.next.Indexes, func(x engine.Index) bool { return alikeIndexes(x, index) })
}

func (a *alteration) renameColumns(ctx context.Context) error {
	marked, err := a.query(ctx, "SELECT attname FROM pg_attribute WHERE attrelid = "+regclassSQL(a.next.Name)+
		" AND col_description(attrelid, attnum) = "+sqltext.PostgresString(leftBehindComment))
	if err != nil {
		return err
	}
	rename := func(from, to string) string {
		return alterSQL(a.next, "RENAME COLUMN "+engine.Quote(from)+" TO "+engine.Quote(to))
	}
	// Every column leaves its old name before any takes a new one, so two may swap.
	var leave, take []string
	for _, c := range a.next.Columns {
		was := counterpart(a.old, c)
		if was != nil && was.Name == c.Name {
			continue
		}
		if slices.ContainsFunc(marked, func(row []string) bool { return row[0] == c.Name }) {
			suffix := "_dropped_" + strconv.Itoa(a.target.Column(c.Name).ID)
			leave = append(leave, rename(c.Name, cutName(c.Name, longestName-len(suffix))+suffix))
		}
		if was != nil && a.target.Column(was.Name) != nil {
			passing := "tablerelay_" + sqltext.Digest(was.Name)
			leave, take = append(leave, rename(was.Name, passing)), append(take, rename(passing, c.Name))
		}
	}
	return a.apply(ctx, append(leave, take...))
}

func cutName(name string, limit int) string {
	runes := []rune(name)
	for len(string(runes)) > limit {
		runes = runes[:len(runes)-1]
	}
	return string(runes)
}

func (a *alteration) followColumns(ctx context.Context) error {
	for _, c := range a.next.Columns {
		var err error
		if actual := a.target.Column(c.Name); actual == nil {
			err = a.addColumn(ctx, c)
		} else if err = a.followColumn(ctx, counterpart(a.old, c), *actual, c); err == nil {
			err = a.followExpression(ctx, counterpart(a.old, c), *actual, c)
		}
		if err != nil {
			return fmt.Errorf("column %s: %w", c.Name, err)
		}
		a.noteTightening(c)
	}
	return nil
}

// noteTightening lists what a column has gained and the target cannot be given, since its rows are still the old ones.
func (a *alteration) noteTightening(c engine.Column) {
	was, actual := counterpart(a.old, c), a.target.Column(c.Name)
	if c.NotNull && (was == nil || !was.NotNull) && (actual == nil || !actual.NotNull) {
		a.omitted.add(a.next, "NOT NULL of column %s, which came after the load", c.Name)
	}
	if c.Identity != "" && (was == nil || was.Identity == "") && (actual == nil || actual.Identity == "") {
		a.omitted.add(a.next, "identity of column %s, which came after the load", c.Name)
	}
}

// addColumn leaves the column NULL in existing rows: its default, worked out here, need not be what the source has.
func (a *alteration) addColumn(ctx context.Context, c engine.Column) error {
	if _, err := a.exec(ctx, alterSQL(a.next, "ADD COLUMN "+bareColumnSQL(c)+a.generatedSQL(c))); err != nil {
		return err
	}
	return a.setDefault(ctx, a.next, c, &a.omitted)
}

func (a *alteration) followColumn(ctx context.Context, was *engine.Column, actual, c engine.Column) error {
	var statements []string
	alter := func(action string) { statements = append(statements, alterColumnSQL(a.next, c.Name, action)) }
	if was != nil && was.Identity != "" && c.Identity == "" {
		alter("DROP IDENTITY IF EXISTS")
	}
	if was != nil && was.Generated != "" && c.Generated == "" {
		alter("DROP EXPRESSION IF EXISTS")
	}
	if was != nil && was.NotNull && actual.NotNull && !c.NotNull {
		alter("DROP NOT NULL")
	}
	wide, _ := typeHolds(actual.Type, c.Type)
	retype := (was == nil || was.Type != c.Type) && !wide
	if was != nil && was.Type != c.Type {
		if _, widens := conversion(*was, c); !widens {
			return fmt.Errorf("%s cannot hold every %s: %w", c.Type, was.Type, engine.ErrNarrows)
		}
	}
	var retyping string
	if retype {
		using, widens := conversion(actual, c)
		if !widens {
			return fmt.Errorf("it is %s in the target, and cannot become %s; alter it there", actual.Type, c.Type)
		}
		retyping = clause("COLLATE", c.Collation) + clause("USING", using)
	}
	// A default that the user has given the target's column stays.
	redefault := retype || was != nil && was.Default != c.Default && actual.Default == was.Default && actual.Identity == ""
	if redefault && hasDefault(actual) {
		alter("DROP DEFAULT")
	}
	if retype {
		alter("TYPE " + c.Type + retyping)
	}
	if _, err := a.exec(ctx, statements...); err != nil || !redefault {
		return err
	}
	return a.setDefault(ctx, a.next, c, &a.omitted)
}

// followExpression regenerates a column whose expression has changed by more than the names in it, which the target's
// has followed already. Before version 17 that takes a new column.
func (a *alteration) followExpression(ctx context.Context, was *engine.Column, actual, c engine.Column) error {
	if was == nil || c.Generated == "" || actual.Generated == "" || c.Generated == was.Generated || c.Generated == actual.Generated {
		return nil
	}
	if err := a.try(ctx, alterColumnSQL(a.next, c.Name, "SET EXPRESSION AS ("+c.Generated+")")); !lacking(err) {
		return err
	}
	return a.remakeColumn(ctx, c)
}

// conversion reports whether a column can take another type with nothing lost, and gives what follows USING.
func conversion(from, to engine.Column) (using string, widens bool) {
	name := engine.Quote(from.Name)
	holds, _ := typeHolds(to.Type, from.Type)
	switch number := parseShape(to.Type).String(); {
	case from.Kind == engine.KindBoolean && (to.Kind == engine.KindInteger || number == "numeric"):
		return name + "::integer", true
	case from.Kind == engine.KindFloat && number == "numeric":
		return name + "::text::numeric", true // the direct cast keeps only 15 digits
	case (from.Kind == engine.KindDate || from.Kind == engine.KindTimestamp) && number == "timestamp with time zone":
		return "", true // the session is in UTC
	case from.Kind != engine.KindBytes && to.Kind == engine.KindBytes:
		return "convert_to(" + name + "::text, 'UTF8')", true
	}
	return "", holds
}

// followChecks puts back the checks that relax dropped only because their text or their column changed.
func (a *alteration) followChecks(ctx context.Context) error {
	for _, check := range a.next.Checks {
		named := func(c engine.Check) bool { return c.Name == check.Name }
		unchanged := slices.Contains(a.old.Checks, check) && !a.usesDropped(check)
		if check.NotValid || unchanged || !slices.ContainsFunc(a.old.Checks, named) || slices.ContainsFunc(a.target.Checks, named) {
			continue
		}
		add := alterSQL(a.next, "ADD "+checkSQL(check)+" NOT VALID")
		if err := a.optional(ctx, a.next, &a.omitted, "check "+check.Name, add); err != nil {
			return err
		}
	}
	return nil
}
