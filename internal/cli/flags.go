package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tablerelay/tablerelay/internal/config"
	"github.com/tablerelay/tablerelay/internal/suggest"
)

// options are the flags of a replication command.
type options struct {
	configPath       string
	sources, targets []string
	tables           []string
	// given holds the other flags as a file would.
	given config.File
	// file is the file with the flags laid over it, once settings has read it.
	file *config.File

	// acting says that --table names the tables to act on, and does not choose those to copy.
	acting bool
	// sourceOnly says that no target is needed, and none is touched.
	sourceOnly bool
	// tolerant leaves a SQLite file that cannot be opened to fail when it is used, like a server that is down.
	tolerant bool
}

// addSourceFlags adds what any command needs to find a database.
func (o *options) addSourceFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&o.sources, "source", nil, "the source's `URL`: postgres://… or sqlite:PATH")
	flags.StringVar(&o.configPath, "config", "", "a YAML `FILE` of settings; flags override it")
	_ = command.MarkFlagFilename("config", "yaml", "yml") // fails only for a flag that does not exist
	command.Args, command.ValidArgsFunction = noArguments, cobra.NoFileCompletions
}

// addFlags adds the flags that every replication command takes.
func (o *options) addFlags(command *cobra.Command) {
	o.addSourceFlags(command)
	flags, given := command.Flags(), &o.given
	flags.StringArrayVar(&o.targets, "target", nil, "a target's `URL`; repeat it for several")
	flags.StringVar(&given.Name, "name", "", "the `NAME` that tells replications of one source apart (default \"default\")")
	flags.StringArrayVar(&o.tables, "table", nil, "a table's `NAME` or a glob; repeats (default: every table)")
	flags.Func("where", "copy only the rows that match, as `TABLE=SQL`; repeats", o.perTable("TABLE=SQL", func(t *config.Table, sql string) {
		t.Where = append(t.Where, config.Condition{SQL: sql})
	}))
	flags.Func("key", "the key of a table that has none, as `TABLE=COL,COL`; repeats", o.perTable("TABLE=COL,COL", func(t *config.Table, columns string) {
		t.Key = splitList(columns)
	}))
	flags.Func("workers", "work on `N` chunks at once (default: 4 to 8)", given.Workers.Set)
	flags.Func("chunk-rows", "aim at `N` rows in a chunk (default: by the width of a row)", given.ChunkRows.Set)
	flags.Func("reading-type", "the `TYPE` of reading: "+strings.Join(config.ReadingNames(), ", "), given.Reading.Name.Set)
	optionalBool(flags, &given.AllowPublished, "allow-published", "confirm that subscribers to a FOR ALL TABLES publication have our tables")
	completeWith(command, "reading-type", config.ReadingNames()...)
}

// addControlFlags is addFlags for a command that copies nothing. It accepts the flags about copying, so that one set
// serves all commands, and leaves them out of its help.
func (o *options) addControlFlags(command *cobra.Command) {
	o.addFlags(command)
	for _, name := range []string{"where", "key", "workers", "chunk-rows", "reading-type", "allow-published"} {
		command.Flag(name).Hidden = true
	}
}

// addAllFlag adds --all. A command that cannot be undone requires it, or else --table.
func (o *options) addAllFlag(command *cobra.Command, required bool) {
	all := command.Flags().Bool("all", false, "every table of the replication")
	if required {
		command.Flag("table").Usage = "a table's `NAME` or a glob; repeats"
	}
	command.PreRunE = func(*cobra.Command, []string) error {
		if *all == (len(o.tables) > 0) && (*all || required) {
			return errors.New("give either --table NAME or --all")
		}
		return nil
	}
}

// named says which tables a command acted on.
func (o *options) named() string {
	if len(o.tables) == 0 {
		return "all tables"
	}
	return someOf(o.tables)
}

func (o *options) addReplaceFlag(command *cobra.Command) {
	optionalBool(command.Flags(), &o.given.Replace, "replace", "replace target tables that hold rows of yours")
}

