package evm

import (
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/google/btree"
)

// maxRemembered bounds the headers. The lowest go first, and are read again if they are needed.
const maxRemembered = 16_384

var errOvertaken = errors.New("a reorg overtook the read of a block")

type header struct {
	number       uint64
	hash, parent common.Hash
	time         time.Time
	readAt       time.Time
	// proved is set once the block is known to be an ancestor of a final one, or final itself.
	proved bool
}

// canonical holds the blocks that were read, which are few on a fast chain: most are skipped.
//
// The newest read of a number wins, and one that changes its hash is a reorg. That can be
// wrong for a while, behind a node that lags on a dead fork, and only delays things. No outcome rests
// on it: a block counts as final only when it is below finalBelow and has a proof, which is a line
// of parent hashes up to a final block, or one node's word that it has both. See Chain.prove.
type canonical struct {
	// linkedDepth is a number of confirmations that is proved by parent hashes alone, or 0.
	linkedDepth uint64
	changed     signal

	mu      sync.Mutex
	headers *btree.BTreeG[*header]
	// tip is the highest latest block that still stands.
	tip uint64
	// finalBelow is the lowest block that is not final. anchor is the block that showed it.
	finalBelow uint64
	anchor     header
	reorgs     uint64
	reorgedAt  time.Time
	// replacedFrom is the lowest block that a reorg has touched since the scanner asked.
	replacedFrom uint64
	// unlinked holds each block that is not the parent of the one after it, until the settler has read both again.
	unlinked []uint64
	// frozen stops finality while a provider's blocks do not link.
	frozen bool
}

func newCanonical(linkedDepth uint64, changed signal) *canonical {
	return &canonical{
		linkedDepth: linkedDepth, changed: changed, replacedFrom: math.MaxUint64,
		headers: btree.NewG(16, func(a, b *header) bool { return a.number < b.number }),
	}
}

func (c *canonical) get(number uint64) *header {
	h, _ := c.headers.Get(&header{number: number})
	return h
}

// child returns the block after h, if it is known and names h as its parent.
func (c *canonical) child(h *header) *header {
	if next := c.get(h.number + 1); next != nil && next.parent == h.hash {
		return next
	}
	return nil
}

// reading is the state of things when some blocks were asked for.
type reading struct {
	at     time.Time
	reorgs uint64
}

func (c *canonical) beginRead() reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	return reading{time.Now(), c.reorgs}
}

// sinceReorg shortens the age that an answer may have, so that it is not from before a reorg.
func (c *canonical) sinceReorg(maxAge time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return min(maxAge, time.Since(c.reorgedAt))
}

// remember takes the blocks of one answer, and skips nil. If a reorg was seen while the answer was
// on its way, they may be from before it: those that are not known are then left out, with an error.
func (c *canonical) remember(asked reading, blocks ...*block) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	late := asked.reorgs != c.reorgs
	for _, b := range blocks {
		if b == nil {
			continue
		}
		switch known := c.get(uint64(b.Number)); {
		case known != nil && known.hash == b.Hash:
			known.readAt = later(known.readAt, asked.at)
		case late || (known != nil && asked.at.Before(known.readAt)):
			err = errOvertaken
		default:
			c.insert(&header{number: uint64(b.Number), hash: b.Hash, parent: b.ParentHash, time: b.time(), readAt: asked.at}, known != nil)
		}
	}
	return err
}

func (c *canonical) insert(h *header, replaces bool) {
	c.headers.ReplaceOrInsert(h)
	if replaces {
		c.noteReorg(h.number, c.topOfLine(h, math.MaxUint64).number)
	}
	if c.headers.Len() > maxRemembered {
		c.headers.DeleteMin()
	}
	for _, lower := range []*header{c.get(h.number - 1), h} {
		if lower == nil || c.get(lower.number+1) == nil {
			continue
		}
		if child := c.child(lower); child == nil {
			c.noteUnlinked(lower.number)
		} else if child.proved {
			c.markProved(lower)
		}
	}
}

// noteReorg follows a change of the chain from one block on. Nothing after lastKept stands.
func (c *canonical) noteReorg(from, lastKept uint64) {
	for h, ok := c.headers.Max(); ok && h.number > lastKept; h, ok = c.headers.Max() {
		c.headers.DeleteMax()
	}
	c.reorgs++
	c.reorgedAt = time.Now()
	c.tip = min(c.tip, lastKept)
	c.finalBelow = min(c.finalBelow, from)
	c.replacedFrom = min(c.replacedFrom, from)
	c.changed.send()
}

