package view

import (
	"math"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// Watchlist is the work that waits on a chain.
type Watchlist struct {
	// Open counts the transactions that are signed and in no block.
	Open int
	// SlowOrFast counts the operations of those speeds that have a nonce and are in no block.
	SlowOrFast int
	// Included counts the blocks that some entry waits on to become final. They lie between Lowest and Highest.
	Included        int
	Lowest, Highest uint64
}

// IsEmpty reports that blocks may go unread.
func (w Watchlist) IsEmpty() bool { return w.Open == 0 && w.Included == 0 }

// awaited is what a view's entries wait for on one chain. The view's lock guards it.
type awaited struct {
	// open holds the attempts that are in no block. blocks counts the entries that wait for each block to become final.
	open   map[common.Hash]struct{}
	blocks map[uint64]int

	slowOrFast int
}

func newAwaited() *awaited {
	return &awaited{open: map[common.Hash]struct{}{}, blocks: map[uint64]int{}}
}

// count takes 1 for an entry that comes, and -1 for one that goes.
func (a *awaited) count(entry *storage.Entry, sign int) {
	switch {
	case entry.State.Final():
	case entry.Receipt != nil:
		a.countBlock(entry.Receipt.BlockNumber, sign)
	case entry.Taker != nil:
		a.countBlock(entry.Taker.BlockNumber, sign)
	default:
		if entry.Speed != storage.Normal && entry.HasSlot() {
			a.slowOrFast += sign
		}
		for _, attempt := range entry.Attempts {
			delete(a.open, attempt.Hash)
			if sign > 0 {
				a.open[attempt.Hash] = struct{}{}
			}
		}
	}
}

func (a *awaited) countBlock(number uint64, sign int) {
	a.blocks[number] += sign
	if a.blocks[number] == 0 {
		delete(a.blocks, number)
	}
}

// Watchlist sums up what waits on the chain.
func (v *View) Watchlist(chain uint64) Watchlist {
	v.mu.RLock()
	defer v.mu.RUnlock()
	a := v.awaited[chain]
	if a == nil {
		return Watchlist{}
	}
	watch := Watchlist{Open: len(a.open), SlowOrFast: a.slowOrFast, Included: len(a.blocks), Lowest: math.MaxUint64}
	for number := range a.blocks {
		watch.Lowest = min(watch.Lowest, number)
		watch.Highest = max(watch.Highest, number)
	}
	watch.Lowest = min(watch.Lowest, watch.Highest)
	return watch
}

// OpenHashes returns at most that many of the chain's attempts that are in no block.
func (v *View) OpenHashes(chain uint64, most int) (hashes []common.Hash) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if a := v.awaited[chain]; a != nil {
		for hash := range a.open {
			if len(hashes) == most {
				break
			}
			hashes = append(hashes, hash)
		}
	}
	return hashes
}
