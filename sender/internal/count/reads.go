package count

import (
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
)

// Doubted reports whether a second read is due.
func (c *Counts) Doubted() bool { return c.doubted }

// Believe takes in the counts of a sender whose key we hold, and reports whether they need no second read.
// Too high a count would leave a gap that holds up every later operation, and too low a one would give out a used nonce.
func (c *Counts) Believe(read msg.Account) bool {
	previous := c.pending
	c.pending = max(read.Pending, read.Latest)
	// A node that lags can be asked twice in a row, so two low reads count only long after the last high one.
	mayFall := c.env.Since(c.confirmedAt) >= c.env.Config.GapFillAfter && c.lastLatest < c.confirmed
	if read.Latest >= c.confirmed || mayFall {
		c.confirmedAt = c.env.Now()
		c.confirmed = median(c.confirmed, c.lastLatest, read.Latest)
	}
	c.lastLatest = read.Latest
	if c.doubted {
		c.skipTo = median(c.skipTo, previous, c.pending)
		c.doubted = false
		return true
	}
	c.doubted = c.pending > c.Next() || (c.pending < c.skipTo && c.skipTo > c.given)
	return !c.doubted
}

// median moves a counter only when two reads lie on the same side of it, and then only to the nearer of them.
// So one wrong read, however wrong, moves nothing.
func median(counter, first, second uint64) uint64 {
	return min(max(counter, min(first, second)), max(first, second))
}

// SetLatest takes the latest count of a read that is believed.
func (c *Counts) SetLatest(read msg.Account) {
	if read.Latest > c.latest || !c.known {
		c.roseAt = c.env.Now()
	}
	c.latest = read.Latest
	c.latestBlock = read.Block
	c.readAt = c.env.Now()
}

// SetKnown ends the first read, and reports whether this was it.
func (c *Counts) SetKnown() (first bool) {
	first = !c.known
	c.known = true
	return first
}

// SetExact takes a consensus node's count, which outranks the mirror's. It lowers the mark only if
// nothing was in flight, since only then can the answer not be older than what we have seen run.
func (c *Counts) SetExact(exact uint64, atRest bool) {
	book.Assert(exact >= c.settled, "an exact count that denies a final operation is not believed")
	if atRest || exact > c.mark {
		if exact != c.mark {
			c.env.NeedCommit()
		}
		c.mark = exact
		c.markedAt = c.env.Stamp()
	}
	c.skipTo = min(c.skipTo, c.mark)
	c.confirmed = min(c.confirmed, c.mark)
}

// Correct replaces a count of the mirror by the mark, for as long as it stays what an exact read has shown to be too high.
func (c *Counts) Correct(read msg.Account) msg.Account {
	var wrong uint64
	if read.Latest > c.mark && (read.Exact || read.Latest == c.wrongCount) {
		wrong = read.Latest
		read.Latest = c.mark
		read.Pending = c.mark
	}
	if wrong != c.wrongCount {
		c.wrongCount = wrong
		c.env.NeedCommit()
	}
	return read
}

// Confirm is for a nonce whose use was found in a block.
func (c *Counts) Confirm(nonce uint64) { c.confirmed = max(c.confirmed, nonce+1) }

// Dismiss takes back what reads have shown beyond that count.
func (c *Counts) Dismiss(beyond uint64) {
	c.skipTo = min(c.skipTo, beyond)
	c.confirmed = min(c.confirmed, beyond)
	c.Uncount(beyond)
}

// Reorged forgets what was read from blocks that may be gone.
func (c *Counts) Reorged() {
	c.latest = 0
	c.confirmed = 0
	c.lastLatest = 0
}

// Unmined is for a nonce whose block is gone.
func (c *Counts) Unmined(nonce uint64) { c.latest = min(c.latest, nonce) }
