// Package cli is the tablerelay command. Each command has a file, and is a thin client of the library.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/tablerelay/tablerelay/internal/suggest"
)

// The exit statuses.
const (
	exitDone        = 0
	exitDifferences = 1
	exitError       = 2
)

// differencesError says that the command did its work and found differences.
type differencesError struct{ error }

// Help lists the commands in the order in which they are needed.
func init() { cobra.EnableCommandSorting = false }

// app is what the commands share.
type app struct {
	// console takes results for stdout, and progress and logs for stderr.
	*console
	verbose bool
}

// Execute runs the command with these arguments, and returns its exit status. Ending the context interrupts it.
func Execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{console: newConsole(stdout, stderr, args)}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // given nil, cobra would read the process's own
	root.SetOut(stdout)
	root.SetErr(stderr)

	defer a.close()
	// The command learns of an interrupt only once that is acknowledged, so its own last words come last.
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		a.acknowledgeInterrupt()
		cancel()
	})()
	command, err := root.ExecuteContextC(work)

	switch {
	case err == nil && a.outputError() == nil:
		return exitDone
	case err == nil:
		err = fmt.Errorf("write the result: %w", a.outputError())
	case work.Err() != nil && errors.Is(err, context.Canceled):
		err = errors.New("interrupted; run the same command again to carry on")
	}
	a.endBars()
	a.say("%s: %s", command.CommandPath(), explain(err, command.Flags()))
	if errors.As(err, new(differencesError)) {
		return exitDifferences
	}
	return exitError
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tablerelay",
		Short: "Copy big tables between PostgreSQL and SQLite, and keep the copies current",
		Long: `tablerelay copies big tables between PostgreSQL and SQLite in parallel chunks,
and keeps the copies current with triggers. Whatever interrupts it, the same
command carries on.

Exit status: 0 done, 1 verify found differences, 2 any error.`,
		Example: `  tablerelay demo
  tablerelay replicate --source postgres://app@db/shop --target sqlite:shop.db`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().BoolVarP(&a.verbose, "verbose", "v", false, "log every step")
	root.SetFlagErrorFunc(explainFlagError)
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Copy",
		a.demoCommand(),
		a.checkCommand(),
		a.planCommand(),
		a.loadCommand(),
		a.replicateCommand(),
		a.workerCommand(),
	)
	group("Operate",
		a.statusCommand(),
		a.verifyCommand(),
		a.suspendCommand(),
		a.resumeCommand(),
		a.reloadCommand(),
		a.setCommand(),
		a.stopCommand(),
	)
	group("Other tools",
		a.queueCommand(),
		a.compressCommand(),
	)
	return root
}

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

// noArguments does not quote the stray argument: it may be the rest of a password that held a space.
func noArguments(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if hint := suggest.Hint(args[0], subcommands(command)); hint != "" {
		return errors.New("unknown command" + hint)
	}
	return fmt.Errorf(`it takes only flags, and a value with spaces needs quotes; see "%s --help"`, command.CommandPath())
}

func subcommands(command *cobra.Command) (names []string) {
	for _, sub := range command.Commands() {
		names = append(names, sub.Name())
	}
	return names
}
