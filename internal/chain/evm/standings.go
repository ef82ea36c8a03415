package evm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/sender"
)

const (
	// maxLinkedDepth is the most confirmations for which every block in between is read.
	maxLinkedDepth = 12
	// maxLinkedAge is how far behind the tip that is done. No node stays on a dead fork for longer, and still shows the tip.
	maxLinkedAge = 32
	// maxProofs bounds the blocks that one call reads to prove them final, and maxRechecked those that it reads after a reorg or a start.
	maxProofs    = 256
	maxRechecked = 32
)

func (c *Chain) linkedDepth() uint64 {
	if c.config.FinalityTag != "" || c.config.Confirmations > maxLinkedDepth {
		return 0
	}
	return c.config.Confirmations
}

// Standings implements actors.Forking. It returns what it has learned even with an error.
func (c *Chain) Standings(ctx context.Context, blocks []sender.Block) ([]sender.Block, error) {
	c.wakeSettler.send()
	checked := slices.Clone(blocks)
	return checked, c.withFailover(ctx, func(ctx context.Context, p *provider) error {
		known := c.blocks.extent()
		unproved, unread := c.lacking(blocks, known)
		// Of many that are not final only the newest are read: if one of those stands, so do the earlier ones.
		newest := unread[max(0, len(unread)-maxRechecked):]
		_, unreadable := c.readBlocks(ctx, p, link.Read, slices.DeleteFunc(slices.Clone(newest), func(number uint64) bool { return number > known.tip }))
		failure := cmp.Or(c.prove(ctx, p, unproved[:min(len(unproved), maxProofs)], known), unreadable)

		var unsettled error
		laterStands := false
		for i, b := range slices.Backward(blocks) {
			switch at := c.blocks.at(b.Number); {
			case at.known && at.hash != b.Hash:
				checked[i].Standing = sender.Orphaned
			case at.final:
				checked[i].Standing = sender.Final
			case b.Number >= known.finalBelow && (at.known || (laterStands && !slices.Contains(newest, b.Number))):
				laterStands = true
			default:
				// After a reorg the new chain may not have reached this height yet.
				unsettled = cmp.Or(failure, fmt.Errorf("block %d is not known", b.Number))
			}
		}
		return unsettled
	})
}

// lacking returns, in order, the blocks that should be final and have no proof, and the later ones that were never read.
func (c *Chain) lacking(blocks []sender.Block, known extent) (unproved, unread []uint64) {
	for _, b := range blocks {
		switch at := c.blocks.at(b.Number); {
		case b.Number < known.finalBelow && !at.final:
			unproved = append(unproved, b.Number)
		case !at.known:
			unread = append(unread, b.Number)
		}
	}
	slices.Sort(unproved)
	slices.Sort(unread)
	return slices.Compact(unproved), slices.Compact(unread)
}

// prove reads what it takes to show that blocks below known.finalBelow are the final ones. The numbers are in order.
func (c *Chain) prove(ctx context.Context, p *provider, numbers []uint64, known extent) error {
	var between, tops []uint64
	depth := c.linkedDepth()
	for _, number := range numbers {
		switch {
		case depth == 1 || (depth > 0 && number+maxLinkedAge > known.tip):
			for n := number; n < number+depth; n++ {
				if !c.blocks.at(n).known && !slices.Contains(between, n) {
					between = append(between, n)
				}
			}
		case len(tops) == 0 || number > tops[len(tops)-1]:
			// A proof passes down a line of parent hashes.
			tops = append(tops, c.blocks.lineTop(number, known.finalBelow-1).number)
		}
	}
	var proving sync.WaitGroup
	groups := slices.Collect(slices.Chunk(tops, max(1, p.Limits().Width-1)))
	failures := make([]error, len(groups)+1)
	for i, group := range groups {
		proving.Go(func() { failures[i] = c.proveWithAnchor(ctx, p, group, known.anchor) })
	}
	_, failures[len(groups)] = c.readBlocks(ctx, p, link.Read, between)
	proving.Wait()
	return cmp.Or(failures...)
}

// proveWithAnchor reads blocks after they have become final. A node that is stuck on a dead fork
// would vouch for its own, so the same request must also show the block that made them final.
func (c *Chain) proveWithAnchor(ctx context.Context, p *provider, numbers []uint64, anchor header) error {
	asked := c.blocks.beginRead()
	blocks, calls, err := fetch(ctx, p, link.Read, append(slices.Clone(numbers), anchor.number))
	last := len(numbers)
	if shown := blocks[last]; shown == nil || shown.Hash != anchor.hash {
		c.demand.noteDoubt() // a tip that was the anchor may have been replaced
		return cmp.Or(err, fmt.Errorf("%s does not have block %d as it was seen", p.Host, anchor.number))
	}
	takesBatches := p.Limits().Width > 1
	for i, b := range blocks[:last] {
		switch {
		case b == nil:
		case takesBatches && calls[i].Request != calls[last].Request:
			// An answer of its own may be another node's, so it is asked once more in a request with the anchor.
			if last > 1 {
				err = cmp.Or(c.proveWithAnchor(ctx, p, numbers[i:i+1], anchor), err)
			}
		case c.blocks.remember(asked, b) == nil:
			c.blocks.noteProved(b)
		}
	}
	return err
}
