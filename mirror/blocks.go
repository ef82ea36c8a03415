package mirror

import (
	"context"
	"net/url"
	"strconv"

	"github.com/ethereum/go-ethereum/common"
)

// Block is one record file: about two seconds of transactions of every kind.
type Block struct {
	Number uint64
	// Hash and ParentHash are the first 32 of Hedera's 48 bytes.
	Hash, ParentHash common.Hash
	// From and To are the times of its first and last transactions.
	From, To Timestamp
	// Count includes the transactions that are not the EVM's.
	Count   uint64
	GasUsed uint64
	Size    uint64
	// HAPIVersion is the version of the network's API, such as 0.69.0.
	HAPIVersion string
}

type wireBlock struct {
	Number     uint64   `json:"number"`
	Hash       hexBytes `json:"hash"`
	ParentHash hexBytes `json:"previous_hash"`
	Timestamp  struct {
		From Timestamp `json:"from"`
		To   Timestamp `json:"to"`
	} `json:"timestamp"`
	Count       uint64 `json:"count"`
	GasUsed     uint64 `json:"gas_used"`
	Size        uint64 `json:"size"`
	HAPIVersion string `json:"hapi_version"`
}

// LatestBlock reads the newest block that the mirror has imported.
func (c *Client) LatestBlock(ctx context.Context) (Block, error) {
	got, err := page[wireBlock](ctx, c, "blocks", "blocks", setFreshly(url.Values{"order": {"desc"}}, "limit", 1))
	if err != nil {
		return Block{}, err
	}
	if len(got.rows) == 0 {
		return Block{}, c.errorf("no block yet: %w", ErrNotFound)
	}
	return c.checkBlock(got.rows[0])
}

// BlockByNumber reads a block. One that the mirror does not have is ErrNotFound.
func (c *Client) BlockByNumber(ctx context.Context, number uint64) (Block, error) {
	return c.block(ctx, strconv.FormatUint(number, 10))
}

// BlockByHash reads a block by the first 32 bytes of its hash.
func (c *Client) BlockByHash(ctx context.Context, hash common.Hash) (Block, error) {
	return c.block(ctx, hash.Hex())
}

func (c *Client) block(ctx context.Context, name string) (Block, error) {
	wire, err := get[wireBlock](ctx, c, "blocks/"+name, nil)
	if err != nil {
		return Block{}, err
	}
	return c.checkBlock(wire)
}

func (c *Client) checkBlock(wire wireBlock) (Block, error) {
	if len(wire.Hash) == 0 {
		return Block{}, c.errorf("the reply is not a block")
	}
	return Block{
		Number: wire.Number, Hash: wire.Hash.hash(), ParentHash: wire.ParentHash.hash(),
		From: wire.Timestamp.From, To: max(wire.Timestamp.From, wire.Timestamp.To),
		Count: wire.Count, GasUsed: wire.GasUsed, Size: wire.Size, HAPIVersion: wire.HAPIVersion,
	}, nil
}
