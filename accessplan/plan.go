package accessplan

import (
	"context"

	"github.com/tablerelay/tablerelay/engine"
)

// Plan is a table divided into chunks, which hold every row exactly once whatever the table holds when they are read.
type Plan struct {
	Table       *engine.Table `json:"table"`
	ReadingType string        `json:"readingType"`
	Reason      string        `json:"reason"` // why the table is read this way

	// Rows and Bytes are estimates, here and in the chunks.
	Rows  int64 `json:"rows"`
	Bytes int64 `json:"bytes"`

	AccessPlans []AccessPlan `json:"accessPlans"`
	Chunks      []Chunk      `json:"chunks"`

	// Planner made the plan. A loader needs it to plan again after a rewrite, and for the filter and the store.
	Planner AccessPlanner `json:"-"`
}

// AccessPlan is a run of consecutive chunks: one delimitation, or about PlanRows rows of one table or partition.
type AccessPlan struct {
	Label  string `json:"label"`
	Rows   int64  `json:"rows"`
	Chunks int    `json:"chunks"`
}

// Chunk is what one worker reads in one go. Its Range leaves out the planner's Filter, which goes in the Selection.
type Chunk struct {
	Number     int          `json:"number"`              // the index in Plan.Chunks
	AccessPlan int          `json:"accessPlan,omitzero"` // the index in Plan.AccessPlans
	Range      engine.Range `json:"range,omitzero"`
	Rows       int64        `json:"rows,omitzero"`
	Bytes      int64        `json:"bytes,omitzero"`
}

// ReadingType is a way of dividing a table. It must be safe for concurrent use.
type ReadingType interface {
	Name() string

	// Split returns chunks whose Range.Where conditions together pick every row exactly once, also rows that are
	// written later: leave the first and the last open-ended, and mind NULL. It changes nothing.
	//
	// The planner fills in Number, AccessPlan and Range.Partition, adds the delimitation, and estimates Bytes from
	// Rows. It does not ask about what fits in one chunk.
	Split(ctx context.Context, r Request) ([]Chunk, error)
}

// Request asks a ReadingType to divide one table or leaf partition.
type Request struct {
	Source engine.Source
	Table  *engine.Table
	// Partition is the leaf to divide; zero means the table itself.
	Partition engine.Name
	// Filter picks the rows that will be read. Chunks should be even under it, and need not repeat it.
	Filter engine.Condition

	// ChunkRows is the number of rows to aim at in a chunk, and PlanRows in an access plan.
	ChunkRows, PlanRows int64
	// Workers is the number of queries that Split may run at once.
	Workers int
	// Rows estimates the rows of the table or leaf, whatever the filter.
	Rows int64
}

// Relation names what holds the rows: the partition, or else the table.
func (r Request) Relation() engine.Name {
	if r.Partition != (engine.Name{}) {
		return r.Partition
	}
	return r.Table.Name
}

func (r Request) postgres() bool { return r.Source.Dialect() == engine.Postgres }

// from gives the relation the name by which filters know it.
func (r Request) from() string {
	from := r.Relation().SQL() + " AS " + engine.Quote(r.Table.Name.Name)
	if r.postgres() {
		return "ONLY " + from
	}
	return from
}

// look runs a few statements in a transaction of their own, so that planning holds no snapshot or lock for long, and
// no connection while it waits for another.
func (r Request) look(ctx context.Context, work func(engine.Tx) error) error {
	return engine.Transact(ctx, r.Source, engine.Read, func(tx engine.Tx) error {
		if r.postgres() {
			if _, err := tx.Exec(ctx, postgresLockTimeout); err != nil {
				return err
			}
		}
		return work(tx)
	})
}

func (r Request) storage(ctx context.Context) (storage string, err error) {
	err = r.look(ctx, func(tx engine.Tx) error {
		storage, err = tx.Storage(ctx, r.Relation())
		return err
	})
	return storage, err
}
