package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/spf13/cobra"

	"github.com/tablerelay/tablerelay/internal/config"
	"github.com/tablerelay/tablerelay/queue"
)

func (a *app) queueStatusCommand() *cobra.Command {
	var o queueOptions
	command := &cobra.Command{
		Use:     "status",
		Short:   "Show the buffers and subscribers of each topic",
		Example: `  tablerelay queue status --source sqlite:app.db --topic events`,
		RunE: withSource(&o.options, func(ctx context.Context, db database, _ *config.File) error {
			statuses, err := o.statuses(ctx, db)
			switch {
			case err != nil:
				return err
			case o.asJSON:
				return a.printJSON(statuses)
			}
			var blocks []string
			for _, status := range statuses {
				blocks = append(blocks, describeTopic(status))
			}
			a.print("%s", cmp.Or(strings.Join(blocks, "\n\n"), "The database has no topic."))
			return nil
		}),
	}
	o.addFlags(command)
	o.addJSONFlag(command)
	return command
}

func (o *queueOptions) statuses(ctx context.Context, db database) ([]queue.TopicStatus, error) {
	names, err := queue.Topics(ctx, db)
	if err == nil && o.topic != "" {
		_, err = choose("topic", o.topic, names)
		names = []string{o.topic}
	}
	if err != nil {
		return nil, err
	}
	statuses := []queue.TopicStatus{}
	var subscribers []string
	for _, name := range names {
		status, err := queue.Topic{DB: db, Name: name}.Status(ctx)
		if err != nil {
			return nil, err
		}
		subscribers = append(subscribers, subscriberNames(status)...)
		status.Subscribers = slices.DeleteFunc(status.Subscribers, func(s queue.SubscriberStatus) bool {
			return o.subscriber != "" && s.Name != o.subscriber
		})
		statuses = append(statuses, status)
	}
	if o.subscriber != "" {
		_, err = choose("subscriber", o.subscriber, subscribers)
	}
	return statuses, err
}

func describeTopic(t queue.TopicStatus) string {
	const mostFailures = 5 // the JSON has all
	buffers := newGrid("BUFFER", ">ENTRIES", ">SIZE")
	for i := range t.Entries {
		name := strconv.Itoa(i)
		if i == t.Active {
			name += " (active)"
		}
		buffers.add(name, number(t.Entries[i]), size(t.Bytes[i]))
	}
	subscribers := newGrid("SUBSCRIBER", "STATE", ">WAITING", ">DEAD LETTERS", ">LOAD", "LAST PROCESSED")
	var remarks []string
	for _, s := range t.Subscribers {
		state := "active"
		if s.PausedRuns > 0 {
			state = "paused for " + count(s.PausedRuns, "run")
		} else if s.Paused {
			state = "paused"
		}
		subscribers.add(s.Name, state, number(s.Waiting), number(s.DeadLetters), share(s.Recent.Load), moment(s.LastProcessed))
		remarks = append(remarks, fmt.Sprintf("%s: %s", s.Name, describeSettings(s.Settings)))
		if s.Recent.Advice != "" {
			remarks = append(remarks, "  "+s.Recent.Advice)
		}
		if s.FailedToday+s.FailedYesterday > 0 {
			remarks = append(remarks, fmt.Sprintf("  %s today, %s yesterday", count(s.FailedToday, "failed run"), number(s.FailedYesterday)))
		}
		for _, failure := range s.Failures[:min(len(s.Failures), mostFailures)] {
			remarks = append(remarks, fmt.Sprintf("  %s  %s", moment(failure.Time), failure.Error))
		}
	}
	text := fmt.Sprintf("Topic %s, emptied by %s\n\n%s", t.Name, t.Emptying, buffers)
	if len(t.Subscribers) > 0 {
		text += fmt.Sprintf("\n\n%s\n\n%s", subscribers, strings.Join(remarks, "\n"))
	}
	return text
}

func describeSettings(s queue.Settings) string {
	text := "packages of " + number(int64(cmp.Or(s.PackageSize, queue.DefaultPackageSize)))
	if s.Delay > 0 {
		text += ", " + s.Delay.String() + " between runs"
	}
	if s.MaxAttempts > 0 {
		text += ", set aside after " + count(s.MaxAttempts, "attempt")
	}
	if len(s.Kinds) > 0 {
		text += ", only " + strings.Join(s.Kinds, " and ")
	}
	return text
}

