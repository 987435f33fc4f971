package formats

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/trigger"
)

// restore makes new databases stand in for those that a fixture was dumped from.
func restore(t *testing.T, f fixture) pair {
	p := newPair(t, f.dialect)
	for _, db := range []*database{p.source, p.target} {
		text, err := os.ReadFile(f.path(db.role))
		if db == p.target && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		require.NoError(t, err)
		script := string(text)
		if db.Dialect == engine.Postgres {
			// The first statement commits, and so must be sent alone.
			var first string
			first, script, _ = strings.Cut(script, "\n")
			db.Exec(t, first)
		}
		db.Exec(t, "BEGIN;\n"+script+"COMMIT")
	}
	if f.dialect == engine.Postgres {
		p.hideRestore(t)
	}
	return p
}

// hideRestore renews the two things by which tablerelay rightly notices that a PostgreSQL source came out of a dump:
// the transaction that made each buffer, and the OIDs and row versions in each table's fingerprint.
func (p pair) hideRestore(t *testing.T) {
	for _, table := range p.source.tablesWith(t, "born") {
		p.source.Exec(t, "UPDATE "+table+" SET format = format"+keepingBirth(table))
	}
	if len(p.source.tablesWith(t, "by_row")) == 0 {
		return
	}
	for _, stored := range p.target.Strings(t, `SELECT value FROM tablerelay.checkpoints WHERE key LIKE 'table/%'`) {
		var record struct {
			Capture struct {
				Lane  int
				Print json.RawMessage
			}
		}
		require.NoError(t, json.Unmarshal([]byte(stored), &record))
		require.NoError(t, engine.Transact(t.Context(), p.source.Engine, engine.Read, func(tx engine.Tx) error {
			now, err := trigger.Inspect(t.Context(), tx, []int{record.Capture.Lane})
			require.NoError(t, err)
			renewed, err := json.Marshal(now[0].Print)
			p.target.Exec(t, `UPDATE tablerelay.checkpoints SET value = replace(value, $1, $2)`, string(record.Capture.Print), string(renewed))
			return err
		}))
	}
}

// keepingBirth is what an UPDATE of the table must also set, if it is not to look like a restore.
func keepingBirth(table string) string {
	if table == engine.Postgres.Own("buffers").String() {
		return ", born = pg_current_xact_id()::xid::text"
	}
	return ""
}