// perTable reads a flag of the form TABLE=VALUE.
func (o *options) perTable(form string, set func(*config.Table, string)) func(string) error {
	return func(text string) error {
		pattern, value, _ := strings.Cut(text, "=")
		if pattern, value = strings.TrimSpace(pattern), strings.TrimSpace(value); pattern == "" || value == "" {
			return errors.New("expected " + form)
		}
		if o.given.PerTable == nil {
			o.given.PerTable = map[string]config.Table{}
		}
		table := o.given.PerTable[pattern]
		set(&table, value)
		o.given.PerTable[pattern] = table
		return nil
	}
}

// settings reads the file, if there is one, and lays the flags over it.
func (o *options) settings() (file *config.File, err error) {
	file = &config.File{}
	if o.configPath != "" {
		if file, err = config.Read(o.configPath); err != nil {
			return nil, err
		}
	}
	given := o.given
	if !o.acting {
		given.Tables = o.tables
	}
	if len(o.sources) > 1 {
		return nil, errors.New("--source is given twice; several sources go in a --config file, which keeps their rows apart")
	}
	for _, text := range o.sources {
		url, err := config.ParseDatabase(text, ".")
		if err != nil {
			return nil, fmt.Errorf("--source: %w", err)
		}
		given.Sources = append(given.Sources, config.Source{URL: url})
	}
	for _, text := range o.targets {
		url, err := config.ParseDatabase(text, ".")
		if err != nil {
			return nil, fmt.Errorf("--target: %w", err)
		}
		given.Targets = append(given.Targets, config.Target{URL: url})
	}
	if file.Override(given); len(file.Sources) == 0 {
		return nil, errors.New("no source: give --source URL, or a --config file that names one")
	}
	o.file = file
	return file, nil
}

// distributeAsFiled fills in the flags about a distributed load that the command has and was not given.
func distributeAsFiled(flags *pflag.FlagSet, filed config.Distribution) (err error) {
	fill := func(name, value string, inFile bool) {
		if flag := flags.Lookup(name); inFile && flag != nil && !flag.Changed {
			err = errors.Join(err, flag.Value.Set(value))
		}
	}
	fill("distributed", "true", filed.Distributed)
	// One file serves the workers, and also a load that does without them.
	if on := flags.Lookup("distributed"); on == nil || on.Value.String() == "true" {
		fill("jobs", filed.Jobs.Address, filed.Jobs.Address != "")
		fill("jobs-schema", filed.JobsSchema, filed.JobsSchema != "")
		fill("takeover", time.Duration(filed.Takeover).String(), filed.Takeover != 0)
	}
	return err
}

// optionalBool adds a flag that stays nil unless it is given, so that --flag=false can override the file.
func optionalBool(flags *pflag.FlagSet, setting **bool, name, usage string) {
	flags.BoolFunc(name, usage, func(text string) error {
		value, err := strconv.ParseBool(text)
		if err != nil {
			return errors.New("expected true or false")
		}
		*setting = &value
		return nil
	})
}

func splitList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		items = append(items, strings.TrimSpace(item))
	}
	return items
}

func completeWith(command *cobra.Command, flag string, values ...string) {
	// It fails only for a flag that does not exist.
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

// explainFlagError offers the nearest flag, and leaves out the value, which may be a URL meant for another.
func explainFlagError(command *cobra.Command, err error) error {
	var unknown *pflag.NotExistError
	var invalid *pflag.InvalidValueError
	switch {
	case errors.As(err, &invalid):
		return fmt.Errorf("--%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
	case errors.As(err, &unknown):
		typed := "--" + unknown.GetSpecifiedName()
		if short := unknown.GetSpecifiedShortnames(); short != "" {
			name, _, _ := strings.Cut(short, "=")
			typed = "-" + name
		}
		var names []string
		command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
		if hint := suggest.Hint(typed, names); hint != "" {
			return fmt.Errorf("unknown flag %s%s", typed, hint)
		}
		err = fmt.Errorf("unknown flag %s", typed)
	}
	return fmt.Errorf(`%w; see "%s --help"`, err, command.CommandPath())
}
