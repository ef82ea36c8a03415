package bench

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/procfs"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var (
	soak        = flag.Duration("soak", 20*time.Minute, "the length of the soak")
	manySenders = flag.Int("senders", 1000, "senders that are compared with one")
)

func newKeys(b *testing.B, count int) []*ecdsa.PrivateKey {
	keys := make([]*ecdsa.PrivateKey, count)
	for i := range keys {
		keys[i] = h.Must(crypto.GenerateKey())(b)
	}
	return keys
}

// onStub is a dispatcher on a stub chain. Its senders pay themselves, as the stub needs.
type onStub struct {
	stub      *h.Stub
	d         *h.Dispatcher
	addresses []common.Address
	senders   []client.Sender
	// submitted counts the ids that were accepted, and succeeded their final events.
	next                 int
	submitted, succeeded atomic.Int64
	// published counts all events, which the stream must hold too.
	published atomic.Int64
	js        jetstream.JetStream
}

func startOnStub(b *testing.B, senders int, tables string, settings ...string) *onStub {
	o := &onStub{stub: h.NewStub(b, 250*time.Millisecond)}
	o.d = configure(b, o.stub.Setup(settings...), newKeys(b, senders)).With(tables).Start()
	connected := o.d.Connect()
	for _, key := range o.d.Keys {
		o.addresses = append(o.addresses, h.Address(key))
		o.senders = append(o.senders, connected.Sender(o.d.Chains[0].ID, client.Address(h.Address(key))))
	}
	conn := h.Must(nats.Connect(o.d.NATS, nats.UserInfo(h.Caller, h.Token)))(b)
	o.js = h.Must(jetstream.New(conn))(b)
	seen := map[string]bool{} // an event may be published twice
	b.Cleanup(conn.Close)
	h.Must(conn.Subscribe("dispatcher.events.v1.>", func(event *nats.Msg) {
		if id, succeeded := successOf(event.Data); succeeded && !seen[id] {
			seen[id] = true
			o.succeeded.Add(1)
		}
		o.published.Add(1)
	}))(b)
	h.Check(b, conn.Flush())
	last := o.senders[senders-1]
	h.Eventually(b, "the senders have read their accounts", func() bool { return h.Must(last.Status(b.Context()))(b).Balance != nil })
	return o
}

func (o *onStub) submitOne(ctx context.Context, id int) error {
	_, err := o.senders[id%len(o.senders)].Submit(ctx, transfer(id, o.addresses[id%len(o.senders)]))
	if err == nil {
		o.submitted.Add(1)
	}
	return err
}

func (o *onStub) submit(b *testing.B, count int) {
	h.Check(b, concurrently(b.Context(), min(max(submitters, len(o.senders)), 1000), count, func(ctx context.Context, i int) error { return o.submitOne(ctx, o.next+i) }))
	o.next += count
}

// settle waits for every final event, and checks that as many nonces were mined.
func (o *onStub) settle(b *testing.B) {
	h.Eventually(b, "every operation has succeeded", func() bool { return o.succeeded.Load() >= o.submitted.Load() })
	h.Eventually(b, "every event is stored", func() bool {
		return h.Must(o.js.Stream(b.Context(), client.EventStream))(b).CachedInfo().State.LastSeq >= uint64(o.published.Load())
	})
	if mined := o.stub.Mined(); int64(mined) != o.submitted.Load() {
		b.Fatalf("%d were submitted and %d mined", o.submitted.Load(), mined)
	}
}

func (o *onStub) run(b *testing.B, count int) result {
	return timed(b, count, []*h.Dispatcher{o.d}, func() {
		o.submit(b, count)
		o.settle(b)
	})
}

// compareSizes has two sizes take turns, and prints the larger one's figure over the smaller one's.
func compareSizes(b *testing.B, name string, small, large int, figure func(result) float64, run func(b *testing.B, size int) result) {
	results := map[int][]result{}
	for i := range *runs {
		for _, size := range []int{small, large} {
			b.Run(fmt.Sprintf("%s=%d/run=%d", name, size, i+1), func(b *testing.B) { results[size] = append(results[size], run(b, size).report(b)) })
		}
	}
	if len(results) == 2 {
		printMedians(fmt.Sprintf("%s/%s=%d", b.Name(), name, small), results[small])
		printMedians(fmt.Sprintf("%s/%s=%d", b.Name(), name, large), results[large])
		fmt.Printf("%s: %d over %d is %.2f\n", b.Name(), large, small, median(results[large], figure)/median(results[small], figure))
	}
}

// BenchmarkStubSenders compares rates. They are the dispatcher's own ceiling, with the load and the stub on the same cores.
func BenchmarkStubSenders(b *testing.B) {
	compareSizes(b, "senders", 1, *manySenders, rate, func(b *testing.B, senders int) result { return startOnStub(b, senders, "").run(b, 2**transfers) })
}

