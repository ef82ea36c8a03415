package service

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/storage"
)

// A wallet follows a payment by the one hash that it was given, but an operation has a new hash after each bump.
// So these lookups ask the node first, and then answer for whichever attempt of the same operation was mined.

// Transaction answers a lookup by hash. At most one of FromNode and Unmined is set, and neither for an unknown hash.
type Transaction struct {
	// FromNode is the node's own JSON-RPC object.
	FromNode json.RawMessage
	// MinedAs is the true hash of FromNode, where the wallet must be shown the hash that it asked for instead.
	MinedAs *common.Hash
	// Unmined is a transaction that only the dispatcher could show.
	Unmined *Unmined
}

// TransactionByHash returns the transaction with that hash, or the one that stands for it.
func (s *Service) TransactionByHash(ctx context.Context, caller Caller, chain uint64, hash common.Hash) (Transaction, error) {
	tx, readErr := s.readTransaction(ctx, chain, hash)
	if tx != nil {
		var seen struct {
			From        common.Address `json:"from"`
			BlockNumber *hexutil.Big   `json:"blockNumber"`
		}
		if err := json.Unmarshal(tx, &seen); err != nil {
			return Transaction{}, err
		}
		switch key := (storage.Key{Chain: chain, Address: seen.From}); {
		case seen.BlockNumber != nil:
			return Transaction{FromNode: tx}, nil
		case s.hidesUnmined(caller, key):
			return Transaction{}, nil
		}
		// The node's copy of a sender's unmined attempt is not the last word, since it may have been bumped.
	}
	found, err := s.locateBriefly(ctx, chain, hash)
	if err != nil || found.Entry == nil {
		return Transaction{FromNode: tx}, unlessIndexing(readErr)
	}
	if mined, ok := s.minedInstead(ctx, chain, found.Entry, hash); ok {
		return s.minedTransaction(ctx, chain, found.Entry, mined)
	}
	if s.hidesEntry(caller, found) {
		return Transaction{}, unlessIndexing(readErr)
	}
	if bump, ok := askedBumpOf(found.Entry, hash); ok {
		// An entry has the signed bytes only of the attempt that it was located by.
		if later, err := s.locateBriefly(ctx, chain, bump); err == nil && later.Entry != nil {
			found = later
			hash = bump
			tx = nil
		}
	}
	if raw := found.Entry.Attempt(hash).Raw; tx == nil && raw != nil {
		return Transaction{Unmined: &Unmined{From: found.Key.Address, Raw: raw}}, nil
	}
	return Transaction{FromNode: tx}, unlessIndexing(readErr)
}

// hidesEntry is hidesUnmined for a stored entry. An operation stays hidden when its sender's key has left the configuration.
func (s *Service) hidesEntry(caller Caller, found actors.Location) bool {
	return s.hidesUnmined(caller, found.Key) || (found.Entry.IsOperation() && !s.rightsOf(caller).Sees(found.Key.Address))
}

// minedTransaction reads what was mined in place of the asked hash. Hardhat Ignition fails for good on a hash that it was
// never given, so a wallet that tracks its nonces by hash must find the one that it asked for.
func (s *Service) minedTransaction(ctx context.Context, chain uint64, entry *storage.Entry, mined common.Hash) (Transaction, error) {
	tx, err := s.readTransaction(ctx, chain, mined)
	if tx == nil || !isTrackedByHash(entry) || s.offers.Contains(mined) {
		return Transaction{FromNode: tx}, err
	}
	return Transaction{FromNode: tx, MinedAs: &mined}, nil
}

// Receipt returns the node's receipt of the transaction, or of the one that stands for it. It is nil while there is none.
func (s *Service) Receipt(ctx context.Context, chain uint64, hash common.Hash) (json.RawMessage, error) {
	receipt, readErr := s.readReceipt(ctx, chain, hash)
	if receipt != nil {
		return receipt, nil
	}
	found, _ := s.locateBriefly(ctx, chain, hash)
	if mined, ok := s.minedInstead(ctx, chain, found.Entry, hash); ok {
		return s.readReceipt(ctx, chain, mined)
	}
	// An error would end a wallet's wait for a transaction that we go on sending.
	knownUnmined := found.Entry != nil && (found.Entry.Receipt == nil || found.Entry.Receipt.Hash != hash)
	if knownUnmined || found.Drop != nil {
		return nil, nil
	}
	return nil, unlessIndexing(readErr)
}

