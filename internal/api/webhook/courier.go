package webhook

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/internal/events"
)

const (
	// tickInterval bounds what is posted twice after a kill, and how long a replay or a reload goes unnoticed.
	tickInterval = time.Second
	// A stop waits lingerTimeout for the posts under way, and then lastSaveTimeout for the ledger.
	lingerTimeout, lastSaveTimeout = time.Second, time.Second
	// complaintInterval is the least time between two lines about one endpoint's failures.
	complaintInterval = time.Minute
)

// courier serves one endpoint for one turn. It does the I/O that its queue asks for. Only the posts run beside its goroutine.
type courier struct {
	*endpoint
	log    *events.Log
	turn   *events.Turn
	logger *slog.Logger

	stored *events.Record[ledger]
	queue  *queue
	// unsaved is set while the queue is ahead of the stored ledger.
	unsaved bool
	// lost is set when events have been given up, until that is logged.
	lost         bool
	complainedAt time.Time

	posts   sync.WaitGroup
	results chan result
}

// result is the end of one post. With unread set, the event could not be read from the log, and nothing was sent.
type result struct {
	item    *item
	target  *target
	failure *failure
	unread  error
}

func (c *courier) run(ctx context.Context) error {
	if err := c.begin(ctx); err != nil {
		return err
	}
	posting, abort := context.WithCancel(ctx)
	err := c.work(posting)
	abort()
	c.posts.Wait()
	// The ledger is worth a short wait even after ctx has ended: it saves the next courier from repeating posts.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSaveTimeout)
	defer cancel()
	_ = c.save(last)
	return err
}

func (c *courier) begin(ctx context.Context) (err error) {
	if c.stored, err = events.LoadRecord[ledger](ctx, c.log, c.key()); err != nil {
		return err
	}
	l := &c.stored.Value
	if err = c.turn.Verify(ctx, l.Read); errors.Is(err, events.ErrUnknownPosition) {
		c.logger.Warn("the event log has lost pages that a webhook had passed, so it begins again and repeats events")
		*l = ledger{AddedAt: l.AddedAt, Replayed: l.Replayed}
		l.Read, err = c.log.Before(ctx, l.AddedAt.time())
		c.unsaved = true
	}
	c.queue = newQueue(l)
	c.results = make(chan result, maxPosts)
	return err
}

