package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"
)

const (
	// These are about as in our own load.
	floorPartRows = 90_000
	floorWorkers  = 4
	floorCache    = "?_pragma=cache_size(-256)"

	// The unary plus spares the driver its parsing of dates.
	floorRead = `SELECT +id, +customer_id, +status, +amount, +ratio, +placed_at, +ship_on, +ref, +paid, +note FROM orders WHERE `
)

// floorLoad shows about the least that a load from SQLite to PostgreSQL costs through our drivers. It reads each row
// and throws it away, and the target gets bytes that were checked and encoded beforehand.
func floorLoad(f fixture) contest {
	return func(t *trial) {
		source, target := t.source(f), t.emptyTarget(pg)
		conn := must(pgconn.Connect(t.ctx, t.loadedCopy(f, pg).URL))
		dir := must(os.MkdirTemp(t.dir, "parts"))
		t.cleanup(func() { check(os.RemoveAll(dir)) })
		var files []string
		for part := 0; part*floorPartRows < t.size(f); part++ {
			file := must(os.Create(filepath.Join(dir, strconv.Itoa(part))))
			must(conn.CopyTo(t.ctx, file, "COPY (SELECT * FROM orders WHERE "+floorPart(part)+" ORDER BY id) TO STDOUT (FORMAT binary)"))
			check(file.Close())
			files = append(files, file.Name())
		}
		check(conn.Close(t.ctx))

		t.timeJob(job{Name: "floor-load", Source: source.path(), Target: target.URL, Args: files})
		t.requireFinished(source, target)
		t.requireEqual(source, target)
	}
}

func floorPart(part int) string {
	return fmt.Sprintf("id > %d AND id <= %d", part*floorPartRows, (part+1)*floorPartRows)
}

func (j job) floorLoad(ctx context.Context) {
	source, target := must(sql.Open("sqlite", j.Source+floorCache)), must(pgxpool.New(ctx, j.Target))
	must(target.Exec(ctx, "CREATE TABLE orders (id bigint NOT NULL, "+plainColumns+")"))
	var workers errgroup.Group
	workers.SetLimit(floorWorkers)
	for part, file := range j.Args {
		workers.Go(func() error {
			return catch(func() {
				read, written := readBare(ctx, source, floorRead+floorPart(part)), copyFile(ctx, target, file)
				require(read == written, "part %d: %d rows were read, and %d written", part, read, written)
			})
		})
	}
	check(workers.Wait())
	must(target.Exec(ctx, ordersKey+"ANALYZE orders"))
}

// readBare has the driver hand over each value of a query, and counts the rows.
func readBare(ctx context.Context, db *sql.DB, query string) (count int64) {
	conn := must(db.Conn(ctx))
	check(conn.Raw(func(raw any) error {
		rows := must(raw.(driver.QueryerContext).QueryContext(ctx, query, nil))
		for cells := make([]driver.Value, len(rows.Columns())); ; count++ {
			if err := rows.Next(cells); errors.Is(err, io.EOF) {
				return rows.Close()
			} else if err != nil {
				return err
			}
		}
	}))
	check(conn.Close())
	return count
}

func copyFile(ctx context.Context, pool *pgxpool.Pool, path string) int64 {
	conn, file := must(pool.Acquire(ctx)), must(os.Open(path))
	defer conn.Release()
	tag := must(conn.Conn().PgConn().CopyFrom(ctx, file, "SET LOCAL synchronous_commit = off; COPY orders FROM STDIN (FORMAT binary)"))
	check(file.Close())
	return tag.RowsAffected()
}
