package jetstream

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"math/big"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/prometheus/procfs"

	"github.com/dispatcher/dispatcher/storage"
)

// BenchmarkHistory measures a store that retains a million finished transfers.
func BenchmarkHistory(b *testing.B) {
	const operations, perCommit, lookups = 1_000_000, 200, 10_000
	digest := func(kind string, n int) common.Hash { return sha256.Sum256(fmt.Append(nil, kind, n)) }
	id := func(n int) string { return digest("id", n).Hex()[:36] }

	f := newFolder(b, 1, time.Hour)
	s := f.open()
	c, _, err := s.Claim(b.Context(), 0)
	check(b, err)
	for first := 0; first < operations; first += perCommit {
		change := storage.Change{Key: key}
		for n := first; n < first+perCommit; n++ {
			e, hash, price := entry(uint64(n), 0), digest("tx", n), big.NewInt(2e9)
			e.ID, e.Intent.To = id(n), new(common.BytesToAddress(digest("to", n).Bytes()))
			e.Attempts = []storage.Attempt{{Hash: hash, Kind: storage.Original, CreatedAt: e.CreatedAt, Fees: storage.Fees{Cap: price, Tip: price}}}
			e.Receipt = &storage.Receipt{Hash: hash, BlockHash: digest("block", first), BlockTime: e.FinalAt, Status: 1, EffectiveGasPrice: price, Fee: price}
			change.Finish = append(change.Finish, e)
		}
		check(b, c.Commit(b.Context(), []storage.Change{change}))
	}
	check(b, s.Close())

	start := time.Now()
	s = f.open()
	_, _, err = s.Claim(b.Context(), 0)
	check(b, err)
	b.ReportMetric(time.Since(start).Seconds(), "reopen-s")
	times := make([]time.Duration, lookups)
	for i := range times {
		wanted := id(rand.IntN(operations))
		start := time.Now()
		_, err := s.FindByID(b.Context(), key, wanted)
		times[i] = time.Since(start)
		check(b, err)
	}
	slices.Sort(times)
	b.ReportMetric(times[lookups*99/100].Seconds()*1000, "lookup-p99-ms")
	check(b, s.Close())

	var diskBytes int64
	check(b, filepath.Walk(f.dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			diskBytes += info.Size()
		}
		return err
	}))
	b.ReportMetric(float64(diskBytes)/1e6, "disk-MB")
	if self, err := procfs.Self(); err == nil {
		status, err := self.NewStatus()
		check(b, err)
		b.ReportMetric(float64(status.VmHWM)/1e6, "peak-MB")
	}
	b.ReportMetric(0, "ns/op")
}
