package evm

import (
	"cmp"
	"context"
	"slices"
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
)

func (c *Chain) linkedDepth() uint64 {
	if c.config.FinalityTag != "" || c.config.Confirmations > maxLinkedDepth {
		return 0
	}
	return c.config.Confirmations
}

// prove reads what it takes to show that blocks below known.finalBelow are the final ones. The numbers are in order.
// Any two answers may be from two nodes, also within a batch, and one of those may be stuck on a dead fork.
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
	return cmp.Or(c.proveByParents(ctx, p, c.proveByHistory(ctx, p, tops, known.anchor), known.anchor), unread)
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

// proveByHistory takes one call, whose answer is one node's: if that has the anchor's parent among its ancestors, the earlier ones are final.
// It returns the numbers that it has not proved.
func (c *Chain) proveByHistory(ctx context.Context, p *provider, numbers []uint64, anchor header) (left []uint64) {
	if len(numbers) == 0 || anchor.number == 0 {
		return numbers
	}
	_, _ = c.readBlocks(ctx, p, link.Read, slices.DeleteFunc(slices.Clone(numbers), func(number uint64) bool { return c.blocks.at(number).known })) // the others are left
	hashes := ancestors(ctx, p, append(slices.Clone(numbers), anchor.number-1))
	if hashes == nil || hashes[len(numbers)] != anchor.parent {
		return numbers
	}
	for i, number := range numbers {
		if c.blocks.noteProved(number, hashes[i]); !c.blocks.at(number).proved {
			left = append(left, number)
		}
	}
	return left
}

// proveByParents reads the blocks that follow each, up to the anchor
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
