package rpcgate

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/storage"
)

func (s *session) dispatch(ctx context.Context, method string, args params) (json.RawMessage, error) {
	switch method {
	case "eth_chainId":
		return encode(hexutil.Uint64(s.chain.ID)), nil
	case "net_version":
		return encode(strconv.FormatUint(s.chain.ID, 10)), nil
	case "eth_accounts":
		return s.accounts()
	case "eth_sendTransaction":
		return s.sendTransaction(ctx, args)
	case "personal_sign":
		return s.personalSign(ctx, args)
	case "eth_signTypedData_v4":
		return s.signTypedData(ctx, args)
	case "eth_sign":
		return nil, errorf(codeNoMethod, "the method eth_sign does not exist/is not available: a raw hash is never signed; use personal_sign or eth_signTypedData_v4")
	case "eth_sendRawTransaction":
		return s.sendRawTransaction(ctx, args, nil)
	case "eth_sendRawTransactionSync":
		return s.sendRawTransactionSync(ctx, args)
	case "eth_subscribe", "eth_unsubscribe":
		return nil, errorf(codeNoMethod, "notifications not supported: open a WebSocket to this URL")
	case "eth_newFilter":
		return s.newLogFilter(ctx, args)
	case "eth_newBlockFilter":
		return s.newFeedFilter(ctx, nil)
	case "eth_newPendingTransactionFilter":
		return s.newPendingFilter(args)
	case "eth_getFilterChanges":
		return s.filterChanges(ctx, args)
	case "eth_getFilterLogs":
		return s.filterLogs(ctx, args)
	case "eth_uninstallFilter":
		return s.uninstallFilter(ctx, args)
	case "eth_getTransactionCount":
		return s.transactionCount(ctx, args)
	case "eth_getTransactionByHash":
		return s.transactionByHash(ctx, args)
	case "eth_getTransactionReceipt":
		return s.transactionReceipt(ctx, args)
	case "dispatcher_getTransactionStatus":
		return s.transactionStatus(ctx, args)
	case "txpool_status":
		return s.poolStatus(ctx)
	case "txpool_content":
		return s.poolContent(ctx)
	case "txpool_contentFrom":
		return s.poolContentFrom(ctx, args)
	}
	return s.askNode(ctx, method, args)
}

// askNode has the methods that concern the chain alone.
func (s *session) askNode(ctx context.Context, method string, args params) (json.RawMessage, error) {
	switch method {
	// Nothing is mined here, and no work is passed on.
	case "eth_mining", "eth_submitWork":
		return encode(false), nil
	case "eth_hashrate":
		return encode(hexutil.Uint64(0)), nil
	case "eth_config", "eth_baseFee", "eth_getStorageValues", "hardhat_metadata":
		return s.chain.Upstream.Read(ctx, method, args)

	// Each is named, since others of that name read the node's files or never end.
	case "debug_traceTransaction", "debug_traceCall", "debug_traceCallMany", "debug_traceBlock", "debug_traceBlockByHash", "debug_traceBlockByNumber":
		if !s.Debug {
			return nil, errorf(codeNoMethod, "the method %s does not exist/is not available: on EVM chains, the setting rpc.debug turns it on", method)
		}
		if method == "debug_traceBlockByNumber" {
			return s.readMinedBlock(ctx, method, args)
		}
		return s.chain.Upstream.Read(ctx, method, args)

	case "eth_getBlockByNumber", "eth_getTransactionByBlockNumberAndIndex", "eth_getBlockReceipts":
		return s.readMinedBlock(ctx, method, args)

	// eth_fillTransaction is left out because viem would take its nonce from it.
	case "eth_blobBaseFee", "eth_blockNumber", "eth_call", "eth_createAccessList", "eth_estimateGas", "eth_feeHistory",
		"eth_gasPrice", "eth_getBalance", "eth_getBlockByHash", "eth_getBlockTransactionCountByHash",
		"eth_getBlockTransactionCountByNumber", "eth_getCode", "eth_getLogs", "eth_getProof", "eth_getStorageAt",
		"eth_getTransactionByBlockHashAndIndex", "eth_getUncleByBlockHashAndIndex", "eth_getUncleByBlockNumberAndIndex",
		"eth_getUncleCountByBlockHash", "eth_getUncleCountByBlockNumber", "eth_maxPriorityFeePerGas", "eth_simulateV1",
		"eth_syncing", "net_listening", "web3_clientVersion", "web3_sha3":
		return s.chain.Upstream.Read(ctx, method, args)
	}
	return nil, errorf(codeNoMethod, "the method %.100s does not exist/is not available", method)
}

// readMinedBlock reads the latest block in place of the pending one, which would show operations' unmined attempts to anyone.
func (s *session) readMinedBlock(ctx context.Context, method string, args params) (json.RawMessage, error) {
	// Some nodes read a tag in any letter case, so one that we cannot read is not passed on.
	if _, err := arg[rpc.BlockNumberOrHash](args, 0, "block"); err != nil {
		return nil, err
	}
	if args.isPending(0) {
		args[0] = encode("latest")
	}
	return s.chain.Upstream.Read(ctx, method, args)
}

func (s *session) key(address common.Address) storage.Key {
	return storage.Key{Chain: s.chain.ID, Address: address}
}

// accounts is empty without a token, as at any public endpoint.
func (s *session) accounts() (json.RawMessage, error) {
	if s.token.IsGiven() && s.caller.IsAnonymous() {
		return nil, s.unauthenticated()
	}
	return encode(append([]common.Address{}, s.Service.Accounts(s.caller, s.chain.ID)...)), nil
}

func (s *session) transactionCount(ctx context.Context, args params) (json.RawMessage, error) {
	address, err := arg[common.Address](args, 0, "address")
	if err != nil {
		return nil, err
	}
	if pending := args.isPending(1); !pending || !s.Service.CountsPending(s.chain.ID, address) {
		count, err := s.chain.Upstream.Read(ctx, "eth_getTransactionCount", args)
		if nonce := new(hexutil.Uint64); pending && err == nil && json.Unmarshal(count, nonce) == nil {
			s.tell(notice{Key: s.key(address), Counted: new(uint64(*nonce))})
		}
		return count, err
	}
	nonce, err := s.Service.PendingCount(ctx, s.chain.ID, address)
	if err != nil {
		return nil, err
	}
	s.tell(notice{Key: s.key(address), Counted: &nonce})
	return encode(hexutil.Uint64(nonce)), nil
}
