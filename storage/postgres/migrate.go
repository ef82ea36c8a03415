package postgres

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
)

// migrations are numbered from 1. One that has been released never changes.
//
//go:embed migrations/*.sql
var migrations embed.FS

// migrationLock is the advisory lock under which members that start together take turns.
const migrationLock = 0x6469737061746368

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

func (s *store) migrate(ctx context.Context) error {
	// A role that may not create tables can still run on a schema that is current.
	if version, err := schemaVersion(ctx, s.pool); err != nil || version == latestVersion() {
		return err
	}
	// At a stricter level, the snapshot would be from before the wait for the lock.
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d);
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
