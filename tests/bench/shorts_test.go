package bench

import (
	"crypto/rand"
	"flag"
	"fmt"
	"log/slog"
	"math/big"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/jetstream"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var shortRecords = flag.Int("short-records", 10_000_000, "short records in the store that is compared with an empty one")

func expiredID(number int) string { return fmt.Sprint("expired-", number) }

// addShortRecords fills a new store as a restore does, stops the dispatcher and gives it that store. It returns the bytes that each takes.
// The dispatcher runs until then, or its clients would give up reconnecting.
func (o *onStub) addShortRecords(b *testing.B) float64 {
	dir, data := filepath.Join(b.TempDir(), "data"), filepath.Join(o.d.Folder, "data")
	server := h.Must(natsd.Start(natsd.Config{StoreDir: dir, Directory: access.NewDirectory(nil, nil, nil), Logger: slog.Default()}))(b)
	options := jetstream.Options{Shards: config.Default().Storage.Shards, Retention: time.Hour, Dir: dir}
	store := h.Must(jetstream.Open(b.Context(), h.Must(server.ConnectInternal())(b), options))(b)
	var shorts []storage.Short
	for number := range *shortRecords {
		key := storage.Key{Chain: o.d.Chains[0].ID, Address: o.addresses[number%len(o.addresses)]}
		entry := &storage.Entry{
			Operation: storage.Operation{
				ID: expiredID(number), FinalAt: time.Now(), Intent: storage.Intent{To: &key.Address, Value: big.NewInt(1)},
			},
			Slot: storage.Slot{
				Nonce: uint64(number / len(o.addresses)), State: storage.Succeeded, Receipt: &storage.Receipt{Status: 1},
			},
		}
		rand.Read(entry.Receipt.Hash[:])
		if shorts = append(shorts, storage.Shrink(key, entry)); len(shorts) == 20_000 || number == *shortRecords-1 {
			h.Check(b, store.AddShorts(b.Context(), shorts))
			shorts = shorts[:0]
		}
	}
	h.Check(b, store.Close())
	server.Close()
	o.d.Stop(syscall.SIGTERM)
	h.Check(b, os.RemoveAll(data))
	h.Check(b, os.Rename(dir, data))
	return diskMB(o.d) * 1e6 / float64(*shortRecords)
}

// repeatExpired submits ids from all over the store again.
func (o *onStub) repeatExpired(b *testing.B) []time.Duration {
	times := make([]time.Duration, 2000)
	for i := range times {
		number := mathrand.IntN(*shortRecords)
		request, start := transfer(0, o.addresses[number%len(o.addresses)]), time.Now()
		request.ID = expiredID(number)
		repeat := h.Must(o.senders[number%len(o.senders)].Submit(b.Context(), request))(b)
		if times[i] = time.Since(start); !repeat.Expired || repeat.State != client.StateSucceeded {
			b.Fatalf("the repeat of %s is %+v", request.ID, repeat)
		}
	}
	return times
}

// BenchmarkShortRecords fails if they add a fifth to the cost of an operation, or bring the memory to 400 MB.
// The two stores take turns, so that whatever else the machine does falls on both.
func BenchmarkShortRecords(b *testing.B) {
	const senders, mostMB = 100, 400
	full := startOnStub(b, senders, "")
	b.ReportMetric(full.addShortRecords(b), "disk-B/record")
	b.ReportMetric(secondsToReady(full.d), "s-to-ready")
	h.Eventually(b, "the subscriber to events is back", func() bool { return full.js.Conn().IsConnected() })
	empty := startOnStub(b, senders, "")
	var without, with []result
	for range *runs {
		without, with = append(without, empty.run(b, *transfers)), append(with, full.run(b, *transfers))
	}
	printMedians(b.Name()+"/empty", without)
	printMedians(fmt.Sprintf("%s/records=%d", b.Name(), *shortRecords), with)
	cost := median(with, cpu) / median(without, cpu)
	b.ReportMetric(cost, "cpu-ratio")

	reportTimes(b, full.repeatExpired(b))
	_, peakMB := usage(b, full.d)
	b.ReportMetric(peakMB, "peak-MB")

	full.d.Stop(syscall.SIGTERM)
	h.Check(b, os.RemoveAll(filepath.Join(full.d.Folder, "data", "index")))
	start := time.Now()
	for full.d.Process = full.d.Spawn("serve"); !full.d.Exited(); time.Sleep(100 * time.Millisecond) {
		if status, _ := full.d.Get("/readyz"); status == http.StatusOK { // this can outlast the harness's patience
			break
		}
	}
	b.ReportMetric(time.Since(start).Seconds(), "s-to-rebuild")
	_, rebuildMB := usage(b, full.d.AwaitReady())
	b.ReportMetric(rebuildMB, "rebuild-peak-MB")
	if cost > 1.2 || max(peakMB, rebuildMB) >= mostMB {
		b.Errorf("an operation costs %.2f times as much, and the memory reaches %.0f MB, or %.0f MB in a rebuild", cost, peakMB, rebuildMB)
	}
}
