package events

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/storage"
)

const (
	rebuildJob = "rebuild"
	// rebuildStep is how many finished operations are read at once.
	rebuildStep = 256
	// storePatience is how long the store may show no progress.
	storePatience = 30 * time.Second
)

// rebuild fills a log that is new, or has gone back, from a store that has outlived the old one, as PostgreSQL outlives a lost data folder.
//
// The store has only the present state of an operation, and its outbox. So the rebuild publishes the last event of each
// that is included or final, to the callers that see its sender now, and none for one that has expired.
// A member's copy of a group's operation has no events: the group's has them.
//
// Live operations come first, before this member's senders start, so that their events precede the senders' later ones.
// Finished operations have no later event, and can be many, so one member publishes them in the background.
// An operation only ever moves from the live to the finished, so this order misses none.
//
// Progress is stored after the events that it covers. A log without progress of its own is rebuilt from the beginning,
// so a process that is killed at any point repeats events and loses none.
type rebuild struct {
	log      *Log
	store    storage.Storage
	progress progress
	// version is that of the stored progress.
	version uint64
}

type stage int

// The stages of a rebuild, in their order. The numbers are stored.
const (
	stageLive stage = iota
	stageFinished
	stageDone
)

// progress is how far the rebuild of one log has come.
type progress struct {
	LogID string `cbor:"1,keyasint"`
	Stage stage  `cbor:"2,keyasint,omitempty"`
	// In stageFinished, all is published that comes before that nonce of that sender in that shard. Senders go by their names.
	Shard  int    `cbor:"3,keyasint,omitempty"`
	Sender string `cbor:"4,keyasint,omitempty"`
	Nonce  uint64 `cbor:"5,keyasint,omitempty"`
	// Slotless is set once that sender's operations with slots are done. The others are published up to and with that position.
	Slotless *position `cbor:"6,keyasint,omitempty"`
	// Missed is the store's mark for which this rebuild was begun, and BeganAfter the log's last page then.
	Missed     storage.LogMark `cbor:"7,keyasint,omitzero"`
	BeganAfter uint64          `cbor:"8,keyasint,omitempty"`
}

// position is a storage.Position, with its time in Unix microseconds.
type position struct {
	CreatedAt int64  `cbor:"1,keyasint"`
	ID        string `cbor:"2,keyasint"`
}

// covers reports whether a finished operation of the progress's sender is published.
func (p *progress) covers(entry *storage.Entry) bool {
	if entry.HasSlot() {
		return entry.Nonce < p.Nonce
	}
	return p.Slotless != nil && entry.Position().Compare(storage.Position{CreatedAt: time.UnixMicro(p.Slotless.CreatedAt), ID: p.Slotless.ID}) <= 0
}

func (p *progress) moveTo(sender string) { p.Sender, p.Nonce, p.Slotless = sender, 0, nil }

func (p *progress) pass(entry *storage.Entry) {
	if entry.HasSlot() {
		p.Nonce = entry.Nonce + 1
	} else {
		p.Slotless = &position{CreatedAt: entry.CreatedAt.UnixMicro(), ID: entry.ID}
	}
}

// waiveRebuild is for the first log of callers whose streams already have their events.
func (l *Log) waiveRebuild(ctx context.Context) error {
	_, err := storeRecord(ctx, l, rebuildJob, progress{LogID: l.tail.look().logID, Stage: stageDone}, 0)
	if errors.Is(err, ErrOvertaken) {
		return nil
	}
	return err
}

func (r *rebuild) loadProgress(ctx context.Context) (err error) {
	if err := r.log.refresh(ctx); err != nil {
		return err
	}
	logID := r.log.tail.look().logID
	if r.progress, r.version, err = loadRecord[progress](ctx, r.log, rebuildJob); r.progress.LogID != logID {
		r.progress = progress{LogID: logID}
	}
	return err
}

func (r *rebuild) storeProgress(ctx context.Context) (err error) {
	r.version, err = storeRecord(ctx, r.log, rebuildJob, r.progress, r.version)
	return err
}

