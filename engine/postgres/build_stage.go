package postgres

import (
	"context"
	"fmt"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/internal/sqltext"
)

const createStageSQL = `CREATE TABLE {stage} ({columns}); ALTER TABLE {stage} REPLICA IDENTITY FULL`

// No subscriber can have a stage, and only an unlogged table escapes a publication of all tables. A crash empties it,
// and with it the witness.
const createUnpublishedStageSQL = `
CREATE UNLOGGED TABLE {stage} ({columns});
CREATE UNLOGGED TABLE {witness} AS SELECT true AS whole`

func stageWitness(stage engine.Name) engine.Name {
	return engine.Postgres.Own("witness_" + sqltext.Digest(stage.Schema, stage.Name))
}

func (s *sinkTx) CreateStage(ctx context.Context, t *engine.Table, stage engine.Name) error {
	published, err := s.ask(ctx, dropTableSQL(stage), "SELECT EXISTS (SELECT FROM pg_publication WHERE puballtables)")
	if err != nil {
		return err
	}
	create := createStageSQL
	if published {
		create = createUnpublishedStageSQL
	}
	_, err = s.exec(ctx, sqltext.Fill(create, sqltext.Vars{
		"stage": stage.SQL(), "witness": stageWitness(stage).SQL(), "columns": sqltext.Join(t.Columns, ", ", bareColumnSQL),
	}))
	return err
}

func (s *sinkTx) Publish(ctx context.Context, t *engine.Table, stage engine.Name) error {
	if err := s.checkWitness(ctx, t, stage); err != nil {
		return err
	}
	d, err := s.open(ctx, t)
	if err != nil {
		return err
	}
	if err := d.mayDelete(); err != nil {
		return err
	}
	if err := d.checkStage(ctx, stage); err != nil {
		return err
	}
	old, err := d.scope(ctx, engine.Change{All: true})
	if err != nil {
		return err
	}
	if !d.plain() {
		if err := d.sample(ctx, stage.SQL()); err != nil {
			return err
		}
	}
	if err := d.replace(ctx, old, stage.SQL()); err != nil {
		return err
	}
	return s.Drop(ctx, stage)
}

func (s *sinkTx) checkWitness(ctx context.Context, t *engine.Table, stage engine.Name) error {
	witness := stageWitness(stage)
	if unlogged, err := s.ask(ctx, "SELECT "+regclassSQL(witness)+" IS NOT NULL"); err != nil || !unlogged {
		return err
	}
	if whole, err := s.ask(ctx, "SELECT whole FROM "+witness.SQL()); err != nil || whole {
		return err
	}
	return fmt.Errorf("a crash of the target emptied the rows that were staged for %s; reload the table", t.Name)
}

// checkStage refuses a table whose columns would round the stage's values, as INSERT does in silence.
func (d *destination) checkStage(ctx context.Context, stage engine.Name) error {
	answers, err := d.run(ctx, "SELECT "+sqltext.Idents(engine.Names(d.table.Written()))+" FROM "+stage.SQL()+" LIMIT 0")
	if err != nil {
		return err
	}
	for _, field := range answers[0].fields {
		staged, actual := wireShape(field.DataTypeOID, field.TypeModifier), d.shapes[field.Name]
		if staged != actual && !actual.holds(staged) {
			return fmt.Errorf("column %s of %s changed its type during the load; reload the table", field.Name, d.table.Name)
		}
	}
	return nil
}

func (s *sinkTx) Drop(ctx context.Context, table engine.Name) error {
	_, err := s.exec(ctx, dropTableSQL(table))
	return err
}

func dropTableSQL(table engine.Name) string {
	return "DROP TABLE IF EXISTS " + table.SQL() + ", " + stageWitness(table).SQL()
}

func (s *sinkTx) Analyze(ctx context.Context, t *engine.Table) error {
	_, err := s.exec(ctx, "ANALYZE "+t.Name.SQL())
	return err
}
