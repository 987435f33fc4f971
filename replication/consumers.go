package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tablerelay/tablerelay/accessplan"
	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/queue"
)

// consumers lists the names of all who read the source's log.
func (t *Target) consumers(ctx context.Context) ([]string, error) {
	status, err := t.relay.capture.Log("").Buffer.Status(ctx)
	if errors.Is(err, queue.ErrNoBuffer) {
		return nil, nil
	}
	var names []string
	for _, consumer := range status.Consumers {
		names = append(names, consumer.Name)
	}
	return names, err
}

// ownConsumers lists the source's consumers for this target, known only by its name and label.
func (t *Target) ownConsumers(ctx context.Context) ([]string, error) {
	all, err := t.consumers(ctx)
	return slices.DeleteFunc(all, func(name string) bool { return !strings.HasPrefix(name, t.consumerPrefix()) }), err
}

// warnOfNamesakes tells of other consumers under this target's label. One that belongs to a database which stood in its
// place keeps the triggers alive, but cannot be told from a live target on another machine, so it is not removed.
func (t *Target) warnOfNamesakes(ctx context.Context, own string) {
	names, _ := t.ownConsumers(ctx) // whatever fails here fails the work around it too
	if names = slices.DeleteFunc(names, func(name string) bool { return name == own }); len(names) > 0 {
		t.relay.config.Logger.Warn(`the source keeps changes for another target with this label; if this one replaced it, `+
			`follow "tablerelay stop --all" with "tablerelay stop --all --abandon" to clear the source`,
			"target", t.Label(), "consumers", names)
	}
}

func (t *Target) abandonConsumers(ctx context.Context) error {
	ours, err := t.ownConsumers(ctx)
	if err == nil && len(ours) == 0 {
		all, _ := t.consumers(ctx)
		err = fmt.Errorf("%w: the source keeps no changes for a target labelled %q, only for %q", ErrUnknownTable, t.Label(), all)
	}
	if err != nil {
		return err
	}
	return t.closeConsumers(ctx, ours...)
}

// closeConsumers removes consumers, and with the last target those that only hold the log for portions.
func (t *Target) closeConsumers(ctx context.Context, names ...string) error {
	all, err := t.consumers(ctx)
	if err != nil {
		return err
	}
	rest := slices.DeleteFunc(all, func(name string) bool { return slices.Contains(names, name) })
	if !slices.ContainsFunc(rest, func(name string) bool { return !strings.HasPrefix(name, portionsConsumer) }) {
		for _, name := range rest {
			if err := discardPortions(ctx, t.relay.source, strings.TrimPrefix(name, portionsConsumer)); err != nil {
				return err
			}
		}
		names = append(rest, names...)
	}
	for _, name := range names {
		if err := t.relay.capture.Log(name).Close(ctx); err != nil {
			return err
		}
	}
	return nil
}

// discardPortions removes a set from the source's own store, whoever has used it.
func discardPortions(ctx context.Context, source engine.Source, id string) error {
	errAbsent := errors.New("absent")
	cluster, err := accessplan.ClusterPointer{}.Open(ctx, source, id, "", func() ([]accessplan.Chunk, string, error) {
		return nil, "", errAbsent
	})
	if errors.Is(err, errAbsent) {
		return nil
	} else if err != nil {
		return err
	}
	return cluster.Discard(ctx)
}
