// Package redis keeps the store in one Redis server, or in the primary of a replicated one.
//
// A commit is one script, which changes nothing unless its claim still stands. It is as durable
// as the server makes it: Inspect names the settings under which it can be lost.
package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/expiry"
	"github.com/dispatcher/dispatcher/storage/internal/live"
	"github.com/dispatcher/dispatcher/storage/internal/manifest"
)

const (
	dialTimeout = 2 * time.Second
	// callTimeout bounds a call whose context does not.
	callTimeout    = 15 * time.Second
	maxConnections = 32
)

// Options configures a store.
type Options struct {
	// URL is a redis://, rediss:// or unix:// URL. Its database holds one store.
	URL string
	// Shards must be the number that the store was created with.
	Shards int
	// Retention is how long an operation stays whole after it became final.
	Retention time.Duration
	// Logger defaults to slog's default.
	Logger *slog.Logger
}

type store struct {
	client     *goredis.Client
	shards     int
	retained   atomic.Int64
	log        *slog.Logger
	stopExpiry func()
}

func connect(options Options) (*store, error) {
	parsed, err := goredis.ParseURL(options.URL)
	if err != nil {
		// The parser's error quotes the URL, and with it the password.
		return nil, errors.New("the URL is not one of Redis, such as redis://127.0.0.1:6379/0")
	}
	// A script that is sent again after a lost reply would only fail its fence.
	parsed.MaxRetries = -1
	parsed.DialerRetries = 1
	parsed.ContextTimeoutEnabled = true
	parsed.DialTimeout = cmp.Or(parsed.DialTimeout, dialTimeout)
	// A cancelled context does not end a call, so the URL cannot turn these off.
	parsed.ReadTimeout = cmp.Or(max(parsed.ReadTimeout, 0), callTimeout)
	parsed.WriteTimeout = max(parsed.WriteTimeout, 0)
	parsed.PoolSize = cmp.Or(parsed.PoolSize, maxConnections)
	parsed.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return &store{client: goredis.NewClient(parsed), shards: options.Shards, log: cmp.Or(options.Logger, slog.Default())}, nil
}

// clientFor allows for a call of that many bytes. The client's timeouts are for a whole request or reply, however large.
func (s *store) clientFor(ctx context.Context, bytes int) *goredis.Client {
	storage.Expect(ctx, bytes)
	if extra := storage.TransferTime(bytes); extra > time.Second {
		return s.client.WithTimeout(s.client.Options().ReadTimeout + extra)
	}
	return s.client
}

// Open opens the store, creating it if there is none.
func Open(ctx context.Context, options Options) (storage.Storage, error) {
	s, err := connect(options)
	if err != nil {
		return nil, err
	}
	if _, err = s.Manifest(ctx, nil); err == nil {
		err = s.countRetained(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.client.Close())
	}
	s.stopExpiry = expiry.Start(s, options.Retention, s.log, s.expire)
	return s, nil
}

// Inspect reads the manifest, the server's settings and those senders, and changes nothing.
func Inspect(ctx context.Context, options Options, senders ...storage.Key) (found storage.Inspection, err error) {
	s, err := connect(options)
	if err != nil {
		return found, err
	}
	defer func() { err = errors.Join(err, s.client.Close()) }()
	data, _, err := s.readManifest(ctx)
	if err != nil {
		return found, fmt.Errorf("reaching Redis at %s: %w", s.client.Options().Addr, err)
	}
	found.Warnings = s.warnings(ctx)
	if found.Manifest, err = manifest.Parse(data, options.Shards); err == nil {
		found.Senders, err = live.Pick(ctx, senders, s.shards, s.Load)
	}
	return found, err
}

// safeSettings are those that keep every acknowledged write, with what happens under any other value.
var safeSettings = []struct{ name, value, otherwise string }{
	{"appendonly", "yes", "is not durable, and forgets acknowledged ids when it is killed"},
	{"appendfsync", "always", "is not durable, and forgets acknowledged ids when the power fails"},
	{"no-appendfsync-on-rewrite", "no", "is not durable, and forgets acknowledged ids when the power fails during a rewrite"},
	{"maxmemory-policy", "noeviction", "may evict, and an evicted id pays again"},
}

func (s *store) warnings(ctx context.Context) (warnings []string) {
	// Hosted servers refuse the command, or leave some settings out.
	settings, _ := s.client.ConfigGet(ctx, "*").Result()
	var hidden []string
	for _, safe := range safeSettings {
		if value, shown := settings[safe.name]; !shown {
			hidden = append(hidden, safe.name+" "+safe.value)
		} else if value != safe.value {
			warnings = append(warnings, fmt.Sprintf("Redis %s: set %s %s, not %s", safe.otherwise, safe.name, safe.value, value))
		}
	}
	if len(hidden) > 0 {
		warnings = append(warnings, "Redis does not show its settings, so it may not sync or may evict: allow CONFIG GET, or make sure of "+strings.Join(hidden, ", "))
	}
	return warnings
}

// swapScript begins with a removal, so that a full server takes it: no operation shrinks until the manifest says so.
var swapScript = goredis.NewScript(`
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], ARGV[2])
return 1`)

func (s *store) readManifest(ctx context.Context) ([]byte, manifest.Swap, error) {
	before, err := s.client.Get(ctx, manifestKey).Bytes()
	if errors.Is(err, goredis.Nil) {
		before = nil
		err = nil
	}
	return before, func(after []byte) (bool, error) {
		return swapScript.Run(ctx, s.client, []string{manifestKey}, before, after).Bool()
	}, err
}

func (s *store) Manifest(ctx context.Context, change func(*storage.Manifest) error) (storage.Manifest, error) {
	return manifest.Update(ctx, s.readManifest, s.shards, change)
}

func (s *store) Shards() int { return s.shards }

func (s *store) Close() error {
	s.stopExpiry()
	return s.client.Close()
}
