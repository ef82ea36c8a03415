package jetstream

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/live"
)

// A snapshot is due when the log after the last one costs more to replay than both
// minReplayCost and twice that snapshot. So snapshots add a bounded share to each commit,
// however large the backlog.
const (
	minReplayCost = 4 << 20
	// messageCost is the cost of fetching a message, in bytes of decoding.
	messageCost = 4 << 10
)

var errClaimSpent = errors.New("an earlier commit under this claim failed")

// record is the body of a commit, or of a snapshot, which puts every live entry.
type record struct {
	Changes []change `cbor:"1,keyasint,omitempty"`
	// Archived is the last archive message that this shard relies on.
	Archived uint64 `cbor:"2,keyasint,omitempty"`
}

type change struct {
	Key    storage.Key      `cbor:"1,keyasint"`
	Sender storage.Sender   `cbor:"2,keyasint"`
	Put    []*storage.Entry `cbor:"3,keyasint,omitempty"`
	Remove []uint64         `cbor:"4,keyasint,omitempty"`
}

type claim struct {
	store    *store
	shard    int
	journal  journal
	table    live.Table
	archived uint64
	spent    bool

	snapshotBytes int
	replayCost    int
}

func (s *store) Claim(ctx context.Context, shard int) (storage.Claim, []storage.Live, error) {
	c := &claim{
		store: s, shard: shard,
		journal: journal{js: s.js, stream: s.journal, subject: shardSubject(shard), writer: rand.Text()},
		table:   live.Table{},
	}
	if err := c.journal.claim(ctx); err != nil {
		return nil, nil, err
	}
	err := c.journal.replay(ctx, func(kind recordKind, body []byte) error {
		r, err := decode[record](body, "a record of "+c.journal.subject)
		if err == nil {
			c.apply(kind, r, len(body))
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	if err := s.catchUp(ctx, c.archived); err != nil {
		return nil, nil, err
	}
	return c, c.table.Senders(), nil
}

func (c *claim) apply(kind recordKind, r record, size int) {
	c.replayCost += size + messageCost
	if kind == snapshotRecord {
		c.table, c.snapshotBytes, c.replayCost = live.Table{}, size, 0
	}
	for _, ch := range r.Changes {
		c.table.Apply(storage.Change{Key: ch.Key, Sender: ch.Sender, Put: ch.Put, Delete: ch.Remove})
	}
	c.archived = r.Archived
}

func (c *claim) Commit(ctx context.Context, changes []storage.Change) error {
	if c.spent {
		return errClaimSpent
	}
	err := c.commit(ctx, changes)
	c.spent = err != nil
	return err
}

func (c *claim) commit(ctx context.Context, changes []storage.Change) error {
	if c.replayCost > max(minReplayCost, 2*c.snapshotBytes) {
		if err := c.snapshot(ctx); err != nil {
			return err
		}
	}
	// The archive is written first, so an operation is never in neither place.
	archived, err := c.store.add(ctx, changes)
	if err != nil {
		return err
	}
	r := record{Archived: max(archived, c.archived)}
	for _, ch := range changes {
		remove := slices.Clone(ch.Delete)
		for _, entry := range ch.Finish {
			remove = append(remove, entry.Nonce)
		}
		r.Changes = append(r.Changes, change{Key: ch.Key, Sender: ch.Sender, Put: ch.Put, Remove: remove})
	}
	return c.write(ctx, commitRecord, r)
}

func (c *claim) snapshot(ctx context.Context) error {
	r := record{Archived: c.archived}
	for _, sender := range c.table.Senders() {
		r.Changes = append(r.Changes, change{Key: sender.Key, Sender: sender.Sender, Put: sender.Entries})
	}
	if err := c.write(ctx, snapshotRecord, r); err != nil {
		return err
	}
	if err := c.journal.trim(ctx); err != nil {
		c.store.log.Warn("the journal was not trimmed; the next snapshot tries again", "subject", c.journal.subject, "error", err)
	}
	return nil
}

func (c *claim) write(ctx context.Context, kind recordKind, r record) error {
	body := encode(r)
	if err := c.journal.write(ctx, kind, body); err != nil {
		return err
	}
	c.apply(kind, r, len(body))
	return c.store.witness.note(c.shard, c.journal.last)
}
