// Package sealed encrypts signed transactions on their way into a store of any backend.
//
// A signed transaction can be broadcast by anyone who reads it, so it is the one secret that a store holds. This
// package wraps a store rather than living in each backend, so that backends and backups only ever see sealed bytes.
//
// Its laws: with a current key, no commit has signed bytes in the clear; a claim returns them opened; and the
// caller's entries are never modified. Only a live slot has signed bytes, so every other record passes as it is:
// storage.CheckChanges refuses them in a slotless operation's copy of a slot.
package sealed

import (
	"context"
	"fmt"
	"slices"

	"github.com/dispatcher/dispatcher/storage"
)

// rewriteStep is the most entries in one commit of a rotation.
const rewriteStep = 1000

// store leaves Load as it is, so that a backup stays encrypted. Finished operations have no signed bytes.
type store struct {
	storage.Storage
	keys Keys
}

// Wrap records the current key in the manifest, so that no member starts without it.
func Wrap(ctx context.Context, inner storage.Storage, keys Keys) (storage.Storage, error) {
	_, err := inner.Manifest(ctx, func(m *storage.Manifest) error {
		err := keys.Check(*m)
		m.SealedWith = keys.currentID()
		return err
	})
	return store{inner, keys}, err
}

// Claim returns an actors.Rewriter.
func (s store) Claim(ctx context.Context, shard int) (storage.Claim, []storage.Live, error) {
	inner, senders, err := s.Storage.Claim(ctx, shard)
	if err != nil {
		return nil, nil, err
	}
	c := &claim{Claim: inner, key: s.keys.Current}
	for i := range senders {
		outdated, err := s.open(ctx, &senders[i])
		if err != nil {
			return nil, nil, fmt.Errorf("%w: %w", storage.ErrDamaged, err)
		}
		for entries := range slices.Chunk(outdated, rewriteStep) {
			c.outdated = append(c.outdated, storage.Change{Key: senders[i].Key, Sender: senders[i].Sender, Put: entries})
		}
	}
	return c, senders, nil
}

// open decrypts into copies, since the backend may keep its entries.
func (s store) open(ctx context.Context, live *storage.Live) (outdated []*storage.Entry, err error) {
	live.Entries = slices.Clone(live.Entries)
	for i, stored := range live.Entries {
		storage.Progress(ctx)
		stale := false
		for j, attempt := range stored.Attempts {
			id := ""
			if attempt.Sealed != nil {
				if live.Entries[i] == stored {
					live.Entries[i] = stored.Clone()
				}
				opened := &live.Entries[i].Attempts[j]
				if opened.Raw, id, err = s.keys.open(attempt); err != nil {
					return nil, err
				}
				opened.Sealed = nil
			}
			stale = stale || (len(attempt.Raw)+len(attempt.Sealed) > 0 && id != s.keys.currentID())
		}
		if stale {
			outdated = append(outdated, live.Entries[i])
		}
	}
	return outdated, nil
}

type claim struct {
	storage.Claim
	// key is nil to write in the clear.
	key      *Key
	outdated []storage.Change
}

// Rewrite stores anew what is not under the current key.
func (c *claim) Rewrite(ctx context.Context) error {
	for _, change := range c.outdated {
		if err := c.Commit(ctx, []storage.Change{change}); err != nil {
			return err
		}
	}
	c.outdated = nil
	return nil
}

func (c *claim) Commit(ctx context.Context, changes []storage.Change) error {
	if c.key == nil {
		return c.Claim.Commit(ctx, changes)
	}
	changes = slices.Clone(changes)
	for i, change := range changes {
		changes[i].Put = make([]*storage.Entry, len(change.Put))
		for j, entry := range change.Put {
			changes[i].Put[j] = c.seal(entry)
		}
	}
	return c.Claim.Commit(ctx, changes)
}

func (c *claim) seal(entry *storage.Entry) *storage.Entry {
	entry = entry.Clone()
	for i, attempt := range entry.Attempts {
		if attempt.Raw != nil {
			entry.Attempts[i].Sealed = c.key.seal(attempt)
			entry.Attempts[i].Raw = nil
		}
	}
	return entry
}
