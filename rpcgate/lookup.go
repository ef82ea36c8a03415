package rpcgate

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/storage"
)

// hides reports whether the address's unmined transactions are kept from this session.
func (s *session) hides(address common.Address) bool {
	return s.Directory.HoldsKey(s.chain.ID, address) && !s.caller.Sees(address)
}

// locateBriefly is for reads that go on without the pool.
func (s *session) locateBriefly(ctx context.Context, hash common.Hash) (actors.Location, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return s.Router.Locate(ctx, s.chain.ID, hash)
}

// minedInstead returns the hash of the bump or original that was mined in place of an operation's attempt.
// A no-op stands for no other attempt, and none for it.
func (s *session) minedInstead(ctx context.Context, entry *storage.Entry, asked common.Hash) (common.Hash, bool) {
	if entry == nil || !entry.IsOperation() {
		return common.Hash{}, false
	}
	if ranElsewhere(entry, asked) {
		return entry.Taker.Hash, true
	}
	if entry.State == storage.Displaced {
		return common.Hash{}, false
	}
	if entry.Receipt != nil {
		return entry.Receipt.Hash, entry.Receipt.Hash != asked && sameEffect(entry, entry.Receipt.Hash, asked)
	}
	// The wallet can see the block before the watcher does, and would take a bump for a stranger's replacement.
	for _, attempt := range slices.Backward(entry.Attempts) {
		if attempt.Hash != asked && sameEffect(entry, attempt.Hash, asked) {
			if receipt, _ := s.readByHash(ctx, "eth_getTransactionReceipt", attempt.Hash); receipt != nil {
				return attempt.Hash, true
			}
		}
	}
	return common.Hash{}, false
}

// ranElsewhere reports whether someone else's transaction has done at that nonce what the attempt would have.
func ranElsewhere(entry *storage.Entry, hash common.Hash) bool {
	return entry.Taker != nil && entry.Taker.SameIntent && entry.Attempt(hash).Kind != storage.Cancel
}

func sameEffect(entry *storage.Entry, a, b common.Hash) bool {
	return (entry.Attempt(a).Kind == storage.Cancel) == (entry.Attempt(b).Kind == storage.Cancel)
}

// fate is what has become of one of an entry's attempts, as far as is final.
func fate(entry *storage.Entry, hash common.Hash) transactionStatus {
	ran := entry.Receipt != nil && (entry.Receipt.Hash == hash || entry.IsOperation() && sameEffect(entry, entry.Receipt.Hash, hash))
	switch {
	case ran || entry.Receipt == nil && entry.Executed && sameEffect(entry, entry.Attempts[len(entry.Attempts)-1].Hash, hash):
		return transactionStatus{Status: "included"}
	case ranElsewhere(entry, hash):
		return transactionStatus{Status: "included", Detail: "transaction " + entry.Taker.Hash.Hex() + " took its nonce, with the same recipient, value and data"}
	case entry.State == storage.Displaced:
		return transactionStatus{Status: "dropped", Reason: "displaced", Detail: "transaction " + entry.Taker.Hash.Hex() + " took its nonce"}
	case entry.State == storage.Cancelled:
		return transactionStatus{Status: "dropped", Reason: "cancelled", Detail: "the no-op " + entry.Receipt.Hash.Hex() + " took its nonce"}
	case entry.State.Final():
		return transactionStatus{Status: "dropped", Reason: "replaced", Detail: "transaction " + entry.Receipt.Hash.Hex() + " took its nonce"}
	}
	return transactionStatus{Status: "pending"}
}

func (s *session) transactionByHash(ctx context.Context, args params) (json.RawMessage, error) {
	hash, err := arg[common.Hash](args, 0, "hash")
	if err != nil {
		return nil, err
	}
	tx, readErr := s.readByHash(ctx, "eth_getTransactionByHash", hash)
	if tx != nil {
		var seen struct {
			From        common.Address `json:"from"`
			BlockNumber *hexutil.Big   `json:"blockNumber"`
		}
		if err := json.Unmarshal(tx, &seen); err != nil || seen.BlockNumber == nil && s.hides(seen.From) {
			return nil, err
		}
		// A node may still hold an attempt that has been bumped.
		if seen.BlockNumber != nil || !s.Directory.HoldsKey(s.chain.ID, seen.From) {
			return tx, nil
		}
	}
	found, err := s.locateBriefly(ctx, hash)
	if err != nil || found.Entry == nil {
		return tx, unlessIndexing(readErr)
	}
	if mined, ok := s.minedInstead(ctx, found.Entry, hash); ok {
		return s.minedTransaction(ctx, found.Entry, hash, mined)
	}
	if bump, ok := askedBumpOf(found.Entry, hash); ok {
		// An entry has the signed bytes only of the attempt that it was located by.
		if later, err := s.locateBriefly(ctx, bump); err == nil && later.Entry != nil {
			found, hash, tx = later, bump, nil
		}
	}
	if raw := found.Entry.Attempt(hash).Raw; tx == nil && raw != nil && !s.hides(found.Key.Address) {
		_, rendered, err := pendingTransaction(found.Key.Address, raw)
		return rendered, err
	}
	return tx, unlessIndexing(readErr)
}

