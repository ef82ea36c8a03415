package bench

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// percentile is in milliseconds.
func percentile(times []time.Duration, rank int) float64 {
	slices.Sort(times)
	return 1000 * times[min(len(times)*rank/100, len(times)-1)].Seconds()
}

func reportTimes(b *testing.B, times []time.Duration) {
	b.ReportMetric(percentile(times, 50), "p50-ms")
	b.ReportMetric(percentile(times, 99), "p99-ms")
	b.ReportMetric(percentile(times, 100), "worst-ms")
	b.ReportMetric(0, "ns/op")
}

func writePayout(b *testing.B, rows int) string {
	file := h.Must(os.Create(filepath.Join(b.TempDir(), "payouts.csv")))(b)
	text := bufio.NewWriter(file)
	h.Must(text.WriteString("id,to,amount\n"))(b)
	for row := range rows {
		h.Must(fmt.Fprintf(text, "invoice-%d,%s,0.%06dether\n", row, h.NewAddress(), 1+row%10_000))(b)
	}
	h.Check(b, text.Flush())
	h.Check(b, file.Close())
	return file.Name()
}

// BenchmarkPayoutCheck measures the command's process in a dry run, which estimates every row. The target is 200 MB.
func BenchmarkPayoutCheck(b *testing.B) {
	if runtime.GOOS != "linux" {
		b.Skip("peak memory is read in Linux's unit")
	}
	const rows = 100_000
	d, path := h.Start(b, h.On(h.Geth(b, h.Manual))), writePayout(b, rows)
	sender := d.Sender()
	h.Eventually(b, "the balance is read", func() bool { return h.Must(sender.Status(b.Context()))(b).Balance != nil })

	var times []time.Duration
	var peakKiB int64
	// Linux starts a child's peak at its parent's, so ours is reset to what we hold now.
	debug.FreeOSMemory()
	h.Check(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	for range *runs {
		cmd := h.Command(b, "send", "--file", path, "--dry-run", "--nats", d.NATS, "--caller", h.Caller, "--token", h.Token)
		start := time.Now()
		output, err := cmd.CombinedOutput()
		times = append(times, time.Since(start))
		if err != nil || !strings.Contains(string(output), fmt.Sprint(rows, " rows")) {
			b.Fatalf("the dry run did not count %d rows (%v):\n%s", rows, err, output)
		}
		peakKiB = max(peakKiB, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	}
	if taken := h.Must(sender.Status(b.Context()))(b).NextNonce; taken != 0 {
		b.Fatalf("the dry runs took %d nonces", taken)
	}
	reportTimes(b, times)
	b.ReportMetric(float64(peakKiB)*1024/1e6, "peak-MB")
}

// BenchmarkScrape fetches /metrics with gzip, as Prometheus does, from idle senders. The target is 100 ms.
func BenchmarkScrape(b *testing.B) {
	const senders, scrapes = 1000, 50
	d := h.Configure(b, h.On(h.Geth(b, h.Manual)))
	d.Keys = newKeys(b, senders)
	d.Start()
	// A balance is the last series that a sender gains.
	complete := func(status int, body string) bool {
		return status == http.StatusOK && strings.Count(body, "\ndispatcher_balance_wei{") == senders
	}
	h.Eventually(b, "every sender is reported", func() bool { return complete(d.Get("/metrics")) })

	var times []time.Duration
	for range scrapes {
		start := time.Now()
		status, body := d.Get("/metrics")
		times = append(times, time.Since(start))
		if !complete(status, body) {
			b.Fatalf("a scrape with status %d left out senders", status)
		}
		b.ReportMetric(float64(len(body))/1e6, "body-MB")
	}
	reportTimes(b, times)
}
