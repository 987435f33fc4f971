package accessplan

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tablerelay/tablerelay/engine"
)

// Errors of a cluster store that callers tell apart with errors.Is.
var (
	ErrDamaged = errors.New("the staged data is damaged, and must be staged again")
	ErrGone    = errors.New("the staged set was discarded")
)

// ClusterPointer scans the source once into compressed portions in a cluster table, which a pointer table lists.
// Restarts and further targets then read the portions, not the source. It divides a table as RangeScan does.
type ClusterPointer struct {
	// Store holds the two tables. Nil means the source.
	Store engine.DB
}

// Name is "cluster-pointer".
func (ClusterPointer) Name() string { return "cluster-pointer" }

// Split implements ReadingType.
func (ClusterPointer) Split(ctx context.Context, r Request) ([]Chunk, error) {
	return RangeScan().Split(ctx, r)
}

func (c ClusterPointer) store(source engine.DB) store {
	if c.Store == nil {
		return store{source}
	}
	return store{c.Store}
}

// Open finds the staged set with this id, or creates it from what fresh returns, and records reader as one of its
// users. It calls fresh holding no connection. Of callers that create a set at once, all get the chunks and the origin
// of the same one. A set whose list of chunks is damaged is reported and discarded.
func (c ClusterPointer) Open(ctx context.Context, source engine.DB, id, reader string,
	fresh func() (chunks []Chunk, origin string, err error),
) (*Cluster, error) {
	if id == "" {
		return nil, errors.New("open the cluster store: the set's id is empty")
	}
	s := c.store(source)
	var cluster *Cluster
	err := s.checkBeside(ctx, source)
	if err == nil {
		cluster, err = s.join(ctx, id, reader, nil)
	}
	if err == nil && cluster == nil {
		made := &Cluster{Generation: rand.Text()}
		if made.Chunks, made.Origin, err = fresh(); err != nil {
			return nil, err
		}
		cluster, err = s.join(ctx, id, reader, made)
	}
	if errors.Is(err, ErrDamaged) {
		// The caller gets no Cluster to discard.
		err = errors.Join(err, s.remove(ctx, func(tx storeTx) error {
			return tx.exec(ctx, `UPDATE {sets} SET id = NULL WHERE id = $1`, id)
		}))
	}
	if err != nil {
		return nil, fmt.Errorf("open the cluster store: %w", err)
	}
	return cluster, nil
}

// checkBeside refuses a store that could not be written while the source is being read.
func (s store) checkBeside(ctx context.Context, source engine.DB) error {
	var infos [2]engine.Info
	for i, db := range []engine.DB{s.DB, source} {
		known, ok := db.(engine.Source)
		if !ok || s.Dialect() != source.Dialect() {
			return nil
		}
		var err error
		if infos[i], err = known.Info(ctx); err != nil {
			return err
		}
	}
	switch {
	case infos[0].Place != infos[1].Place:
		return nil
	case s.Dialect() == engine.Postgres && infos[0].Connections == 1:
		return errors.New("staging into the source takes two connections, and its pool has one: " +
			"enlarge the pool, or put the store in another database")
	case s.Dialect() == engine.Postgres:
		return nil // That engine keeps one connection free of readers.
	case infos[0].Connections > 0:
		return errors.New("readers could take all connections of the source's pool, and leave none for staging: " +
			"lift the limit with SetMaxOpenConns(0), or put the store in another database")
	}
	return s.transact(ctx, engine.Read, func(tx storeTx) error {
		mode, err := tx.row(ctx, "PRAGMA journal_mode")
		if err == nil && mode[0].String() != "wal" {
			return fmt.Errorf("a SQLite source in journal mode %s cannot be written while it is read: "+
				"run PRAGMA journal_mode = WAL on it, or put the store in another database", mode[0])
		}
		return err
	})
}

