//go:build linux

package torture

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/dbtest"
	"github.com/tablerelay/tablerelay/internal/retry"
)

const lookEvery = 15 * time.Millisecond

var noTable = regexp.MustCompile(`no such table|SQLSTATE 42P01`)

// target is a database that is copied to, and what looks at it have found.
type target struct {
	*database
	rules map[string]rules

	// transfers is the journal's length at the last look at a bank that was replicating.
	transfers atomic.Int64
	// halted says that a table had failed at the last look.
	halted atomic.Bool
	state  atomic.Pointer[string]
}

// look is a target's bank, with the replication's own records of its tables, as of one snapshot.
type look struct {
	checking, savings, moved                     int64
	checkingAccounts, savingsAccounts, transfers int64
	state                                        string
	records                                      []record
}

type record struct {
	Chosen    engine.Name
	Phase     string
	Position  json.RawMessage
	Failed    bool
	LastError struct{ Text string }
}

func lookAt(ctx context.Context, db *dbtest.DB) (l look, err error) {
	state := `SELECT string_agg(value, ',') FROM tablerelay.checkpoints`
	if db.Dialect == engine.SQLite {
		state = `SELECT group_concat(value, ',') FROM tablerelay_checkpoints`
	}
	err = db.SQL.QueryRowContext(ctx, `
		SELECT * FROM
			(SELECT CAST(coalesce(sum(balance), 0) AS bigint), count(*) FROM checking) c,
			(SELECT CAST(coalesce(sum(balance), 0) AS bigint), count(*) FROM savings) s,
			(SELECT CAST(coalesce(sum(amount), 0) AS bigint), count(*) FROM journal) j,
			(`+state+` WHERE key LIKE 'table/%') r`,
	).Scan(&l.checking, &l.checkingAccounts, &l.savings, &l.savingsAccounts, &l.moved, &l.transfers, &l.state)
	if err != nil {
		return l, err
	}
	l.state = "[" + l.state + "]"
	return l, json.Unmarshal([]byte(l.state), &l.records)
}

// bankIs reports whether all of the bank's tables are in a phase, with none left behind at a position of its own.
func (l look) bankIs(phase string) bool {
	n := 0
	for _, r := range l.records {
		if slices.Contains(bankTables, r.Chosen.Name) && r.Phase == phase && r.Position == nil {
			n++
		}
	}
	return n == len(bankTables)
}

func (l look) hasAccounts(accounts int) error {
	if l.checkingAccounts != int64(accounts) || l.savingsAccounts != int64(accounts) {
		return fmt.Errorf("the bank has %d and %d accounts, not %d of each", l.checkingAccounts, l.savingsAccounts, accounts)
	}
	return nil
}

func (l look) balances(accounts int) error {
	if opening := int64(accounts) * openingBalance; l.checking != opening-l.moved || l.savings != opening+l.moved {
		return fmt.Errorf("the bank does not balance: checking lost %d, savings gained %d, and the journal's %d rows moved %d",
			opening-l.checking, l.savings-opening, l.transfers, l.moved)
	}
	return nil
}

// startLooking reads every target again and again, as its users would.
func (e *episode) startLooking() (stop func()) {
	ctx, cancel := context.WithCancel(e.ctx)
	var group sync.WaitGroup
	for i, to := range e.targets {
		db := to.connect(e.t)
		group.Go(func() {
			if err := e.watch(ctx, to, db); err != nil {
				e.note("target %d: %v", i, err)
				e.fail(fmt.Errorf("a look at target %d (%s): %w", i, to.Dialect, err))
			}
		})
	}
	return func() {
		cancel()
		group.Wait()
	}
}

func (e *episode) watch(ctx context.Context, to *target, db *dbtest.DB) error {
	// Once the bank has been whole, not even a reload may take an account away.
	for whole := false; retry.Sleep(ctx, lookEvery) == nil; {
		if path, isFile := strings.CutPrefix(to.URL, "sqlite:"); isFile {
			if info, err := os.Stat(path + "-wal"); !whole && (err != nil || info.Size() == 0) {
				continue // the file is tablerelay's to create
			}
		}
		l, err := lookAt(ctx, db)
		if whole && err != nil && noTable.MatchString(err.Error()) {
			return fmt.Errorf("a table of the bank has vanished: %w", err)
		}
		if err != nil {
			continue // its tables are not there yet, or its server is down
		}
		to.state.Store(&l.state)
		to.halted.Store(slices.ContainsFunc(l.records, func(r record) bool { return r.Failed }))
		for _, r := range l.records {
			if r.Failed && !strings.Contains(r.LastError.Text, errInjected.Error()) && !restless.MatchString(r.LastError.Text) {
				return fmt.Errorf("%s failed: %s", r.Chosen, r.LastError.Text)
			}
		}

		together := l.bankIs("replicating")
		if whole = whole || together || l.bankIs("loaded"); whole {
			if err := l.hasAccounts(e.app.accounts); err != nil {
				return err
			}
		}
		if !together {
			continue
		}
		e.world.tally.add("looks at a replicating bank", "in "+string(to.Dialect))
		e.followed.Store(true)
		if err := l.balances(e.app.accounts); err != nil {
			return err
		}
		if before := to.transfers.Swap(l.transfers); l.transfers < before {
			return fmt.Errorf("the journal went back from %d rows to %d", before, l.transfers)
		}
	}
	return nil
}

// awaitProgress waits until every target gets another transfer, with no help but a resume.
func (e *episode) awaitProgress() {
	e.t.Helper()
	// A table that is rewritten faster than a slow machine can read it is rightly never loaded.
	settle := time.AfterFunc(2*calm, func() { e.app.settled.Store(true) })
	defer e.app.settled.Store(false)
	defer settle.Stop()
	for _, to := range e.targets {
		before := to.transfers.Load()
		e.await("a transfer to arrive in "+to.relayURL, func() bool {
			if e.keepRunning(); e.suspended || to.halted.Swap(false) {
				e.resume()
			}
			return to.transfers.Load() > before
		})
	}
}
