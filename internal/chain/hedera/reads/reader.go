// Package reads answers a wallet's JSON-RPC reads from a Hedera Mirror Node, in the shapes of an
// Ethereum node. An error that implements rpc.Error is one that a node would give for the
// request; any other means that the mirror could not answer.
package reads

import (
	"context"
	"encoding/json"
	"runtime/debug"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"golang.org/x/sync/singleflight"

	"github.com/dispatcher/dispatcher/mirror"
)

// Only what cannot change is cached. A limit counts entries, unless it is in bytes.
const (
	cachedHeaders      = 4096
	cachedPrices       = 4096
	cachedAddresses    = 16384
	cachedSightings    = 16384
	cachedResultBytes  = 16 << 20
	cachedContentBytes = 16 << 20
)

// Reader is safe for concurrent use.
type Reader struct {
	client *mirror.Client
	maxGas uint64
	now    func() time.Time

	headers   *cache[uint64, mirror.Block]
	numbers   *cache[common.Hash, uint64]
	contents  *cache[uint64, []*execution]
	results   *cache[common.Hash, *execution]
	prices    *cache[mirror.Timestamp, int64]
	addresses *cache[common.Address, common.Address]
	// sightings has the block of each transaction that a log or a block has named.
	sightings *cache[common.Hash, uint64]

	counts *counts

	flights singleflight.Group
	mu      sync.Mutex
	newest  mirror.Block
	// current is dated when its request began. blockStart is from the start of some block.
	current, blockStart quote
}

// New returns a Reader whose calls and estimates may use up to maxGas.
func New(client *mirror.Client, maxGas uint64) *Reader {
	return &Reader{
		client: client, maxGas: maxGas, now: time.Now, counts: newCounts(),
		headers:   newCache[uint64, mirror.Block](cachedHeaders, nil),
		numbers:   newCache[common.Hash, uint64](cachedHeaders, nil),
		contents:  newCache[uint64](cachedContentBytes, contentSize),
		results:   newCache[common.Hash](cachedResultBytes, (*execution).size),
		prices:    newCache[mirror.Timestamp, int64](cachedPrices, nil),
		addresses: newCache[common.Address, common.Address](cachedAddresses, nil),
		sightings: newCache[common.Hash, uint64](cachedSightings, nil),
	}
}

// Read answers one JSON-RPC method. What does not exist is the JSON null.
func (r *Reader) Read(ctx context.Context, method string, params []json.RawMessage) (json.RawMessage, error) {
	args := arguments(params)
	switch method {
	case "eth_blockNumber":
		head, err := r.head(ctx)
		return answer(hexutil.Uint64(head.Number), err)
	case "eth_getBlockByNumber", "eth_getBlockByHash":
		return answer(r.getBlock(ctx, args))
	case "eth_getBlockTransactionCountByNumber", "eth_getBlockTransactionCountByHash":
		return answer(r.getBlockTransactionCount(ctx, args))
	case "eth_getTransactionByBlockNumberAndIndex", "eth_getTransactionByBlockHashAndIndex":
		return answer(r.getTransactionByIndex(ctx, args))
	case "eth_getBlockReceipts":
		return answer(r.getBlockReceipts(ctx, args))
	case "eth_getUncleCountByBlockNumber", "eth_getUncleCountByBlockHash":
		return answer(r.getUncleCount(ctx, args))
	case "eth_getUncleByBlockNumberAndIndex", "eth_getUncleByBlockHashAndIndex":
		_, _, err := args.blockAndIndex()
		return answer[*block](nil, err)
	case "eth_getTransactionByHash":
		return answer(r.getTransaction(ctx, args))
	case "eth_getTransactionReceipt":
		return answer(r.getReceipt(ctx, args))
	case "eth_getLogs":
		return answer(r.getLogs(ctx, args))
	case "eth_getBalance":
		return answer(r.getBalance(ctx, args))
	case "eth_getTransactionCount":
		return answer(r.getTransactionCount(ctx, args))
	case "eth_getCode":
		return answer(r.getCode(ctx, args))
	case "eth_getStorageAt":
		return answer(r.getStorageAt(ctx, args))
	case "eth_getStorageValues":
		return answer(r.getStorageValues(ctx, args))
	case "eth_call":
		return answer(r.call(ctx, args))
	case "eth_estimateGas":
		return answer(r.estimateGas(ctx, args))
	case "eth_gasPrice", "eth_baseFee":
		price, err := r.GasPrice(ctx, 0)
		return answer((*hexutil.Big)(price), err)
	case "eth_maxPriorityFeePerGas":
		return answer(hexutil.Uint64(0), nil) // a tip buys nothing
	case "eth_feeHistory":
		return answer(r.feeHistory(ctx, args))
	case "eth_config":
		return answer(r.config(ctx))
	case "eth_syncing":
		return answer(false, nil)
	case "net_listening":
		return answer(true, nil)
	case "web3_clientVersion":
		return answer(clientVersion(), nil)
	case "web3_sha3":
		data, err := required[hexutil.Bytes](args, 0, "data")
		return answer(crypto.Keccak256Hash(data), err)
	}
	// This includes hardhat_metadata, whose answer marks a throwaway network: OpenZeppelin's plugins would keep their records in a temporary folder.
	return nil, errorf(codeNoMethod, "the method %.100s does not exist/is not available", method)
}

func answer[T any](value T, err error) (json.RawMessage, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

func clientVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return "dispatcher/" + info.Main.Version
	}
	return "dispatcher"
}
