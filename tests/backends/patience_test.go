package backends

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/jetstream"
	"github.com/dispatcher/dispatcher/storage/postgres"
	"github.com/dispatcher/dispatcher/storage/redis"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const patience = 4 * time.Second

func openBehindLink(t *testing.T, backend string) (storage.Storage, *h.Link) {
	server := h.Store(t, backend)
	if server == nil {
		server = h.NATS(t, "", "")
	}
	link := h.NewLink(t, server.Address)
	url := server.URL(link.Address)
	switch backend {
	case "redis":
		return h.Must(redis.Open(t.Context(), redis.Options{URL: fmt.Sprint(url, "?read_timeout=", patience), Shards: 1, Retention: time.Hour}))(t), link
	case "postgres":
		return h.Must(postgres.Open(t.Context(), postgres.Options{URL: url, Shards: 1, Retention: time.Hour}))(t), link
	}
	conn := h.Must(nats.Connect(url))(t)
	t.Cleanup(conn.Close)
	return h.Must(jetstream.Open(t.Context(), conn, jetstream.Options{Shards: 1, Retention: time.Hour, Dir: t.TempDir()}))(t), link
}

func TestABackendIsGivenUpForSilenceAndNotForSize(t *testing.T) {
	t.Parallel()
	// At this rate the entries take five seconds to pass, which is beyond the patience.
	const entries, entryBytes, rate = 160, 128 << 10, 4 << 20
	data := make([]byte, entryBytes)
	rand.Read(data)
	changes := put("0", 0)
	for nonce := uint64(1); nonce < entries; nonce++ {
		entry := put(fmt.Sprint(nonce), nonce)[0].Put[0]
		entry.Intent.Data = data
		changes[0].Put = append(changes[0].Put, entry)
	}
	for _, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			store, link := openBehindLink(t, backend)
			defer func() { h.Check(t, store.Close()) }()
			var claim storage.Claim
			var live []storage.Live
			load := func(ctx context.Context) (err error) {
				claim, live, err = store.Claim(ctx, 0)
				return err
			}
			h.Check(t, load(t.Context()))

			link.SetRate(rate)
			h.Check(t, storage.Patiently(t.Context(), patience, func(ctx context.Context) error { return claim.Commit(ctx, changes) }))
			h.Check(t, storage.Patiently(t.Context(), patience, load))
			if len(live) != 1 || len(live[0].Entries) != entries {
				t.Fatalf("loaded %d senders, want one with %d entries", len(live), entries)
			}

			link.SetCut(true)
			defer link.SetCut(false)
			// Redis's client ends the call by its own timeout, which must come second.
			if err := storage.Patiently(t.Context(), time.Second, load); !errors.Is(err, storage.ErrSilent) {
				t.Fatalf("got %v over a link that is cut", err)
			}
		})
	}
}

func TestAnAppendThatIsLateStillLands(t *testing.T) {
	t.Parallel()
	// At this rate a full message outlasts its first try.
	const entryBytes, rate = 1 << 20, 640 << 10
	store, link := openBehindLink(t, "jetstream")
	defer func() { h.Check(t, store.Close()) }()
	claim, _, err := store.Claim(t.Context(), 0)
	h.Check(t, err)
	changes := put("0", 0)
	changes[0].Put[0].Intent.Data = make([]byte, entryBytes)
	rand.Read(changes[0].Put[0].Intent.Data)
	link.SetRate(rate)
	h.Check(t, storage.Patiently(t.Context(), 20*time.Second, func(ctx context.Context) error { return claim.Commit(ctx, changes) }))
}
