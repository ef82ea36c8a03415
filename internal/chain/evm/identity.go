package evm

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/storage"
)

// Probe checks the identity of every provider, and that it can tell which blocks are final.
func (c *Chain) Probe(ctx context.Context) []chain.Probe {
	var probing sync.WaitGroup
	probes := make([]chain.Probe, len(c.providers))
	for i, p := range c.providers {
		probing.Go(func() {
			var head hexutil.Uint64
			err := c.identify(ctx, p)
			if err == nil {
				err = p.one(ctx, newCall(&head, "eth_blockNumber"))
			}
			if err == nil && c.config.FinalityTag != "" {
				var tagged *block
				if tagged, err = c.taggedBlock(ctx, p); err == nil && tagged == nil {
					err = fmt.Errorf("%s has no %q block, so nothing can become final: wait for one, or set confirmations to a number of blocks", p.host, c.config.FinalityTag)
				}
			}
			probes[i] = chain.Probe{Finding: fmt.Sprintf("%s is at block %d", p.host, uint64(head)), Err: err}
		})
	}
	probing.Wait()
	return probes
}

func (c *Chain) identify(ctx context.Context, p *provider) error {
	err := c.compareIdentity(ctx, p)
	p.identified.Store(err == nil)
	return err
}

func (c *Chain) compareIdentity(ctx context.Context, p *provider) error {
	var id hexutil.Uint64
	if err := p.one(ctx, newCall(&id, "eth_chainId")); err != nil {
		return err
	}
	if uint64(id) != c.config.ID {
		return fmt.Errorf("%w: %s serves chain %d, not %d: correct the chain's id or urls", chain.ErrWrongChain, p.host, id, c.config.ID)
	}
	var genesis *struct{ Hash common.Hash }
	err := p.one(ctx, blockByNumber(&genesis, 0))
	// A node that has pruned its history refuses, or answers null.
	if node, refused := errors.AsType[*NodeError](err); err != nil && (!refused || node.isOutage()) {
		return err
	}
	seen := storage.Chain{ID: c.config.ID}
	if genesis != nil {
		seen.Genesis = genesis.Hash
	}
	return c.config.Bind.Compare(ctx, p.host, seen)
}
