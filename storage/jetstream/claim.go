package jetstream

import (
	"context"
	"errors"
	"slices"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
	"github.com/dispatcher/dispatcher/storage/internal/live"
)

// A snapshot is due when the log after the last one costs more to replay than both
// minReplayCost and twice that snapshot. So snapshots add a bounded share to each commit,
// however large the backlog.
const (
	minReplayCost = 4 << 20
	// messageCost is the cost of fetching a message, in bytes of decoding.
	messageCost = 32 << 10
	// leanMessageCost takes its place beside a large snapshot, which costs far more to write than messages do to replay.
	leanMessageCost = 4 << 10
	// maxReplayMessages, about a second of a takeover, is where that saving ends.
	maxReplayMessages = 4000
)

var errClaimSpent = errors.New("an earlier commit under this claim failed")

// claim keeps the shard's live state in memory, so that it can write a snapshot without reading the log.
// That table is always the result of replaying the log up to the journal's position.
type claim struct {
	store    *store
	journal  journal
	table    live.Table
	archived uint64
	commits  uint64
	spent    bool

	snapshotBytes int
	// These are of the log after the snapshot.
	logBytes, logMessages int
}

func (s *store) Claim(ctx context.Context, shard int) (storage.Claim, []storage.Live, error) {
	c, err := replayShard(ctx, s.journal, shard, (*journal).claim)
	if err == nil {
		err = s.indexThrough(ctx, c.archived)
	}
	if err != nil {
		return nil, nil, err
	}
	c.store = s
	return c, c.table.Senders(), nil
}

func (s *store) Load(ctx context.Context, shard int) ([]storage.Live, error) {
	c, err := readShard(ctx, s.journal, shard)
	if err == nil {
		err = s.indexThrough(ctx, c.archived)
	}
	if err != nil {
		return nil, err
	}
	return c.table.Senders(), nil
}

func (s *store) indexThrough(ctx context.Context, archived uint64) error {
	m, err := s.Manifest(ctx, nil)
	if err != nil {
		return err
	}
	return s.catchUp(ctx, m, archived)
}

// readShard writes nothing.
func readShard(ctx context.Context, log stream, shard int) (*claim, error) {
	for {
		// To be fenced means here that the owner has trimmed the log.
		if c, err := replayShard(ctx, log, shard, (*journal).seekEnd); !errors.Is(err, storage.ErrFenced) {
			return c, err
		}
	}
}

// replayShard reads up to the position that seek takes.
func replayShard(ctx context.Context, log stream, shard int, seek func(*journal, context.Context) error) (*claim, error) {
	c := &claim{journal: newJournal(log, shard), table: live.Table{}}
	if err := seek(&c.journal, ctx); err != nil {
		return nil, err
	}
	return c, c.journal.replay(ctx, func(kind recordKind, body []byte) error {
		r, err := codec.Decode[record](body, "a record of "+c.journal.subject)
		if err == nil {
			c.apply(kind, r, len(body))
		}
		return err
	})
}

func (c *claim) Commits() uint64 { return c.commits }

func (c *claim) apply(kind recordKind, r record, size int) {
	c.logBytes += size
	c.logMessages++
	if kind == snapshotRecord {
		c.table = live.Table{}
		c.snapshotBytes = size
		c.logBytes = 0
		c.logMessages = 0
	}
	for _, ch := range r.Changes {
		c.table.Apply(ch.replayed())
	}
	c.archived = r.Archived
	c.commits = r.Commits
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
	if err := storage.CheckChanges(changes...); err != nil {
		return err
	}
	outgrown := c.logBytes+c.logMessages*leanMessageCost > 2*c.snapshotBytes || c.logMessages > max(maxReplayMessages, 2*c.snapshotBytes/messageCost)
	if outgrown && c.logBytes+c.logMessages*messageCost > minReplayCost {
		if err := c.snapshot(ctx); err != nil {
			return err
		}
	}
	// The archive is written first, so an operation is never in neither place.
	archived, err := c.store.add(ctx, changes)
	if err != nil {
		return err
	}
	r := record{Archived: max(archived, c.archived), Commits: c.commits + uint64(min(len(changes), 1))}
	r.Changes = slices.Grow(r.Changes, len(changes))
	for _, ch := range changes {
		r.Changes = append(r.Changes, journalled(ch))
	}
	return c.write(ctx, commitRecord, r)
}

func (c *claim) snapshot(ctx context.Context) error {
	r := record{Archived: c.archived, Commits: c.commits}
	for _, sender := range c.table.Senders() {
		r.Changes = append(r.Changes, change{Key: sender.Key, Sender: sender.Sender, Put: sender.Entries, Payer: sender.Payer, PutSlotless: sender.Slotless})
	}
	if err := c.write(ctx, snapshotRecord, r); err != nil {
		return err
	}
	if err := c.journal.trim(ctx); err != nil {
		c.store.options.Logger.Debug("the journal was not trimmed; the next snapshot tries again", "subject", c.journal.subject, "error", err)
	}
	return nil
}

func (c *claim) write(ctx context.Context, kind recordKind, r record) error {
	size, err := c.journal.write(ctx, kind, r.encode)
	if err != nil {
		return err
	}
	c.apply(kind, r, size)
	return nil
}
