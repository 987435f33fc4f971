package trigger

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// sqliteSchema is sqlite_master. Its tables go by their folded names.
type sqliteSchema struct {
	tables map[string]*sqliteTable
	// lanes has the table that each lane's triggers are on, and witnesses the place of its witness.
	lanes     map[int]*sqliteTable
	witnesses map[int]int64
}

type sqliteTable struct {
	name, sql       string
	virtual         bool
	unique, indexes []string // their SQL
	triggers        []sqliteTrigger
}

type sqliteTrigger struct {
	name, sql string
	// place rises in the order of creation, which VACUUM and a dump keep among triggers. The newest fires first.
	place int64
}

// fold ignores letter case as SQLite does: in ASCII only.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, name)
}

func (s sqliteSchema) table(name string) *sqliteTable { return s.tables[fold(name)] }

// Conditions on sqlite_master, which has no index. Scanning it again is cheaper than fetching all its SQL.
const (
	wholeSchema = "1"
	lanesSchema = `tbl_name COLLATE NOCASE IN (
			SELECT name FROM {captures} WHERE lane IN ({lanes})
			UNION ALL
			SELECT tbl_name FROM sqlite_master WHERE name IN ({triggers}))
		OR name IN ({captures_name}, {witnesses})`
)

// schemaOf is the part of the schema that tells of some lanes, or with none of all.
func schemaOf(lanes []int) string {
	if len(lanes) == 0 {
		return wholeSchema
	}
	var triggers, witnesses []string
	for _, lane := range lanes {
		for _, purpose := range sqlitePurposes {
			if name := sqltext.SQLiteString(triggerName(lane, purpose)); purpose == witness {
				witnesses = append(witnesses, name)
			} else {
				triggers = append(triggers, name)
			}
		}
	}
	return sqliteSQL(lanesSchema, sqltext.Vars{
		"lanes": laneList(lanes), "triggers": commas(triggers), "witnesses": commas(witnesses),
		"captures_name": sqltext.SQLiteString(engine.SQLite.Own("captures").Name),
	})
}

func readSQLiteSchema(ctx context.Context, tx engine.Tx, part string) (sqliteSchema, error) {
	s := sqliteSchema{tables: map[string]*sqliteTable{}, lanes: map[int]*sqliteTable{}, witnesses: map[int]int64{}}
	// A table always comes before its indexes and triggers.
	err := tx.Query(ctx, func(row []engine.Value) error {
		kind, name, sql := row[0].String(), row[1].String(), row[3].String()
		switch table := s.table(row[2].String()); {
		case kind == "table":
			s.tables[fold(name)] = &sqliteTable{name: name, sql: sql, virtual: strings.HasPrefix(sql, "CREATE VIRTUAL")}
		case table == nil:
		case kind == "trigger":
			s.addTrigger(table, sqliteTrigger{name: name, sql: sql, place: row[4].Int()})
		case strings.HasPrefix(sql, "CREATE UNIQUE"):
			table.unique = append(table.unique, sql)
		default:
			table.indexes = append(table.indexes, sql)
		}
		return nil
	}, `SELECT type, name, tbl_name, sql, rowid FROM sqlite_master WHERE sql IS NOT NULL AND (`+part+`) ORDER BY rowid`)
	return s, err
}

func (s sqliteSchema) addTrigger(table *sqliteTable, trigger sqliteTrigger) {
	table.triggers = append(table.triggers, trigger)
	var lane int
	var purpose string
	switch _, err := fmt.Sscanf(trigger.name, triggerNames, &lane, &purpose); {
	case err != nil: // the user's
	case purpose == witness:
		s.witnesses[lane] = trigger.place
	default:
		s.lanes[lane] = table
	}
}

// sqliteCapture is a lane's row in the table of captures.
type sqliteCapture struct {
	lane         int
	key          engine.Key
	seal         string // the table's seal when its triggers were made
	builds       int64
	used, shared bool
	table        *sqliteTable // nil if it is gone
}

