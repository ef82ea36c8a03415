package postgres

import (
	"context"
	"fmt"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/live"
	"github.com/dispatcher/dispatcher/storage/internal/manifest"
)

// Inspect reads the manifest, the server's settings and those senders, and changes nothing.
func Inspect(ctx context.Context, options Options, senders ...storage.Key) (found storage.Inspection, err error) {
	s, err := connect(ctx, options)
	if err != nil {
		return found, err
	}
	defer s.pool.Close()
	var encoding string
	if err := s.pool.QueryRow(ctx, `SELECT current_setting('server_encoding')`).Scan(&encoding); err != nil {
		return found, fmt.Errorf("reaching PostgreSQL: %w", err)
	}
	if encoding != "UTF8" && encoding != "SQL_ASCII" {
		return found, fmt.Errorf("the database's encoding %s cannot hold every id: create one with ENCODING 'UTF8'", encoding)
	}
	found.Warnings = s.warnings(ctx)
	if version, err := schemaVersion(ctx, s.pool); err != nil || version == 0 {
		return found, err
	}
	data, _, err := s.readManifest(ctx)
	if err == nil {
		found.Manifest, err = manifest.Parse(data, options.Shards)
	}
	if err == nil {
		found.Senders, err = live.Pick(ctx, senders, s.shards, s.Load)
	}
	return found, err
}

// warnings are about our own session, so they follow a setting of the role, the database or the URL too.
func (s *store) warnings(ctx context.Context) (warnings []string) {
	var fsync, synchronous string
	var unlogged []string
	err := s.pool.QueryRow(ctx, `SELECT current_setting('fsync'), current_setting('synchronous_commit'), ARRAY(SELECT relname::text FROM pg_class
		WHERE relname LIKE 'dispatcher\_%' AND relkind = 'r' AND relpersistence <> 'p' AND pg_table_is_visible(oid) ORDER BY 1)`).Scan(&fsync, &synchronous, &unlogged)
	if err != nil {
		return []string{fmt.Sprintf("PostgreSQL does not show its settings, so it may not sync: make sure that fsync and synchronous_commit are on (%s)", err)}
	}
	const volatile = "PostgreSQL is not durable, and forgets acknowledged ids in a crash: "
	if fsync != "on" {
		warnings = append(warnings, volatile+"set fsync to on")
	}
	if synchronous == "off" {
		warnings = append(warnings, volatile+"set synchronous_commit to on")
	}
	for _, table := range unlogged {
		warnings = append(warnings, volatile+"run ALTER TABLE "+table+" SET LOGGED")
	}
	return warnings
}
