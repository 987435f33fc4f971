package compression_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/compression"
	"github.com/tablerelay/tablerelay/internal/dbtest"
)

// Three quarters of the rows are old, in 120,000 groups. Run it with -benchtime 1x.
func BenchmarkThreeMillionRows(b *testing.B) {
	for name, change := range map[string]func(*compression.Config){
		"no backup":  func(c *compression.Config) { c.NoBackup = true },
		"backup":     func(*compression.Config) {},
		"ten slices": func(c *compression.Config) { c.NoBackup, c.SliceRows = true, 225_000 },
	} {
		b.Run(name, func(b *testing.B) {
			db, config := dbtest.Postgres(b), factsConfig()
			change(&config)
			for b.Loop() {
				b.StopTimer()
				db.Exec(b, `DROP TABLE IF EXISTS facts;
					CREATE TABLE facts AS
					SELECT n::bigint AS id, 'account ' || n % 5000 AS account, (n - 1) / 93750 AS period,
						(n % 9973 / 100.0)::numeric(12,2) AS amount, n % 7 AS quantity, 'user ' || n % 50 AS author,
						timestamp '2024-01-01' + (n - 2250001) * interval '10 s' AS at
					FROM generate_series(1, 3000000) n;
					ALTER TABLE facts ADD PRIMARY KEY (id), ALTER id ADD GENERATED ALWAYS AS IDENTITY (START 3000001)`)
				db.Exec(b, "VACUUM ANALYZE facts")
				const sums = "SELECT sum(amount)::text, sum(quantity) FROM facts"
				want := db.Strings(b, sums)
				b.StartTimer()
				report := run(b, db, config)
				b.StopTimer()
				require.EqualValues(b, 750_000+120_000, report.After.Rows)
				require.Equal(b, want, db.Strings(b, sums))
				b.StartTimer()
			}
		})
	}
}