// TransactionStatus is what has become of a transaction.
type TransactionStatus struct {
	// Status is included, pending, dropped or unknown.
	Status string `json:"status"`
	Reason string `json:"reason,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// TransactionStatus asks the chain first: a transaction that we dropped may have been mined all the same.
func (s *Service) TransactionStatus(ctx context.Context, caller Caller, chain uint64, hash common.Hash) (TransactionStatus, error) {
	receipt, readErr := s.readReceipt(ctx, chain, hash)
	if receipt != nil {
		return TransactionStatus{Status: "included"}, nil
	}
	found, err := s.config.Router.Locate(ctx, chain, hash)
	if err != nil {
		return TransactionStatus{}, err
	}
	if found.Entry != nil {
		if status := statusOfAttempt(found.Entry, hash); status.Status != "pending" || !s.hidesEntry(caller, found) {
			return status, nil
		}
	}
	switch {
	case readErr != nil:
		return TransactionStatus{}, readErr
	case found.Drop != nil:
		return TransactionStatus{Status: "dropped", Reason: found.Drop.Reason, Detail: found.Drop.Detail}, nil
	}
	return TransactionStatus{Status: "unknown"}, nil
}

// locateBriefly is for reads that go on without the pool.
func (s *Service) locateBriefly(ctx context.Context, chain uint64, hash common.Hash) (actors.Location, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return s.config.Router.Locate(ctx, chain, hash)
}

// minedInstead returns the hash of the bump or original that was mined in place of an operation's attempt.
// A no-op stands for no other attempt, and none for it.
func (s *Service) minedInstead(ctx context.Context, chain uint64, entry *storage.Entry, asked common.Hash) (common.Hash, bool) {
	switch {
	case entry == nil || !entry.IsOperation():
		return common.Hash{}, false
	case ranElsewhere(entry, asked):
		return entry.Taker.Hash, true
	case entry.State == storage.Displaced:
		return common.Hash{}, false
	case entry.Receipt != nil:
		return entry.Receipt.Hash, entry.Receipt.Hash != asked && sameEffect(entry, entry.Receipt.Hash, asked)
	}
	// The wallet can see the block before the sender does, and would take a bump for an outsider's replacement.
	for _, attempt := range slices.Backward(entry.Attempts) {
		if attempt.Hash != asked && sameEffect(entry, attempt.Hash, asked) {
			if receipt, _ := s.readReceipt(ctx, chain, attempt.Hash); receipt != nil {
				return attempt.Hash, true
			}
		}
	}
	return common.Hash{}, false
}

func (s *Service) readTransaction(ctx context.Context, chain uint64, hash common.Hash) (json.RawMessage, error) {
	return s.readByHash(ctx, chain, "eth_getTransactionByHash", hash)
}

func (s *Service) readReceipt(ctx context.Context, chain uint64, hash common.Hash) (json.RawMessage, error) {
	return s.readByHash(ctx, chain, "eth_getTransactionReceipt", hash)
}

// readByHash returns nil for a null answer.
func (s *Service) readByHash(ctx context.Context, chain uint64, method string, hash common.Hash) (json.RawMessage, error) {
	result, err := s.config.Chains[chain].Node.Read(ctx, method, []json.RawMessage{strconv.AppendQuote(nil, hash.Hex())})
	if err != nil || string(result) == "null" {
		return nil, err
	}
	return result, nil
}

// unlessIndexing drops geth's way of saying that it does not know a hash yet.
func unlessIndexing(err error) error {
	if err != nil && strings.Contains(err.Error(), "indexing is in progress") {
		return nil
	}
	return err
}
