package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tablerelay/tablerelay/internal/config"
	"github.com/tablerelay/tablerelay/internal/suggest"
	"github.com/tablerelay/tablerelay/queue"
)

func (a *app) queueCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "queue",
		Short: "Inspect and control the topics of a double-buffer queue",
		Long: `Inspect and control topics that a program has made with the package queue.
--topic and --subscriber can be left out where there is only one.`,
		Example: `  tablerelay queue status --source postgres://app@db/shop`,
		Args:    cobra.ArbitraryArgs,
		RunE:    needSubcommand,
	}
	command.AddCommand(a.queueStatusCommand(), a.queuePeekCommand(), a.queueLogCommand(),
		a.queuePauseCommand(), a.queueResumeCommand(), a.queueSetCommand())
	return command
}

// needSubcommand makes a mistyped subcommand an error, where cobra would print help and succeed.
func needSubcommand(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return command.Help()
	}
	return fmt.Errorf("unknown command %q%s", args[0], choices(args[0], subcommands(command)))
}

// choices ends an error about a name with the nearest one, or else with all.
func choices(typed string, names []string) string {
	return cmp.Or(suggest.Hint(typed, names), "; choose from "+strings.Join(names, ", "))
}

// queueOptions are the flags that find a topic and a subscriber.
type queueOptions struct {
	options
	topic, subscriber string
	asJSON            bool
}

func (o *queueOptions) addFlags(command *cobra.Command) {
	o.addSourceFlags(command)
	command.Flags().StringVar(&o.topic, "topic", "", "the topic's `NAME`")
	command.Flags().StringVar(&o.subscriber, "subscriber", "", "the subscriber's `NAME`")
}

func (o *queueOptions) addJSONFlag(command *cobra.Command) {
	command.Flags().BoolVar(&o.asJSON, "json", false, "print JSON")
}

// choose picks the name that a flag gives, or the only one that there is.
func choose(flag, given string, names []string) (string, error) {
	switch {
	case len(names) == 0:
		return "", fmt.Errorf("there is no %s", flag)
	case given == "" && len(names) == 1:
		return names[0], nil
	case given == "":
		return "", fmt.Errorf("give --%s: one of %s", flag, strings.Join(names, ", "))
	case !slices.Contains(names, given):
		return "", fmt.Errorf("there is no %s %q%s", flag, given, choices(given, names))
	}
	return given, nil
}

func (o *queueOptions) findTopic(ctx context.Context, db database) (queue.Topic, error) {
	names, err := queue.Topics(ctx, db)
	if err != nil {
		return queue.Topic{}, err
	}
	name, err := choose("topic", o.topic, names)
	return queue.Topic{DB: db, Name: name}, err
}

func (o *queueOptions) findSubscriber(ctx context.Context, topic queue.Topic) (queue.Subscriber, error) {
	status, err := topic.Status(ctx)
	if err != nil {
		return queue.Subscriber{}, err
	}
	name, err := choose("subscriber", o.subscriber, subscriberNames(status))
	return topic.Subscriber(name), err
}

func subscriberNames(status queue.TopicStatus) (names []string) {
	for _, s := range status.Subscribers {
		names = append(names, s.Name)
	}
	return names
}

// withSubscriber makes the RunE of a command on one subscriber.
func (o *queueOptions) withSubscriber(work func(context.Context, queue.Subscriber) error) func(*cobra.Command, []string) error {
	return withSource(&o.options, func(ctx context.Context, db database, _ *config.File) error {
		topic, err := o.findTopic(ctx, db)
		if err != nil {
			return err
		}
		subscriber, err := o.findSubscriber(ctx, topic)
		if err != nil {
			return err
		}
		return work(ctx, subscriber)
	})
}

func (a *app) queuePauseCommand() *cobra.Command {
	var o queueOptions
	var runs config.Count
	var countdown bool
	command := &cobra.Command{
		Use:   "pause",
		Short: "Pause a subscriber, for a countdown of runs or for good",
		Long: `Pause delivery to a subscriber after the package in hand. Producers go on.
It lasts until "queue resume", unless a countdown is asked for.`,
		Example: `  tablerelay queue pause --source sqlite:app.db --topic events --subscriber archive
  tablerelay queue pause --source sqlite:app.db --countdown`,
		RunE: o.withSubscriber(func(ctx context.Context, s queue.Subscriber) (err error) {
			lasting := `until "tablerelay queue resume"`
			if runs == 0 && !countdown {
				err = s.Pause(ctx)
			} else {
				n := cmp.Or(int(runs), queue.DefaultPauseRuns)
				lasting, err = "for "+count(n, "run"), s.PauseFor(ctx, n)
			}
			if err == nil {
				a.print("Paused %s %s.", s.Name, lasting)
			}
			return err
		}),
	}
	o.addFlags(command)
	command.Flags().BoolVar(&countdown, "countdown", false, fmt.Sprintf("resume by itself after %d runs", queue.DefaultPauseRuns))
	command.Flags().Func("runs", "resume by itself after `N` runs", runs.Set)
	return command
}

