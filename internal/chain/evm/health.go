package evm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/stranger"
)

const (
	probeInterval = time.Second
	// lagPatience is how long a provider may lack a block that another has.
	lagPatience = 4 * time.Second
	// A provider that is caught out loses its rank for a time that doubles with each repeat.
	firstDemotion   = 30 * time.Second
	longestDemotion = 30 * time.Minute
)

// health is how a provider compares with the others. It stays empty for a chain's only provider.
type health struct {
	mu sync.Mutex
	// height is its last block that it could also show, and failures counts the probes in a row that had none.
	height   uint64
	failures int
	// owed is a height that another provider has had since owedSince, and this one lacks.
	owed      uint64
	owedSince time.Time

	demotedUntil time.Time
	demotions    int
}

// standing reports whether the provider answers and keeps up, and whether it holds its rank.
func (p *provider) standing() (well, trusted bool) {
	p.health.mu.Lock()
	defer p.health.mu.Unlock()
	h := &p.health
	well = p.identified.Load() && h.failures < failuresUntilDown && (h.owed == 0 || time.Since(h.owedSince) < lagPatience)
	return well, !time.Now().Before(h.demotedUntil)
}

// Health makes no call.
func (c *Chain) Health() chain.Health {
	health, link := chain.Health{ID: c.config.ID}, c.link.Load()
	for _, p := range c.providers {
		well, _ := p.standing()
		// A chain's only provider is not probed, so the watcher speaks for it.
		health.Providers = append(health.Providers, chain.Provider{Name: p.host, Up: well && (len(c.providers) > 1 || link != nil && link.err == nil)})
	}
	return health
}

// demote is for a provider that failed where another did not. A node's refusal is no failure.
func (c *Chain) demote(p *provider, why string) {
	p.health.mu.Lock()
	defer p.health.mu.Unlock()
	h := &p.health
	if time.Now().Before(h.demotedUntil) {
		return
	}
	if time.Since(h.demotedUntil) > longestDemotion {
		h.demotions = 0
	}
	period := min(firstDemotion<<min(h.demotions, 10), longestDemotion)
	h.demotedUntil, h.demotions = time.Now().Add(period), h.demotions+1
	c.config.Logger.Warn("a provider loses its rank", "chain", c.config.ID, "provider", p.host, "for", period, "cause", why)
}

// ranked returns the providers that are well, in the order of the configuration, with the demoted ones last.
func (c *Chain) ranked() []*provider {
	var first, last []*provider
	for _, p := range c.providers {
		if well, trusted := p.standing(); well && trusted {
			first = append(first, p)
		} else if well {
			last = append(last, p)
		}
	}
	return append(first, last...)
}

// usable returns the providers to ask, best first. The watcher's is always among them.
func (c *Chain) usable(ctx context.Context) ([]*provider, error) {
	select {
	case <-c.settled:
	case <-ctx.Done():
		return nil, errors.New("the provider has not answered yet")
	}
	link := c.link.Load()
	if link.err != nil {
		return nil, link.err
	}
	providers := c.ranked()
	if !slices.Contains(providers, link.provider) {
		providers = append(providers, link.provider)
	}
	return providers, nil
}

// isAnswer reports whether a call reached a node that made up its mind.
func isAnswer(err error) bool {
	node, refused := errors.AsType[*NodeError](err)
	return err == nil || refused && !node.isOutage()
}

// firstToAnswer tries the providers in turn until one has no error.
func (c *Chain) firstToAnswer(ctx context.Context, providers []*provider, ask func(*provider) error) (first error) {
	for i, p := range providers {
		err := ask(p)
		if err == nil {
			// A stranger's call can fail on our own limits.
			if i > 0 && !isAnswer(first) && !stranger.Is(ctx) {
				c.demote(providers[0], first.Error())
			}
			return nil
		}
		if i == 0 {
			first = err
		}
	}
	return first
}

// withFailover is firstToAnswer for the usable providers.
func (c *Chain) withFailover(ctx context.Context, ask func(*provider) error) error {
	providers, err := c.usable(ctx)
	if err != nil {
		return err
	}
	return c.firstToAnswer(ctx, providers, ask)
}

// monitor probes a provider until ctx ends, so that a standby is known to be well before it is needed.
func (c *Chain) monitor(ctx context.Context, p *provider) {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	for {
		p.noteProbe(c.probeHeight(ctx, p))
		c.compareHeights()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// probeHeight asks for the block too, or a provider that claims a wild height would make all others seem to lag.
func (c *Chain) probeHeight(ctx context.Context, p *provider) (uint64, error) {
	if !p.identified.Load() {
		if err := c.identify(ctx, p); err != nil {
			return 0, err
		}
	}
	var height hexutil.Uint64
	if err := p.one(ctx, newCall(&height, "eth_blockNumber")); err != nil || uint64(height) == p.knownHeight() {
		return uint64(height), err
	}
	var head *struct{ Number hexutil.Uint64 }
	err := p.one(ctx, blockByNumber(&head, uint64(height)))
	if err == nil && (head == nil || head.Number != height) {
		err = fmt.Errorf("%s does not have its own latest block", p.host)
	}
	return uint64(height), err
}

func (p *provider) knownHeight() uint64 {
	p.health.mu.Lock()
	defer p.health.mu.Unlock()
	return p.health.height
}

func (p *provider) noteProbe(height uint64, err error) {
	p.health.mu.Lock()
	defer p.health.mu.Unlock()
	h := &p.health
	if err != nil {
		h.failures++
		return
	}
	// One that has paid its debt late may be just as far behind again, so it waits for its rank.
	if h.height, h.failures = height, 0; height >= h.owed {
		if h.owed > 0 && time.Since(h.owedSince) >= lagPatience && time.Now().After(h.demotedUntil) {
			h.demotedUntil = time.Now().Add(firstDemotion)
		}
		h.owed = 0
	}
}

// compareHeights holds each provider to the highest block that one shows now. A debt to a
// height that none shows any more is lowered, or one wrong answer would count for good.
func (c *Chain) compareHeights() {
	var highest uint64
	for _, p := range c.providers {
		p.health.mu.Lock()
		if p.health.failures < failuresUntilDown {
			highest = max(highest, p.health.height)
		}
		p.health.mu.Unlock()
	}
	for _, p := range c.providers {
		p.health.mu.Lock()
		switch h := &p.health; {
		case h.height >= highest:
			h.owed = 0
		case h.owed == 0:
			h.owed, h.owedSince = highest, time.Now()
		default:
			h.owed = min(h.owed, highest)
		}
		p.health.mu.Unlock()
	}
}
