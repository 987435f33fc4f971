package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/config"
	"github.com/tablerelay/tablerelay/internal/retry"
	"github.com/tablerelay/tablerelay/replication"
)

func (a *app) replicateCommand() *cobra.Command {
	var o options
	var d distribution
	var once bool
	var listen config.Address
	command := &cobra.Command{
		Use:   "replicate",
		Short: "Copy tables, then keep the copies current",
		Long: `Put triggers on the source's tables, load what is not loaded, and then apply
changes until it is interrupted. The source goes on logging changes meanwhile,
so the same command carries on; "tablerelay stop" ends that for good.`,
		Example: `  tablerelay replicate --source postgres://app@db/shop --target sqlite:shop.db
  tablerelay replicate --config tablerelay.yaml --once
  tablerelay replicate --config tablerelay.yaml --listen :8080`,
	}
	o.addFlags(command)
	o.addReplaceFlag(command)
	flags := command.Flags()
	flags.BoolVar(&once, "once", false, "apply all that was committed before the start, and exit")
	flags.Func("interval", "apply changes every `DURATION`, such as 5m (default: as they come)", o.given.Interval.Set)
	flags.Func("cron", "apply changes on a cron `SCHEDULE`, such as \"0 2 * * *\"", o.given.Cron.Set)
	flags.Func("listen", "serve the dashboard and metrics at `ADDR`; :8080 means loopback", listen.Set)
	command.MarkFlagsMutuallyExclusive("interval", "cron")
	command.RunE = a.withRelays(&o, func(ctx context.Context, all relays) error {
		// The file's address is not for --once, which may run beside a replicator that has the port.
		dashboard := o.file.Listen
		if once || listen.Port != "" {
			dashboard.Address = listen
		}
		if dashboard.Address.Port != "" {
			stop, err := a.serveDashboard(ctx, dashboard, all)
			if err != nil {
				return fmt.Errorf("--listen: %w", err)
			}
			defer stop()
		}
		if once {
			return a.replicateOnce(ctx, all)
		}
		return a.replicate(ctx, all)
	}, d.coordinate)
	d.addFlags(command)
	return command
}

func (a *app) replicateOnce(ctx context.Context, all relays) error {
	began := time.Now()
	err := all.each(func(r *relay) error {
		if err := a.advise(ctx, r); err != nil {
			return err
		}
		return r.Once(ctx)
	})
	all.summarize()
	if err == nil {
		a.print("Caught up in %s.", brief(time.Since(began)))
	}
	return err
}

func (a *app) replicate(ctx context.Context, all relays) error {
	// A wrong address must be an error. But among several sources, one that is down is waited for.
	var answered atomic.Bool
	err := all.each(func(r *relay) error {
		err := a.advise(ctx, r)
		answered.CompareAndSwap(false, err == nil)
		return err
	})
	if answered.Load() {
		err = all.each(func(r *relay) error { return a.follow(ctx, r, len(all) > 1) })
	}
	all.summarize()
	switch {
	case ctx.Err() != nil:
		a.say("interrupted; run the same command to carry on. The source goes on logging\n" +
			`changes until "tablerelay stop" ends the replication and removes its triggers.`)
		return nil
	case err == nil:
		a.print("Every table has been stopped.")
	}
	return err
}

// follow replicates one source. Among others, its error must be told at once, since they may run for ever.
func (a *app) follow(ctx context.Context, r *relay, amongOthers bool) error {
	watching, stop := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer stop()
	for _, to := range r.routes {
		watchers.Go(func() { a.announceLive(watching, r, to) })
	}
	for backoff := (retry.Backoff{}); ; {
		err := r.Replicate(ctx)
		if err == nil || ctx.Err() != nil || !amongOthers {
			return err
		}
		if !engine.IsPassing(err) {
			a.logger().Error("replication has ended for one source", "source", r.url.Label, "error", err)
			return err
		}
		a.logger().Warn("one source will be tried again", "source", r.url.Label, "error", err)
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

// advise warns of settings that could hurt a live source, and shows a sign of life before the first bar.
func (a *app) advise(ctx context.Context, r *relay) error {
	info, err := r.source.Info(ctx)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	for _, advice := range info.Advice {
		a.say("warning: %s: %s", r.url, advice)
	}
	if a.terminal {
		a.say("checking the tables and their triggers in %s", r.url)
	}
	return nil
}

// announceLive says when a target has caught up: at the start, and after each later load.
func (a *app) announceLive(ctx context.Context, r *relay, to *route) {
	const lookEvery, afterFault = 100 * time.Millisecond, 2 * time.Second
	for pause := lookEvery; retry.Sleep(ctx, pause) == nil; {
		// Waiting asks the source again and again, which a load should not have to pay for.
		idle, cancel := to.progress.untilWork(ctx)
		err := idle.Err()
		if err == nil {
			err = to.Wait(idle)
		}
		switch pause = lookEvery; {
		case idle.Err() != nil:
		case err == nil, errors.Is(err, replication.ErrSuspended):
			to.progress.summarize(to.Label())
			if err != nil {
				a.say("warning: %v", err)
			}
			a.say("live: %s is following %s", to.url, r.url)
			<-idle.Done()
		default:
			pause = afterFault // the replication reports it
		}
		cancel()
	}
}
