// Package postgres keeps the store in PostgreSQL, as rows that people can read.
//
// A commit is one transaction, sent in one round trip. Its first statement is the fence.
// No lock is held between round trips, where a frozen member would keep it. Only the "record" column is read back:
// the others repeat it for people, for indexes, and for the constraints that refuse a nonce or an id used twice.
package postgres

import (
	"cmp"
	"context"
	"errors"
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
	// Retention is how long an operation stays whole after it became final.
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
	log        *slog.Logger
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
	// Behind a pooler such as PgBouncer, the next transaction may have another session, which lacks a named statement.
	if !strings.Contains(options.URL, "default_query_exec_mode") {
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	config.PingTimeout = time.Second
	pool, err := pgxpool.NewWithConfig(ctx, config)
	return &store{pool: pool, loading: turns.New(max(1, int(config.MaxConns)/2)), shards: options.Shards, log: cmp.Or(options.Logger, slog.Default())}, err
}

// Open opens the store, creating it if there is none.
func Open(ctx context.Context, options Options) (storage.Storage, error) {
	s, err := connect(ctx, options)
	if err != nil {
		return nil, err
	}
	if err = s.createTables(ctx); err == nil {
		_, err = s.Manifest(ctx, nil)
	}
	if err == nil {
		err = s.countRetained(ctx)
	}
	if err != nil {
		s.pool.Close()
		return nil, err
	}
	s.stopExpiry = expiry.Start(s, options.Retention, s.log, s.expire)
	return s, nil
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
		if err = s.createTables(ctx); err == nil {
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
