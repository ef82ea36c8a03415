package evm

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/internal/retry"
)

const (
	// youth is how long after it was first seen a block is still likely enough to be reorged that it is read again.
	youth = time.Minute
	// maxYoung is more than a minute of the fastest chain's blocks.
	maxYoung = 1024
)

// youngBlocks holds the blocks with our transactions that were seen lately.
type youngBlocks struct {
	mu     sync.Mutex
	blocks []youngBlock
}

type youngBlock struct {
	number uint64
	seenAt time.Time
	checks int
}

func (y *youngBlocks) add(h header) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.blocks = slices.DeleteFunc(y.blocks, func(b youngBlock) bool { return b.number == h.number })
	y.blocks = append(y.blocks[max(0, len(y.blocks)+1-maxYoung):], youngBlock{number: h.number, seenAt: h.readAt})
}

// takeDue returns the blocks to read now, and when the next is due. The newest block of a line of
// parent hashes speaks for all of it, so a chain that is read block by block needs no more calls.
func (y *youngBlocks) takeDue(chain *canonical, finalBelow uint64, blockTime time.Duration) (numbers []uint64, next time.Time) {
	y.mu.Lock()
	defer y.mu.Unlock()
	ages := retry.Schedule{First: max(2*time.Second, blockTime+time.Second), Longest: time.Hour, Growth: 4}
	y.blocks = slices.DeleteFunc(y.blocks, func(b youngBlock) bool { return b.number < finalBelow || ages.After(b.checks+1) > youth })
	next = time.Now().Add(time.Hour)
	for i := range y.blocks {
		b := &y.blocks[i]
		age := ages.After(b.checks + 1)
		if due := b.seenAt.Add(age); time.Now().Before(due) {
			next = earlier(next, due)
			continue
		}
		b.checks++
		if top := chain.lineTop(b.number, math.MaxUint64); top.readAt.Sub(b.seenAt) < age/2 && !slices.Contains(numbers, top.number) {
			numbers = append(numbers, top.number)
		}
	}
	return numbers, next
}