// run ends the rebuild, and marks the log's end until the next era, in which the log may be new again.
func (r *rebuild) run(ctx context.Context) error {
	era := r.log.tail.look().era
	if err := r.loadProgress(ctx); err != nil {
		return err
	}
	if err := r.publishLive(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	beganAfter := r.progress.BeganAfter
	group.Go(func() error {
		r.log.keepMarking(ctx, r.store, era, beganAfter)
		return nil
	})
	group.Go(func() error { return r.publishFinished(ctx) })
	return group.Wait()
}

func (r *rebuild) publishLive(ctx context.Context) error {
	if err := r.checkMark(ctx); err != nil || r.progress.Stage != stageLive {
		return err
	}
	next := stageDone // for a new store
	for shard := range r.store.Shards() {
		senders, err := r.load(ctx, shard)
		if err != nil {
			return err
		}
		for _, sender := range senders {
			next = stageFinished
			if err := r.log.Publish(ctx, sender.Key, eventsOf(sender)); err != nil {
				return err
			}
		}
	}
	r.progress.Stage = next
	return r.storeProgress(ctx)
}

// eventsOf returns the events that live entries still show. An outbox cannot be left to its sender: one that is running
// may have published it to the lost log, since it stores a shorter outbox only with its next change. It goes whole and
// in order, because a consumer that saw the last revision first would drop the earlier ones.
func eventsOf(live storage.Live) (events []*storage.Entry) {
	entries := slices.Clone(live.Entries)
	for _, operation := range live.Slotless {
		entries = append(entries, operation.AsEntry())
	}
	for _, entry := range slices.DeleteFunc(entries, runsForGroup) {
		entry = entry.Own()
		for _, notice := range entry.Outbox {
			events = append(events, entry.AsOf(notice))
		}
		if entry.IsOperation() && len(entry.Outbox) == 0 && (entry.State == storage.Included || entry.State.Final()) {
			events = append(events, entry)
		}
	}
	return events
}

func runsForGroup(entry *storage.Entry) bool { return entry.Group() != "" }

func (r *rebuild) publishFinished(ctx context.Context) error {
	if r.progress.Stage != stageFinished {
		return nil
	}
	r.log.config.Logger.Warn("the event log lacks what the store has, so the last event of each operation is published again")
	for r.progress.Shard < r.store.Shards() {
		senders, err := r.load(ctx, r.progress.Shard)
		if err != nil {
			return err
		}
		for _, sender := range senders {
			if err := r.publishSender(ctx, sender); err != nil {
				return err
			}
		}
		r.progress.Shard++
		r.progress.moveTo("")
	}
	r.progress.Stage = stageDone
	if err := r.storeProgress(ctx); err != nil {
		return err
	}
	r.log.config.Logger.Info("the events have been rebuilt from the store")
	return nil
}

// publishSender publishes the finished operations of a sender or a group: those with slots, and then the others.
func (r *rebuild) publishSender(ctx context.Context, sender storage.Live) error {
	switch name := sender.Key.String(); {
	case name < r.progress.Sender:
		return nil
	case name > r.progress.Sender:
		r.progress.moveTo(name)
	}
	if sender.Sender.NextNonce > 0 && r.progress.Slotless == nil {
		if err := r.publishListed(ctx, sender.Key, storage.Query{Limit: rebuildStep}); err != nil {
			return err
		}
	}
	if !sender.Sender.HadSlotless {
		return nil
	}
	return r.publishListed(ctx, sender.Key, storage.Query{Slotless: true, Limit: rebuildStep})
}

// publishListed publishes the oldest first, which is the order in which streams drop events.
func (r *rebuild) publishListed(ctx context.Context, key storage.Key, all storage.Query) error {
	// The store lists only from the newest down. So a first pass finds where each step ends.
	var steps []storage.Query
	if err := r.list(ctx, key, all, func(page storage.Query, _ []*storage.Entry) { steps = append(steps, page) }); err != nil {
		return err
	}
	for _, query := range slices.Backward(steps) {
		var step []*storage.Entry
		if err := r.list(ctx, key, query, func(_ storage.Query, entries []*storage.Entry) { step = append(step, entries...) }); err != nil {
			return err
		}
		if len(step) == 0 {
			continue // they have expired meanwhile
		}
		newest := step[0]
		slices.Reverse(step)
		if err := r.log.Publish(ctx, key, slices.DeleteFunc(step, runsForGroup)); err != nil {
			return err
		}
		r.progress.pass(newest)
		if err := r.storeProgress(ctx); err != nil {
			return err
		}
	}
	return nil
}

// list visits the finished operations from the query's page down to the progress, each page with its query.
func (r *rebuild) list(ctx context.Context, key storage.Key, query storage.Query, visit func(storage.Query, []*storage.Entry)) error {
	for query.Below == nil || *query.Below > r.progress.Nonce {
		var entries []*storage.Entry
		err := storage.Patiently(ctx, storePatience, func(ctx context.Context) (err error) {
			entries, err = r.store.List(ctx, key, query)
			return err
		})
		if entries = slices.DeleteFunc(entries, r.progress.covers); err != nil || len(entries) == 0 {
			return err
		}
		visit(query, entries)
		query = query.After(entries[len(entries)-1])
	}
	return nil
}

// load returns those of the shard's senders and groups that have had an operation, in the order of their names.
func (r *rebuild) load(ctx context.Context, shard int) (senders []storage.Live, err error) {
	err = storage.Patiently(ctx, storePatience, func(ctx context.Context) error {
		senders, err = r.store.Load(ctx, shard)
		return err
	})
	senders = slices.DeleteFunc(senders, func(s storage.Live) bool { return s.Sender.NextNonce == 0 && !s.Sender.HadSlotless })
	slices.SortFunc(senders, func(a, b storage.Live) int { return strings.Compare(a.Key.String(), b.Key.String()) })
	return senders, err
}
