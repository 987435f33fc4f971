package postgres

import (
	"context"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// scriptSettings bear on a transaction of several round trips, or on values that are spelt out.
const scriptSettings = `SET LOCAL idle_in_transaction_session_timeout = 0;
SET LOCAL TimeZone = 'UTC';
SET LOCAL DateStyle = 'ISO';
SET LOCAL IntervalStyle = 'postgres';
SET LOCAL extra_float_digits = 3;
SET LOCAL bytea_output = 'hex';
SET LOCAL lc_monetary = 'C';
SET LOCAL xmloption = 'content';
SET LOCAL array_nulls = on;
SET LOCAL standard_conforming_strings = on;
SET LOCAL row_security = off;
SET LOCAL jit = off;
`

// basicSettings bear on every transaction. Settings are all SET statements, which take no snapshot: that is left to
// the caller's first query.
func basicSettings(conn *pgx.Conn, mode engine.Mode) string {
	settings := "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0; SET LOCAL client_encoding = 'UTF8';"
	if majorVersion(conn) >= 17 {
		settings += "SET LOCAL transaction_timeout = 0;"
	}
	if mode == engine.WriteLazily {
		return settings + "SET LOCAL synchronous_commit = off;"
	}
	return settings + "SET LOCAL synchronous_commit = on;"
}

func majorVersion(conn *pgx.Conn) int {
	return majorOf(conn.PgConn().ParameterStatus("server_version"))
}

func majorOf(version string) int {
	digits := len(version) - len(strings.TrimLeft(version, "0123456789"))
	major, _ := strconv.Atoi(version[:digits]) // What has no number counts as 0, and Info refuses it.
	return major
}

// Begin starts a transaction. In mode Autocommit it uses a connection of its own, outside the pool.
func (e *Engine) Begin(ctx context.Context, mode engine.Mode) (engine.Tx, error) {
	t, err := e.begin(ctx, mode, "")
	if err != nil {
		return nil, err
	}
	return t, nil
}

// begin starts a transaction and runs extraSetupSQL in it, all in one round trip.
func (e *Engine) begin(ctx context.Context, mode engine.Mode, extraSetupSQL string) (*tx, error) {
	if mode == engine.Autocommit {
		return e.beginApart(ctx, mode, extraSetupSQL)
	}
	freeSlot := func() {}
	if mode == engine.Read {
		select {
		case e.readers <- struct{}{}:
			freeSlot = func() { <-e.readers }
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	pooled, err := e.pool.Acquire(ctx)
	if err != nil {
		freeSlot()
		return nil, fault(ctx, err)
	}
	return e.start(ctx, pooled.Conn(), mode, extraSetupSQL, func() {
		pooled.Release()
		freeSlot()
	})
}

// beginApart is begin on a connection outside the pool, which ends with the transaction.
func (e *Engine) beginApart(ctx context.Context, mode engine.Mode, extraSetupSQL string) (*tx, error) {
	conn, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	return e.start(ctx, conn, mode, extraSetupSQL, func() { disconnect(conn) })
}

func (e *Engine) start(ctx context.Context, conn *pgx.Conn, mode engine.Mode, extra string, release func()) (*tx, error) {
	t := &tx{conn: conn, lookout: e.lookout, release: release}
	settings := basicSettings(conn, mode) + scriptSettings
	var err error
	switch mode {
	case engine.Autocommit:
		err = t.setSession(ctx, settings, extra)
	case engine.Read:
		t.opening, err = engine.QueryRow(ctx, t, "BEGIN ISOLATION LEVEL REPEATABLE READ;"+settings+extra)
	default:
		_, err = t.Exec(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED;"+settings+extra)
	}
	if err != nil {
		t.Rollback()
		return nil, passingIfTimedOut(err)
	}
	t.settings = settings
	return t, nil
}

// passingIfTimedOut is for the start of a transaction, where the role's statement_timeout can strike before it is lifted.
func passingIfTimedOut(err error) error {
	if sqlState(err) == "57014" {
		return engine.Passing(err)
	}
	return err
}

// setSession applies the settings for as long as the connection lasts. Behind a pooler, which shows by giving out a
// process id of its own, they would reach other clients, so there the role's own stay in force.
func (t *tx) setSession(ctx context.Context, settings, extra string) error {
	row, err := engine.QueryRow(ctx, t, "SELECT pg_catalog.pg_backend_pid()")
	if err != nil {
		return err
	}
	if row[0].Int() == int64(t.conn.PgConn().PID()) {
		extra = strings.ReplaceAll(settings, "SET LOCAL", "SET") +
			"SET default_transaction_isolation = 'read committed';" + extra
	}
	_, err = t.Exec(ctx, extra)
	t.autocommitPID = row[0].Int()
	return err
}

// keepSettings repeats the settings after each BEGIN in a script, since the COMMIT before it dropped them.
func (t *tx) keepSettings(script string) string {
	if t.settings == "" || !strings.Contains(script, "BEGIN") {
		return script
	}
	var out strings.Builder
	first, beginning := true, false
	for token := range sqltext.Postgres.Tokens(script) {
		out.WriteString(token.Text)
		switch {
		case token.Is(";"):
			if beginning {
				out.WriteString(t.settings)
			}
			first, beginning = true, false
		case first && token.Class != sqltext.Space:
			first, beginning = false, token.Is("BEGIN")
		}
	}
	if beginning {
		out.WriteString("\n;" + t.settings)
	}
	return out.String()
}