// work returns nil when the log is closing.
func (c *courier) work(ctx context.Context) error {
	ticks := time.NewTicker(tickInterval)
	defer ticks.Stop()
	err := c.tick(ctx)
	for err == nil {
		var extent events.Extent
		if extent, err = c.turn.Extent(); err != nil {
			break
		}
		var more bool
		if more, err = c.read(ctx, extent); err != nil {
			break
		}
		var due <-chan time.Time
		if wake := c.launch(ctx); more {
			due = time.After(0)
		} else if wake != 0 {
			due = time.After(time.Until(wake.time()))
		}
		select {
		case r := <-c.results:
			err = c.note(ctx, r)
		case <-ticks.C:
			err = c.tick(ctx)
		case <-due:
		case <-extent.Changed:
		case <-c.turn.Closing():
			return c.linger(ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

func (c *courier) linger(ctx context.Context) (err error) {
	for timeout := time.After(lingerTimeout); err == nil && c.queue.inFlight() > 0; {
		select {
		case r := <-c.results:
			err = c.note(ctx, r)
		case <-timeout:
			return nil
		}
	}
	return err
}

// read takes one page into each lane that has room, and reports whether it took any.
func (c *courier) read(ctx context.Context, extent events.Extent) (took bool, err error) {
	q := c.queue
	if q.hasRoom(fresh) && q.Read.Page < extent.Last {
		after, err := c.readPage(ctx, q.Read.Page+1, fresh)
		if err != nil {
			return false, err
		}
		q.Read = after
		took = true
	}
	if q.hasRoom(again) && !q.Again.isEmpty() {
		after, err := c.readPage(ctx, q.Again.First, again)
		if err != nil {
			return false, err
		}
		q.Again = q.Again.from(after.Page + 1)
		took = true
	}
	return took, nil
}

// readPage returns the position to go on from.
func (c *courier) readPage(ctx context.Context, number uint64, l lane) (events.Position, error) {
	c.unsaved = true
	page, after, err := c.turn.Page(ctx, number)
	if dropped, ok := errors.AsType[*events.DroppedError](err); ok {
		c.lost = true
		return dropped.Resume, nil
	}
	for i, event := range page {
		m := c.wanted(event)
		if m == nil {
			continue
		}
		it := &item{debt: debt{Page: number, Index: i, Since: stampOf(event.PublishedAt)}, lane: l, message: m}
		if l == again {
			it.Since = max(it.Since, c.queue.Again.Since)
			c.queue.Again.Refused = max(0, c.queue.Again.Refused-1)
		}
		c.queue.add(it)
	}
	return after, err
}

// launch starts the posts that are due, and returns when the next one is, or 0.
func (c *courier) launch(ctx context.Context) stamp {
	for {
		it, wake := c.queue.next(stampOf(time.Now()))
		if it == nil {
			return wake
		}
		at, m := it.place(), it.message
		c.posts.Go(func() {
			r := result{item: it, target: c.target.Load()}
			if m == nil {
				m, r.unread = c.reread(ctx, at)
			}
			if r.unread == nil {
				r.failure = r.target.post(ctx, m)
			}
			c.results <- r
		})
	}
}

func (c *courier) reread(ctx context.Context, at place) (*message, error) {
	page, _, err := c.turn.Page(ctx, at.Page)
	if err != nil {
		return nil, err
	}
	// Where the log has dropped the ledger's last page, a new log can pass for the old one, with others' events in these places.
	if at.Index >= len(page) || !c.isInAudience(page[at.Index]) {
		return nil, &events.DroppedError{}
	}
	return newMessage(page[at.Index]), nil
}

func (c *courier) note(ctx context.Context, r result) error {
	c.unsaved = true
	now := time.Now()
	switch _, dropped := errors.AsType[*events.DroppedError](r.unread); {
	case dropped:
		c.queue.forget(r.item)
		c.lost = true
	case r.unread != nil:
		return r.unread
	case r.failure == nil:
		c.delivered.Add(1)
		c.queue.delivered(r.item, stampOf(now))
	case ctx.Err() != nil: // the post was cut short here, and says nothing of the endpoint
		return ctx.Err()
	default:
		c.failed.Add(1)
		if r.target.digest != c.target.Load().digest {
			r.failure.retryAfter = 0 // the old URL does not speak for the new one
		}
		c.queue.failed(r.item, r.failure, stampOf(now))
		if now.Sub(c.complainedAt) >= complaintInterval {
			c.complainedAt = now
			c.logger.Warn("a webhook failed, and will be tried again", "error", r.failure.words)
		}
	}
	return nil
}

// tick takes in what has changed outside the courier, and stores the ledger.
func (c *courier) tick(ctx context.Context) error {
	q := c.queue
	extent, err := c.turn.Extent()
	if err != nil {
		return err
	}
	if q.dropBefore(extent.First) || c.lost {
		c.logger.Error("a webhook fell behind the limits of the event log, and has missed any events that the dropped pages held for it")
		c.lost = false
		c.unsaved = true
	}
	if digest := c.target.Load().digest; digest != q.Target {
		q.Target = digest
		q.hurry()
		c.unsaved = true
	}
	if err := c.takeReplay(ctx); err != nil {
		return err
	}
	if q.sweep(stampOf(time.Now())) {
		c.unsaved = true
	}
	return c.save(ctx)
}

func (c *courier) takeReplay(ctx context.Context) error {
	q := c.queue
	request, err := events.LoadRecord[replay](ctx, c.log, c.replayKey())
	if err != nil || request.Value.Serial == q.Replayed {
		return err
	}
	before, err := c.log.Before(ctx, request.Value.Since.time())
	if err != nil {
		return err
	}
	if before.Page < q.Read.Page {
		q.Again = q.Again.join(span{First: before.Page + 1, Last: q.Read.Page, Since: request.Value.AskedAt})
	}
	q.Replayed = request.Value.Serial
	q.hurry()
	c.unsaved = true
	c.logger.Info("a webhook's events are replayed", "since", request.Value.Since.time())
	return nil
}

func (c *courier) save(ctx context.Context) error {
	if !c.unsaved {
		return nil
	}
	if err := c.turn.Confirm(ctx); err != nil {
		return err
	}
	c.queue.settle()
	err := c.stored.Store(ctx)
	c.unsaved = err != nil
	return err
}
