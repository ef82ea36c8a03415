package evm

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/sender"
)

// maxRemembered covers the time to finality on chains with several blocks a second.
const maxRemembered = 8192

// block is the part of a block that the watcher reads. Its hash is taken from the node,
// because rollups and newer forks hash headers in ways of their own.
type block struct {
	Number       hexutil.Uint64 `json:"number"`
	Hash         common.Hash    `json:"hash"`
	ParentHash   common.Hash    `json:"parentHash"`
	Timestamp    hexutil.Uint64 `json:"timestamp"`
	GasLimit     hexutil.Uint64 `json:"gasLimit"`
	BaseFee      *hexutil.Big   `json:"baseFeePerGas"`
	Transactions []common.Hash  `json:"transactions"`
}

func (b *block) header() header {
	// RFC 3339, in which times are stored and shown, ends with the year 9999.
	const lastSecond = 253402300799
	return header{hash: b.Hash, time: time.Unix(int64(min(b.Timestamp, lastSecond)), 0).UTC()}
}

func blockByNumber[T any](result *T, number uint64) call {
	return newCall(result, "eth_getBlockByNumber", hexutil.Uint64(number), false)
}

// taggedBlock returns the safe or finalized block, or nil when the chain has none yet.
func (c *Chain) taggedBlock(ctx context.Context, p *provider) (*block, error) {
	var tagged *block
	err := p.one(ctx, newCall(&tagged, "eth_getBlockByNumber", c.config.FinalityTag, false))
	node, refused := errors.AsType[*NodeError](err)
	switch {
	case !refused || node.isOutage():
		return tagged, err
	case strings.Contains(node.Message, "not found"):
		return nil, nil
	}
	return nil, fmt.Errorf("%s does not know the %q block (%w): set confirmations to a number of blocks", p.host, c.config.FinalityTag, err)
}

type header struct {
	hash common.Hash
	time time.Time
}

// canonical is the end of the chain, each block linked to the one before by its hash.
// Only the watcher writes it.
type canonical struct {
	mu      sync.RWMutex
	first   uint64
	headers []header
	// finalBelow is the lowest block that is not final.
	finalBelow uint64
}

// tip returns the newest block, if there is one.
func (c *canonical) tip() (number uint64, hash common.Hash, ok bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if len(c.headers) == 0 {
		return 0, common.Hash{}, false
	}
	return c.first + uint64(len(c.headers)) - 1, c.headers[len(c.headers)-1].hash, true
}

// oldest returns the first block that is remembered. Its hash is zero when there is none.
func (c *canonical) oldest() (number uint64, hash common.Hash) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if len(c.headers) > 0 {
		hash = c.headers[0].hash
	}
	return c.first, hash
}

// push adds the block after the tip, or begins anew with it when it does not follow the tip.
func (c *canonical) push(b *block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.headers) == 0 || uint64(b.Number) != c.first+uint64(len(c.headers)) {
		c.first, c.headers = uint64(b.Number), nil
	}
	c.headers = append(c.headers, b.header())
	if len(c.headers) > maxRemembered {
		c.first, c.headers = c.first+1, c.headers[1:]
	}
}

// abandon forgets the block with that number and all later ones.
func (c *canonical) abandon(number uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.headers = c.headers[:max(number, c.first)-c.first]
	c.finalBelow = min(c.finalBelow, number)
}

func (c *canonical) setFinalBelow(number uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finalBelow = number
}

// position is what is known about a block number.
type position struct {
	header
	known, final bool
	// forgotten is set for a block before the remembered ones.
	forgotten bool
}

func (c *canonical) at(number uint64) position {
	c.mu.RLock()
	defer c.mu.RUnlock()
	at := position{final: number < c.finalBelow, forgotten: number < c.first}
	if !at.forgotten && number-c.first < uint64(len(c.headers)) {
		at.header, at.known = c.headers[number-c.first], true
	}
	return at
}

// positions also asks the provider about forgotten blocks. Their finality is noted
// before the call, so an answer about a final block was given after it became final.
func (c *Chain) positions(ctx context.Context, p *provider, numbers []uint64) (map[uint64]position, error) {
	positions := map[uint64]position{}
	var calls []call
	fetched := map[uint64]**block{}
	for _, number := range numbers {
		if _, seen := positions[number]; seen {
			continue
		}
		positions[number] = c.blocks.at(number)
		if positions[number].forgotten {
			fetched[number] = new(*block)
			calls = append(calls, blockByNumber(fetched[number], number))
		}
	}
	if len(calls) == 0 {
		return positions, nil
	}
	// A node that is stuck on an orphaned block would vouch for it, so it must also show a block that we know.
	var anchor *block
	first, known := c.blocks.oldest()
	if err := p.all(ctx, append(calls, blockByNumber(&anchor, first))...); err != nil {
		return nil, err
	}
	if anchor == nil || anchor.Hash != known {
		return nil, fmt.Errorf("%s does not have block %d as it was seen", p.host, first)
	}
	for number, result := range fetched {
		if b := *result; b != nil && uint64(b.Number) == number {
			positions[number] = position{header: b.header(), known: true, final: positions[number].final}
		}
	}
	return positions, nil
}

// Standings implements actors.Forking.
func (c *Chain) Standings(ctx context.Context, blocks []sender.Block) ([]sender.Block, error) {
	numbers := make([]uint64, len(blocks))
	for i, b := range blocks {
		numbers[i] = b.Number
	}
	var positions map[uint64]position
	err := c.withFailover(ctx, func(p *provider) (err error) {
		positions, err = c.positions(ctx, p, numbers)
		return err
	})
	if err != nil {
		return nil, err
	}
	checked := make([]sender.Block, len(blocks))
	for i, b := range blocks {
		switch at := positions[b.Number]; {
		case !at.known:
			// After a reorg the new chain may not have reached this height yet.
			err = fmt.Errorf("block %d is not known", b.Number)
		case at.hash != b.Hash:
			b.Standing = sender.Orphaned
		case at.final:
			b.Standing = sender.Final
		}
		checked[i] = b
	}
	return checked, err
}
