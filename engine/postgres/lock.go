package postgres

import (
	"context"
	"fmt"
	"sync"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

// With these, the server ends in about half a minute the idle transaction of a holder whose machine has vanished. The
// holder's own keepalives, if Open set them, give up sooner.
const holderSettings = `SET LOCAL tcp_keepalives_idle = 20; SET LOCAL tcp_keepalives_interval = 5;
SET LOCAL tcp_keepalives_count = 3;`

// TryLock takes an advisory lock. It belongs to an open transaction, not to a session, so it works through a pooler;
// being READ COMMITTED and idle, that transaction holds back no vacuum. The lock lasts until release is called, even
// if ctx ends first.
func (e *Engine) TryLock(ctx context.Context, name string) (held context.Context, release func(), err error) {
	t, err := e.beginApart(ctx, engine.Write, holderSettings)
	if err != nil {
		return nil, nil, err
	}
	// With a bound argument, the statement's portal would stay open, and keep its snapshot.
	row, err := engine.QueryRow(ctx, t, "SELECT pg_catalog.pg_try_advisory_xact_lock(x'"+
		sqltext.Digest("tablerelay", name)[:16]+"'::int8)")
	if err == nil && !row[0].Bool() {
		err = fmt.Errorf("%s: %w", name, engine.ErrLocked)
	}
	if err != nil {
		t.Rollback()
		return nil, nil, err
	}

	held, lose := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		// The server has nothing to say to an idle session but that it is ending.
		for held.Err() == nil {
			if _, err := t.conn.PgConn().ReceiveMessage(held); err != nil {
				lose(engine.Passing(fmt.Errorf("lost the lock %s: %w", name, err)))
			}
		}
	})
	return held, sync.OnceFunc(func() {
		lose(nil)
		watching.Wait()
		t.Rollback()
	}), nil
}
