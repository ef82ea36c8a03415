package evm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
)

const (
	// maxLinkedDepth is the most confirmations for which every block in between is read.
	maxLinkedDepth = 12
	// maxLinkedAge is how far behind the tip that is done. No node stays on a dead fork for longer, and still shows the tip.
	maxLinkedAge = 32
	// longestDeadFork is how many blocks after one are taken to show that it is not on a fork which has ended.
	longestDeadFork = 64
	// splitMemory is how long a reorg, or an answer from a node that is far behind, keeps proofs to parent hashes.
	splitMemory = 30 * time.Minute
)

func (c *Chain) linkedDepth() uint64 {
	if c.config.FinalityTag != "" || c.config.Confirmations > maxLinkedDepth {
		return 0
	}
	return c.config.Confirmations
}

// noteReach takes a block that some answer shows its node to lack. Behind one URL, a node that is far behind may be stuck on a dead fork.
func (c *Chain) noteReach(p *provider, lacked uint64) {
	if known := c.blocks.extent(); lacked+maxLinkedAge <= known.tip || (c.linkedDepth() == 0 && lacked < known.finalBelow) {
		p.noteSplit()
	}
}

// noteTagReach is noteReach for a final block. A node that only lags is not half of the wait for finality behind.
func (c *Chain) noteTagReach(p *provider, tagged uint64) {
	known := c.blocks.extent()
	if wait := known.tip - min(known.tip, known.finalBelow); tagged+max(maxLinkedAge+1, wait/2) < known.finalBelow {
		p.noteSplit()
	}
}

func (p *provider) noteSplit() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.splitAt = time.Now()
}

// mayMixForks reports whether two answers in one request could be from two forks.
func (p *provider) mayMixForks(known extent) bool {
	takesBatches := p.Limits().Width > 1
	p.mu.Lock()
	defer p.mu.Unlock()
	return !takesBatches || time.Since(later(p.splitAt, known.reorgAt)) < splitMemory
}

// prove reads what it takes to show that blocks below known.finalBelow are the final ones. The numbers are in order.
func (c *Chain) prove(ctx context.Context, p *provider, numbers []uint64, known extent) error {
	var between, tops []uint64
	depth := c.linkedDepth()
	for _, number := range numbers {
		switch {
		case depth == 1 || (depth > 0 && number+maxLinkedAge > known.tip):
			between = c.addUnknown(between, number, number+depth-1)
		case len(tops) == 0 || number > tops[len(tops)-1]:
			// A proof passes down a line of parent hashes.
			tops = append(tops, c.blocks.lineTop(number, known.finalBelow-1).number)
		}
	}
	_, unread := c.readBlocks(ctx, p, link.Read, between)
	if p.mayMixForks(known) {
		return cmp.Or(c.proveByParents(ctx, p, tops, known.anchor), unread)
	}
	var proving sync.WaitGroup
	groups := slices.Collect(slices.Chunk(tops, max(1, p.Limits().Width-1)))
	failures := make([]error, len(groups))
	for i, group := range groups {
		proving.Go(func() { failures[i] = c.proveWithAnchor(ctx, p, group, known.anchor) })
	}
	proving.Wait()
	return cmp.Or(cmp.Or(failures...), unread)
}

// addUnknown adds the blocks from first to last that were never read, to numbers that are in order.
func (c *Chain) addUnknown(numbers []uint64, first, last uint64) []uint64 {
	if len(numbers) > 0 {
		first = max(first, numbers[len(numbers)-1]+1)
	}
	for number := first; number <= last; number++ {
		if !c.blocks.at(number).known {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// proveWithAnchor reads blocks after they have become final. A node that is stuck on a dead fork
// would vouch for its own, so the same request must also show the block that made them final.
func (c *Chain) proveWithAnchor(ctx context.Context, p *provider, numbers []uint64, anchor header) error {
	asked := c.blocks.beginRead()
	blocks, calls, err := fetch(ctx, p, link.Read, append(slices.Clone(numbers), anchor.number))
	last := len(numbers)
	if shown := blocks[last]; shown == nil || shown.Hash != anchor.hash {
		if link.IsAnswer(calls[last].Err) {
			c.noteReach(p, anchor.number)
		}
		c.demand.noteDoubt() // a tip that was the anchor may have been replaced
		return cmp.Or(err, fmt.Errorf("%s does not have block %d as it was seen", p.Host, anchor.number))
	}
	for i, b := range blocks[:last] {
		switch {
		case b == nil:
		case calls[i].Request != calls[last].Request:
			// An answer of its own may be another node's, so it is asked once more in a request with the anchor.
			if last > 1 {
				err = cmp.Or(c.proveWithAnchor(ctx, p, numbers[i:i+1], anchor), err)
			}
		case c.blocks.remember(asked, b) == nil && !p.mayMixForks(c.blocks.extent()):
			c.blocks.noteProved(uint64(b.Number), b.Hash)
		}
	}
	return err
}

// proveByParents needs no two answers to be one node's. It reads the blocks that follow each, up to the anchor
// or past the end of any dead fork, and the last of them now. Where they do not link, the settler finds the fork.
func (c *Chain) proveByParents(ctx context.Context, p *provider, numbers []uint64, anchor header) error {
	var wanted []uint64
	endOf := func(number uint64) uint64 { return min(number+longestDeadFork, anchor.number) }
	for i, number := range numbers {
		if len(wanted) >= maxProofs {
			numbers = numbers[:i]
			break
		}
		end := endOf(number)
		if wanted = c.addUnknown(wanted, number, end-min(end, 1)); end < anchor.number || c.blocks.at(end).hash != anchor.hash {
			wanted = append(wanted, end)
		}
	}
	began := time.Now()
	_, err := c.readBlocks(ctx, p, link.Read, slices.Compact(wanted))
	for _, number := range numbers {
		at, top := c.blocks.at(number), c.blocks.lineTop(number, endOf(number))
		linked := top.hash == anchor.hash || (top.number == number+longestDeadFork && top.number < anchor.number && !top.readAt.Before(began))
		if at.known && linked && c.blocks.extent().reorgs == at.reorgs {
			c.blocks.noteProved(number, at.hash)
		}
	}
	return err
}
