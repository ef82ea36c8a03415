package reads

import (
	"cmp"
	"context"
	"encoding/json"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/holiman/uint256"

	"github.com/dispatcher/dispatcher/mirror"
)

// rebuilt is the transaction that was signed, put together again from the mirror's fields.
type rebuilt struct {
	tx *types.Transaction
	// exact is set when it hashes to the result's hash, which proves every field.
	exact bool
}

// rebuild makes no request. The mirror names a recipient even for a creation, and may name one by
// its account number, so the hash decides which was signed.
func (e *execution) rebuild() rebuilt {
	if e.isSigned() {
		for _, to := range []*common.Address{e.Address, e.To, nil} {
			if tx := e.transaction(to); tx.Hash() == e.Hash {
				return rebuilt{tx, true}
			}
		}
	}
	// A transfer that creates its recipient's account counts as Created too, but has no code.
	if e.Created && len(e.Input) > 0 {
		return rebuilt{tx: e.transaction(nil)}
	}
	return rebuilt{tx: e.transaction(cmp.Or(e.Address, e.To))}
}

// SignedTransaction returns the Ethereum transaction behind a result, if there was one.
func SignedTransaction(result mirror.Result) (*types.Transaction, bool) {
	e := execution{result}
	return e.rebuild().tx, e.isSigned()
}

// isSigned is false for a call made through Hedera's own API.
func (e *execution) isSigned() bool { return e.R.Sign() != 0 }

func (b rebuilt) sender() (common.Address, bool) {
	if !b.exact {
		return common.Address{}, false
	}
	var signer types.Signer = types.HomesteadSigner{}
	if id := b.tx.ChainId(); id.Sign() > 0 {
		signer = types.LatestSignerForChainID(id)
	}
	from, err := types.Sender(signer, b.tx)
	return from, err == nil
}

// createdContract is nil for a call. As on Ethereum, a creation that failed has an address too.
func (e *execution) createdContract(b rebuilt) *common.Address {
	if b.tx.To() != nil {
		return nil
	}
	if e.Address == nil || !e.Succeeded() {
		if from, ok := b.sender(); ok {
			return new(crypto.CreateAddress(from, e.Nonce))
		}
	}
	if e.Address == nil {
		return nil
	}
	return new(*e.Address)
}

// parties finds the sender and the recipient, and asks the mirror only for what the signature does not prove.
func (r *Reader) parties(ctx context.Context, e *execution) (common.Address, rebuilt, error) {
	b := e.rebuild()
	if to := b.tx.To(); !b.exact && to != nil {
		resolved, err := r.resolve(ctx, *to)
		if err != nil {
			return common.Address{}, b, err
		}
		b.tx = e.transaction(&resolved)
		b.exact = b.tx.Hash() == e.Hash
	}
	if from, ok := b.sender(); ok {
		return from, b, nil
	}
	from, err := r.resolve(ctx, e.From)
	return from, b, err
}

// resolve turns a padded account number into the account's own address, if it has one.
func (r *Reader) resolve(ctx context.Context, address common.Address) (common.Address, error) {
	if number := address.Big(); number.Sign() == 0 || !number.IsUint64() {
		return address, nil
	}
	return r.addresses.load(ctx, address, func(ctx context.Context) (common.Address, bool, error) {
		account, err := r.client.Account(ctx, hexutil.Encode(address[:]))
		return cmp.Or(account.EVMAddress, address), err == nil, unlessMissing(err)
	})
}

func (e *execution) transaction(to *common.Address) *types.Transaction {
	switch {
	case e.Type == types.AccessListTxType:
		return types.NewTx(&types.AccessListTx{
			ChainID: e.ChainID, Nonce: e.Nonce, GasPrice: e.GasPrice, Gas: e.GasLimit, To: to, Value: e.Value, Data: e.Input,
			AccessList: decodeList[types.AccessTuple, accessTuple](e.AccessList), V: e.parity(), R: e.R, S: e.S,
		})
	case e.Type == types.SetCodeTxType && to != nil:
		return types.NewTx(&types.SetCodeTx{
			ChainID: word(e.ChainID), Nonce: e.Nonce, GasTipCap: word(e.MaxPriorityFeePerGas), GasFeeCap: word(e.MaxFeePerGas),
			Gas: e.GasLimit, To: *to, Value: word(e.Value), Data: e.Input, V: word(e.parity()), R: word(e.R), S: word(e.S),
			AccessList: decodeList[types.AccessTuple, accessTuple](e.AccessList),
			AuthList:   decodeList[types.SetCodeAuthorization, authorization](e.AuthorizationList),
		})
	case e.Type != types.LegacyTxType:
		return types.NewTx(&types.DynamicFeeTx{
			ChainID: e.ChainID, Nonce: e.Nonce, GasTipCap: e.MaxPriorityFeePerGas, GasFeeCap: e.MaxFeePerGas,
			Gas: e.GasLimit, To: to, Value: e.Value, Data: e.Input, V: e.parity(), R: e.R, S: e.S,
			AccessList: decodeList[types.AccessTuple, accessTuple](e.AccessList),
		})
	}
	return types.NewTx(&types.LegacyTx{
		Nonce: e.Nonce, GasPrice: e.GasPrice, Gas: e.GasLimit, To: to, Value: e.Value, Data: e.Input, V: e.legacyV(), R: e.R, S: e.S,
	})
}

func word(n *big.Int) *uint256.Int {
	value, _ := uint256.FromBig(n) // one too large fails to hash back
	return value
}

// parity and legacyV accept either form of v, since mirrors of different ages give either.
func (e *execution) parity() *big.Int {
	if e.V.BitLen() <= 1 {
		return e.V
	}
	return big.NewInt(int64(1 - e.V.Bit(0)))
}

func (e *execution) legacyV() *big.Int {
	if e.V.BitLen() > 1 || !e.isSigned() {
		return e.V
	}
	if e.ChainID.Sign() == 0 {
		return big.NewInt(27 + e.V.Int64())
	}
	v := new(big.Int).Lsh(e.ChainID, 1)
	return v.Add(v, big.NewInt(35+e.V.Int64()))
}

type accessTuple struct {
	Address common.Address `json:"address"`
	Keys    []common.Hash  `json:"storage_keys"`
}

func (t accessTuple) convert() types.AccessTuple {
	return types.AccessTuple{Address: t.Address, StorageKeys: append([]common.Hash{}, t.Keys...)}
}

type authorization struct {
	ChainID quantity       `json:"chain_id"`
	Address common.Address `json:"address"`
	Nonce   quantity       `json:"nonce"`
	Parity  quantity       `json:"y_parity"`
	R       quantity       `json:"r"`
	S       quantity       `json:"s"`
}

func (a authorization) convert() types.SetCodeAuthorization {
	return types.SetCodeAuthorization{
		ChainID: a.ChainID.Int, Address: a.Address, Nonce: a.Nonce.Uint64(), V: uint8(a.Parity.Uint64()), R: a.R.Int, S: a.S.Int,
	}
}

// decodeList reads an array, or RLP in hex. One that is unreadable is empty, and fails to hash back.
func decodeList[T any, Row interface{ convert() T }](raw json.RawMessage) []T {
	list := []T{}
	var encoded hexutil.Bytes
	if json.Unmarshal(raw, &encoded) == nil && len(encoded) > 0 {
		if rlp.DecodeBytes(encoded, &list) != nil {
			return []T{}
		}
		return list
	}
	var rows []Row
	if json.Unmarshal(raw, &rows) == nil {
		for _, row := range rows {
			list = append(list, row.convert())
		}
	}
	return list
}
