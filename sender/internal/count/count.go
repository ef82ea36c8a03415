// Package count holds a sender's nonce counters. Each is one past a highest nonce, as a chain's transaction count is.
//
// They differ in who vouches for them, which decides whether they can fall and what may rest on them:
//
//	settled    our final operations                never falls
//	given      our operations                      falls by a nonce that nothing was signed for
//	signed     our attempts (the table keeps it)   never falls
//	mark       final blocks, or consensus          falls for an exact count, or when a wallet is forgotten
//	counted    what the tally of outsiders covers  falls when a count proves wrong
//	latest     the last read of the latest block   falls with any read
//	pending    the last read of the node's pool    falls with any read
//	confirmed  two reads of latest in a row        falls with a reorg, or long after it was last shown
//	skipTo     two reads of pending in a row       falls with two reads
//
// A provider can be wrong about the last four, so they steer what is sent and shown, and settle no operation.
// They have no order among themselves, since each read may come from another node. The order of the rest is:
//
//	settled ≤ given, and signed ≤ given
//	settled ≤ Included ≤ Chain ≤ Free    where Chain has mark and latest in it, and Free has pending
//	given, mark, confirmed, skipTo ≤ Next
//	settled ≤ an exact count that is believed
//
// Save asserts the first line, Give the third for each new nonce, and SetExact the last. The second is how they are computed.
package count

