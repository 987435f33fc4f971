package enginetest_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/enginetest"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestEngines(t *testing.T) {
	for name, open := range map[string]func(t *testing.T) dbtest.Engine{
		"sqlite":         func(t *testing.T) dbtest.Engine { return dbtest.SQLite(t).Engine },
		"postgres":       func(t *testing.T) dbtest.Engine { return dbtest.Postgres(t).Engine },
		"postgres_owner": func(t *testing.T) dbtest.Engine { return dbtest.Open(t, pgtest.Role(t, pgtest.URL(t))).Engine },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Run("source", func(t *testing.T) {
				enginetest.TestSource(t, enginetest.SourceHarness{New: func(t *testing.T) engine.Source { return open(t) }})
			})
			t.Run("sink", func(t *testing.T) {
				enginetest.TestSink(t, enginetest.SinkHarness{New: func(t *testing.T) engine.Sink { return open(t) }})
			})
		})
	}
}

func TestInjectPassesEveryCallOn(t *testing.T) {
	enginetest.TestSink(t, enginetest.SinkHarness{New: func(t *testing.T) engine.Sink {
		sink := enginetest.Inject(dbtest.SQLite(t).Engine, enginetest.Hooks{})
		require.Implements(t, (*engine.Source)(nil), sink)
		return sink
	}})
}

func TestInjectFailsEachPointInTurn(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.DB) {
		ctx, fault := t.Context(), errors.New("injected")
		save := func(sink enginetest.FullSink) error {
			tx, err := sink.BeginWrite(ctx, engine.Write)
			if err != nil {
				return err
			}
			defer tx.Rollback()
			if err := tx.Save(ctx, engine.Checkpoint{Key: "at", Value: "1"}); err != nil {
				return err
			}
			return tx.Commit(ctx)
		}
		const afterCommit = 6 // before and after each of three calls
		for point := 1; point <= afterCommit+1; point++ {
			hook := enginetest.FailNth(enginetest.AnyOp, point, fault)
			err := save(enginetest.Inject(db.Engine, enginetest.Hooks{Before: hook, After: hook}))
			require.Equal(t, point <= afterCommit, errors.Is(err, fault), "point %d: %v", point, err)
			saved, err := db.Engine.Checkpoints(ctx, "")
			require.NoError(t, err)
			require.Equal(t, point >= afterCommit, len(saved) == 1, "point %d", point)
		}
	})
}

func TestInjectClaimsNoMoreThanTheSinkHas(t *testing.T) {
	full := dbtest.SQLite(t).Engine
	type plainSink struct{ enginetest.FullSink }
	type lockingSink struct {
		enginetest.FullSink
		engine.Locker
	}
	require.NotImplements(t, (*engine.Locker)(nil), enginetest.Inject(plainSink{full}, enginetest.Hooks{}))
	locking := enginetest.Inject(lockingSink{full, full}, enginetest.Hooks{})
	require.Implements(t, (*engine.Locker)(nil), locking)
	require.NotImplements(t, (*engine.Source)(nil), locking)
}
