package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/internal/config"
	"github.com/tablerelay/tablerelay/internal/retry"
)

// demoLive is how long the writer goes on once the copy has caught up.
const demoLive = time.Second

func (a *app) demoCommand() *cobra.Command {
	orders := config.Count(300_000)
	command := &cobra.Command{
		Use:   "demo",
		Short: "Show the whole job on temporary SQLite files",
		Long: `Make a shop's database in a temporary folder, replicate it while a writer changes
it, compare the copy row by row, and clean up. It needs nothing.`,
		Example:           `  tablerelay demo`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			dir, err := os.MkdirTemp("", "tablerelay-demo-")
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
			if err = a.demo(command, dir, int64(orders)); err != nil && command.Context().Err() != nil {
				return errors.New("interrupted")
			}
			return err
		},
	}
	command.Flags().Func("rows", "start with `N` orders (default 300000)", orders.Set)
	return command
}

func (a *app) demo(command *cobra.Command, dir string, orders int64) error {
	ctx := command.Context()
	sourcePath, copyPath := filepath.Join(dir, "shop.db"), filepath.Join(dir, "copy.db")
	a.print("1. Making a shop with %s in %s", count(orders, "order"), dir)
	shop, err := newShop(ctx, sourcePath, orders)
	if err != nil {
		return fmt.Errorf("make the shop: %w", err)
	}
	defer shop.Close()

	a.print("2. Replicating it while a writer adds, changes and deletes orders:\n" +
		"   tablerelay replicate --source sqlite:shop.db --target sqlite:copy.db")
	o := options{sources: []string{"sqlite:" + sourcePath}, targets: []string{"sqlite:" + copyPath}}
	o.given.ChunkRows = config.Count(max(orders/20, 1000)) // small, so that the bar has steps to show
	err = a.withRelays(&o, func(ctx context.Context, all relays) error { return a.replicateShop(ctx, all[0], shop) })(command, nil)
	if err != nil {
		return err
	}

	a.print("3. Comparing the two files with plain SQL")
	rows, err := shop.compare(ctx, copyPath)
	if err == nil {
		a.print("The copy is identical: all %s match.", count(rows, "row"))
	}
	return err
}

func (a *app) replicateShop(ctx context.Context, r *relay, shop *shop) error {
	running, stop := context.WithCancel(ctx)
	group, running := errgroup.WithContext(running)
	defer stop()
	group.Go(func() error { return r.Replicate(running) })

	loaded := make(chan struct{})
	group.Go(func() error {
		defer close(loaded)
		if err := r.Wait(running); err != nil {
			return err
		}
		r.routes[0].progress.summarize("copy.db")
		return retry.Sleep(running, demoLive)
	})

	caughtUp := false
	group.Go(func() error {
		transactions, err := shop.trade(running, loaded)
		if err != nil {
			return fmt.Errorf("the writer: %w", err)
		}
		last := time.Now()
		if err := r.Wait(running); err != nil {
			return err
		}
		a.print("The writer committed %s; the copy had the last one %s later.", count(transactions, "transaction"), brief(time.Since(last)))
		caughtUp = true
		stop()
		return nil
	})
	if err := group.Wait(); !caughtUp {
		return err
	}
	return nil
}
