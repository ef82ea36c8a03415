package evm

import (
	"context"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/storage"
)

// ErrOtherID is the chain.ErrWrongChain of a provider that gives another id. Of two with different first blocks, either may be the wrong one.
var ErrOtherID = fmt.Errorf("%w", chain.ErrWrongChain)

// failuresUntilNoGenesis is how often block 0 may fail, each time just after the chain's id was served, before the provider counts as pruned.
const failuresUntilNoGenesis = 3

// ensureIdentity lets a provider be used only once it has shown that it serves the chain that the store was written for.
func (c *Chain) ensureIdentity(ctx context.Context, p *provider) error {
	if p.isIdentified() {
		return nil
	}
	return c.identify(ctx, p)
}

func (c *Chain) identify(ctx context.Context, p *provider) error {
	err := c.compareIdentity(ctx, p)
	outages := p.Limits().Outages
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.identifiedAt, p.outages = time.Now(), outages; err != nil {
		p.identifiedAt = time.Time{}
	}
	return err
}

func (p *provider) identifiedWithin(period time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.identifiedAt) < period
}

func (c *Chain) compareIdentity(ctx context.Context, p *provider) error {
	var id hexutil.Uint64
	if err := p.One(ctx, link.Head, link.NewCall(&id, "eth_chainId")); err != nil {
		return p.cannot("eth_chainId", err)
	}
	if uint64(id) != c.config.ID {
		return fmt.Errorf("%w: %s serves chain %d, not %d: correct the chain's id or urls", ErrOtherID, p.Host, id, c.config.ID)
	}
	var genesis *struct{ Hash common.Hash }
	// A node that has pruned its history refuses, or answers null. A plan without history denies it.
	// A gateway with no archive node fails it as it would in an outage, but every time.
	switch err := p.One(ctx, link.Head, blockByNumber(&genesis, 0)); {
	case err == nil:
		p.genesisFailures.Store(0)
	case !link.Is(err, link.Refusal) && !link.Is(err, link.Denied) && p.genesisFailures.Add(1) < failuresUntilNoGenesis:
		return fmt.Errorf("block 0 cannot be read: %w", p.cannot(getBlock, err))
	}
	seen := storage.Chain{ID: c.config.ID}
	if genesis != nil {
		seen.Genesis = genesis.Hash
	}
	return c.config.Bind.Compare(ctx, p.Host, seen)
}

// cannot names the provider in the node's refusal of a method that we cannot do without. Other errors name it already.
func (p *provider) cannot(method string, err error) error {
	switch {
	case link.Is(err, link.NoMethod):
		return fmt.Errorf("%s does not serve %s (%w): put a provider that does into the chain's urls", p.Host, method, err)
	case link.Is(err, link.Refusal):
		return fmt.Errorf("%s refuses %s: %w", p.Host, method, err)
	}
	return err
}

// firstFailure is cannot for the first of the calls that failed.
func (p *provider) firstFailure(calls []link.Call) error {
	for _, c := range calls {
		if c.Err != nil {
			return p.cannot(c.Method, c.Err)
		}
	}
	return nil
}
