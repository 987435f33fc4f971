package sqlite

import (
	"context"

	"github.com/tablerelay/tablerelay/engine"
)

const (
	createCheckpoints = `
CREATE TABLE IF NOT EXISTS main.tablerelay_checkpoints (
	key TEXT NOT NULL PRIMARY KEY,
	value TEXT NOT NULL,
	format INTEGER NOT NULL
)`
	saveCheckpoint = `
INSERT INTO main.tablerelay_checkpoints (key, value, format) VALUES ($1, $2, $3)
ON CONFLICT (key) DO UPDATE SET value = excluded.value, format = excluded.format`
	removeCheckpoint = `DELETE FROM main.tablerelay_checkpoints WHERE key = $1`
	selectCheckpoint = `SELECT key, value, format FROM main.tablerelay_checkpoints WHERE key = $1`
	selectByPrefix   = `
SELECT key, value, format FROM main.tablerelay_checkpoints WHERE key >= $1 AND substr(key, 1, length($1)) = $1`
)

// Checkpoints returns those whose key starts with prefix. It changes nothing, and does not queue behind the writer.
func (e *Engine) Checkpoints(ctx context.Context, prefix string) (found []engine.Checkpoint, err error) {
	err = e.look(ctx, func(tx *transaction) error {
		found, err = tx.checkpoints(ctx, selectByPrefix, prefix)
		return err
	})
	return found, err
}

// Save stores checkpoints in a transaction of its own.
func (e *Engine) Save(ctx context.Context, checkpoints ...engine.Checkpoint) error {
	return e.write(ctx, func(s engine.Sink) error { return s.Save(ctx, checkpoints...) })
}

func (s *sinkTx) Checkpoints(ctx context.Context, prefix string) ([]engine.Checkpoint, error) {
	return s.tx.checkpoints(ctx, selectByPrefix, prefix)
}

// Hold needs no lock of its own: the transaction has the whole file.
func (s *sinkTx) Hold(ctx context.Context, key string, _ bool) (string, error) {
	found, err := s.tx.checkpoints(ctx, selectCheckpoint, key)
	if err != nil || len(found) == 0 {
		return "", err
	}
	return found[0].Value, nil
}

func (s *sinkTx) Save(ctx context.Context, checkpoints ...engine.Checkpoint) error {
	if err := s.tx.run(ctx, createCheckpoints); err != nil {
		return err
	}
	for _, c := range checkpoints {
		var err error
		if c.Value == "" {
			_, err = s.tx.Exec(ctx, removeCheckpoint, c.Key)
		} else {
			_, err = s.tx.Exec(ctx, saveCheckpoint, c.Key, c.Value, engine.FormatVersion)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) checkpoints(ctx context.Context, query, key string) ([]engine.Checkpoint, error) {
	if stored, err := exists(ctx, t, engine.SQLite.Own("checkpoints")); err != nil || !stored {
		return nil, err
	}
	var found []engine.Checkpoint
	err := t.Query(ctx, func(row []engine.Value) error {
		found = append(found, engine.Checkpoint{Key: text(row[0]), Value: text(row[1])})
		return engine.CheckFormat("the target's checkpoint", int(row[2].Int()))
	}, query, key)
	return found, err
}
