// Command tablerelay copies big tables between PostgreSQL and SQLite, and keeps the copies current.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // for schedules and cut-offs on a machine that has no time zones

	"github.com/tablerelay/tablerelay/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal ends the context. The second has its usual effect.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}
