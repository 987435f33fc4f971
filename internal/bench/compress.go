package main

import (
	"context"
	"time"

	"github.com/tablerelay/tablerelay/compression"
)

// facts is four years of changes in the order of their times. The first three are old, and fold about twenty to one.
var facts = table(3_000_000, `
	CREATE TABLE facts (
		account integer NOT NULL, cost_centre integer NOT NULL, version text NOT NULL,
		amount numeric(14, 2) NOT NULL, quantity integer NOT NULL,
		changed_at timestamptz NOT NULL, changed_by text NOT NULL, origin text NOT NULL);
	INSERT INTO facts
	SELECT floor(random() * greatest(1, {rows} / 3000)), floor(random() * 50),
	       CASE WHEN random() < 0.5 THEN 'plan' ELSE 'actual' END,
	       2000 * random() - 1000, 1 + 9 * random(),
	       timestamptz '2020-01-01' + interval '1461 days' * (n::float8 / {rows}),
	       'user' || floor(random() * 200), CASE WHEN random() < 0.8 THEN 'form' ELSE 'import' END
	FROM generate_series(1, {rows}) AS n;`)

const (
	isOld      = `changed_at < '2023-01-01'`
	fixedAudit = `timestamptz '2000-01-01', text 'system', text 'compression'`

	// No sum is zero, since every quantity is above it.
	foldedFacts = `(
		SELECT account, cost_centre, version, sum(amount), sum(quantity)::integer, ` + fixedAudit + `
		FROM facts WHERE ` + isOld + ` GROUP BY account, cost_centre, version
		UNION ALL
		SELECT * FROM facts WHERE NOT ` + isOld + `)`

	threeSteps = `
		INSERT INTO facts
		SELECT account, cost_centre, version, amount, quantity, ` + fixedAudit + ` FROM facts WHERE ` + isOld + `;

		INSERT INTO facts
		SELECT account, cost_centre, version, -amount, -quantity, changed_at, changed_by, origin
		FROM facts WHERE ` + isOld + ` AND origin <> 'compression';

		WITH gone AS (DELETE FROM facts WHERE ` + isOld + ` RETURNING *)
		INSERT INTO facts
		SELECT account, cost_centre, version, sum(amount), sum(quantity), changed_at, changed_by, origin
		FROM gone GROUP BY account, cost_centre, version, changed_at, changed_by, origin
		HAVING sum(amount) <> 0 OR sum(quantity) <> 0`
)

func (j job) compress(ctx context.Context) {
	compressor := must(compression.New(open(ctx, j.Source), compression.Config{
		Table:      "facts",
		Dimensions: []string{"account", "cost_centre", "version"},
		KeyFigures: []string{"amount", "quantity"},
		Audit:      map[string]any{"changed_at": "2000-01-01", "changed_by": "system", "origin": "compression"},
		Timestamp:  "changed_at",
		Cutoff:     time.Date(2023, 1, 1, 0, 0, 0, 0, time.UTC),
		NoBackup:   !j.Backup,
	}))
	must(compressor.Run(ctx))
}

func compress(backup bool) contest {
	return func(t *trial) {
		db := t.ownSource(facts)
		t.timeJob(job{Name: "compress", Source: db.URL, Backup: backup})
		t.requireFolded(db)
	}
}

func compressInSteps(t *trial) {
	db := t.ownSource(facts)
	t.time(func() { t.exec(db, threeSteps) })
	t.requireFolded(db)
}

func (t *trial) requireFolded(db *database) {
	requireSame("facts", t.serverDigest(t.source(facts), foldedFacts), t.serverDigest(db, "facts"))
}
