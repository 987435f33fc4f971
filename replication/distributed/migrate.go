package distributed

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/tablerelay/tablerelay/engine"
	"github.com/tablerelay/tablerelay/engine/postgres"
)

const groundSQL = `
SELECT n.oid IS NOT NULL,
	CASE WHEN n.oid IS NULL THEN has_database_privilege(current_database(), 'CREATE')
		ELSE has_schema_privilege(n.oid, 'CREATE') END,
	coalesce((SELECT min(pubname::text) FROM pg_catalog.pg_publication WHERE puballtables), '')
FROM (SELECT) one LEFT JOIN pg_catalog.pg_namespace n ON n.nspname = 'tablerelay'`

func (s *site) migrator() (*rivermigrate.Migrator[pgx.Tx], error) {
	return rivermigrate.New(riverpgxv5.New(s.Jobs), &rivermigrate.Config{Schema: s.Schema, Logger: s.riverLogger()})
}

// migrated reports whether River's tables are ready. It is an error if they are not, and are not ours to make.
func (s *site) migrated(ctx context.Context) (bool, error) {
	migrator, err := s.migrator()
	if err != nil {
		return false, err
	}
	result, err := migrator.Validate(ctx, nil)
	if err != nil {
		return false, jobsFault(err)
	}
	if !result.OK && s.Schema != ownSchema {
		return false, fmt.Errorf(`the tables of River in the schema %s are missing or out of date; run "river migrate-up" on it`, s.Schema)
	}
	return result.OK, nil
}

// checkGround finds what would make migrate refuse, and changes nothing.
func (s *site) checkGround(ctx context.Context) error {
	if done, err := s.migrated(ctx); done || err != nil {
		return err
	}
	var exists, allowed bool
	var publication string
	if err := s.Jobs.QueryRow(ctx, groundSQL).Scan(&exists, &allowed, &publication); err != nil {
		return jobsFault(err)
	}
	const elsewhere = `keep the jobs in another database, with "--jobs" (Databases.Jobs)`
	switch {
	case publication != "":
		return fmt.Errorf("the publication %s is FOR ALL TABLES, and would send River's tables to subscribers that "+
			"lack them, and so halt those; %s", publication, elsewhere)
	case !allowed:
		return errors.New("the role cannot create River's tables in the schema tablerelay; grant it CREATE on the " +
			"database or on that schema, or " + elsewhere)
	}
	return nil
}

// migrate makes River's tables, or brings them up to date. River's migrations take several transactions and no lock.
func (s *site) migrate(ctx context.Context) error {
	if done, err := s.migrated(ctx); done || err != nil {
		return err
	}
	db := postgres.New(s.Jobs)
	ctx, release, err := db.TryLock(ctx, "river migration")
	if errors.Is(err, engine.ErrLocked) {
		return engine.Passing(err)
	}
	if err != nil {
		return err
	}
	defer release()

	if err := s.checkGround(ctx); err != nil {
		return err
	}
	if err := engine.Transact(ctx, db, engine.Write, func(tx engine.Tx) error { return createSchema(ctx, tx) }); err != nil {
		return err
	}
	migrator, err := s.migrator()
	if err != nil {
		return err
	}
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	return jobsFault(err)
}

func createSchema(ctx context.Context, tx engine.Tx) error {
	if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtext('tablerelay'))"); err != nil {
		return err
	}
	ground, err := engine.QueryRow(ctx, tx, groundSQL)
	if err == nil && !ground[0].Bool() {
		_, err = tx.Exec(ctx, "CREATE SCHEMA tablerelay")
	}
	return err
}
