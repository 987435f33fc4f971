package distributed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
	"github.com/tablerelay/tablerelay/replication"
)

const (
	// giveWayAfter is how long a stalled worker may keep the source's application waiting for a lock.
	giveWayAfter = 2 * time.Second
	// tidyTimeout bounds what is done for a load that has already ended, or for a job that no longer matters.
	tidyTimeout = 5 * time.Second
)

// River deletes no running job, and so never a dead worker's.
const (
	deleteEndedSQL = `DELETE FROM {jobs} WHERE queue = $1 AND finalized_at IS NOT NULL`
	deleteSQL      = `
DELETE FROM {jobs} WHERE id IN (
	SELECT id FROM {jobs} WHERE id = ANY ($1) AND (state <> 'running' OR $2) FOR UPDATE SKIP LOCKED)
RETURNING id`
)

func (s *site) fill(sql string) string {
	return sqltext.Fill(sql, sqltext.Vars{"jobs": engine.Name{Schema: s.Schema, Name: "river_job"}.SQL()})
}

// dispatch is one call of Dispatch.
type dispatch struct {
	*Coordinator
	record, plan string
	turn         time.Time

	pieces   []*piece
	byNumber map[int]*piece
	left     int

	attempts map[int64]*attempt // by job
	spent    []int64            // jobs to remove
	audited  time.Time
}

// piece is a chunk that is to land.
type piece struct {
	replication.Chunk
	landed bool
	// current is the job that is expected to land it, or 0. Those that it replaced may still get there first.
	current int64
	tried   bool
	// allowance is how long its next job may stand still.
	allowance time.Duration
}

// attempt is one job of a piece.
type attempt struct {
	piece     *piece
	allowance time.Duration
	// run and sessions are what was last seen of it, and have been the same since moved.
	run      time.Time
	sessions string
	moved    time.Time
	checked  time.Time
}

func (c *Coordinator) newDispatch(chunks []replication.Chunk) *dispatch {
	d := &dispatch{
		Coordinator: c, record: chunks[0].Record, plan: planOf(chunks[0]), turn: turn(chunks),
		byNumber: map[int]*piece{}, attempts: map[int64]*attempt{}, left: len(chunks),
	}
	for _, chunk := range chunks {
		p := &piece{Chunk: chunk, allowance: c.takeover()}
		d.pieces, d.byNumber[chunk.Number] = append(d.pieces, p), p
	}
	return d
}

// step brings the queue and the table's state into line. After a fault it can be repeated.
func (d *dispatch) step(ctx context.Context) error {
	if time.Since(d.audited) > d.takeover()/2 {
		if err := d.audit(ctx); err != nil {
			return err
		}
	}
	if len(d.attempts) > 0 {
		v, err := d.look(ctx)
		if err != nil {
			return err
		}
		for _, j := range v.byRecord[d.record] {
			if err := d.observe(ctx, j, v.activity); err != nil {
				return err
			}
		}
	}
	if err := d.remove(ctx); err != nil {
		return err
	}
	return d.enqueue(ctx)
}

// audit reads all the table's jobs. It adopts those that an earlier coordinator left, and forgets any that are lost.
// An earlier job that has ended counts for nothing: the marks say that its chunk is still wanted.
func (d *dispatch) audit(ctx context.Context) error {
	jobs, err := d.list(ctx, river.NewJobListParams().Where(
		"args @> jsonb_build_object('record', CAST(@record AS text))", river.NamedArgs{"record": d.record}))
	if err != nil {
		return err
	}
	lost := maps.Clone(d.attempts)
	for _, j := range jobs {
		switch p := d.byNumber[j.args.Number]; {
		case d.attempts[j.ID] != nil:
			delete(lost, j.ID)
		case j.FinalizedAt == nil && j.args.Plan == d.plan && p != nil && !p.landed && j.args.Format == p.Format:
			d.track(j.ID, p)
		default:
			d.spent = append(d.spent, j.ID)
		}
	}
	for id := range lost {
		d.forget(id)
	}
	d.audited = time.Now()
	return nil
}

func (d *dispatch) track(id int64, p *piece) {
	d.attempts[id] = &attempt{piece: p, allowance: p.allowance}
	p.current, p.tried = id, true
}

func (d *dispatch) forget(id int64) {
	if p := d.attempts[id].piece; p.current == id {
		p.current = 0
	}
	delete(d.attempts, id)
	d.spent = append(d.spent, id)
}

