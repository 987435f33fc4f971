package replication

import (
	"context"

	"github.com/tablerelay/tablerelay/engine"
)

// small reports whether the table's plan, rows and indexes can share one transaction. With three, a load of many
// small tables would spend as long on its own state as on them.
func (t *tableLoad) small() bool {
	return t.fresh && t.rec.Created && t.rec.Direct && t.rec.Load.Chunks == 0 && t.exact && !t.rec.captured() &&
		t.Dispatch == nil && len(t.chunks) == 1 && t.chunks[0].Rows <= smallTableRows
}

// loadSmall takes a small table from empty to ready.
func (t *tableLoad) loadSmall(ctx context.Context) error {
	return t.readChunk(ctx, t.chunks[0], func(feed engine.Feed, finish func() error) error {
		t.startClock()
		var read tally
		var done mark
		var omitted []string
		err := t.save(ctx, engine.WriteLazily, func(w writer) (err error) {
			if done, err = t.insert(ctx, w, feed, finish, &read); err == nil {
				omitted, err = t.indexAndAnalyze(ctx, w, t.rec.toBuild())
			}
			return err
		}, func(e *edit, r *record) error {
			t.storeChunks(e, r, load{})
			e.set(r.Load.markKey(0), encode(done))
			r.Phase = phaseReady
			r.sumUp(map[int]mark{0: done})
			r.note(leftOut(omitted)...)
			return nil
		})
		if err == nil {
			t.advanceGauge(1, read)
			t.announceReady(omitted)
		}
		return err
	})
}
