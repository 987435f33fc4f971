package accessplan

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// Cluster is one staged set: the portions of one selection of one table. Once the set is discarded, its methods fail
// with ErrGone. They are safe for concurrent use, from several processes too.
type Cluster struct {
	Chunks []Chunk
	// Origin is the caller's note of the source's state, as Open found it or SetOrigin left it.
	Origin string
	// Generation is new each time that a set is created.
	Generation string

	store store
}

// pointer lists the portions of one attempt at staging a chunk.
type pointer struct {
	generation     string
	chunk          int
	attempt        string
	portions, rows int64
}

func (p pointer) place(portion int64) string {
	return fmt.Sprintf("%s/%d/%s/%d", p.generation, p.chunk, p.attempt, portion)
}

func (p pointer) checksum() string { return sqltext.Digest(p.place(p.portions), fmt.Sprint(p.rows)) }

// alive fails if the set is gone. If hold is set, the set cannot be discarded until the transaction ends.
func (c *Cluster) alive(ctx context.Context, tx storeTx, hold bool) error {
	query := `SELECT 1 FROM {sets} WHERE generation = $1 AND id IS NOT NULL`
	if hold {
		query += " {hold}"
	}
	row, err := tx.row(ctx, query, c.Generation)
	if err == nil && row == nil {
		return ErrGone
	}
	return err
}

func (c *Cluster) transact(ctx context.Context, mode engine.Mode, work func(storeTx) error) error {
	return c.store.explain(ctx, c.store.transact(ctx, mode, func(tx storeTx) error {
		if err := c.alive(ctx, tx, mode != engine.Read); err != nil {
			return err
		}
		return work(tx)
	}))
}

// Staged maps the number of each chunk whose pointer is committed to its rows.
func (c *Cluster) Staged(ctx context.Context) (map[int]int64, error) {
	staged := map[int]int64{}
	return staged, c.transact(ctx, engine.Read, func(tx storeTx) error {
		return tx.Query(ctx, func(row []engine.Value) error {
			staged[int(row[0].Int())] = row[1].Int()
			return nil
		}, tx.fill(`SELECT chunk, row_count FROM {pointers} WHERE generation = $1`), c.Generation)
	})
}

// SetOrigin stores a new origin. It writes c.Origin, so nothing may read that meanwhile.
func (c *Cluster) SetOrigin(ctx context.Context, origin string) error {
	err := c.transact(ctx, engine.Write, func(tx storeTx) error {
		return tx.exec(ctx, `UPDATE {sets} SET origin = $2 WHERE generation = $1`, c.Generation, origin)
	})
	if err == nil {
		c.Origin = origin
	}
	return err
}

// Stage writes a chunk's rows as portions, each in a short transaction. Then it calls finish, where the caller ends
// its reading of the source, and only if that succeeds commits the pointer that makes the chunk visible. Of several
// stagings of one chunk the first to commit counts, and all return its number of rows.
func (c *Cluster) Stage(ctx context.Context, chunk int, feed engine.Feed, finish func() error) (rows int64, err error) {
	if chunk < 0 || chunk >= len(c.Chunks) {
		return 0, fmt.Errorf("stage chunk %d: the set has %d chunks", chunk, len(c.Chunks))
	}
	p := pointer{generation: c.Generation, chunk: chunk, attempt: rand.Text()}
	if err = c.writePortions(ctx, &p, feed); err == nil && finish != nil {
		err = finish()
	}
	if err == nil {
		rows, err = c.commit(ctx, p)
	}
	if err != nil {
		return 0, fmt.Errorf("stage chunk %d: %w", chunk, err)
	}
	return rows, nil
}

