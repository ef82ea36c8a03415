// Package storage defines what the dispatcher stores and what it asks of a backend.
//
// There are two main records. An Operation is what a caller asked for, and is known by its id. A Slot is one nonce
// of a sender and all that was signed for it. Either can exist alone: a wallet's transaction is a slot with no
// operation, and an operation is slotless until it is given a nonce. While they belong together they are written
// together, as an Entry, since nearly every change to one changes the other.
//
// Records lie under a Key, and keys are spread over a fixed number of shards. An operation is first live, and then
// loaded with its shard. Once it is final and its events are published it is finished, and only looked up. After the
// retention period it shrinks to a Short record, which is kept for good.
//
// The laws, which package storagetest checks a backend against:
//
//   - A shard has one writer: whoever claimed it last. That fence is all that safety rests on.
//   - A commit is stored whole or not at all, whichever keys of the shard it changes.
//   - An id is always live, finished or short, and never missing between two of those.
//   - An operation is live with a slot or without one, and never both. It can pass from either to the other in one commit.
//   - A change that CheckChanges refuses is not stored.
package storage

import (
	"context"
	"errors"

	"github.com/ethereum/go-ethereum/common"
)

var (
	// ErrFenced means that a later claim has taken the shard.
	ErrFenced = errors.New("the shard has been claimed by another owner")
	// ErrNotFound means that no finished operation matches.
	ErrNotFound = errors.New("no such finished operation")
	// ErrDamaged means that stored data is missing or unreadable. Trying again will not help.
	ErrDamaged = errors.New("the store is damaged")
)

// Storage is a backend. Its methods are safe for concurrent use. Where the time of a claim
// or a commit grows with its size, the backend reports Progress.
type Storage interface {
	// Shards is the number of shards, fixed when the store was created.
	Shards() int
	// Migrate brings the store to the current format, and must come before a claim. It first takes every shard from the
	// members of an earlier format, for good. It can be interrupted and repeated. Until it has ended, nothing expires.
	Migrate(ctx context.Context) error
	// Claim fences every earlier owner of the shard and returns what is live under each of its keys.
	Claim(ctx context.Context, shard int) (Claim, []Live, error)
	// Load returns the same and fences nobody. Each key is as of one commit.
	Load(ctx context.Context, shard int) ([]Live, error)

	// FindByID returns a finished operation, or ErrNotFound. It sees everything finished
	// under this process's claims, and in a shard, everything finished before it was claimed or loaded.
	// After the retention period the entry is Expired. At no moment is it in neither form.
	// An operation that finished without a slot comes as Operation.AsEntry gives it.
	FindByID(ctx context.Context, key Key, id string) (*Entry, error)
	// FindByHash is FindByID for the hash of any of an operation's attempts, until it expires.
	FindByHash(ctx context.Context, chain uint64, hash common.Hash) (Key, *Entry, error)
	// FindRetry is FindByID for the newest finished operation whose RetryOf is that id. One that has expired may lack its ID.
	FindRetry(ctx context.Context, key Key, id string) (*Entry, error)
	// List returns a key's finished operations that have not expired: highest nonce first, or for slotless ones, newest first.
	List(ctx context.Context, key Key, query Query) ([]*Entry, error)
	// Retained counts those of all keys. It does no I/O, and may be a minute behind other processes.
	Retained() int

	// Shorts visits, some at a time, the short record of every operation that had expired when it began. One may come twice.
	Shorts(ctx context.Context, visit func([]Short) error) error
	// AddShorts stores the short records of another store. It is safe to repeat.
	AddShorts(ctx context.Context, shorts []Short) error

	// Manifest returns the manifest, after an atomic change unless that is nil. The change may
	// be called again. A store that has no manifest, or has come back without one, gets a new one.
	Manifest(ctx context.Context, change func(*Manifest) error) (Manifest, error)

	Close() error
}

// Claim is the right to write one shard. It is used by one goroutine at a time.
type Claim interface {
	// Commit stores all of the changes or none, and returns once they are durable.
	// Committing no changes proves that the claim still stands.
	//
	// After any error the outcome is unknown and the claim is spent: claim the shard
	// again to learn what was stored.
	Commit(ctx context.Context, changes []Change) error
	// Commits counts the shard's commits that had changes, under every claim. A store that
	// has lost some shows a lower count, and fails the next commit of a claim that made them.
	Commits() uint64
}
