package replication

import (
	"cmp"
	"context"
	"slices"

	"github.com/tablerelay/tablerelay/queue"
)

// defaultLogCap is the size in bytes at which the source's log gives up on a lagging target.
const defaultLogCap = 10 << 30

// pace is how far a target has come, leaving aside its suspended and failed tables. It is kept in memory, since the
// cap must hold when targets do not answer.
type pace struct {
	consumer string
	position queue.Position
}

// capLog gives up as little as it can to hold the log to its cap: first the tables that stand still, then whole targets.
func (r *Replicator) capLog(ctx context.Context, buffer queue.Buffer) error {
	limit := cmp.Or(r.config.LogCap, defaultLogCap)
	holders, err := buffer.Holders(ctx, limit)
	if err != nil || len(holders) == 0 {
		return err
	}
	for _, t := range r.Targets() {
		p := t.pace.Load()
		if p == nil || !slices.ContainsFunc(holders, func(c queue.ConsumerStatus) bool {
			return c.Name == p.consumer && c.Confirmed.Before(p.position)
		}) {
			continue
		}
		if buffer.Consumer(p.consumer).Confirm(ctx, p.position, queue.Position{}) == nil { // or else Cap takes it all
			r.config.Logger.Warn("the source's log outgrew its cap; suspended and failed tables will be reloaded", "target", t.Label())
		}
	}
	lapsed, err := buffer.Cap(ctx, limit)
	for _, consumer := range lapsed {
		r.config.Logger.Warn("the source's log outgrew its cap; a target that lags will be reloaded", "consumer", consumer)
	}
	return err
}
