package evm

import "time"

const (
	// shortestPause separates reads of the head on a chain whose blocks are too fast, or too uneven, to be awaited one by one.
	shortestPause = 250 * time.Millisecond
	// Timestamps count whole seconds, so only blocks between these can be foretold.
	shortestForetold, longestForetold = 900 * time.Millisecond, 15 * time.Second
	// measuredBlocks is how many the block time is averaged over, at least, once there are that many.
	measuredBlocks = 32
)

// stamp is a block's number and timestamp.
type stamp struct {
	number uint64
	time   time.Time
}

func stampOf(b *block) stamp { return stamp{uint64(b.Number), b.time()} }

// cadence measures a chain's block time, and foretells when the provider will show the next
// block. One read at that moment costs less than several in between, and learns of it sooner.
type cadence struct {
	// blockTime is 0 while it is not known. steady is set while blocks keep to it.
	blockTime time.Duration
	steady    bool
	// The block time is averaged from base to last. nextBase takes its place, so that a change shows.
	base, nextBase, last stamp
	// delay is from a block's timestamp to the first read that finds it. It covers the difference between the clocks too.
	delay time.Duration
	// hits counts the blocks in a row that the first read found.
	hits    int
	askedAt time.Time
}

// fits reports whether a block's timestamp is where a steady chain would have it.
func (c *cadence) fits(s stamp) bool {
	expected := time.Duration(int64(s.number)-int64(c.last.number)) * c.blockTime
	return c.blockTime > 0 && (s.time.Sub(c.last.time)-expected).Abs() <= max(time.Second-c.blockTime/2, expected.Abs()/4)
}

// measure takes blocks in the order of their numbers. Block 0 often has a timestamp of its own.
func (c *cadence) measure(s stamp) {
	if s.number == 0 || s.number <= c.last.number {
		return
	}
	if c.base.number == 0 {
		c.base, c.nextBase, c.last = s, s, s
		return
	}
	c.steady = c.fits(s)
	if s.number-c.nextBase.number >= measuredBlocks {
		c.base, c.nextBase = c.nextBase, s
	}
	c.last = s
	if span := s.time.Sub(c.base.time); span > 0 {
		c.blockTime = span / time.Duration(s.number-c.base.number)
	}
	// A few missed slots must not stretch it.
	if whole := c.blockTime.Round(time.Second); (c.blockTime - whole).Abs() <= whole/16 {
		c.blockTime = whole
	}
}

// note takes the latest block, as a read that left at asked has shown it.
func (c *cadence) note(s stamp, asked time.Time) {
	before, isNew := c.askedAt, s.number > c.last.number
	c.askedAt = asked
	if c.measure(s); !isNew || !c.canForetell() {
		return
	}
	// The block was there at this read, and not at the one before. Nor was the next block there at this one.
	atMost, moreThan := asked.Sub(s.time), before.Sub(s.time)
	step := max(20*time.Millisecond, c.blockTime/200)
	switch {
	case c.delay <= moreThan:
		c.delay, c.hits = (moreThan+atMost)/2, 0
	case c.delay >= atMost-step:
		// Only a miss shows that reads could come no sooner, so they move up, and faster while none misses.
		c.hits++
		c.delay = atMost - step*time.Duration(max(1, c.hits-3))
	}
	c.delay = max(c.delay, atMost-c.blockTime)
}

func (c *cadence) canForetell() bool {
	return c.steady && c.blockTime >= shortestForetold && c.blockTime <= longestForetold
}

// nextRead is when to read the head for a transaction that has been on its way since then.
func (c *cadence) nextRead(since time.Time) time.Time {
	if !c.canForetell() {
		if c.askedAt.Before(since) {
			return since // such a chain may have made a block for it at once
		}
		return c.askedAt.Add(max(shortestPause, min(c.blockTime/4, time.Second, c.askedAt.Sub(since))))
	}
	expected := c.last.time.Add(c.blockTime + c.delay)
	if c.askedAt.Before(expected) {
		return later(expected, since)
	}
	overdue := c.askedAt.Sub(expected)
	return c.askedAt.Add(min(max(100*time.Millisecond, c.blockTime/48, overdue/2), max(c.blockTime/4, overdue/8)))
}
