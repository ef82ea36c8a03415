package evm

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/internal/retry"
)

// demotion is how long a provider that is caught out loses its rank.
var demotion = retry.Schedule{First: 30 * time.Second, Longest: 30 * time.Minute}

// provider is one JSON-RPC URL, and how it compares with the chain's others.
type provider struct {
	*link.Link
	genesisFailures atomic.Int32

	mu sync.Mutex
	// identifiedAt is when it last showed that it serves our chain, which holds until the link counts more than outages.
	identifiedAt time.Time
	outages      uint64
	// unwell is set while it shows no head, or lacks blocks that another has.
	unwell       bool
	demotedUntil time.Time
	demotions    int
	// Until noBlockReceiptsUntil, receipts are asked for by hash.
	noBlockReceiptsUntil time.Time
	standby
}

func (p *provider) isIdentified() bool {
	outages := p.Limits().Outages
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.identifiedAt.IsZero() && p.outages == outages
}

// standing reports whether the provider answers and keeps up, and whether it holds its rank.
func (p *provider) standing() (well, trusted bool) {
	well = p.isIdentified() && !p.Limits().Failing
	p.mu.Lock()
	defer p.mu.Unlock()
	return well && !p.unwell, !time.Now().Before(p.demotedUntil)
}

func (p *provider) setUnwell(unwell bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unwell = unwell
}

// route is the provider that heads come from, or the reason why there is none.
type route struct {
	provider *provider
	err      error
}

func (c *Chain) setRoute(p *provider, err error) {
	c.route.Store(&route{p, err})
	c.routeOnce.Do(func() { close(c.routed) })
}

// Health makes no call.
func (c *Chain) Health() chain.Health {
	health := chain.Health{ID: c.config.ID}
	for _, p := range c.providers {
		well, _ := p.standing()
		health.Providers = append(health.Providers, chain.Provider{Name: p.Host, Up: well})
	}
	return health
}

// demote is for a provider that failed where another did not. A refusal that we recognise is no failure.
func (c *Chain) demote(p *provider, why string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.demotedUntil) {
		return
	}
	if time.Since(p.demotedUntil) > demotion.Longest {
		p.demotions = 0
	}
	p.demotions++
	period := demotion.After(p.demotions)
	p.demotedUntil = time.Now().Add(period)
	c.config.Logger.Warn("a provider loses its rank", "chain", c.config.ID, "provider", p.Host, "for", period, "cause", why)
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

// usable returns the providers to ask, best first. The one that heads come from is always among them.
func (c *Chain) usable(ctx context.Context) ([]*provider, error) {
	select {
	case <-c.routed:
	case <-ctx.Done():
		return nil, errors.New("the provider has not answered yet")
	}
	current := c.route.Load()
	if current.err != nil {
		c.demand.noteDoubt()
		return nil, current.err
	}
	providers := c.ranked()
	if !slices.Contains(providers, current.provider) {
		c.demand.noteDoubt()
		providers = append(providers, current.provider)
	}
	return providers, nil
}

// inTurn returns the context for the provider at that place. Only the last is waited for when it asks for a pause.
func inTurn(ctx context.Context, place int, providers []*provider) context.Context {
	if place < len(providers)-1 {
		return link.WithStandby(ctx)
	}
	return ctx
}

// firstToAnswer tries the providers in turn until one has no error.
func (c *Chain) firstToAnswer(ctx context.Context, providers []*provider, ask func(context.Context, *provider) error) (first error) {
	for i, p := range providers {
		err := ask(inTurn(ctx, i, providers), p)
		if err == nil {
			// An anonymous client's call can fail on our own limits.
			if i > 0 && !link.IsAnswer(first) && !anonymous.Is(ctx) && !errors.Is(first, errOvertaken) {
				c.demote(providers[0], first.Error())
			}
			return nil
		}
		if i == 0 {
			first = err
		}
	}
	if link.Is(first, link.Trouble) || link.Is(first, link.Denied) {
		c.demand.noteDoubt()
	}
	return first
}

// withFailover is firstToAnswer for the usable providers.
func (c *Chain) withFailover(ctx context.Context, ask func(context.Context, *provider) error) error {
	providers, err := c.usable(ctx)
	if err != nil {
		return err
	}
	return c.firstToAnswer(ctx, providers, ask)
}