func (c *Cluster) writePortions(ctx context.Context, p *pointer, feed engine.Feed) error {
	sealer, err := newSealer()
	if err != nil {
		return err
	}
	var plain []byte
	write := func() error {
		data := sealer.seal(p.place(p.portions), plain)
		// The caller may hold the last connection that reading is allowed, so no Read transaction can explain a fault.
		err := c.store.transact(ctx, engine.WriteLazily, func(tx storeTx) error {
			if exists, err := tx.exists(ctx); err != nil || !exists {
				return cmp.Or(err, ErrGone)
			}
			if err := c.alive(ctx, tx, true); err != nil {
				return err
			}
			return tx.exec(ctx, `INSERT INTO {cluster} VALUES ($1, $2, $3, $4, $5)`,
				p.generation, p.chunk, p.attempt, p.portions, data)
		})
		p.portions++
		plain = plain[:0]
		return err
	}
	err = feed.Rows(ctx, func(batch *engine.Rows) error {
		for row := range batch.All() {
			p.rows++
			if plain = appendRow(plain, row); len(plain) >= portionBytes {
				if err := write(); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil || len(plain) == 0 {
		return err
	}
	return write()
}

// commit is durable, and so makes the portions that were written lazily before it durable too.
func (c *Cluster) commit(ctx context.Context, p pointer) (rows int64, err error) {
	err = c.transact(ctx, engine.Write, func(tx storeTx) error {
		err := tx.exec(ctx, `INSERT INTO {pointers} VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING`,
			p.generation, p.chunk, p.attempt, p.portions, p.rows, p.checksum())
		if err != nil {
			return err
		}
		first, err := c.pointer(ctx, tx, p.chunk)
		if err != nil {
			return err
		}
		rows = first.rows
		if first.attempt == p.attempt {
			kept, err := tx.row(ctx, `SELECT count(*) FROM {cluster} WHERE generation = $1 AND chunk = $2 AND attempt = $3`,
				p.generation, p.chunk, p.attempt)
			if err != nil {
				return err
			}
			if kept[0].Int() != p.portions {
				return engine.Passing(errors.New("a crash of the store took back some portions"))
			}
		}
		return tx.exec(ctx, `DELETE FROM {cluster} WHERE generation = $1 AND chunk = $2 AND attempt <> $3`,
			p.generation, p.chunk, first.attempt)
	})
	return rows, err
}

func (c *Cluster) pointer(ctx context.Context, tx storeTx, chunk int) (pointer, error) {
	row, err := tx.row(ctx,
		`SELECT attempt, portions, row_count, checksum FROM {pointers} WHERE generation = $1 AND chunk = $2`,
		c.Generation, chunk)
	if err != nil {
		return pointer{}, err
	}
	if row == nil {
		return pointer{}, fmt.Errorf("it has no pointer: %w", ErrDamaged)
	}
	p := pointer{c.Generation, chunk, row[0].String(), row[1].Int(), row[2].Int()}
	if p.checksum() != row[3].String() {
		return pointer{}, fmt.Errorf("its pointer's checksum is wrong: %w", ErrDamaged)
	}
	return p, nil
}

// Read feeds the rows of a staged chunk. It begins the store's transaction at once, and done ends it. The caller fills
// in the feed's Dialect and Columns. A portion that is damaged, missing or out of place is ErrDamaged, and none of its
// rows are fed.
func (c *Cluster) Read(ctx context.Context, chunk int) (feed engine.Feed, done func(), err error) {
	begun, err := c.store.Begin(ctx, engine.Read)
	if err != nil {
		return engine.Feed{}, nil, fmt.Errorf("read staged chunk %d: %w", chunk, err)
	}
	tx := storeTx{begun}
	var p pointer
	if err = c.alive(ctx, tx, false); err == nil {
		p, err = c.pointer(ctx, tx, chunk)
	}
	if err != nil {
		tx.Rollback()
		return engine.Feed{}, nil, fmt.Errorf("read staged chunk %d: %w", chunk, c.store.explain(ctx, err))
	}
	feed.Rows = func(ctx context.Context, yield func(*engine.Rows) error) error { return p.read(ctx, tx, yield) }
	return feed, tx.Rollback, nil
}

func (p pointer) read(ctx context.Context, tx storeTx, yield func(*engine.Rows) error) error {
	unsealer, err := newUnsealer()
	if err != nil {
		return err
	}
	defer unsealer.Close()
	query := tx.fill(`SELECT data FROM {cluster} WHERE generation = $1 AND chunk = $2 AND attempt = $3 AND portion = $4`)
	d := decoder{yield: yield}
	for portion := range p.portions {
		var plain []byte
		err := tx.Query(ctx, func(row []engine.Value) (err error) {
			plain, err = unsealer.unseal(p.place(portion), row[0].Bytes())
			return err
		}, query, p.generation, p.chunk, p.attempt, portion)
		if err == nil && plain == nil {
			err = fmt.Errorf("it is missing: %w", ErrDamaged)
		}
		if err != nil {
			return fmt.Errorf("read staged chunk %d, portion %d: %w", p.chunk, portion, err)
		}
		if err := d.decode(plain); err != nil {
			return err
		}
	}
	if d.rows != p.rows {
		return fmt.Errorf("staged chunk %d has %d rows in place of %d: %w", p.chunk, d.rows, p.rows, ErrDamaged)
	}
	return d.flush()
}

// Discard removes the set, whoever else uses it. It leaves a later set of the same id alone.
func (c *Cluster) Discard(ctx context.Context) error {
	err := c.store.remove(ctx, func(tx storeTx) error {
		return tx.exec(ctx, `UPDATE {sets} SET id = NULL WHERE generation = $1`, c.Generation)
	})
	if err != nil {
		return fmt.Errorf("discard a staged set: %w", err)
	}
	return nil
}
