package service

import (
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// These say how the hashes of one entry stand to each other.

// sameEffect reports whether two attempts of the entry do the same: both are the operation itself, or both are no-ops.
func sameEffect(entry *storage.Entry, a, b common.Hash) bool {
	return (entry.Attempt(a).Kind == storage.Cancel) == (entry.Attempt(b).Kind == storage.Cancel)
}

// ranElsewhere reports whether an outsider's transaction has done at that nonce what the attempt would have.
func ranElsewhere(entry *storage.Entry, hash common.Hash) bool {
	return entry.Taker != nil && entry.Taker.SameIntent && entry.Attempt(hash).Kind != storage.Cancel
}

// currentHash is that of the transaction that ran for the operation, or else of its last attempt. It is never a no-op's.
func currentHash(entry *storage.Entry, first common.Hash) common.Hash {
	own := newestOwn(entry)
	switch {
	case own == nil || entry.PaidBy() != nil:
		return first
	case entry.Receipt != nil && sameEffect(entry, entry.Receipt.Hash, own.Hash):
		return entry.Receipt.Hash
	}
	return own.Hash
}

// newestOwn is the operation's last attempt that is not a no-op, or nil.
func newestOwn(entry *storage.Entry) (newest *storage.Attempt) {
	for i, attempt := range entry.Attempts {
		if attempt.Kind != storage.Cancel {
			newest = &entry.Attempts[i]
		}
	}
	return newest
}

// statusOfAttempt is what has become of one of an entry's attempts, as far as is final.
func statusOfAttempt(entry *storage.Entry, hash common.Hash) TransactionStatus {
	mined := entry.Receipt != nil && (entry.Receipt.Hash == hash || (entry.IsOperation() && sameEffect(entry, entry.Receipt.Hash, hash)))
	// Hedera's consensus runs an attempt before the mirror has its receipt.
	executed := entry.Receipt == nil && entry.Executed && sameEffect(entry, entry.Attempts[len(entry.Attempts)-1].Hash, hash)
	switch {
	case mined || executed:
		return TransactionStatus{Status: "included"}
	case ranElsewhere(entry, hash):
		return TransactionStatus{Status: "included", Detail: "transaction " + entry.Taker.Hash.Hex() + " took its nonce, with the same recipient, value and data"}
	case entry.State == storage.Displaced:
		return TransactionStatus{Status: "dropped", Reason: "displaced", Detail: "transaction " + entry.Taker.Hash.Hex() + " took its nonce"}
	case entry.State == storage.Cancelled && entry.Receipt == nil:
		return TransactionStatus{Status: "dropped", Reason: "replaced", Detail: entry.Cancellation.Detail}
	case entry.State == storage.Cancelled:
		return TransactionStatus{Status: "dropped", Reason: "cancelled", Detail: "the no-op " + entry.Receipt.Hash.Hex() + " took its nonce"}
	case entry.State.Final():
		return TransactionStatus{Status: "dropped", Reason: "replaced", Detail: "transaction " + entry.Receipt.Hash.Hex() + " took its nonce"}
	}
	return TransactionStatus{Status: "pending"}
}

// isTrackedByHash reports whether the operation came from a wallet that gave a nonce and no id. Such a one tracks its nonces by the hashes that it was given.
func isTrackedByHash(entry *storage.Entry) bool {
	_, generated := generatedAt(entry.ID)
	return generated && strings.HasSuffix(entry.ID, nonceMark)
}

// askedBumpOf returns the last bump that such a wallet has asked for, if that came after the attempt.
// Hardhat Ignition times the first of its hashes that is still found, and would bump at every poll until it gave up.
func askedBumpOf(entry *storage.Entry, hash common.Hash) (common.Hash, bool) {
	if !isTrackedByHash(entry) {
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
