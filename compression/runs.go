package compression

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Report describes a run.
type Report struct {
	ID       int64       `json:"id"` // 0 for a dry run
	Table    engine.Name `json:"table"`
	State    State       `json:"state"`
	Cutoff   time.Time   `json:"cutoff"`
	Started  time.Time   `json:"started"`
	Finished time.Time   `json:"finished,omitzero"`

	// Slices counts the transactions that changed rows. Removed and Added count their deletes and inserts, so the
	// folded row of a group that spans slices counts each time that it is replaced.
	Slices  int   `json:"slices"`
	Removed int64 `json:"removed"`
	Added   int64 `json:"added"`

	// Before and After are measured on the whole table, so they include what others wrote meanwhile.
	Before Size `json:"before"`
	After  Size `json:"after"`

	// Backup is the table that holds the replaced rows, or zero if there is none.
	Backup engine.Name `json:"backup,omitzero"`
}

// Size is the content of a table. Bytes counts its values, without indexes, row headers or free space.
type Size struct {
	Rows  int64 `json:"rows"`
	Bytes int64 `json:"bytes"`
}

// State says how far a run has come. One that was killed stays in its state until it is taken up again.
type State string

// The states.
const (
	Predicted State = "predicted" // a dry run
	Listing   State = "listing"   // a ledger run that is noting its old rows
	Posting   State = "posting"   // a ledger run before its collapse
	Folding   State = "folding"
	Done      State = "done"
	Abandoned State = "abandoned" // cut short, and followed by a run with other settings
	Restoring State = "restoring"
	Restored  State = "restored"
)

func (s State) unfinished() bool { return s == Listing || s == Posting || s == Folding }

// record is a run as it is stored.
type record struct {
	Report
	Settings string   `json:"settings"`
	Columns  []string `json:"columns"`
	Undone   int      `json:"undone,omitempty"` // slices restored, from the last one backwards

	// A ledger run has a journal of Pages pages, of which so many are Reposted and Reversed.
	Ledger   bool `json:"ledger,omitempty"`
	Pages    int  `json:"pages,omitempty"`
	Reposted int  `json:"reposted,omitempty"`
	Reversed int  `json:"reversed,omitempty"`
	Updated  bool `json:"updated,omitempty"` // the downstream hook has succeeded
}

// The tables of a run. Each has the written columns of the user's table, and the number of a slice.
const (
	backupTable  = "backup"  // the rows that each slice removed
	foldedTable  = "folded"  // the rows that it added
	journalTable = "journal" // the rows that a ledger run posts
)

func (r *record) own(d engine.Dialect, kind string) engine.Name {
	return d.Own(fmt.Sprintf("compression_%s_%d", kind, r.ID))
}

// vars gives the placeholders for a statement about one slice of the run.
func (r *record) vars(d engine.Dialect, slice int) sqltext.Vars {
	vars := sqltext.Vars{"number": strconv.Itoa(slice)}
	for _, kind := range []string{backupTable, foldedTable, journalTable} {
		vars[kind] = r.own(d, kind).SQL()
	}
	return vars
}

// end closes the run, and drops what only served its work.
func (r *record) end(ctx context.Context, tx engine.Tx, state State) error {
	r.State, r.Finished = state, time.Now().UTC()
	if r.Removed == 0 {
		if err := r.dropBackup(ctx, tx); err != nil {
			return err
		}
	}
	d := tx.Dialect()
	return drop(ctx, tx, r.own(d, journalTable), directory(&engine.Table{Name: r.Table, Dialect: d}))
}

func (r *record) dropBackup(ctx context.Context, tx engine.Tx) error {
	r.Backup = engine.Name{}
	return drop(ctx, tx, r.own(tx.Dialect(), backupTable), r.own(tx.Dialect(), foldedTable))
}

func drop(ctx context.Context, tx engine.Tx, tables ...engine.Name) error {
	_, err := tx.Exec(ctx, sqltext.Join(tables, "; ", func(t engine.Name) string {
		return "DROP TABLE IF EXISTS " + t.SQL()
	}))
	return err
}

func createBackup(ctx context.Context, tx engine.Tx, table *engine.Table, run *record) error {
	run.Backup = run.own(tx.Dialect(), backupTable)
	if err := createCopy(ctx, tx, table, run.Backup); err != nil {
		return err
	}
	return createCopy(ctx, tx, table, run.own(tx.Dialect(), foldedTable))
}

// createCopy makes one of a run's tables.
func createCopy(ctx context.Context, tx engine.Tx, table *engine.Table, name engine.Name) error {
	statement, vars := sqliteCreateCopy, sqliteVars(table)
	if tx.Dialect() == engine.Postgres {
		statement, vars = postgresCreateCopy, postgresVars(table)
		if err := refusePublished(ctx, tx); err != nil {
			return err
		}
		if err := logRuns(ctx, tx); err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, fill(statement, vars, sqltext.Vars{
		"copy": name.SQL(), "index": engine.Quote(name.Name + "_slice"),
	}))
	return err
}

