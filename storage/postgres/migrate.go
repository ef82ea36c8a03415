package postgres

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"

	"github.com/dispatcher/dispatcher/storage/internal/migration"
)

// migrations are numbered from 1. One that has been released never changes.
//
//go:embed migrations/*.sql
var migrations embed.FS

// migrationLock is the advisory lock under which members that start together take turns.
const migrationLock = 0x6469737061746368

// triesBeforeWarning is about five seconds of waiting for a lock.
const triesBeforeWarning = 10

func latestVersion() int {
	names, _ := fs.Glob(migrations, "migrations/*.sql") // the pattern is sound
	return len(names)
}

type rowQuerier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// schemaVersion is 0 for an empty database. It refuses a version that this dispatcher does not know.
func schemaVersion(ctx context.Context, db rowQuerier) (version int, err error) {
	err = db.QueryRow(ctx, `SELECT coalesce(max(version), 0) FROM dispatcher_migrations`).Scan(&version)
	switch {
	case hasCode(err, undefinedTable):
		return 0, nil
	case version > latestVersion():
		return 0, fmt.Errorf("the database has data format %d and this dispatcher reads format %d: run the newer dispatcher that wrote it", version, latestVersion())
	}
	return version, err
}

// createTables leaves those of an earlier format as they are.
func (s *store) createTables(ctx context.Context) error {
	if version, err := schemaVersion(ctx, s.pool); err != nil || version > 0 {
		return err
	}
	return s.updateSchema(ctx)
}

func (s *store) Migrate(ctx context.Context) error {
	// A role that may not create tables can still run on a schema that is current.
	if version, err := schemaVersion(ctx, s.pool); err != nil {
		return err
	} else if version < latestVersion() {
		s.log.Info("updating the tables", "from", version, "to", latestVersion())
		if err := s.updateSchema(ctx); err != nil {
			return err
		}
	}
	// The new tables are the fence, and they stand already.
	return migration.Run(ctx, s, s.log, migration.Steps{Fence: func(context.Context) error { return nil }})
}

// updateSchema ends the session of a member that hangs in mid-commit, which holds its locks until then. It waits for readers, such as pg_dump.
func (s *store) updateSchema(ctx context.Context) error {
	for tries := 1; ; tries++ {
		if err := s.runMigrations(ctx); !hasCode(err, lockNotAvailable) {
			return err
		}
		if tries == triesBeforeWarning {
			s.log.Warn("the migration waits for other sessions to release the dispatcher's tables: pg_locks names them")
		}
		_, err := s.pool.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
			WHERE datname = current_database() AND relation IN (to_regclass('dispatcher_shards'), to_regclass('dispatcher_operations'))
				AND mode = 'RowExclusiveLock' AND wait_event_type = 'Client'`)
		if err != nil {
			return err
		}
	}
}

func (s *store) runMigrations(ctx context.Context) error {
	// At a stricter level, the snapshot would be from before the wait for the lock.
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d); SET LOCAL lock_timeout = '500ms';
			CREATE TABLE IF NOT EXISTS dispatcher_migrations (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())`, migrationLock))
		if err != nil {
			return fmt.Errorf("creating the tables: %w", err)
		}
		version, err := schemaVersion(ctx, tx)
		for version++; err == nil && version <= latestVersion(); version++ {
			script, _ := migrations.ReadFile(fmt.Sprintf("migrations/%d.sql", version)) // it was counted
			if _, err = tx.Exec(ctx, fmt.Sprintf("%s\nINSERT INTO dispatcher_migrations (version) VALUES (%d)", script, version)); err != nil {
				err = fmt.Errorf("migration %d: %w", version, err)
			}
		}
		return err
	})
}
