package backends

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/postgres"
	"github.com/dispatcher/dispatcher/storage/storagetest"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestPostgresConformsBehindPgBouncer(t *testing.T) {
	t.Parallel()
	server := h.Postgres(t)
	var schemas atomic.Int32
	storagetest.Run(t, func(t *testing.T, options storagetest.Options) storagetest.Subject {
		schema := fmt.Sprint("store_", schemas.Add(1))
		h.Must(server.SQL().Exec(t.Context(), "CREATE SCHEMA "+schema))(t)
		link := h.NewLink(t, h.PgBouncer(t, server, schema).Address)
		settings := postgres.Options{URL: strings.Replace(server.URL(link.Address), "/postgres?", "/"+schema+"?", 1), Shards: options.Shards, Retention: options.Retention}
		open := func() storage.Storage {
			if warnings := h.Must(postgres.Inspect(t.Context(), settings))(t).Warnings; len(warnings) > 0 {
				t.Fatal(warnings)
			}
			return h.Must(postgres.Open(t.Context(), settings))(t)
		}
		return storagetest.Subject{Open: open, Elsewhere: open, LoseReply: link.LoseReply}
	})
}
