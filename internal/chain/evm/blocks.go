package evm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
)

// block is the part of a block that we read. Its hash is taken from the node,
// because rollups and newer forks hash headers in ways of their own.
type block struct {
	Number       hexutil.Uint64 `json:"number"`
	Hash         common.Hash    `json:"hash"`
	ParentHash   common.Hash    `json:"parentHash"`
	Timestamp    hexutil.Uint64 `json:"timestamp"`
	GasLimit     hexutil.Uint64 `json:"gasLimit"`
	BaseFee      *hexutil.Big   `json:"baseFeePerGas"`
	Transactions []common.Hash  `json:"transactions"`
	// Only Arbitrum's and Orbit's blocks have a SendRoot, and only those since Amsterdam an AccessListHash.
	SendRoot       json.RawMessage `json:"sendRoot"`
	AccessListHash json.RawMessage `json:"blockAccessListHash"`
}

func (b *block) time() time.Time {
	// RFC 3339, in which times are stored and shown, ends with the year 9999.
	const lastSecond = 253402300799
	return time.Unix(int64(min(b.Timestamp, lastSecond)), 0).UTC()
}

const getBlock = "eth_getBlockByNumber"

func blockByNumber[T any](result *T, number uint64) link.Call {
	return link.NewCall(result, getBlock, hexutil.Uint64(number), false)
}

func blockByTag(result **block, tag string) link.Call {
	return link.NewCall(result, getBlock, tag, false)
}

func latestBlock(ctx context.Context, p *provider) (b *block, err error) {
	err = p.One(ctx, link.Head, blockByTag(&b, "latest"))
	return b, p.checkLatest(b, err)
}

func (p *provider) checkLatest(b *block, err error) error {
	if err == nil && (b == nil || b.Hash == common.Hash{}) {
		return fmt.Errorf("%s does not have its own latest block", p.Host)
	}
	return p.cannot(getBlock, err)
}

// readBlocks returns the blocks with those numbers, which are then taken as canonical. It has nil for each that it could not get, and says why for the first.
func (c *Chain) readBlocks(ctx context.Context, p *provider, lane link.Lane, numbers []uint64) ([]*block, error) {
	return c.readSharedBlocks(ctx, p, lane, numbers, 0)
}

// readSharedBlocks also takes blocks that another member has read within maxAge.
func (c *Chain) readSharedBlocks(ctx context.Context, p *provider, lane link.Lane, numbers []uint64, maxAge time.Duration) (blocks []*block, first error) {
	asked, began := c.blocks.beginRead(), time.Now()
	blocks, calls := make([]*block, len(numbers)), make([]link.Call, len(numbers))
	for i, number := range numbers {
		calls[i] = blockByNumber(&blocks[i], number)
		calls[i].MaxAge = c.blocks.sinceReorg(maxAge)
	}
	_ = p.Do(ctx, lane, calls) // each call has its error
	for i, b := range blocks {
		asked.at = earlier(asked.at, began.Add(-calls[i].Age))
		err := p.cannot(fmt.Sprint("block ", numbers[i]), calls[i].Err)
		if err == nil && (b == nil || uint64(b.Number) != numbers[i]) {
			err = fmt.Errorf("%s does not have block %d", p.Host, numbers[i])
		}
		if err != nil {
			blocks[i] = nil
		}
		if first == nil {
			first = err
		}
	}
	return blocks, cmp.Or(first, c.blocks.remember(asked, blocks...))
}