// Runs lists the runs of a table, or of all tables if the name is empty, oldest first.
func Runs(ctx context.Context, db engine.Source, table string) ([]Report, error) {
	var name engine.Name
	if table != "" {
		described, err := db.Describe(ctx, table)
		if err != nil {
			return nil, fmt.Errorf("list compression runs: %w", err)
		}
		name = described.Name
	}
	runs, err := readRuns(ctx, db, name)
	if err != nil {
		return nil, fmt.Errorf("list compression runs: %w", err)
	}
	reports := make([]Report, len(runs))
	for i, run := range runs {
		reports[i] = run.Report
	}
	return reports, nil
}

const (
	createRuns = `CREATE {persistence} TABLE {runs} (id bigint PRIMARY KEY, format integer NOT NULL, record text NOT NULL)`
	insertRun  = `INSERT INTO {runs} SELECT coalesce(max(id), 0) + 1, $1, $2 FROM {runs} RETURNING id`
	findRun    = `SELECT id FROM {runs} WHERE record = $1`
	selectRuns = `SELECT id, format, record FROM {runs} ORDER BY id`
	lockRun    = `UPDATE {runs} SET format = format WHERE id = $1 RETURNING id, format, record`
	updateRun  = `UPDATE {runs} SET record = $2 WHERE id = $1`
)

func onRuns(tx engine.Tx, statement string) string {
	return sqltext.Fill(statement, sqltext.Vars{"runs": tx.Dialect().Own("compression_runs").SQL()})
}

func hasRuns(ctx context.Context, tx engine.Tx) (bool, error) {
	runs := &engine.Table{Name: tx.Dialect().Own("compression_runs")}
	found, err := catalogNames(ctx, tx, runs, postgresFindTable, sqliteFindTable)
	return found != nil, err
}

func readRuns(ctx context.Context, db engine.DB, table engine.Name) (runs []record, err error) {
	err = transact(ctx, db, engine.Read, func(tx engine.Tx) error {
		runs = nil
		if exists, err := hasRuns(ctx, tx); !exists {
			return err
		}
		return tx.Query(ctx, func(row []engine.Value) error {
			run, err := decodeRun(row)
			if table == (engine.Name{}) || run.Table == table {
				runs = append(runs, run)
			}
			return err
		}, onRuns(tx, selectRuns))
	})
	return runs, err
}

func decodeRun(row []engine.Value) (run record, err error) {
	if err := engine.CheckFormat("compression run "+row[0].String(), int(row[1].Int())); err != nil {
		return run, err
	}
	err = json.Unmarshal(row[2].Bytes(), &run)
	run.ID = row[0].Int()
	return run, err
}

// createRun stores a run and gives it its ID.
func createRun(ctx context.Context, db engine.DB, run *record) error {
	encoded, err := json.Marshal(run)
	if err != nil {
		return err
	}
	return transact(ctx, db, engine.Write, func(tx engine.Tx) error {
		if tx.Dialect() == engine.Postgres {
			if _, err := tx.Exec(ctx, postgresCreateSchema); err != nil {
				return err
			}
		}
		exists, err := hasRuns(ctx, tx)
		if err == nil && !exists {
			err = createRunsTable(ctx, tx)
		}
		if err != nil {
			return err
		}
		// An attempt whose answer was lost may have stored it already.
		row, err := engine.QueryRow(ctx, tx, onRuns(tx, findRun), string(encoded))
		if err == nil && row == nil {
			row, err = engine.QueryRow(ctx, tx, onRuns(tx, insertRun), engine.FormatVersion, string(encoded))
		}
		if err == nil {
			run.ID = row[0].Int()
		}
		return err
	})
}

// createRunsTable keeps the list out of a publication FOR ALL TABLES by not logging it. Runs there have no backup, so
// a crash that empties it loses only their reports and an unfinished run's cut-off.
func createRunsTable(ctx context.Context, tx engine.Tx) error {
	published, err := publications(ctx, tx)
	if err != nil {
		return err
	}
	vars := sqltext.Vars{"persistence": ""}
	if published != nil {
		vars["persistence"] = "UNLOGGED"
	}
	_, err = tx.Exec(ctx, fill(onRuns(tx, createRuns), vars))
	return err
}

// amend commits work together with what it changes in a run's record. The record is locked first, so the last
// transaction of a process that was killed cannot overlap the first one of its successor.
func amend(ctx context.Context, db engine.DB, id int64, work func(engine.Tx, *record) error) (run record, err error) {
	err = transact(ctx, db, engine.Write, func(tx engine.Tx) error {
		row, err := engine.QueryRow(ctx, tx, onRuns(tx, lockRun), id)
		if err != nil {
			return err
		}
		if row == nil {
			return fmt.Errorf("the record of run %d is gone", id)
		}
		if run, err = decodeRun(row); err != nil {
			return err
		}
		if err := work(tx, &run); err != nil {
			return err
		}
		encoded, err := json.Marshal(run)
		if err == nil {
			_, err = tx.Exec(ctx, onRuns(tx, updateRun), id, string(encoded))
		}
		return err
	})
	return run, err
}