// BenchmarkStubBacklog compares peaks of memory. It submits all of a backlog before any of it is mined.
func BenchmarkStubBacklog(b *testing.B) {
	compareSizes(b, "backlog", 10_000, 100_000, peak, func(b *testing.B, backlog int) result {
		o := startOnStub(b, 1, "")
		return timed(b, backlog, []*h.Dispatcher{o.d}, func() {
			o.stub.SetPaused(true)
			o.submit(b, backlog)
			o.stub.SetPaused(false)
			o.settle(b)
		})
	})
}

// BenchmarkStubOverload offers more than a window of 250 a block can take, for 20 seconds.
func BenchmarkStubOverload(b *testing.B) {
	const capacity, length = 1000, 20 * time.Second
	o := startOnStub(b, 1, "", "max_backlog = 5000", "max_in_flight = 250", `poll_interval = "50ms"`)
	var mu sync.Mutex
	var refusals []time.Duration
	ctx, cancel := context.WithTimeout(b.Context(), length)
	defer cancel()
	h.Check(b, concurrently(b.Context(), submitters, 1<<22, func(running context.Context, i int) error {
		if ctx.Err() != nil {
			return nil
		}
		start := time.Now()
		err := o.submitOne(running, i)
		if !errors.Is(err, client.BacklogFull) {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		refusals = append(refusals, time.Since(start))
		return nil
	}))
	b.ReportMetric(float64(o.succeeded.Load())/length.Seconds()/capacity, "of-capacity")
	b.ReportMetric(float64(len(refusals))/length.Seconds(), "refused/s")
	reportTimes(b, refusals)
	o.settle(b)
}

func residentMB(b *testing.B, d *h.Dispatcher) float64 {
	return float64(h.Must(h.Must(procfs.NewProc(d.PID()))(b).NewStatus())(b).VmRSS) / 1e6
}

func diskMB(d *h.Dispatcher) (total float64) {
	_ = filepath.Walk(d.Folder, func(_ string, info fs.FileInfo, err error) error { // files come and go meanwhile
		if err == nil {
			total += float64(info.Size()) / 1e6
		}
		return nil
	})
	return total
}

func secondsToReady(d *h.Dispatcher) float64 {
	start := time.Now()
	d.Start()
	return time.Since(start).Seconds()
}

// BenchmarkStubHistory makes its runs just before each size is reached, and then measures a start after a kill.
func BenchmarkStubHistory(b *testing.B) {
	o := startOnStub(b, 100, "")
	for _, retained := range []int{100_000, 1_000_000} {
		o.run(b, max(retained-*runs**transfers-o.next, 1))
		var results []result
		for range *runs {
			results = append(results, o.run(b, *transfers))
		}
		printMedians(fmt.Sprintf("%s/retained=%d, in %.0f MB of disk", b.Name(), o.next, diskMB(o.d)), results)
	}
	o.d.Kill()
	b.ReportMetric(secondsToReady(o.d), "s-to-ready")
	lookups := make([]time.Duration, 10_000)
	for i := range lookups {
		id, start := rand.IntN(o.next), time.Now()
		found := h.Must(o.senders[id%len(o.senders)].Get(b.Context(), client.GetRequest{ID: strconv.Itoa(id)}))(b)
		if lookups[i] = time.Since(start); found.State != client.StateSucceeded {
			b.Fatalf("%d is %s", id, found.State)
		}
	}
	reportTimes(b, lookups)
	_, peakMB := usage(b, o.d)
	b.ReportMetric(peakMB, "peak-MB")
}

// BenchmarkIdle starts on a folder that exists, with one sender.
func BenchmarkIdle(b *testing.B) {
	d := h.Start(b, h.On(h.Geth(b, time.Second)))
	var results []result
	for range *runs {
		d.Stop(syscall.SIGTERM)
		ready := secondsToReady(d)
		r := timed(b, 10, []*h.Dispatcher{d}, func() { time.Sleep(10 * time.Second) })
		results = append(results, result{ready, r.cpuMillis, residentMB(b, d)})
	}
	fmt.Printf("idle: ready in %s s, %s CPU ms a second, %s MB\n", summary(results, 2, rate), summary(results, 1, cpu), summary(results, 0, peak))
	// The rest is pages of the binary, which the kernel may drop.
	b.ReportMetric(float64(h.Must(h.Must(procfs.NewProc(d.PID()))(b).NewStatus())(b).RssAnon)/1e6, "anonymous-MB")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkSoak keeps up 200 operations a second with a retention of one minute, and prints a line for each tenth of its time.
func BenchmarkSoak(b *testing.B) {
	const perSecond = 200
	o, seconds := startOnStub(b, 100, "[storage]\nretention = \"1m\""), time.Tick(time.Second)
	for tenth := range 10 {
		var most [3]float64
		for range int(soak.Seconds()) / 10 {
			o.submit(b, perSecond)
			if <-seconds; o.next%(5*perSecond) == 0 {
				most = [3]float64{max(most[0], residentMB(b, o.d)), max(most[1], o.d.Metric("go_goroutines")), max(most[2], diskMB(o.d))}
			}
		}
		fmt.Printf("soak, to %s: at most %.0f MB resident, %.0f goroutines, %.0f MB of disk\n", time.Duration(tenth+1)**soak/10, most[0], most[1], most[2])
	}
	o.settle(b)
	b.ReportMetric(0, "ns/op")
}