// rivalCaptures picks those that could claim the tables of some lanes: by their triggers, or by the recorded name.
const rivalCaptures = `(c.lane IN ({triggered}) OR c.name COLLATE NOCASE IN (SELECT name FROM {captures} WHERE lane IN ({lanes})))`

// readSQLiteCaptures finds the table of each of the lanes, or with none of all: the one that has its triggers, or else
// the one of the recorded name.
func readSQLiteCaptures(ctx context.Context, tx engine.Tx, lanes []int, consumer string) (sqliteSchema, []*sqliteCapture, error) {
	schema, err := readSQLiteSchema(ctx, tx, schemaOf(lanes))
	if err != nil {
		return schema, nil, err
	}
	wanted := "1"
	if len(lanes) > 0 {
		wanted = sqliteSQL(rivalCaptures, sqltext.Vars{"triggered": laneList(slices.Collect(maps.Keys(schema.lanes))), "lanes": laneList(lanes)})
	}
	var captures []*sqliteCapture
	claimed := map[*sqliteTable]bool{}
	recorded := map[*sqliteCapture]*sqliteTable{}
	err = tx.Query(ctx, func(row []engine.Value) error {
		c := &sqliteCapture{
			lane: int(row[0].Int()), seal: row[4].String(), builds: row[5].Int(), used: row[6].Bool(), shared: row[7].Bool(),
		}
		if err := engine.CheckFormat("the capture of "+row[2].String(), int(row[1].Int())); err != nil {
			return err
		}
		c.table = schema.lanes[c.lane]
		claimed[c.table] = true
		captures, recorded[c] = append(captures, c), schema.table(row[2].String())
		return json.Unmarshal(row[3].Bytes(), &c.key)
	}, sqliteSQL(`
		SELECT c.lane, c.format, c.name, c.key, c.seal, c.builds,
			EXISTS (SELECT 1 FROM {users} u WHERE u.lane = c.lane AND u.consumer = $1),
			EXISTS (SELECT 1 FROM {users} u WHERE u.lane = c.lane AND u.consumer <> $1)
		FROM {captures} c WHERE c.lane <> $2 AND {wanted} ORDER BY c.lane DESC`, sqltext.Vars{"wanted": wanted}), consumer, memberLane)
	for _, c := range captures {
		if table := recorded[c]; c.table == nil && !claimed[table] {
			c.table, claimed[table] = table, true
		}
	}
	return schema, captures, err
}

// seal is a digest of all that the triggers were written for, and of the triggers.
func (t *sqliteTable) seal(triggers []string) string {
	return sqltext.Digest(slices.Concat([]string{t.sql}, slices.Sorted(slices.Values(t.unique)), triggers)...)
}

func (c *sqliteCapture) captured(schema sqliteSchema) Captured {
	var ours []string
	var fault string
	made, witnessed := schema.witnesses[c.lane]
	for _, trigger := range c.table.triggers {
		own := strings.HasPrefix(trigger.name, triggerName(c.lane, ""))
		if own {
			ours = append(ours, trigger.sql)
		}
		switch newer := !witnessed || trigger.place > made; {
		case newer && own:
			fault = "the table's triggers were dropped and made again"
		case newer && cutsShort(trigger.sql):
			fault = fmt.Sprintf("trigger %s runs before ours, and can end a write before it is logged", trigger.name)
		}
	}
	seal := c.table.seal(ours)
	if seal != c.seal {
		fault = "the table, its unique indexes or its triggers were changed"
	}
	return Captured{Lane: c.lane, Name: engine.Name{Name: c.table.name}, Print: Fingerprint{marks{
		Shape:    c.table.seal(slices.Sorted(slices.Values(c.table.indexes))),
		Triggers: seal + "/" + strconv.FormatInt(c.builds, 10),
		Fault:    fault,
	}}}
}