func share(load float64) string { return fmt.Sprintf("%.0f%%", 100*load) }

func (a *app) queuePeekCommand() *cobra.Command {
	var o queueOptions
	limit := config.Count(20)
	var dead bool
	command := &cobra.Command{
		Use:     "peek",
		Short:   "Show the entries that a subscriber will get next",
		Example: `  tablerelay queue peek --source sqlite:app.db --subscriber archive --limit 5`,
		RunE: o.withSubscriber(func(ctx context.Context, s queue.Subscriber) error {
			if dead {
				letters, err := s.DeadLetters(ctx, 0, int(limit))
				return printList(a, letters, err, o.asJSON, "There are no dead letters.", newGrid("ID", "KIND", "ENQUEUED", "PAYLOAD", "ERROR"),
					func(l queue.DeadLetter) []string { return append(entryCells(l.Entry), l.Error) })
			}
			entries, err := s.Peek(ctx, int(limit))
			return printList(a, entries, err, o.asJSON, "Nothing is waiting.", newGrid("ID", "KIND", "ENQUEUED", "PAYLOAD"), entryCells)
		}),
	}
	o.addFlags(command)
	command.Flags().Func("limit", "show up to `N` entries (default 20)", limit.Set)
	command.Flags().BoolVar(&dead, "dead-letters", false, "show the entries that were set aside")
	o.addJSONFlag(command)
	return command
}

func entryCells(e queue.Entry) []string {
	const widest = 60 // the JSON has the whole payload
	start := string(e.Payload[:min(len(e.Payload), 8*widest)])
	return []string{strconv.FormatInt(e.ID, 10), e.Kind, moment(e.Enqueued), runewidth.Truncate(start, widest, "…")}
}

func (a *app) queueLogCommand() *cobra.Command {
	var o queueOptions
	since := config.Duration(time.Hour)
	var every config.Duration
	var from, to config.Instant
	command := &cobra.Command{
		Use:   "log",
		Short: "Sum up a subscriber's runs over time",
		Long:  `Sum up a subscriber's runs. The log goes back 31 days.`,
		Example: `  tablerelay queue log --source sqlite:app.db --since 1d --every 1h
  tablerelay queue log --source sqlite:app.db --from "2026-03-01 08:00" --to "2026-03-01 09:00"`,
		RunE: o.withSubscriber(func(ctx context.Context, s queue.Subscriber) error {
			// The log counts in whole seconds, and the present one belongs in it.
			end := cmp.Or(to.In(time.Local), time.Now().Truncate(time.Second).Add(time.Second))
			start := cmp.Or(from.In(time.Local), end.Add(-time.Duration(since)))
			summaries, err := s.Log(ctx, start, end, time.Duration(every))
			periods := newGrid("FROM", ">RUNS", ">FAILED", ">PACKAGES", ">ENTRIES", ">CALLS", ">READING", ">HANDLING", ">EMPTYING", ">LOAD")
			err = printList(a, summaries, err, o.asJSON, "Nothing ran in that time.", periods, func(p queue.Summary) []string {
				return []string{
					moment(p.From), number(p.Runs), number(p.Failed), number(p.Packages), number(p.Entries), number(p.Calls),
					brief(p.Reading), brief(p.Handling), brief(p.Emptying), share(p.Load),
				}
			})
			for _, p := range slices.Backward(summaries) {
				if p.Advice != "" && !o.asJSON {
					a.print("\n%s: %s", moment(p.From), p.Advice)
					break
				}
			}
			return err
		}),
	}
	o.addFlags(command)
	flags := command.Flags()
	flags.Func("since", "go back by `DURATION` (default 1h)", since.Set)
	flags.Func("from", "start at this local `TIME`", from.Set)
	flags.Func("to", "end at this local `TIME` (default: now)", to.Set)
	flags.Func("every", "give a line for each `DURATION` (default: one in all)", every.Set)
	command.MarkFlagsMutuallyExclusive("since", "from")
	o.addJSONFlag(command)
	return command
}