import (
	"math"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// Counts is one sender's counters.
type Counts struct {
	env   *env.Env
	slots *slots.Table

	// These are stored: storage.Sender explains them.
	given, settled, mark, counted uint64
	markedAt                      time.Time
	wrongCount, outside           uint64
	// storedInOrder is false for a record that came out of order. A reload would not mend that, so it is not asserted.
	storedInOrder bool

	// known is set once the node's counts have been read since the machine was made.
	known           bool
	latest, pending uint64
	// latestBlock and readAt are where and when latest was read, and roseAt is when it last rose.
	latestBlock    uint64
	readAt, roseAt time.Time
	// confirmedAt is when a read last reached confirmed, and lastLatest is the count of the read before this one.
	confirmed, lastLatest uint64
	confirmedAt           time.Time
	skipTo                uint64
	// doubted is set when one read has shown that skipTo should move, and the second is due.
	doubted bool
}

// New goes on from the stored record.
func New(e *env.Env, table *slots.Table, record storage.Sender) *Counts {
	c := &Counts{
		env: e, slots: table, given: record.NextNonce, settled: record.Settled, mark: record.Mark, markedAt: record.MarkedAt,
		counted: record.CountedBelow, wrongCount: record.WrongCount, outside: record.OutsideNonces,
	}
	c.storedInOrder = c.isInOrder()
	return c
}

func (c *Counts) isInOrder() bool { return max(c.settled, c.slots.SignedBelow()) <= c.given }

// Save writes the stored counters into the record.
func (c *Counts) Save(record *storage.Sender) {
	book.Assert(c.isInOrder() || !c.storedInOrder, "no nonce is signed or settled before it is given")
	book.Assert(c.settled >= record.Settled, "settled never falls")
	record.NextNonce = c.given
	record.Settled = c.settled
	record.Mark = c.mark
	record.MarkedAt = c.markedAt
	record.CountedBelow = c.counted
	record.WrongCount = c.wrongCount
	record.OutsideNonces = c.outside
}

// View is a copy of the counters that other rooms go by. The package's comment explains them.
type View struct {
	Given, Settled, Mark, Counted, Outside  uint64
	Latest, Pending, Confirmed, LatestBlock uint64
}

// View returns the counters as they stand.
func (c *Counts) View() View {
	return View{
		Given: c.given, Settled: c.settled, Mark: c.mark, Counted: c.counted, Outside: c.outside,
		Latest: c.latest, Pending: c.pending, Confirmed: c.confirmed, LatestBlock: c.latestBlock,
	}
}

// Known reports whether the node's counts have been read. Nothing is signed or sent before.
func (c *Counts) Known() bool { return c.known }

// ReadAt is when a read was last believed.
func (c *Counts) ReadAt() time.Time { return c.readAt }

// RoseAt is when a read last showed a higher latest count.
func (c *Counts) RoseAt() time.Time { return c.roseAt }

// MarkedAt is when the mark was last set.
func (c *Counts) MarkedAt() time.Time { return c.markedAt }

// HasMark reports whether anything is stored that a read could clear.
func (c *Counts) HasMark() bool { return c.mark+c.wrongCount > 0 }

// DeniesMirror reports whether the mirror's count is being replaced, since consensus has shown it to be too high.
func (c *Counts) DeniesMirror() bool { return c.wrongCount > 0 }

// Included is the count that our own receipts show.
func (c *Counts) Included() uint64 {
	if s := c.slots.Included.Last(); s != nil {
		return max(c.settled, s.Nonce+1)
	}
	return c.settled
}

// Chain is the lowest nonce not known to be used.
func (c *Counts) Chain() uint64 {
	nonce := max(c.latest, c.mark)
	if s := c.slots.Included.Last(); s != nil {
		nonce = max(nonce, s.Nonce+1)
	}
	return nonce
}

// Free is the lowest nonce for which the node has neither a used nor a pending transaction.
func (c *Counts) Free() uint64 { return max(c.Chain(), c.pending) }

// Next is the nonce that the next operation gets.
func (c *Counts) Next() uint64 {
	// Wallet transactions from before the key was configured may lie ahead.
	return c.firstEmpty(max(c.given, c.mark, c.skipTo, c.confirmed))
}

// Usable is the first nonce that is neither used nor in a slot: Next, or for a wallet the end of its unbroken run.
func (c *Counts) Usable() uint64 {
	if c.env.Config.HoldsKey {
		return c.Next()
	}
	nonce, open := c.Chain(), c.slots.Open
	first, last := open.First(), open.Last()
	if first != nil && first.Nonce <= nonce && last.Nonce-first.Nonce == uint64(open.Len()-1) {
		return max(nonce, last.Nonce+1) // an unbroken run needs no walk
	}
	return c.firstEmpty(nonce)
}

func (c *Counts) firstEmpty(nonce uint64) uint64 {
	for c.slots.At(nonce) != nil {
		nonce++
	}
	return nonce
}

// Front is the first open slot whose nonce does not seem used, or nil.
func (c *Counts) Front() *slots.Slot {
	nonce := c.Chain()
	if s := c.slots.Open.First(); s == nil || s.Nonce >= nonce {
		return s
	}
	return c.slots.Open.From(nonce)
}

// Window returns the nonces that may be in flight, if that many may be. The nonce at end has to wait.
func (c *Counts) Window(size int) (start, end uint64) {
	if s := c.Front(); s != nil {
		start = s.Nonce
	} else {
		start = c.Chain()
	}
	return start, start + min(uint64(size), math.MaxUint64-start)
}

// Give records that a caller's operation has got its nonce.
func (c *Counts) Give(nonce uint64) {
	book.Assert(nonce >= max(c.given, c.mark, c.skipTo, c.confirmed), "a new operation's nonce is above all that are given or known to be used")
	c.given = nonce + 1
	c.env.NeedCommit()
}

// TakeBack is for the highest nonce that was given, when its operation has ended unsigned.
func (c *Counts) TakeBack(nonce uint64) {
	book.Assert(nonce+1 == c.given && nonce >= max(c.settled, c.slots.SignedBelow()), "only the highest nonce is taken back, and only unsigned")
	c.given = nonce
	c.env.NeedCommit()
}

// Fill records that a filler has got a nonce, which may lie below others that are given.
func (c *Counts) Fill(nonce uint64) {
	c.given = max(c.given, nonce+1)
	c.env.NeedCommit()
}

// Settle records that the operation with that nonce is final.
func (c *Counts) Settle(nonce uint64) {
	book.Assert(nonce < c.mark, "a nonce is marked as used before it is settled")
	c.settled = max(c.settled, nonce+1)
	c.env.NeedCommit()
}

// MarkUsed records that the nonce is used for good.
func (c *Counts) MarkUsed(nonce uint64) {
	if nonce >= c.mark {
		c.mark = nonce + 1
		c.markedAt = c.env.Stamp()
		c.env.NeedCommit()
	}
}

// ClearMark is for a wallet, whose mark only bridges a count that lags. Without it the wallet has nothing stored.
func (c *Counts) ClearMark() {
	if c.HasMark() {
		c.mark = 0
		c.wrongCount = 0
		c.env.NeedCommit()
	}
}

// ClearPassedMark clears a wallet's mark once the provider's count has reached it.
func (c *Counts) ClearPassedMark() {
	if c.latest >= c.mark && c.wrongCount == 0 {
		c.ClearMark()
	}
}

// CountOutside adds to the tally the nonces up to end that were used with no entry of ours.
func (c *Counts) CountOutside(end uint64) {
	if end <= c.counted {
		return
	}
	// What the key did before the dispatcher had it is not outside activity.
	if c.known || c.counted > 0 {
		c.outside += end - c.counted - c.slots.CountIn(c.counted, end)
	}
	c.counted = end
	c.env.NeedCommit()
}

// CountDisplaced adds to the tally a nonce that an outsider took from an operation.
func (c *Counts) CountDisplaced() { c.outside++ }

// Uncount lets the tally cover the nonces from there on again, since the count that covered them was wrong.
func (c *Counts) Uncount(from uint64) { c.counted = min(c.counted, from) }