// join returns the set with this id. If there is none it stores made, or returns nil if that is nil.
func (s store) join(ctx context.Context, id, reader string, made *Cluster) (cluster *Cluster, err error) {
	err = s.manage(ctx, func(tx storeTx, exists bool) (err error) {
		switch {
		case exists:
			err = tx.checkFormat(ctx)
		case made == nil:
			return nil
		default:
			err = tx.create(ctx)
		}
		if err == nil && made != nil {
			err = tx.insertSet(ctx, id, made)
		}
		if err != nil {
			return err
		}
		if cluster, err = tx.findSet(ctx, id); err != nil || cluster == nil {
			return err
		}
		cluster.store = s
		return tx.exec(ctx, `INSERT INTO {readers} VALUES ($1, $2) ON CONFLICT DO NOTHING`, cluster.Generation, reader)
	})
	return cluster, err
}

func (tx storeTx) insertSet(ctx context.Context, id string, made *Cluster) error {
	chunks, err := json.Marshal(made.Chunks)
	if err != nil {
		return err
	}
	sealer, err := newSealer()
	if err != nil {
		return err
	}
	return tx.exec(ctx, `INSERT INTO {sets} VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`,
		made.Generation, id, engine.FormatVersion, made.Origin, sealer.seal(made.Generation+id, chunks))
}

func (tx storeTx) findSet(ctx context.Context, id string) (*Cluster, error) {
	row, err := tx.row(ctx, `SELECT generation, origin, chunks FROM {sets} WHERE id = $1`, id)
	if err != nil || row == nil {
		return nil, err
	}
	cluster := &Cluster{Generation: row[0].String(), Origin: row[1].String()}
	unsealer, err := newUnsealer()
	if err != nil {
		return nil, err
	}
	defer unsealer.Close()
	chunks, err := unsealer.unseal(cluster.Generation+id, row[2].Bytes())
	if err != nil {
		return nil, fmt.Errorf("the list of chunks: %w", err)
	}
	return cluster, json.Unmarshal(chunks, &cluster.Chunks)
}

// Leave ends a reader's use of a set, or of all its sets if id is empty. The last reader removes a set, and the last
// set takes the store's tables with it. Gone says that no such set remains. Leave can be repeated, and changes nothing
// where there is no store.
func (c ClusterPointer) Leave(ctx context.Context, source engine.DB, id, reader string) (gone bool, err error) {
	gone = true
	err = c.store(source).remove(ctx, func(tx storeTx) error {
		ids := []string{id}
		if id == "" {
			const used = `SELECT id FROM {sets} JOIN {readers} USING (generation) WHERE reader = $1 AND id IS NOT NULL`
			if ids, err = tx.texts(ctx, used, reader); err != nil {
				return err
			}
		}
		err := tx.exec(ctx, `
DELETE FROM {readers} WHERE reader = $1 AND generation IN (SELECT generation FROM {sets} WHERE id = $2 OR $2 = '')`,
			reader, id)
		if err != nil {
			return err
		}
		err = tx.exec(ctx, `UPDATE {sets} SET id = NULL WHERE generation NOT IN (SELECT generation FROM {readers})`)
		if err != nil {
			return err
		}
		live, err := tx.texts(ctx, liveSets)
		gone = !slices.ContainsFunc(live, func(id string) bool { return slices.Contains(ids, id) })
		return err
	})
	if err != nil {
		return false, fmt.Errorf("leave the cluster store: %w", err)
	}
	return gone, nil
}

const liveSets = `SELECT id FROM {sets} WHERE id IS NOT NULL ORDER BY id`

// Sets lists the ids of the staged sets. It changes nothing.
func (c ClusterPointer) Sets(ctx context.Context, source engine.DB) (ids []string, err error) {
	s := c.store(source)
	err = s.explain(ctx, s.transact(ctx, engine.Read, func(tx storeTx) error {
		if exists, err := tx.exists(ctx); err != nil || !exists {
			return err
		}
		ids, err = tx.texts(ctx, liveSets)
		return err
	}))
	if errors.Is(err, ErrGone) {
		return nil, nil
	}
	return ids, err
}
