// Package postgres keeps the store in PostgreSQL, as rows that people can read.
//
// A commit is one transaction, sent in one round trip. Its first statement is the fence.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/expiry"
	"github.com/dispatcher/dispatcher/storage/internal/manifest"
	"github.com/dispatcher/dispatcher/storage/internal/turns"
)

const (
	connectTimeout = 5 * time.Second
	// maxConnections lets three members and their successors fit the server's default of 100.
	maxConnections = 12
)

// The error codes that are acted on.
const (
	undefinedTable   = "42P01"
	lockNotAvailable = "55P03"
	fenced           = "DF001"
)

func hasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == code
}

// Options configures a store.
type Options struct {
	// URL is a connection string. The first schema of its search path holds one store.
	URL string
	// Shards must be the number that the store was created with.
	Shards int
	// Retention is how long an operation is kept after it became final.
	Retention time.Duration
	// Logger defaults to slog's default.
	Logger *slog.Logger
}

type store struct {
	pool *pgxpool.Pool
	// loading leaves half of the pool to the commits of shards that are loaded already.
	loading    *turns.Turns
	shards     int
	retained   atomic.Int64
	stopExpiry func()
}

func connect(ctx context.Context, options Options) (*store, error) {
	config, err := pgxpool.ParseConfig(options.URL)
	if err != nil {
		// The parser hides only those passwords that it recognises.
		return nil, errors.New("the URL is not one of PostgreSQL, such as postgres://user:password@127.0.0.1:5432/database, or names a file that cannot be read")
	}
	if !strings.Contains(options.URL, "pool_max_conns") {
		config.MaxConns = maxConnections
	}
	config.ConnConfig.ConnectTimeout, config.PingTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout), time.Second
	pool, err := pgxpool.NewWithConfig(ctx, config)
	return &store{pool: pool, loading: turns.New(max(1, int(config.MaxConns)/2)), shards: options.Shards}, err
}

// Open opens the store, creating or migrating its tables.
func Open(ctx context.Context, options Options) (storage.Storage, error) {
	s, err := connect(ctx, options)
	if err != nil {
		return nil, err
	}
	if err = s.migrate(ctx); err == nil {
		_, err = s.Manifest(ctx, nil)
	}
	if err == nil {
		err = s.countRetained(ctx)
	}
	if err != nil {
		s.pool.Close()
		return nil, err
	}
	s.stopExpiry = expiry.Start(options.Retention, cmp.Or(options.Logger, slog.Default()), s.expire)
	return s, nil
}

// Inspect reads the manifest and the server's settings, and changes nothing.
func Inspect(ctx context.Context, options Options) (found storage.Inspection, err error) {
	s, err := connect(ctx, options)
	if err != nil {
		return found, err
	}
	defer s.pool.Close()
	var fsync, synchronous, encoding string
	err = s.pool.QueryRow(ctx, `SELECT current_setting('fsync'), current_setting('synchronous_commit'), current_setting('server_encoding')`).
		Scan(&fsync, &synchronous, &encoding)
	if err != nil {
		return found, fmt.Errorf("reaching PostgreSQL: %w", err)
	}
	if encoding != "UTF8" && encoding != "SQL_ASCII" {
		return found, fmt.Errorf("the database's encoding %s cannot hold every id: create one with ENCODING 'UTF8'", encoding)
	}
	if fsync == "off" || synchronous == "off" {
		found.Warnings = append(found.Warnings, "PostgreSQL is not durable, and forgets acknowledged ids in a crash: set fsync and synchronous_commit to on")
	}
	if version, err := schemaVersion(ctx, s.pool); err != nil || version == 0 {
		return found, err
	}
	data, _, err := s.readManifest(ctx)
	if err == nil {
		found.Manifest, err = manifest.Parse(data, options.Shards)
	}
	return found, err
}

func (s *store) readManifest(ctx context.Context) (before []byte, _ manifest.Swap, err error) {
	if err = s.pool.QueryRow(ctx, `SELECT record FROM dispatcher_manifest`).Scan(&before); errors.Is(err, pgx.ErrNoRows) {
		err = nil
	}
	return before, func(after []byte) (bool, error) {
		done, err := s.pool.Exec(ctx, `INSERT INTO dispatcher_manifest AS m (record) VALUES ($2)
			ON CONFLICT (only_row) DO UPDATE SET record = $2 WHERE m.record = $1`, before, after)
		return done.RowsAffected() == 1, err
	}, err
}

func (s *store) Manifest(ctx context.Context, change func(*storage.Manifest) error) (storage.Manifest, error) {
	m, err := manifest.Update(ctx, s.readManifest, s.shards, change)
	if hasCode(err, undefinedTable) {
		// The database has come back empty. The new epoch tells the members so.
		if err = s.migrate(ctx); err == nil {
			return manifest.Update(ctx, s.readManifest, s.shards, change)
		}
	}
	return m, err
}

func (s *store) Shards() int { return s.shards }

func (s *store) Close() error {
	s.stopExpiry()
	s.pool.Close()
	return nil
}
