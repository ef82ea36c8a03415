package view

import (
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// maxPooledBytes bounds the signed bytes of all wallets on one member.
const maxPooledBytes = 64 << 20

// poolSize counts the wallet transactions in a view, and those on their way to a commit. The view's lock guards it.
type poolSize struct {
	entries, bytes int
	// expected holds the size of each transaction that is on its way.
	expected map[common.Hash]int
}

// count takes 1 for an entry that comes, and -1 for one that goes.
func (p *poolSize) count(entry *storage.Entry, sign int) {
	if entry.IsOperation() {
		return
	}
	p.entries += sign
	for _, attempt := range entry.Attempts {
		p.bytes += sign * len(attempt.Raw)
		p.forget(attempt.Hash)
	}
}

func (p *poolSize) forget(hash common.Hash) {
	p.bytes -= p.expected[hash]
	delete(p.expected, hash)
}

// Expect makes room for a transaction until it is committed or forgotten. A replacement needs room only for its bytes.
func (v *View) Expect(key storage.Key, tx sender.Transaction, limit int) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.pool.forget(tx.Hash)
	s := v.senders[key]
	var full string
	switch {
	case v.pool.bytes+len(tx.Raw) > maxPooledBytes:
		full = fmt.Sprintf("%d MiB", maxPooledBytes>>20)
	case v.pool.entries+len(v.pool.expected) >= limit && (s == nil || s.entries[tx.Nonce] == nil):
		full = fmt.Sprintf("%d transactions (pool.max_total)", limit)
	default:
		v.pool.expected[tx.Hash] = len(tx.Raw)
		v.pool.bytes += len(tx.Raw)
		return nil
	}
	return &book.Refusal{Code: book.BacklogFull, Message: "txpool is full: the pool is at its limit of " + full}
}

// ForgetExpected gives back the room that Expect made, unless the transaction has been committed.
func (v *View) ForgetExpected(hash common.Hash) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.pool.forget(hash)
}