// rewind forgets all that follows a block, when the provider has stayed there: the later blocks may have been the mistake.
func (c *canonical) rewind(number uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.noteReorg(number+1, number)
}

func (c *canonical) noteUnlinked(number uint64) {
	const most = 64
	if !slices.Contains(c.unlinked, number) {
		c.unlinked = append(c.unlinked[max(0, len(c.unlinked)+1-most):], number)
		c.changed.send()
	}
}

// newestUnlinked returns a block that is still not the parent of the one after it.
func (c *canonical) newestUnlinked() (number uint64, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unlinked = slices.DeleteFunc(c.unlinked, func(number uint64) bool {
		h := c.get(number)
		return h == nil || c.get(number+1) == nil || c.child(h) != nil
	})
	if len(c.unlinked) == 0 {
		return 0, false
	}
	return slices.Max(c.unlinked), true
}

// setFrozen forgets, at a thaw, the blocks that did not link.
func (c *canonical) setFrozen(frozen bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.frozen && !frozen {
		for _, number := range c.unlinked {
			c.headers.Delete(&header{number: number})
			c.headers.Delete(&header{number: number + 1})
		}
	}
	c.frozen = frozen
}

// topOfLine follows parent hashes upwards, as far as they are known and no further than limit.
func (c *canonical) topOfLine(h *header, limit uint64) *header {
	for next := c.child(h); next != nil && next.number <= limit; next = c.child(h) {
		h = next
	}
	return h
}

// lineTop is topOfLine for a number. One that is not known is its own top.
func (c *canonical) lineTop(number, limit uint64) header {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.get(number); h != nil {
		return *c.topOfLine(h, limit)
	}
	return header{number: number}
}

// markProved passes the proof on to the block's ancestors.
func (c *canonical) markProved(h *header) {
	for h != nil && !h.proved {
		h.proved = true
		if h = c.get(h.number - 1); h != nil && c.child(h) == nil {
			return
		}
	}
}

// noteProved is for a block that was remembered, and is now known to be final.
func (c *canonical) noteProved(number uint64, hash common.Hash) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.get(number); h != nil && h.hash == hash {
		c.markProved(h)
	}
}

// noteTip is for a latest block that was remembered.
func (c *canonical) noteTip(b *block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.get(uint64(b.Number)); h != nil && h.hash == b.Hash {
		c.tip = max(c.tip, h.number)
	}
}

// noteFinal takes a block that was remembered, and that shows its chain to be final below a number.
func (c *canonical) noteFinal(anchor *block, below uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.get(uint64(anchor.Number)); h != nil && h.hash == anchor.Hash && !c.frozen && below >= c.finalBelow {
		c.anchor, c.finalBelow = *h, below
	}
}

// extent is how far the chain is known to have come.
type extent struct {
	tip, finalBelow, reorgs uint64
	anchor                  header
}

// untilFinal is how many more blocks must become final for that one to be, and at least one.
func (e extent) untilFinal(number uint64) uint64 { return max(number, e.finalBelow) + 1 - e.finalBelow }

func (c *canonical) extent() extent {
	c.mu.Lock()
	defer c.mu.Unlock()
	return extent{tip: c.tip, finalBelow: c.finalBelow, reorgs: c.reorgs, anchor: c.anchor}
}

// takeReplaced returns the lowest block that reorgs have touched since the last call, or math.MaxUint64.
func (c *canonical) takeReplaced() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	from := c.replacedFrom
	c.replacedFrom = math.MaxUint64
	return from
}

// position is what is known about a block number.
type position struct {
	header
	known, final bool
	// reorgs is their count at that moment.
	reorgs uint64
}

func (c *canonical) at(number uint64) position {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.get(number)
	if h == nil {
		return position{}
	}
	if number >= c.finalBelow {
		return position{header: *h, known: true, reorgs: c.reorgs}
	}
	lastNeeded := number + c.linkedDepth - 1
	confirmed := c.linkedDepth > 0 && c.topOfLine(h, lastNeeded).number == lastNeeded
	return position{header: *h, known: true, final: h.proved || confirmed, reorgs: c.reorgs}
}
