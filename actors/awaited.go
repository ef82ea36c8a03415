package actors

import (
	"math"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// awaited is what a view's entries wait for on one chain. The view's lock guards it.
type awaited struct {
	// open holds the attempts that are in no block. blocks counts the entries that wait for each block to become final.
	open   map[common.Hash]struct{}
	blocks map[uint64]int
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
		for _, attempt := range entry.Attempts {
			if delete(a.open, attempt.Hash); sign > 0 {
				a.open[attempt.Hash] = struct{}{}
			}
		}
	}
}

func (a *awaited) countBlock(number uint64, sign int) {
	if a.blocks[number] += sign; a.blocks[number] == 0 {
		delete(a.blocks, number)
	}
}

func (v *view) watching(chain uint64) Watchlist {
	v.mu.RLock()
	defer v.mu.RUnlock()
	a := v.awaited[chain]
	if a == nil {
		return Watchlist{}
	}
	watch := Watchlist{Open: len(a.open), Included: len(a.blocks), Lowest: math.MaxUint64}
	for number := range a.blocks {
		watch.Lowest, watch.Highest = min(watch.Lowest, number), max(watch.Highest, number)
	}
	watch.Lowest = min(watch.Lowest, watch.Highest)
	return watch
}

func (v *view) openHashes(chain uint64, most int) (hashes []common.Hash) {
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
