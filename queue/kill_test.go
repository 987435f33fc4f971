package queue_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
	"github.com/tablerelay/tablerelay/engine/sqlite"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/queue"
)

const (
	victimVariable  = "QUEUE_TEST_VICTIM"
	journalVariable = "QUEUE_TEST_JOURNAL"
	killPackage     = 7
)

// victim is the process that gets killed. Its handler stores each entry twice: in the package's transaction, and in
// a file, which stands for a store that has no part in it.
func victim(url string) error {
	ctx := context.Background()
	var db engine.DB
	var err error
	if path, ok := strings.CutPrefix(url, "sqlite:"); ok {
		db, err = sqlite.Open(path)
	} else {
		db, err = postgres.Open(ctx, url)
	}
	if err != nil {
		return err
	}
	journal, err := os.OpenFile(os.Getenv(journalVariable), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	consumer := queue.Topic{DB: db, Name: "events"}.Subscriber("s").Subscription()
	consumer.Buffer.FlipEvery = time.Millisecond
	return queue.Processor{Queue: consumer, Handler: queue.Packages(func(ctx context.Context, p *queue.Package) error {
		tx, err := p.Tx(ctx)
		if err != nil {
			return err
		}
		all := payloads(p.Entries)
		if _, err := tx.Exec(ctx, `INSERT INTO sink VALUES ('`+strings.Join(all, "'), ('")+`')`); err != nil {
			return err
		}
		if _, err := fmt.Fprintln(journal, strings.Join(all, " ")); err != nil {
			return err
		}
		_, err = fmt.Println("handled") // fails, and ends the process, if the test is gone
		return err
	})}.Run(ctx)
}

// produce enqueues until told to stop, in transactions that may be long or rolled back, and returns what it committed.
func produce(ctx context.Context, topic queue.Topic, producer int, stop <-chan struct{}) (committed []string, err error) {
	random := rand.New(rand.NewPCG(1, uint64(producer)))
	errUndo := errors.New("roll back")
	long, many := 400*time.Millisecond, 33 // enough for COPY
	if topic.DB.Dialect() == engine.SQLite {
		long, many = 10*time.Millisecond, 3 // nobody else can write meanwhile
	}
	for n := 0; ; {
		select {
		case <-stop:
			return committed, nil
		case <-time.After(time.Duration(random.IntN(80)) * time.Millisecond):
		}
		var mine []string
		err := engine.Transact(ctx, topic.DB, engine.Write, func(tx engine.Tx) error {
			for part := range 2 {
				some := make([]string, []int{1, 1, 1, 1, 2, 2, 3, many}[random.IntN(8)])
				for i := range some {
					some[i] = fmt.Sprintf("%d:%d", producer, n)
					n++
				}
				if err := topic.EnqueueTx(ctx, tx, entries(some...)...); err != nil {
					return err
				}
				mine = append(mine, some...)
				if part == 0 && random.IntN(6) == 0 {
					time.Sleep(long)
				}
			}
			if random.IntN(4) == 0 {
				return errUndo
			}
			return nil
		})
		if err == nil {
			committed = append(committed, mine...)
		} else if !errors.Is(err, errUndo) && !engine.IsPassing(err) {
			return nil, err
		}
	}
}

func TestKilledProcessorLosesAndDoublesNothing(t *testing.T) {
	each(t, func(t *testing.T, db *dbtest.DB) {
		const producers, kills = 8, 8
		topic := created(t, db)
		sub := subscribed(t, topic, "s", queue.Settings{PackageSize: killPackage})
		db.Exec(t, `CREATE TABLE sink (payload text)`)
		journal := filepath.Join(t.TempDir(), "journal")

		spawn := func() (handled <-chan struct{}, kill func()) {
			cmd := exec.CommandContext(t.Context(), os.Args[0])
			cmd.Env, cmd.Stderr = append(os.Environ(), victimVariable+"="+db.URL, journalVariable+"="+journal), os.Stderr
			out, err := cmd.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, cmd.Start())
			signals := make(chan struct{}, 100)
			go func() {
				for lines := bufio.NewScanner(out); lines.Scan(); {
					select {
					case signals <- struct{}{}:
					default:
					}
				}
			}()
			return signals, func() {
				require.NoError(t, cmd.Process.Kill())
				require.Error(t, cmd.Wait())
			}
		}

		stop, committed := make(chan struct{}), make([][]string, producers)
		var group errgroup.Group
		for i := range producers {
			group.Go(func() (err error) {
				committed[i], err = produce(t.Context(), topic, i, stop)
				return err
			})
		}
		random := rand.New(rand.NewPCG(2, 0))
		handled, kill := spawn()
		for range kills {
			receive(t, handled)
			standbyHandled, standbyKill := spawn()
			for range random.IntN(10) {
				receive(t, handled)
			}
			time.Sleep(time.Duration(random.IntN(2)*random.IntN(3000)) * time.Microsecond)
			kill()
			handled, kill = standbyHandled, standbyKill
		}
		close(stop)
		require.NoError(t, group.Wait())
		awaitEmpty(t, sub.Subscription().Buffer, func() {})
		kill()

		want := slices.Sorted(slices.Values(slices.Concat(committed...)))
		require.Equal(t, want, slices.Sorted(slices.Values(db.Strings(t, `SELECT payload FROM sink`))), "exactly once")

		written, err := os.ReadFile(journal)
		require.NoError(t, err)
		arrivals := strings.Fields(string(written))
		require.LessOrEqual(t, len(arrivals), len(want)+kills*killPackage, "a crash repeats at most one package")
		seen, firsts := map[string]bool{}, make([][]string, producers)
		for _, payload := range arrivals {
			if producer := payload[0] - '0'; !seen[payload] {
				seen[payload], firsts[producer] = true, append(firsts[producer], payload)
			}
		}
		require.Equal(t, committed, firsts, "every committed entry and no other, in each producer's order")
		t.Logf("%d entries, %d repeated", len(want), len(arrivals)-len(want))
	})
}