// cutsShort reports whether a trigger has RAISE(IGNORE) or RAISE(FAIL), which keep the write and skip older triggers.
func cutsShort(sql string) bool {
	var twoBack, oneBack sqltext.Token
	for token := range sqltext.SQLite.Tokens(sql) {
		if token.Class == sqltext.Space {
			continue
		}
		if twoBack.Is("RAISE") && (token.Is("IGNORE") || token.Is("FAIL")) {
			return true
		}
		twoBack, oneBack = oneBack, token
	}
	return false
}

func (sqlite) inspect(ctx context.Context, tx engine.Tx, lanes []int) (map[int]Captured, error) {
	schema, captures, err := readSQLiteCaptures(ctx, tx, lanes, "")
	if err != nil {
		return nil, err
	}
	found := make(map[int]Captured, len(lanes))
	for _, c := range captures {
		if c.table != nil {
			found[c.lane] = c.captured(schema)
		}
	}
	return found, nil
}

func (sqlite) survey(ctx context.Context, tx engine.Tx, l *Log, tables []*engine.Table) ([]site, error) {
	schema, captures, err := readSQLiteCaptures(ctx, tx, nil, l.Name)
	if err != nil {
		return nil, err
	}
	byTable := make(map[*sqliteTable]*sqliteCapture, len(captures))
	for _, c := range captures {
		byTable[c.table] = c
	}
	sites := make([]site, len(tables))
	for i, t := range tables {
		table := schema.table(t.Name.Name)
		if table == nil {
			return nil, tableError(t.Name, engine.ErrNotFound)
		}
		var s site
		if c := byTable[table]; c != nil {
			s = site{Captured: c.captured(schema), used: c.used, shared: c.shared, key: c.key}
			s.keyLost = slices.ContainsFunc(c.key, func(name string) bool { return t.Column(name) == nil })
		}
		if s.Lane == 0 || s.Print.marks.Fault != "" || !slices.Equal(s.key, t.Key) {
			s.mend = func(ctx context.Context, tx engine.Tx) (int, error) { return table.build(ctx, tx, l, s.Lane, t.Key) }
		}
		sites[i] = s
	}
	return sites, nil
}

// build makes the table's triggers anew, in a new lane if it has none.
func (t *sqliteTable) build(ctx context.Context, tx engine.Tx, l *Log, lane int, key engine.Key) (int, error) {
	// The caller's description may be older than the lock that we hold, and lack a unique index.
	described, err := tx.DescribeAll(ctx, []engine.Name{{Name: t.name}})
	if err != nil {
		return 0, err
	}
	table := described[0]
	if table == nil {
		return 0, engine.ErrNotFound
	}
	table.Key = key
	if err := checkKey(table); err != nil {
		return 0, err
	}
	if lane == 0 {
		lane, err = nextSQLiteLane(ctx, tx)
	} else {
		err = sqlite{}.release(ctx, tx, lane)
	}
	if err != nil {
		return 0, err
	}
	triggers := sqliteTriggers{buffer: l.Buffer, lane: lane, table: table}
	statements := triggers.statements()
	if _, err := tx.Exec(ctx, strings.Join(statements, ";\n")+";\n"+triggers.witness()); err != nil {
		return 0, err
	}
	keyJSON, err := json.Marshal(key)
	if err != nil {
		return 0, err
	}
	_, err = tx.Exec(ctx, sqliteSQL(`
		INSERT INTO {captures} VALUES ($1, {format}, $2, $3, $4, 1)
		ON CONFLICT (lane) DO UPDATE SET name = excluded.name, key = excluded.key, seal = excluded.seal, builds = builds + 1`),
		lane, t.name, string(keyJSON), t.seal(statements))
	return lane, err
}

func nextSQLiteLane(ctx context.Context, tx engine.Tx) (int, error) {
	row, err := engine.QueryRow(ctx, tx,
		sqliteSQL(`UPDATE {captures} SET builds = builds + 1 WHERE lane = $1 RETURNING builds`), memberLane)
	if err != nil {
		return 0, err
	}
	return int(row[0].Int()), nil
}
