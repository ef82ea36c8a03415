package bench

import (
	"crypto/rand"
	"flag"
	"fmt"
	"log/slog"
	"math/big"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/jetstream"
	"github.com/dispatcher/dispatcher/storage/postgres"
	"github.com/dispatcher/dispatcher/storage/redis"
	"github.com/dispatcher/dispatcher/tests/internal/format1"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var migrated = flag.Int("migrated", 1_000_000, "finished operations in the store of format 1, rounded up to 10,000")

const migratedSenders, migratedPerCommit = 100, 100

func migratedID(nonce uint64) string { return fmt.Sprintf("invoice-%028d", nonce) }

func finishedTransfer(nonce uint64) *storage.Entry {
	var hash, block common.Hash
	rand.Read(hash[:])
	rand.Read(block[:])
	now, price := time.Now(), big.NewInt(params.GWei)
	return &storage.Entry{
		Operation: storage.Operation{
			ID: migratedID(nonce), Caller: h.Caller, Gas: params.TxGas, Revision: 4, FinalAt: now,
			Intent: storage.Intent{To: new(common.BytesToAddress(block[:])), Value: big.NewInt(params.Ether)},
		},
		Slot: storage.Slot{
			Nonce: nonce, State: storage.Succeeded, CreatedAt: now,
			Attempts: []storage.Attempt{{Hash: hash, Kind: storage.Original, CreatedAt: now, Fees: storage.Fees{Cap: price, Tip: price}}},
			Receipt: &storage.Receipt{
				Hash: hash, BlockNumber: nonce, BlockHash: block, BlockTime: now, Status: 1, GasUsed: params.TxGas, EffectiveGasPrice: price, Fee: price,
			},
		},
	}
}

// fillFormat1 gives a dispatcher that has never run a store of format 1, and returns each sender's next nonce.
func fillFormat1(b *testing.B, d *h.Dispatcher, server *h.Server) (next uint64) {
	settings := config.Default().Storage
	var open func() (storage.Storage, error)
	switch {
	case server == nil:
		dir := filepath.Join(d.Folder, "data")
		embedded := h.Must(natsd.Start(natsd.Config{StoreDir: dir, Directory: access.NewDirectory(nil, nil, nil), Logger: slog.Default()}))(b)
		defer embedded.Close()
		conn := h.Must(embedded.ConnectInternal())(b)
		open = func() (storage.Storage, error) {
			return jetstream.Open(b.Context(), conn, jetstream.Options{Shards: settings.Shards, Retention: settings.Retention, Dir: dir})
		}
	case server.Backend == "redis":
		open = func() (storage.Storage, error) {
			return redis.Open(b.Context(), redis.Options{URL: server.URL(server.Address), Shards: settings.Shards, Retention: settings.Retention})
		}
	default:
		open = func() (storage.Storage, error) {
			url := server.URL(server.Address) + "&default_query_exec_mode=cache_statement"
			return postgres.Open(b.Context(), postgres.Options{URL: url, Shards: settings.Shards, Retention: settings.Retention})
		}
	}
	format1.Fill(b, server, func() storage.Storage { return h.Must(open())(b) }, func(commit func(storage.Change) bool) {
		for ; int(next)*len(d.Keys) < *migrated; next += migratedPerCommit {
			for _, key := range d.Keys {
				change := storage.Change{Key: storage.Key{Chain: d.Chains[0].ID, Address: h.Address(key)}}
				change.Sender.NextNonce = next + migratedPerCommit
				for nonce := next; nonce < change.Sender.NextNonce; nonce++ {
					change.Finish = append(change.Finish, finishedTransfer(nonce))
				}
				if !commit(change) {
					return
				}
			}
		}
	})
	return next
}

// BenchmarkMigration fails unless a dispatcher that starts on a store of format 1 is ready within a minute and 400 MB.
// The CPU and the memory are the dispatcher's, with its embedded server, and not those of Redis or PostgreSQL.
func BenchmarkMigration(b *testing.B) {
	const mostSeconds, mostMB = 60, 400
	for _, backend := range h.Backends {
		b.Run(backend, func(b *testing.B) {
			server := h.Store(b, backend)
			d := configure(b, h.NewStub(b, time.Second).Setup(), newKeys(b, migratedSenders))
			if server != nil {
				d.With(server.Table(server.Address))
			}
			next := fillFormat1(b, d, server)

			h.Command(b) // builds the program, which is not to be timed
			start := time.Now()
			for d.Process = d.Spawn("serve"); !d.Exited(); time.Sleep(100 * time.Millisecond) {
				if status, _ := d.Get("/readyz"); status == http.StatusOK { // this can outlast the harness's patience
					break
				}
			}
			seconds := time.Since(start).Seconds()
			cpuSeconds, peakMB := usage(b, d.AwaitReady())
			b.ReportMetric(seconds, "s-to-ready")
			b.ReportMetric(cpuSeconds, "cpu-s")
			b.ReportMetric(peakMB, "peak-MB")
			b.ReportMetric(0, "ns/op")

			if retained := d.Metric("dispatcher_retained_operations"); !strings.Contains(d.Output(), "the store is migrated") || retained != float64(next*migratedSenders) {
				b.Fatalf("the store was not migrated, or its %.0f operations are not all", retained)
			}
			connected := d.Connect()
			for _, key := range d.Keys {
				for _, nonce := range []uint64{0, next - 1} {
					found := h.Must(connected.Sender(d.Chains[0].ID, client.Address(h.Address(key))).Get(b.Context(), client.GetRequest{ID: migratedID(nonce)}))(b)
					if found.State != client.StateSucceeded || *found.Nonce != nonce {
						b.Fatalf("nonce %d is now %+v", nonce, found)
					}
				}
			}
			if seconds >= mostSeconds || peakMB >= mostMB {
				b.Errorf("the migration took %.0f s, %.0f s of CPU and %.0f MB", seconds, cpuSeconds, peakMB)
			}
		})
	}
}
