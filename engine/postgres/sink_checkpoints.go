package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// The collation lets a prefix be read as a range of the index, and the key is the table's replica identity.
const createCheckpointsSQL = `CREATE TABLE tablerelay.checkpoints ` +
	`(key text COLLATE "C" PRIMARY KEY, value text NOT NULL, format integer NOT NULL)`

// The catalog is read directly, which needs no privilege and never answers from a stale cache.
const sinkGroundSQL = `
SELECT n.oid IS NOT NULL, c.oid IS NOT NULL,
	(SELECT min(pubname::text) FROM pg_publication WHERE puballtables),
	CASE
		WHEN n.oid IS NULL THEN CASE WHEN NOT has_database_privilege(current_database(), 'CREATE')
			THEN format('GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user) END
		WHEN NOT has_schema_privilege(n.oid, 'USAGE') OR NOT has_schema_privilege(n.oid, 'CREATE')
			THEN format('GRANT USAGE, CREATE ON SCHEMA tablerelay TO %I', current_user)
		WHEN NOT (SELECT bool_and(has_table_privilege(c.oid, p)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p)
			THEN format('GRANT SELECT, INSERT, UPDATE, DELETE ON tablerelay.checkpoints TO %I', current_user)
	END
FROM (SELECT) one
LEFT JOIN pg_namespace n ON n.nspname = 'tablerelay'
LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'checkpoints'`

// sinkGround is the state of our own schema in a target.
type sinkGround struct {
	hasSchema, hasTable bool
	refusal             error
}

func (s *sinkTx) ground(ctx context.Context, first ...string) (sinkGround, error) {
	rows, err := s.query(ctx, append(first, sinkGroundSQL)...)
	if err != nil {
		return sinkGround{}, err
	}
	g := sinkGround{hasSchema: rows[0][0] == "t", hasTable: rows[0][1] == "t"}
	switch publication, grant := rows[0][2], rows[0][3]; {
	case grant != "":
		g.refusal = fmt.Errorf("the role cannot keep checkpoints in the target's schema tablerelay; run: %s", grant)
	case publication != "" && !s.engine.AllowPublished:
		g.refusal = fmt.Errorf("the target's publication %s is FOR ALL TABLES, and halts any subscriber that lacks a "+
			"table which we write; give each subscriber the copied tables, run there: CREATE SCHEMA tablerelay; %s; "+
			"then confirm with AllowPublished", publication, createCheckpointsSQL)
	}
	return g, nil
}

func (e *Engine) prepareSink(ctx context.Context) error {
	s, err := e.beginSink(ctx, engine.Write, sinkSettings)
	if err != nil {
		return err
	}
	defer s.Rollback()
	g, err := s.ground(ctx)
	if err == nil && !g.hasTable {
		g, err = s.ground(ctx, "SELECT pg_advisory_xact_lock(hashtext('tablerelay'))")
	}
	if err != nil {
		return err
	}
	var statements []string
	if !g.hasSchema {
		statements = append(statements, "CREATE SCHEMA tablerelay")
	}
	if !g.hasTable {
		if g.refusal != nil {
			return g.refusal
		}
		statements = append(statements, createCheckpointsSQL)
	}
	if _, err := s.exec(ctx, statements...); err != nil {
		return err
	}
	if err := s.tryReplica(ctx); err != nil {
		return err
	}
	if err := s.Commit(ctx); err != nil {
		return err
	}
	e.sink.ready.Store(true)
	return nil
}

// Checkpoints implements engine.Sink.
func (e *Engine) Checkpoints(ctx context.Context, prefix string) ([]engine.Checkpoint, error) {
	var rows [][]string
	err := e.QueryAlone(ctx, func(row []engine.Value) error {
		rows = append(rows, []string{string(row[0].Bytes()), string(row[1].Bytes()), row[2].String()})
		return nil
	}, sinkSettings+";"+byPrefixSQL(prefix))
	checkpoints, err := e.checkpointsOf(rows, err)
	if errors.Is(err, errNoCheckpoints) {
		return nil, nil
	}
	return checkpoints, err
}

