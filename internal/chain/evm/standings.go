package evm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/sender"
)

const (
	// maxProofs bounds the blocks that one call reads to prove them final, and maxRechecked those that it reads after a reorg or a start.
	maxProofs    = 256
	maxRechecked = 32
)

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

// lacking returns, in order, the blocks that should be final and have no proof, and the later ones that were never read or are in doubt.
func (c *Chain) lacking(blocks []sender.Block, known extent) (unproved, unread []uint64) {
	for _, b := range blocks {
		switch at := c.blocks.at(b.Number); {
		case b.Number < known.finalBelow && !at.final:
			unproved = append(unproved, b.Number)
		case !at.known || b.Doubted:
			unread = append(unread, b.Number)
		}
	}
	slices.Sort(unproved)
	slices.Sort(unread)
	return slices.Compact(unproved), slices.Compact(unread)
}