// enqueue gives a job to each chunk that has none, within the table's limit on workers.
func (d *dispatch) enqueue(ctx context.Context) error {
	var wanted []*piece
	room := d.pieces[0].Workers
	for _, p := range d.pieces {
		if p.current != 0 {
			room--
		} else if !p.landed {
			wanted = append(wanted, p)
		}
	}
	if d.pieces[0].Workers > 0 {
		wanted = wanted[:min(len(wanted), max(room, 0))]
	}

	for page := range slices.Chunk(wanted, pageSize) {
		params := make([]river.InsertManyParams, len(page))
		for i, p := range page {
			args, err := argsOf(p.Chunk)
			if err != nil {
				return err
			}
			// River retries nothing: that would wait for a leader, and a worker hands a job back without using it up.
			options := &river.InsertOpts{Queue: d.queue, Priority: firstPriority, ScheduledAt: d.turn, MaxAttempts: 1}
			if p.tried {
				options.Priority = againPriority
			}
			params[i] = river.InsertManyParams{Args: args, InsertOpts: options}
		}
		inserted, err := d.client.InsertMany(ctx, params)
		if err != nil {
			d.audited = time.Time{} // it may have committed all the same
			return jobsFault(err)
		}
		for i, result := range inserted {
			d.track(result.Job.ID, page[i])
		}
	}
	return nil
}

// observe acts on a job that is running or has ended.
func (d *dispatch) observe(ctx context.Context, j job, now activity) error {
	a, t := d.attempts[j.ID], troubleIn(j.JobRow)
	switch {
	case a == nil:
	case j.State == rivertype.JobStateCompleted:
		d.land(a.piece)
	case t != nil && t.Verdict == failed:
		return t
	case j.State == rivertype.JobStateRunning:
		if t != nil {
			if err := d.sawTrouble(t); err != nil {
				return err
			}
		}
		return d.watch(ctx, j, a, now)
	case len(j.Errors) > 0 && j.Errors[0].Trace != "":
		return fmt.Errorf("worker %s panicked: %s", workerOf(j), j.Errors[0].Error)
	default: // cancelled by hand, or given up by an application's rescuer
		d.forget(j.ID)
	}
	return nil
}

func (d *dispatch) land(p *piece) {
	p.landed = true
	d.left--
	for id, a := range d.attempts {
		if a.piece == p {
			d.forget(id)
		}
	}
	d.sawWork(true)
}

// watch replaces a job that has stood still for too long, and lets it run on. River's rescuer cannot serve here: it
// knows only how long a job has run, and comes round twice a minute, once a new leader has been elected.
func (d *dispatch) watch(ctx context.Context, j job, a *attempt, now activity) error {
	if !now.at.After(a.checked) {
		return nil
	}
	a.checked = now.at
	if sessions := now.byLabel[d.label(j.ID)]; sessions != a.sessions || !j.AttemptedAt.Equal(a.run) {
		if sessions != "" {
			d.sawWork(false)
		}
		a.run, a.sessions, a.moved = *j.AttemptedAt, sessions, now.at
		return nil
	}

	still, p := now.at.Sub(a.moved), a.piece
	if still >= a.allowance && p.current == j.ID {
		d.logger.Warn("a chunk has stood still, and goes to another worker too",
			"table", p.Table.String(), "chunk", p.Number, "worker", workerOf(j))
		p.current = 0
		if a.sessions != "" {
			p.allowance *= 2 // it may be the chunk that is slow
		}
	}
	if a.sessions == "" {
		return nil
	}
	var err error
	if still >= min(giveWayAfter, a.allowance) {
		err = d.endSessions(ctx, d.Source, d.label(j.ID), blocking)
	}
	if still >= a.allowance {
		err = errors.Join(err, d.endSessions(ctx, d.Target, d.label(j.ID), blocking))
	}
	return err
}

func workerOf(j job) string {
	if len(j.AttemptedBy) == 0 {
		return "unknown"
	}
	return j.AttemptedBy[len(j.AttemptedBy)-1]
}

// remove deletes the spent jobs. One that still runs is stopped first, since a frozen worker's transactions would hold
// up the indexes in the target, and vacuum in the source.
func (d *dispatch) remove(ctx context.Context) error {
	if err := d.delete(ctx, false); err != nil {
		return err
	}
	for _, id := range d.spent {
		brief, cancel := context.WithTimeout(ctx, tidyTimeout)
		_, _ = d.client.JobCancel(brief, id) // a worker that is not told finds the chunk landed, or lands it
		cancel()
		if err := d.endAllSessions(ctx, d.label(id)); err != nil {
			return err
		}
	}
	if err := d.delete(ctx, true); err != nil {
		return err
	}
	d.spent = nil
	return nil
}

// delete leaves in spent the jobs that it did not delete.
func (d *dispatch) delete(ctx context.Context, evenRunning bool) error {
	if len(d.spent) == 0 {
		return nil
	}
	rows, _ := d.Jobs.Query(ctx, d.fill(deleteSQL), d.spent, evenRunning) // the rows carry its error
	deleted, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return jobsFault(err)
	}
	slices.Sort(deleted)
	d.spent = slices.DeleteFunc(d.spent, func(id int64) bool {
		_, found := slices.BinarySearch(deleted, id)
		return found
	})
	return nil
}

// withdraw removes the jobs of a table that has failed or was interrupted. The next Dispatch finds any that it misses.
func (d *dispatch) withdraw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	d.spent = slices.AppendSeq(d.spent, maps.Keys(d.attempts))
	if err := d.remove(ctx); err != nil {
		d.news.warnOnce("some jobs could not be withdrawn", err)
	}
}
