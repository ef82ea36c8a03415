package evm

import (
	"context"
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/internal/retry"
)

// lagPatience is how long a provider may lack a block that another has.
const lagPatience = 4 * time.Second

// standbyPause separates the probes of a provider that is not in use. It is longest while all is
// well, and then a little shorter than idlePause, so that each read of an idle chain brings one.
var standbyPause = retry.Schedule{First: lagPatience, Longest: idlePause - 5*time.Second}

// standby is what probes have shown of a provider. Its lock guards it.
type standby struct {
	probing  bool
	probedAt time.Time
	// misses counts the probes in a row that it failed. height is its head at the last that it passed.
	misses int
	height uint64
}

// beginProbe reports whether one is due. While the head stands still, another provider may know better.
func (p *provider) beginProbe(headIsStill bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	pause := standbyPause.Longest
	if headIsStill {
		pause = standbyPause.First
	} else if p.misses > 0 {
		pause = standbyPause.After(p.misses)
	}
	if p.probing || time.Since(p.probedAt) < pause {
		return false
	}
	p.probing = true
	return true
}

// endProbe returns the height that the probe before it showed.
func (p *provider) endProbe(height uint64, well bool) (before uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before = p.height
	p.probing, p.probedAt, p.height, p.unwell = false, time.Now(), height, !well
	if p.misses++; well {
		p.misses = 0
	}
	return before
}

func lags(a, b *block, blockTime time.Duration) bool {
	return a.Number < b.Number && b.time().Sub(a.time()) > lagPatience+blockTime
}

// compare reads a standby's head just after that of the provider in use, so that it is known to be well before it is needed.
func (c *Chain) compare(ctx context.Context, standby, current *provider, head *block, blockTime time.Duration) {
	var other *block
	err := c.ensureIdentity(ctx, standby)
	if err == nil {
		other, err = latestBlock(ctx, standby)
	}
	if err != nil {
		standby.endProbe(0, false)
		return
	}
	before := standby.endProbe(uint64(other.Number), !lags(other, head, blockTime))
	// Timestamps do not show a provider that lacks only the last block of a quiet chain.
	if lags(head, other, blockTime) || uint64(head.Number) < min(before, uint64(other.Number)) {
		c.demote(current, fmt.Sprintf("it is at block %d, and %s at %d", head.Number, standby.Host, other.Number))
		c.demand.noteDoubt()
	}
}
