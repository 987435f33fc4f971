package enginetest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/tablerelay/tablerelay/engine"
)

func (f *sinkFixture) begin(mode engine.Mode) engine.SinkTx {
	f.Helper()
	tx, err := f.sink.(engine.Transactor).BeginWrite(f.ctx, mode)
	require.NoError(f, err)
	f.Cleanup(tx.Rollback)
	return tx
}

// transact commits work if it succeeds.
func (f *sinkFixture) transact(work func(engine.SinkTx) error) error {
	tx, err := f.sink.(engine.Transactor).BeginWrite(f.ctx, engine.Write)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit(f.ctx)
}

func transactorChecks() []check[*sinkFixture] {
	return []check[*sinkFixture]{
		{"rows and checkpoints commit together", func(f *sinkFixture) {
			t := f.create(f.people("people"))
			for _, mode := range []engine.Mode{engine.Write, engine.WriteLazily} {
				tx := f.begin(mode)
				f.upsert(tx, t, row{1, "ann"})
				require.NoError(f, tx.Save(f.ctx, checkpoint("at", "1")))
				f.requireCheckpoints(tx, "", checkpoint("at", "1"))
				f.requireCheckpoints(f.sink, "")
				f.requireRows(t)

				require.NoError(f, tx.Commit(f.ctx))
				tx.Rollback()
				f.requireCheckpoints(f.sink, "", checkpoint("at", "1"))
				f.requireRows(t, row{1, "ann"})
				require.NoError(f, errors.Join(f.sink.Truncate(f.ctx, t), f.sink.Save(f.ctx, checkpoint("at", ""))))
			}
		}},
		{"Rollback undoes everything under an ended context", func(f *sinkFixture) {
			t, other := f.create(f.people("people"), row{1, "ann"}), f.create(f.people("others"), row{1, "bob"})
			ctx, cancel := context.WithCancel(f.ctx)
			defer cancel()
			tx, err := f.sink.(engine.Transactor).BeginWrite(ctx, engine.Write)
			require.NoError(f, err)
			defer tx.Rollback()
			f.upsert(tx, t, row{2, "cy"})
			require.NoError(f, tx.Delete(ctx, t, batch(f.T, row{1})))
			require.NoError(f, tx.Truncate(ctx, other))
			require.NoError(f, tx.Save(ctx, checkpoint("at", "1")))
			cancel()
			tx.Rollback()

			f.requireRows(t, row{1, "ann"})
			f.requireRows(other, row{1, "bob"})
			require.NoError(f, f.sink.Save(f.ctx, checkpoint("after", "1")))
			f.requireCheckpoints(f.sink, "", checkpoint("after", "1"))
		}},
		{"Hold makes no checkpoint", func(f *sinkFixture) {
			for _, shared := range []bool{true, false} {
				require.NoError(f, f.transact(func(tx engine.SinkTx) error {
					value, err := tx.Hold(f.ctx, "absent", shared)
					require.Empty(f, value)
					return err
				}))
				f.requireCheckpoints(f.sink, "")
			}
		}},
		{"Hold excludes other holders and gives the latest value", func(f *sinkFixture) {
			const writers = 6
			f.concurrently(2*writers, func(i int) error {
				shared := i%2 == 1
				return f.transact(func(tx engine.SinkTx) error {
					tally, err := tx.Hold(f.ctx, "tally", shared)
					if err != nil {
						return err
					}
					// Round trips give a writer that was not kept out the time to show itself.
					for range 5 {
						found, err := tx.Checkpoints(f.ctx, "tally")
						if err != nil {
							return err
						}
						if len(found) > 0 && found[0].Value != tally {
							return fmt.Errorf("a held checkpoint went from %q to %q", tally, found[0].Value)
						}
					}
					if shared {
						return nil
					}
					return tx.Save(f.ctx, checkpoint("tally", tally+"|"))
				})
			})
			f.requireCheckpoints(f.sink, "", checkpoint("tally", strings.Repeat("|", writers)))
		}},
	}
}
