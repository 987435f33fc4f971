package trigger

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/queue"
)

// witness is a trigger on our own table that never fires. It is made after a lane's other triggers, so one of those
// that is newer than it has been dropped and made again.
const witness = "witness"

var sqlitePurposes = []string{"insert", "update", "delete", "before_insert", "before_update", witness}

// sqliteTriggers writes a table's triggers. They run in the application's own SQLite, so they use nothing recent, and
// name no column that they can do without, since that keeps it from being dropped.
type sqliteTriggers struct {
	buffer queue.Buffer
	lane   int
	table  *engine.Table
}

// statements are spelt as sqlite_master keeps them.
func (s sqliteTriggers) statements() []string {
	key := s.table.Key
	if len(key) == 0 {
		whole := s.logWhole("1")
		return []string{
			s.create("insert", "AFTER INSERT", whole), s.create("update", "AFTER UPDATE", whole), s.create("delete", "AFTER DELETE", whole),
		}
	}
	statements := []string{
		s.create("insert", "AFTER INSERT", s.logKey("NEW", "")),
		s.create("update", "AFTER UPDATE", s.logKey("OLD", ""), s.logKey("NEW", "WHERE "+changed(key))),
		s.create("delete", "AFTER DELETE", s.logKey("OLD", "")),
	}
	// REPLACE deletes rows without firing delete triggers, so the rows that it could displace are logged beforehand.
	if probes := s.probes(false); len(probes) > 0 {
		statements = append(statements,
			s.create("before_insert", "BEFORE INSERT", probes...), s.create("before_update", "BEFORE UPDATE", s.probes(true)...))
	}
	return statements
}

func (s sqliteTriggers) create(purpose, event string, body ...string) string {
	return fmt.Sprintf("CREATE TRIGGER %s %s ON %s BEGIN\n  %s\nEND",
		triggerName(s.lane, purpose), event, s.table.Name.SQL(), strings.Join(body, "\n  "))
}

func (s sqliteTriggers) witness() string {
	return sqliteSQL(`CREATE TRIGGER {name} AFTER UPDATE OF format ON {captures} WHEN 0 BEGIN SELECT 1; END`,
		sqltext.Vars{"name": triggerName(s.lane, witness)})
}

// logKey logs the key of a row: OLD, NEW, or one that the rest of the SELECT finds.
func (s sqliteTriggers) logKey(row, rest string) string {
	key := s.table.Key
	return s.buffer.Append("lane, at, op, "+commas(keySlots(len(key))), sqliteSQL(
		`SELECT {lane}, julianday('now'), {removed}, {key} {rest}`, sqltext.Vars{
			"lane": strconv.Itoa(s.lane), "rest": rest,
			"key": sqltext.Join(key, ", ", func(name string) string { return row + "." + engine.Quote(name) }),
		}))
}

func (s sqliteTriggers) logWhole(condition string) string {
	return s.buffer.Append("lane, at, op", sqliteSQL(`SELECT {lane}, julianday('now'), {whole} WHERE {condition}`,
		sqltext.Vars{"lane": strconv.Itoa(s.lane), "condition": condition}))
}

// changed tests whether an update alters the bytes or the class of any of the columns.
func changed(columns []string) string {
	return "(" + sqltext.Join(columns, " OR ", func(name string) string {
		return fmt.Sprintf("NEW.%s IS NOT OLD.%[1]s COLLATE BINARY OR typeof(NEW.%[1]s) <> typeof(OLD.%[1]s)", engine.Quote(name))
	}) + ")"
}

// probes logs the rows that NEW could displace: through the rowid, and through each unique index. A key too many is
// harmless.
func (s sqliteTriggers) probes(update bool) []string {
	t := s.table
	var probes []string
	find := func(guard, match string) {
		probes = append(probes, s.logKey("other", fmt.Sprintf("FROM %s AS other WHERE %s AND %s", t.Name.SQL(), guard, match)))
	}
	guard := func(columns ...string) string {
		if update && len(columns) > 0 {
			return changed(columns)
		}
		return "1"
	}
	if t.RowID != "" && !slices.Equal(t.Key, engine.Key{t.RowID}) {
		find(guard(t.RowID), fmt.Sprintf("other.%s = NEW.%[1]s", engine.Quote(t.RowID)))
	}
	for _, index := range t.Indexes {
		// Rows that collide in an index that holds the rowid have the same rowid.
		byRowID := t.RowID != "" && slices.ContainsFunc(index.Parts, func(p engine.IndexPart) bool { return p.Column == t.RowID })
		if !index.Unique || byRowID {
			continue
		}
		p := newProbe(t, index)
		for _, match := range p.matches() {
			find(guard(p.inputs...), match)
		}
		if doubt := p.doubt(update); doubt != "" {
			probes = append(probes, s.logWhole(doubt))
		}
	}
	return probes
}
