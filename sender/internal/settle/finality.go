package settle

import (
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
)

// maxBlockChecks is the most blocks of receipts that one effect carries, except after a reorg. Takers may add as many.
const maxBlockChecks = 256

// Fault is why checks of blocks keep failing, if they do. One failure says nothing of the provider:
// a member that has just taken over can ask about a block which its watcher has not yet reached.
func (t *Settler) Fault() string {
	if t.failures < 2 {
		return ""
	}
	return t.fault
}

// Reorged is for a head that has left blocks behind.
func (t *Settler) Reorged() {
	t.recheck = true
	t.in.Account.ReadSoon()
	t.in.Counts.Reorged()
	if !t.in.Env.Config.HoldsKey {
		t.in.Counts.ClearMark()
	}
}

// Plan asks about the blocks that should be final by now, and after a reorg about all.
func (t *Settler) Plan() {
	e := t.in.Env
	if !e.Head.Up || !t.checking.IsOpen(e.Now()) {
		return
	}
	var blocks []msg.Block
	for s := range t.in.Slots.Included.All {
		if !t.recheck && (s.Receipt.BlockNumber >= e.Head.FinalBelow || len(blocks) == maxBlockChecks) {
			break
		}
		if len(blocks) == 0 || blocks[len(blocks)-1].Hash != s.Receipt.BlockHash {
			blocks = append(blocks, msg.Block{Number: s.Receipt.BlockNumber, Hash: s.Receipt.BlockHash})
		}
	}
	for s := range t.in.Slots.Taken.All {
		block := msg.Block{Number: s.Taker.BlockNumber, Hash: s.Taker.BlockHash}
		due := t.recheck || (block.Number < e.Head.FinalBelow && len(blocks) < 2*maxBlockChecks)
		if due && (len(blocks) == 0 || blocks[len(blocks)-1] != block) {
			blocks = append(blocks, block)
		}
	}
	if t.doubted.Doubted {
		blocks = append(blocks, t.doubted)
		t.doubted = msg.Block{}
	}
	t.recheck = false
	if len(blocks) > 0 {
		t.checking.Start(e.Now())
		e.Out.CheckBlocks = blocks
	}
}

// DoubtInclusions has a block read again when the count has fallen to a nonce in it. Few blocks are read, so nothing else may show that reorg.
func (t *Settler) DoubtInclusions(read msg.Account) {
	// A node that lags behind the receipt has such a count too.
	const usualLag = 3 * time.Second
	e, s := t.in.Env, t.in.Slots.Included.From(read.Latest)
	if s != nil && !e.Traits.NoReorgs && e.Since(t.in.Slots.IncludedAt()) >= usualLag && (read.Block == 0 || read.Block >= s.Receipt.BlockNumber) {
		t.doubted = msg.Block{Number: s.Receipt.BlockNumber, Hash: s.Receipt.BlockHash, Doubted: true}
	}
}

// BlocksChecked makes final what is in a final block, and opens again what is in an orphaned one.
func (t *Settler) BlocksChecked(checked msg.BlocksChecked) {
	standings := map[common.Hash]msg.Standing{}
	var highest uint64
	for _, block := range checked.Blocks {
		if block.Standing != msg.Unsettled {
			standings[block.Hash] = block.Standing
			highest = max(highest, block.Number)
		}
	}
	t.checking.Finish(t.in.Env.Now(), len(standings) == 0)
	t.recheck = t.recheck || checked.Fault != ""
	t.fault = checked.Fault
	t.failures++
	if checked.Fault == "" {
		t.failures = 0
	}

	// Blocks rise with nonces, except where a reorg is half known.
	ordered := !slices.ContainsFunc(checked.Blocks, func(b msg.Block) bool { return b.Standing == msg.Orphaned })
	var settled []*slots.Slot
	for s := range t.in.Slots.Included.All {
		if ordered && s.Receipt.BlockNumber > highest {
			break
		}
		if standings[s.Receipt.BlockHash] != msg.Unsettled {
			settled = append(settled, s)
		}
	}
	for _, s := range settled {
		if standings[s.Receipt.BlockHash] == msg.Final {
			t.finalize(s, t.outcome(s, s.Receipt), s.Receipt)
		} else {
			t.reorgOut(s)
		}
	}
	for _, s := range slices.Collect(t.in.Slots.Taken.All) {
		switch standings[s.Taker.BlockHash] {
		case msg.Final:
			t.displace(s)
		case msg.Orphaned:
			t.in.Lookups.SetTaker(s, nil)
			t.in.Lookups.Reopen(s)
			t.in.Account.ReadSoon()
		case msg.Unsettled:
		}
	}
}