// Save implements engine.Sink.
func (e *Engine) Save(ctx context.Context, checkpoints ...engine.Checkpoint) error {
	return e.write(ctx, func(s *sinkTx) error { return s.Save(ctx, checkpoints...) })
}

const selectCheckpointsSQL = `SELECT key, value, format::int8 FROM tablerelay.checkpoints WHERE `

func (s *sinkTx) Checkpoints(ctx context.Context, prefix string) ([]engine.Checkpoint, error) {
	return s.checkpoints(ctx, byPrefixSQL(prefix))
}

// The planner turns LIKE into a range of the index in any encoding.
func byPrefixSQL(prefix string) string {
	var pattern []byte
	for _, b := range []byte(prefix) {
		if b == '\\' || b == '%' || b == '_' {
			pattern = append(pattern, '\\')
		}
		pattern = append(pattern, b)
	}
	return selectCheckpointsSQL + "key LIKE " + sqltext.PostgresString(string(pattern)+"%")
}

func (s *sinkTx) Hold(ctx context.Context, key string, shared bool) (string, error) {
	lock := "pg_advisory_xact_lock"
	if shared {
		lock += "_shared"
	}
	// The read is a statement of its own, so its snapshot is taken after the wait.
	found, err := s.checkpoints(ctx, lockSQL(lock, "checkpoint "+key),
		selectCheckpointsSQL+"key = "+sqltext.PostgresString(key))
	if len(found) == 0 {
		return "", err
	}
	return found[0].Value, nil
}

const saveCheckpointsSQL = `
WITH given AS (SELECT * FROM unnest({keys}, {values}) AS given(key, value)),
removed AS (DELETE FROM tablerelay.checkpoints WHERE key = ANY (ARRAY(SELECT key FROM given WHERE value = '')))
INSERT INTO tablerelay.checkpoints SELECT key, value, {format} FROM given WHERE value <> ''
ON CONFLICT (key) DO UPDATE SET value = excluded.value, format = excluded.format`

func (s *sinkTx) Save(ctx context.Context, checkpoints ...engine.Checkpoint) error {
	if len(checkpoints) == 0 {
		return nil
	}
	latest := make(map[string]string, len(checkpoints))
	for _, c := range checkpoints {
		latest[c.Key] = c.Value
	}
	keys := slices.Sorted(maps.Keys(latest)) // one order for all writers, against deadlocks
	values := make([]string, len(keys))
	for i, key := range keys {
		values[i] = latest[key]
	}
	_, err := s.checkpoints(ctx, sqltext.Fill(saveCheckpointsSQL, sqltext.Vars{
		"keys": textArraySQL(keys), "values": textArraySQL(values), "format": strconv.Itoa(engine.FormatVersion),
	}))
	return err
}

var errNoCheckpoints = errors.New("the table tablerelay.checkpoints is gone")

// checkpoints runs statements on the table of checkpoints, and returns those that the last one selects.
func (s *sinkTx) checkpoints(ctx context.Context, statements ...string) ([]engine.Checkpoint, error) {
	return s.engine.checkpointsOf(s.query(ctx, statements...))
}

func (e *Engine) checkpointsOf(rows [][]string, err error) ([]engine.Checkpoint, error) {
	if state := sqlState(err); state == stateNoTable || state == stateNoSchema {
		e.sink.ready.Store(false)
		return nil, engine.Passing(errNoCheckpoints)
	}
	var found []engine.Checkpoint
	for _, row := range rows {
		format, _ := strconv.Atoi(row[2])
		if err := engine.CheckFormat("the target's checkpoint "+row[0], format); err != nil {
			return nil, err
		}
		found = append(found, engine.Checkpoint{Key: row[0], Value: row[1]})
	}
	return found, err
}
