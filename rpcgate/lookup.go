package rpcgate

import (
	"context"
	"encoding/json"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
)

func (s *session) transactionByHash(ctx context.Context, args params) (json.RawMessage, error) {
	hash, err := arg[common.Hash](args, 0, "hash")
	if err != nil {
		return nil, err
	}
	switch found, err := s.Service.TransactionByHash(ctx, s.caller, s.chain.ID, hash); {
	case err != nil:
		return nil, err
	case found.Unmined != nil:
		_, rendered, err := pendingTransaction(found.Unmined.From, found.Unmined.Raw)
		return rendered, err
	case found.MinedAs != nil:
		return underAskedHash(found.FromNode, hash, *found.MinedAs)
	default:
		return found.FromNode, nil
	}
}

// underAskedHash gives a mined transaction the hash that the wallet asked for, and its own as minedAs.
func underAskedHash(tx json.RawMessage, asked, mined common.Hash) (json.RawMessage, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(tx, &fields); err != nil {
		return nil, err
	}
	fields["hash"] = encode(asked)
	fields["minedAs"] = encode(mined)
	return encode(fields), nil
}

func (s *session) transactionReceipt(ctx context.Context, args params) (json.RawMessage, error) {
	hash, err := arg[common.Hash](args, 0, "hash")
	if err != nil {
		return nil, err
	}
	return s.Service.Receipt(ctx, s.chain.ID, hash)
}

func (s *session) transactionStatus(ctx context.Context, args params) (json.RawMessage, error) {
	hash, err := arg[common.Hash](args, 0, "hash")
	if err != nil {
		return nil, err
	}
	status, err := s.Service.TransactionStatus(ctx, s.caller, s.chain.ID, hash)
	if err != nil {
		return nil, err
	}
	return encode(status), nil
}

// pendingTransaction writes a signed transaction as a node shows one in its pool.
func pendingTransaction(from common.Address, raw []byte) (nonce uint64, rendered json.RawMessage, err error) {
	var tx types.Transaction
	if err := tx.UnmarshalBinary(raw); err != nil {
		return 0, nil, err
	}
	// The fields depend on the transaction's type, and go-ethereum knows them.
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(encode(tx.WithoutBlobTxSidecar()), &fields); err != nil {
		return 0, nil, err
	}
	for name, value := range fields {
		if name != "to" && string(value) == string(null) {
			delete(fields, name)
		}
	}
	fields["from"] = encode(from)
	fields["gasPrice"] = encode((*hexutil.Big)(tx.GasFeeCap()))
	fields["blockHash"] = null
	fields["blockNumber"] = null
	fields["transactionIndex"] = null
	return tx.Nonce(), encode(fields), nil
}
