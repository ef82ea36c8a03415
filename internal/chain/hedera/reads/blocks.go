package reads

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rpc"
	"github.com/ethereum/go-ethereum/trie"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/mirror"
)

const (
	// maxRendered bounds a block's full transactions or receipts, since each may cost a look-up.
	maxRendered     = 1000
	parallelLookups = 8
)

// block has a Cancun header's fields. Those that Hedera lacks are zero or empty, because tools require them.
type block struct {
	Number           hexutil.Uint64      `json:"number"`
	Hash             common.Hash         `json:"hash"`
	ParentHash       common.Hash         `json:"parentHash"`
	Timestamp        hexutil.Uint64      `json:"timestamp"`
	Size             hexutil.Uint64      `json:"size"`
	GasLimit         hexutil.Uint64      `json:"gasLimit"`
	GasUsed          hexutil.Uint64      `json:"gasUsed"`
	BaseFee          *hexutil.Big        `json:"baseFeePerGas"`
	Bloom            types.Bloom         `json:"logsBloom"`
	TransactionsRoot common.Hash         `json:"transactionsRoot"`
	ReceiptsRoot     common.Hash         `json:"receiptsRoot"`
	StateRoot        common.Hash         `json:"stateRoot"`
	UnclesHash       common.Hash         `json:"sha3Uncles"`
	WithdrawalsRoot  common.Hash         `json:"withdrawalsRoot"`
	BeaconRoot       common.Hash         `json:"parentBeaconBlockRoot"`
	Miner            common.Address      `json:"miner"`
	MixHash          common.Hash         `json:"mixHash"`
	Nonce            types.BlockNonce    `json:"nonce"`
	Difficulty       hexutil.Uint64      `json:"difficulty"`
	TotalDifficulty  hexutil.Uint64      `json:"totalDifficulty"`
	BlobGasUsed      hexutil.Uint64      `json:"blobGasUsed"`
	ExcessBlobGas    hexutil.Uint64      `json:"excessBlobGas"`
	Extra            hexutil.Bytes       `json:"extraData"`
	Uncles           [0]common.Hash      `json:"uncles"`
	Withdrawals      [0]types.Withdrawal `json:"withdrawals"`
	// Transactions holds hashes or whole transactions.
	Transactions json.RawMessage `json:"transactions"`
}

// namedContent reads the block that the first argument names. The header is nil if there is none.
func (r *Reader) namedContent(ctx context.Context, args arguments) (*mirror.Block, []*execution, error) {
	name, err := required[rpc.BlockNumberOrHash](args, 0, "block")
	if err != nil {
		return nil, nil, err
	}
	header, err := r.header(ctx, name)
	if err != nil {
		return nil, nil, unlessMissing(err)
	}
	content, err := r.content(ctx, header)
	if err != nil {
		return nil, nil, err
	}
	return &header, content, nil
}

func (r *Reader) getBlock(ctx context.Context, args arguments) (*block, error) {
	full, err := optional(args, 1, "full transactions", false)
	if err != nil {
		return nil, err
	}
	header, content, err := r.namedContent(ctx, args)
	if header == nil {
		return nil, err
	}
	baseFee, err := r.baseFee(ctx, *header)
	if err != nil {
		return nil, err
	}
	rendered := &block{
		Number: hexutil.Uint64(header.Number), Hash: header.Hash, ParentHash: header.ParentHash, Timestamp: seconds(*header),
		Size: hexutil.Uint64(header.Size), GasLimit: hexutil.Uint64(gasLimit(*header)), BaseFee: hexBig(baseFee),
		TransactionsRoot: types.EmptyTxsHash, StateRoot: types.EmptyRootHash,
		UnclesHash: types.EmptyUncleHash, WithdrawalsRoot: types.EmptyWithdrawalsHash,
	}
	hashes, receipts := make([]common.Hash, len(content)), make(types.Receipts, len(content))
	for i, e := range content {
		rendered.GasUsed += hexutil.Uint64(e.GasUsed)
		hashes[i], receipts[i] = e.Hash, e.consensusReceipt(uint64(rendered.GasUsed))
	}
	rendered.Bloom, rendered.ReceiptsRoot = types.MergeBloom(receipts), types.DeriveSha(receipts, trie.NewStackTrie(nil))
	if len(content) > 0 {
		// The true root would need every recipient looked up, and clients ask only that it is not the empty one.
		rendered.TransactionsRoot = header.Hash
	}
	if full {
		rendered.Transactions, err = answer(renderAll(ctx, content, func(ctx context.Context, e *execution) (*transaction, error) {
			return r.renderTransaction(ctx, *header, e)
		}))
	} else {
		rendered.Transactions, err = json.Marshal(hashes)
	}
	return rendered, err
}

func renderAll[T any](ctx context.Context, content []*execution, render func(context.Context, *execution) (T, error)) ([]T, error) {
	if len(content) > maxRendered {
		return nil, errorf(codeLimit, "the block has %d transactions, and at most %d are given in full: ask for each by its hash", len(content), maxRendered)
	}
	rendered := make([]T, len(content))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLookups)
	for i, e := range content {
		group.Go(func() (err error) {
			rendered[i], err = render(ctx, e)
			return err
		})
	}
	return rendered, group.Wait()
}

func (r *Reader) getBlockTransactionCount(ctx context.Context, args arguments) (*hexutil.Uint64, error) {
	header, content, err := r.namedContent(ctx, args)
	if header == nil {
		return nil, err
	}
	return new(hexutil.Uint64(len(content))), nil
}

func (r *Reader) getUncleCount(ctx context.Context, args arguments) (*hexutil.Uint64, error) {
	name, err := required[rpc.BlockNumberOrHash](args, 0, "block")
	if err != nil {
		return nil, err
	}
	if _, err := r.header(ctx, name); err != nil {
		return nil, unlessMissing(err)
	}
	return new(hexutil.Uint64), nil
}

func seconds(header mirror.Block) hexutil.Uint64 { return hexutil.Uint64(header.From.Time().Unix()) }

// gasLimit is the relay's figure: Hedera rations gas by the second and not by the block.
func gasLimit(header mirror.Block) uint64 {
	var major, minor int
	if _, err := fmt.Sscanf(header.HAPIVersion, "%d.%d", &major, &minor); err == nil && (major > 0 || minor >= 69) {
		return 150_000_000
	}
	return 30_000_000
}
