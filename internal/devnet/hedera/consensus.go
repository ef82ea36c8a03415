package hedera

import (
	"context"
	"maps"
	"slices"
	"time"
)

// receiptLife counts from an id's valid start, not from consensus.
const receiptLife = 180 * time.Second

// gossipsToFinality is a guess, since no figure is published: 300 ms for an event to reach every node, at a finality of 3 seconds.
const gossipsToFinality = 10

// receipt is what the nodes remember of one transaction id.
type receipt struct {
	seenBy []*node
	// gossiped is when the other nodes hear of it.
	gossiped time.Time
	queued   int
	// statuses has the first outcome, then those of duplicates.
	statuses []code
	purged   bool
}

// knownTo is true of every node once the id has been gossiped or handled.
func (r *receipt) knownTo(node *node) bool {
	return r != nil && !r.purged && (len(r.statuses) > 0 || slices.Contains(r.seenBy, node) || !r.gossiped.IsZero() && time.Now().After(r.gossiped))
}

func (r *receipt) forget(restarted *node) {
	r.seenBy = slices.DeleteFunc(r.seenBy, func(seen *node) bool { return seen == restarted })
}

func (n *Network) remember(node *node, e *envelope) {
	if n.receipts[e.id] == nil {
		n.receipts[e.id] = &receipt{}
	}
	e.node, e.receipt = node.account, n.receipts[e.id]
	e.receipt.seenBy = append(e.receipt.seenBy, node)
}

func (n *Network) enqueue(node *node, e *envelope) {
	e.due = time.Now().Add(n.config.Finality + node.delay)
	if !n.faults.paused {
		e.receipt.gossiped = time.Now().Add(n.config.Finality/gossipsToFinality + node.delay)
	}
	e.receipt.queued++
	node.queue = append(node.queue, e)
	n.nudge()
}

func (n *Network) nudge() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

// run handles envelopes as they become final, and closes blocks.
func (n *Network) run(ctx context.Context) {
	blocks, due := time.NewTicker(n.config.BlockTime), time.NewTimer(0)
	defer blocks.Stop()
	defer due.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-blocks.C:
			n.locked(n.closeBlock)
		case <-n.wake:
		case <-due.C:
		}
		n.locked(func() { due.Reset(n.handleNext()) })
	}
}

func (n *Network) closeBlock() {
	at := n.stamp()
	n.stream.seal(at)
	maps.DeleteFunc(n.receipts, func(id transactionID, _ *receipt) bool { return id.validStart < at-int64(receiptLife) })
}

// handleNext handles one envelope if one is final, and returns how long to wait before trying again.
// It looks only at the head of each queue, which keeps a node's order.
func (n *Network) handleNext() time.Duration {
	first := n.elsewhere
	for _, node := range n.nodes {
		if len(node.queue) > 0 && (len(first.queue) == 0 || node.queue[0].due.Before(first.queue[0].due)) {
			first = node
		}
	}
	if n.faults.paused || len(first.queue) == 0 {
		return time.Hour
	}
	e := first.queue[0]
	if wait := time.Until(e.due); wait > 0 {
		return wait
	}
	first.queue = first.queue[1:]
	n.handle(e)
	return 0
}

func (n *Network) handle(e *envelope) {
	r := &record{envelope: e, at: n.stamp(), block: n.stream.open}
	r.status = n.outcome(r)
	n.stream.add(r)
	n.stats.Outcomes[r.status.String()]++
	shown, renamed := n.faults.rename.pop()
	if !renamed {
		shown = r.status
	}
	e.receipt.queued--
	e.receipt.statuses = append(e.receipt.statuses, shown)
	// The record keeps the envelope for good, but the receipt must be free to go.
	e.receipt = nil
}
