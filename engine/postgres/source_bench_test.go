package postgres

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

func BenchmarkSource(b *testing.B) {
	ctx, pool := b.Context(), pgtest.Pool(b, pgtest.URL(b))
	_, err := pool.Exec(ctx, `CREATE TABLE big (id int PRIMARY KEY, note text, at timestamptz);
		INSERT INTO big SELECT n, md5(n::text), now() FROM generate_series(1, 300000) n;
		DO $$ BEGIN FOR n IN 1..500 LOOP
			EXECUTE format('CREATE TABLE t%s (id serial PRIMARY KEY, a text, b numeric CHECK (b > 0), c jsonb)', n);
		END LOOP; END $$`)
	require.NoError(b, err)
	source := New(pool)
	big, err := source.Describe(ctx, "big")
	require.NoError(b, err)
	run := func(name string, work func(engine.Tx) error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, engine.Transact(ctx, source, engine.Read, work))
			}
		})
	}
	relay := func(keys string, count int64) func(engine.Tx) error {
		return func(tx engine.Tx) error {
			sel := engine.Selection{Keys: &engine.KeySet{Key: big.Key, Query: keys, Count: count}}
			_, err := tx.Read(big, sel).Copy(ctx, io.Discard, engine.CopyBinary)
			return err
		}
	}
	run("begin", func(engine.Tx) error { return nil })
	run("one key", relay("SELECT 7 AS id", 1))
	run("all keys", relay("SELECT generate_series(1, 300000) AS id", 300000))
	run("copy", func(tx engine.Tx) error {
		_, err := tx.Read(big, engine.Selection{}).Copy(ctx, io.Discard, engine.CopyBinary)
		return err
	})
	run("rows", func(tx engine.Tx) error {
		return tx.Read(big, engine.Selection{}).Rows(ctx, func(*engine.Rows) error { return nil })
	})
	run("describe one", func(tx engine.Tx) error {
		_, err := tx.DescribeAll(ctx, []engine.Name{big.Name})
		return err
	})
	run("describe all", func(tx engine.Tx) error {
		names, err := tx.Tables(ctx)
		if err == nil {
			_, err = tx.DescribeAll(ctx, names)
		}
		return err
	})
}
