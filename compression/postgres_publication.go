package compression

import (
	"context"
	"fmt"

	"github.com/tablerelay/tablerelay/engine"
)

// A publication FOR ALL TABLES sends every logged table to its subscribers, and one that lacks a table halts. Each run
// has tables of its own, so subscribers cannot be given them beforehand.

const (
	postgresPublications = `SELECT pubname::text FROM pg_publication WHERE puballtables ORDER BY 1`

	postgresUnlogged = `SELECT oid::text FROM pg_class WHERE oid = $1::text::regclass AND relpersistence = 'u'`
)

func publications(ctx context.Context, tx engine.Tx) ([]string, error) {
	if tx.Dialect() != engine.Postgres {
		return nil, nil
	}
	return texts(ctx, tx, postgresPublications)
}

func refusePublished(ctx context.Context, tx engine.Tx) error {
	names, err := publications(ctx, tx)
	if err == nil && names != nil {
		err = fmt.Errorf("the publication %s is FOR ALL TABLES, and would send a run's backup or a ledger's journal to "+
			"subscribers that lack those tables, and so halt them; publish a list of tables instead, or make a plain "+
			"run with Config.NoBackup", names[0])
	}
	return err
}

// logRuns makes the list of runs outlast a crash, as it must before a backup or a journal depends on it.
func logRuns(ctx context.Context, tx engine.Tx) error {
	unlogged, err := texts(ctx, tx, postgresUnlogged, onRuns(tx, "{runs}"))
	if err == nil && unlogged != nil {
		_, err = tx.Exec(ctx, onRuns(tx, "ALTER TABLE {runs} SET LOGGED"))
	}
	return err
}
