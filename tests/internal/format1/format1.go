// Package format1 makes stores of format 1 with any contents, for the tests and the benchmark of the migration.
//
// Format 1 encodes senders and entries as the current format does. So the current backend writes them, and then
// what only the current format has is taken away. One trace stays: the first byte of each message of a journal.
// The stores that the released dispatcher itself wrote are the fixtures of tests/e2e.
package format1

import (
	"fmt"
	"iter"
	"testing"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	goredis "github.com/redis/go-redis/v9"

	"github.com/dispatcher/dispatcher/storage"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// Fill makes an empty store one of format 1, with a commit for each change. It leaves the store closed.
// The server is nil for an embedded one, which keeps its empty stream of short records.
// The store is marked as one that has outlived its retention, since that gives a migration the most to do.
func Fill(t testing.TB, server *h.Server, open func() storage.Storage, changes iter.Seq[storage.Change]) {
	store := open()
	h.Must(store.Manifest(t.Context(), func(m *storage.Manifest) error {
		m.Format = 1
		m.ExpiredBelow = 1
		return nil
	}))(t)
	h.Check(t, store.Close())

	store = open() // an index takes its format from the manifest
	claims := make([]storage.Claim, store.Shards())
	for shard := range claims {
		var err error
		claims[shard], _, err = store.Claim(t.Context(), shard)
		h.Check(t, err)
	}
	for change := range changes {
		h.Check(t, claims[change.Key.Shard(len(claims))].Commit(t.Context(), []storage.Change{change}))
	}
	h.Check(t, store.Close())

	switch {
	case server == nil:
	case server.Backend == "redis":
		renameKeys(t, server, len(claims))
	case server.Backend == "postgres":
		h.Must(server.SQL().Exec(t.Context(), `
			DELETE FROM dispatcher_migrations WHERE version > 1;
			DROP TABLE dispatcher_short_records, dispatcher_payer_shares, dispatcher_slotless_attempts;
			DROP FUNCTION dispatcher_keep_id CASCADE;
			DROP INDEX dispatcher_operations_slotless;
			ALTER TABLE dispatcher_operations ALTER COLUMN nonce SET NOT NULL;
			ALTER TABLE dispatcher_shards DROP COLUMN format`))(t)
	default:
		conn := h.Must(nats.Connect(server.Address))(t)
		defer conn.Close()
		h.Check(t, h.Must(natsjs.New(conn))(t).DeleteStream(t.Context(), "DISPATCHER_IDS"))
	}
}

func renameKeys(t testing.TB, server *h.Server, shards int) {
	client := goredis.NewClient(&goredis.Options{Addr: server.Address})
	defer func() { h.Check(t, client.Close()) }()
	h.Check(t, client.Rename(t.Context(), "dispatcher:final", "dispatcher:expiry").Err())
	for shard := range shards {
		h.Check(t, client.Rename(t.Context(), fmt.Sprint("dispatcher:owner:", shard), fmt.Sprint("dispatcher:shard:", shard)).Err())
	}
}