func (a *app) queueResumeCommand() *cobra.Command {
	var o queueOptions
	var putBack bool
	command := &cobra.Command{
		Use:     "resume",
		Short:   "End a subscriber's pause",
		Example: `  tablerelay queue resume --source sqlite:app.db --topic events --subscriber archive`,
		RunE: o.withSubscriber(func(ctx context.Context, s queue.Subscriber) error {
			if putBack {
				n, err := s.PutBack(ctx)
				if err != nil {
					return err
				}
				a.print("Put back %s.", count(n, "dead letter"))
			}
			err := s.Resume(ctx)
			if err == nil {
				a.print("Resumed %s.", s.Name)
			}
			return err
		}),
	}
	o.addFlags(command)
	command.Flags().BoolVar(&putBack, "dead-letters", false, "also enqueue its dead letters again")
	return command
}

func (a *app) queueSetCommand() *cobra.Command {
	var o queueOptions
	var emptying queue.Emptying
	var changes []func(*queue.Settings)
	command := &cobra.Command{
		Use:   "set",
		Short: "Change the settings of a subscriber or a topic",
		Long:  `Change settings. A running processor follows them from its next package on.`,
		Example: `  tablerelay queue set --source sqlite:app.db --package-size 2000 --delay 5s
  tablerelay queue set --source sqlite:app.db --topic events --emptying delete`,
		RunE: withSource(&o.options, func(ctx context.Context, db database, _ *config.File) error {
			if emptying == "" && changes == nil {
				return errors.New("give --package-size, --delay, --kinds, --max-attempts or --emptying")
			}
			topic, err := o.findTopic(ctx, db)
			if err == nil && changes != nil {
				err = o.configure(ctx, topic, changes)
			}
			if err == nil && emptying != "" {
				err = topic.SetEmptying(ctx, emptying)
			}
			if err == nil {
				a.print("Changed the settings.")
			}
			return err
		}),
	}
	o.addFlags(command)
	flags := command.Flags()
	flags.Func("package-size", "hand over up to `N` entries at a time", func(text string) error {
		var n config.Count
		changes = append(changes, func(s *queue.Settings) { s.PackageSize = int(n) })
		return n.Set(text)
	})
	flags.Func("delay", "wait at least `DURATION` between runs; 0 for none", func(text string) error {
		var d config.Duration
		changes = append(changes, func(s *queue.Settings) { s.Delay = time.Duration(d) })
		return setUnlessZero(&d, text)
	})
	flags.Func("kinds", "take only entries of these `KINDS`, with commas; empty for all but metrics", func(text string) error {
		changes = append(changes, func(s *queue.Settings) {
			s.Kinds = slices.DeleteFunc(splitList(text), func(kind string) bool { return kind == "" })
		})
		return nil
	})
	flags.Func("max-attempts", "set an entry aside after `N` failures; 0 for never", func(text string) error {
		var n config.Count
		changes = append(changes, func(s *queue.Settings) { s.MaxAttempts = int(n) })
		return setUnlessZero(&n, text)
	})
	flags.Func("emptying", "the topic's `METHOD` of removing entries: truncate or delete", func(text string) error {
		if emptying = queue.Emptying(text); emptying != queue.Truncate && emptying != queue.Delete {
			return errors.New("expected truncate or delete")
		}
		return nil
	})
	completeWith(command, "emptying", string(queue.Truncate), string(queue.Delete))
	return command
}

func (o *queueOptions) configure(ctx context.Context, topic queue.Topic, changes []func(*queue.Settings)) error {
	subscriber, err := o.findSubscriber(ctx, topic)
	if err != nil {
		return err
	}
	return subscriber.Configure(ctx, func(s *queue.Settings) {
		for _, change := range changes {
			change(s)
		}
	})
}

func setUnlessZero(value config.Setter, text string) error {
	if text == "0" || text == "0s" {
		return nil
	}
	return value.Set(text)
}