// isFollowedByHash reports whether the operation came from a wallet that gave no id, and so knows only the hashes that it was given.
func isFollowedByHash(entry *storage.Entry) bool {
	_, generated := generatedAt(entry.ID)
	return generated
}

// askedBumpOf returns the last bump that such a wallet has asked for, if that came after the attempt.
// Hardhat Ignition times the first of its hashes that is still found, and would bump at every poll until it gave up.
func askedBumpOf(entry *storage.Entry, hash common.Hash) (common.Hash, bool) {
	if !isFollowedByHash(entry) {
		return common.Hash{}, false
	}
	at := slices.IndexFunc(entry.Attempts, func(a storage.Attempt) bool { return a.Hash == hash })
	for _, act := range slices.Backward(entry.Acts) {
		if act.Kind == storage.ActBump && act.Caller == entry.Caller && at < act.Attempts && act.Attempts < len(entry.Attempts) {
			if bump := entry.Attempts[act.Attempts].Hash; sameEffect(entry, bump, hash) {
				return bump, true
			}
		}
	}
	return common.Hash{}, false
}

// minedTransaction reads what was mined in place of the asked hash. Hardhat Ignition fails for good on a hash that it was
// never given, so such a wallet finds the one that it asked for, and the other as minedAs.
func (s *session) minedTransaction(ctx context.Context, entry *storage.Entry, asked, mined common.Hash) (json.RawMessage, error) {
	tx, err := s.readByHash(ctx, "eth_getTransactionByHash", mined)
	if tx == nil || !isFollowedByHash(entry) || s.offers.Contains(mined) {
		return tx, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(tx, &fields); err != nil {
		return nil, err
	}
	fields["hash"], fields["minedAs"] = encode(asked), encode(mined)
	return encode(fields), nil
}

func (s *session) transactionReceipt(ctx context.Context, args params) (json.RawMessage, error) {
	hash, err := arg[common.Hash](args, 0, "hash")
	if err != nil {
		return nil, err
	}
	receipt, readErr := s.readByHash(ctx, "eth_getTransactionReceipt", hash)
	if receipt != nil {
		return receipt, nil
	}
	found, _ := s.locateBriefly(ctx, hash)
	if mined, ok := s.minedInstead(ctx, found.Entry, hash); ok {
		return s.readByHash(ctx, "eth_getTransactionReceipt", mined)
	}
	// An error would end a wallet's wait for a transaction that we go on sending.
	if found.Drop != nil || found.Entry != nil && (found.Entry.Receipt == nil || found.Entry.Receipt.Hash != hash) {
		return nil, nil
	}
	return nil, unlessIndexing(readErr)
}

// unlessIndexing drops geth's way of saying that it does not know a hash yet.
func unlessIndexing(err error) error {
	if err != nil && strings.Contains(err.Error(), "indexing is in progress") {
		return nil
	}
	return err
}

type transactionStatus struct {
	// Status is included, pending, dropped or unknown.
	Status string `json:"status"`
	Reason string `json:"reason,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// transactionStatus asks the chain first: a transaction that we dropped may have been mined all the same.
func (s *session) transactionStatus(ctx context.Context, args params) (json.RawMessage, error) {
	hash, err := arg[common.Hash](args, 0, "hash")
	if err != nil {
		return nil, err
	}
	receipt, readErr := s.readByHash(ctx, "eth_getTransactionReceipt", hash)
	if receipt != nil {
		return encode(transactionStatus{Status: "included"}), nil
	}
	found, err := s.Router.Locate(ctx, s.chain.ID, hash)
	entry := found.Entry
	switch {
	case err != nil:
		return nil, err
	case entry != nil && (fate(entry, hash).Status != "pending" || !s.hides(found.Key.Address)):
		return encode(fate(entry, hash)), nil
	case readErr != nil:
		return nil, readErr
	case found.Drop != nil:
		return encode(transactionStatus{Status: "dropped", Reason: found.Drop.Reason, Detail: found.Drop.Detail}), nil
	}
	return encode(transactionStatus{Status: "unknown"}), nil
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
	fields["from"], fields["gasPrice"] = encode(from), encode((*hexutil.Big)(tx.GasFeeCap()))
	fields["blockHash"], fields["blockNumber"], fields["transactionIndex"] = null, null, null
	return tx.Nonce(), encode(fields), nil
}
