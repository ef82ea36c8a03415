package evm

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/storage"
)

// ErrWrongChain means that a provider answers for a chain other than the configured or the stored one.
var ErrWrongChain = errors.New("wrong chain")

// Probe is what one provider showed.
type Probe struct {
	Host string
	Head uint64
	Err  error
}

// Probe checks the identity of every provider, and that it can tell which blocks are final.
func (c *Chain) Probe(ctx context.Context) []Probe {
	var probing sync.WaitGroup
	probes := make([]Probe, len(c.providers))
	for i, p := range c.providers {
		probing.Go(func() {
			var head hexutil.Uint64
			err := c.identify(ctx, p)
			if err == nil {
				err = p.one(ctx, newCall(&head, "eth_blockNumber"))
			}
			if err == nil && c.config.FinalityTag != "" {
				_, err = c.taggedBlock(ctx, p)
			}
			probes[i] = Probe{Host: p.host, Head: uint64(head), Err: err}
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
		return fmt.Errorf("%w: %s serves chain %d, not %d: correct the chain's id or urls", ErrWrongChain, p.host, id, c.config.ID)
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
	stored, err := c.config.Bind(ctx, seen)
	switch {
	case err != nil:
		return fmt.Errorf("recording the chain's identity: %w", err)
	case stored.Genesis == seen.Genesis || stored.Genesis == common.Hash{}:
		return nil
	case genesis == nil:
		return fmt.Errorf("%s does not serve block 0, so it cannot show that it is the chain that the stored data was written for", p.host)
	}
	return fmt.Errorf("%w: the stored data was written for a chain %d whose first block is %s, but at %s it is %s: "+
		"correct urls, or if the chain was reset, use an empty data_dir", ErrWrongChain, c.config.ID, stored.Genesis, p.host, seen.Genesis)
}
