package cases

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/replication"
)

// The command line overrides these: -rapid.checks=1000 -rapid.seed=0 searches further.
func init() {
	for name, value := range map[string]string{"rapid.seed": "20240102", "rapid.checks": "8", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

var errInjected = errors.New("an injected fault")

// crash is a fault at one call of the sink, before or after the call does its work.
type crash struct {
	Call int64
	// Kind is "kill", after which no call succeeds, "fail" or "pass".
	Kind string
}

func (c crash) hooks(cancel func()) enginetest.Hooks {
	var calls atomic.Int64
	hook := func(context.Context, enginetest.Call) error {
		switch n := calls.Add(1); {
		case c.Kind == "kill" && n >= c.Call:
			cancel()
			return context.Canceled
		case n != c.Call:
			return nil
		case c.Kind == "pass":
			return engine.Passing(errInjected)
		}
		return errInjected
	}
	return enginetest.Hooks{Before: hook, After: hook}
}

// The first changes nothing, so that finished chunks can be kept.
var sourceChanges = []string{
	`SELECT 1 FROM {t}`,
	`UPDATE {t} SET note = note || '!' WHERE id % 7 = 0`,
	`UPDATE {t} SET id = -id, v = NULL WHERE id > 100`,
	`DELETE FROM {t} WHERE id BETWEEN 10 AND 45`,
	`INSERT INTO {t} SELECT max(abs(id)) + 1, 3, 'new' FROM {t}`,
	`UPDATE {t} SET v = 9 - v WHERE id < 20`,
}

func TestNoSettingOrCrashChangesTheFinalTable(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, m mode) {
		dbtest.Pairs(t, func(t *testing.T, source, target *dbtest.DB) {
			store := dbtest.SQLite(t)
			readings := maps.Clone(readingTypes)
			readings["auto"], readings["column"] = nil, accessplan.Index("v")
			readings["elsewhere"] = accessplan.ClusterPointer{Store: store.Engine}

			tables := 0
			rapid.Check(t, func(rt *rapid.T) {
				tables++
				table := fmt.Sprint("t", tables)
				config := replication.Config{
					Name: table, Tables: []string{table},
					ReadingType: readings[rapid.SampledFrom(slices.Sorted(maps.Keys(readings))).Draw(rt, "reading type")],
					ChunkRows:   rapid.SampledFrom([]int64{35, 17, 60, 1000}).Draw(rt, "chunk rows"),
				}
				key := rapid.SampledFrom([]string{"PRIMARY KEY", "UNIQUE", "NOT NULL UNIQUE"}).Draw(rt, "key")
				source.Exec(t, fmt.Sprintf(`CREATE TABLE %s (id integer %s, v integer, note text); CREATE INDEX %[1]s_v ON %[1]s (v);
					INSERT INTO %[1]s SELECT n, nullif(n %% 5, 0), '%[3]s' FROM %[4]s; ANALYZE %[1]s`, table, key, wideText, series(120)))
				if rapid.Bool().Draw(rt, "replace") {
					target.Exec(t, fmt.Sprintf(`CREATE TABLE %s (id integer %s, v integer, note text); INSERT INTO %[1]s VALUES (1, 1, 'old'), (999, 1, 'old')`, table, key))
					config.Replace = true
				}

				// A load is right if it is the source as it stood when the load, or its scan, was over.
				fresh := func() bool { return m.captures || !settled(t, source, target, store, config) }
				for range rapid.IntRange(1, 3).Draw(rt, "crashes") {
					c := crash{
						Call: 1 + int64(rapid.Uint32().Draw(rt, "call")*2654435761>>8%150), // spread evenly, which rapid does not
						Kind: rapid.SampledFrom([]string{"kill", "fail", "pass"}).Draw(rt, "kind"),
					}
					rt.Logf("%+v", c)
					config.Limits.Workers = rapid.IntRange(1, 5).Draw(rt, "workers")
					ctx, cancel := context.WithCancel(bounded(t))
					r, err := replication.New(source.Engine, enginetest.Inject(target.Engine, c.hooks(cancel)), config)
					require.NoError(rt, err)
					err = m.run(r, ctx)
					cancel()
					if err == nil {
						require.NoError(rt, dbtest.Compare(t.Context(), source, target, table))
					} else if !errors.Is(err, context.Canceled) {
						require.ErrorContains(rt, err, errInjected.Error())
					}
					if change := rapid.SampledFrom(sourceChanges).Draw(rt, "change"); fresh() {
						source.Exec(t, strings.ReplaceAll(change, "{t}", table))
					}
				}

				r, err := replication.New(source.Engine, target.Engine, config)
				require.NoError(rt, err)
				require.NoError(rt, m.run(r, bounded(t)))
				require.NoError(rt, dbtest.Compare(t.Context(), source, target, table))
				m.handOver(t, r)
				require.Empty(rt, ownObjects(t, source))
				require.Empty(rt, ownObjects(t, store))
			})
		})
	})
}

// settled reports whether a load may already have fixed the state of the source that it copies.
func settled(t *testing.T, source, target, store *dbtest.DB, config replication.Config) bool {
	status, err := between(t, source, target, config).Targets()[0].Status(bounded(t))
	require.NoError(t, err)
	return len(status.Tables) > 0 && status.Tables[0].State == replication.Loaded ||
		len(ownObjects(t, source))+len(ownObjects(t, store)) > 0
}
