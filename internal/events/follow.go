package events

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// saveInterval bounds what a reader gets twice after its member was killed.
	saveInterval = time.Second
	// idleSaveInterval is for a cursor that has passed only events which were not for its reader.
	idleSaveInterval = time.Minute
)

// Reader takes events from the log to somewhere else. One goroutine at a time calls it, but after a takeover
// another member's may still be at work. After an error it is prepared again, following a pause, and gets the same events.
type Reader interface {
	// Prepare comes before the reader's cursor is loaded, and so may call Rewind.
	Prepare(ctx context.Context) error
	// Wants reports whether the event is for this reader. That of a caller looks at the Audience.
	Wants(event Event) bool
	// Accept returns nil once the events, which are in order, need never come again.
	Accept(ctx context.Context, events []Event) error
}

func readerJob(name string) string { return "reader." + name }

// SetReaders starts the readers that are new, and stops those that are left out. Those keep their cursors.
// A name is the same on every member, and is valid in a NATS subject. A name that is running keeps its Reader.
func (l *Log) SetReaders(readers map[string]Reader) {
	jobs := map[string]func(context.Context) error{}
	var streams []*Stream
	for name, reader := range readers {
		passed := new(atomic.Pointer[Position])
		if stream, ok := reader.(*Stream); ok {
			streams = append(streams, stream)
			passed = &stream.passed
		}
		jobs[readerJob(name)] = func(ctx context.Context) error {
			f := &follower{log: l, job: readerJob(name), reader: reader, passed: passed}
			return f.run(ctx)
		}
	}
	l.streams.Store(&streams)
	l.setJobs(l.readers, jobs)
}

// setJobs makes those that are running the same as those that are wanted.
func (l *Log) setJobs(running map[string]context.CancelFunc, wanted map[string]func(context.Context) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for job, stop := range running {
		if wanted[job] == nil {
			stop()
			delete(running, job)
		}
	}
	for job, work := range wanted {
		if running[job] != nil {
			continue
		}
		ctx, stop := context.WithCancel(l.life)
		running[job] = stop
		l.running.Go(func() { l.perform(ctx, job, work) })
	}
}

// follower moves one reader along the log, within one era. It ends at the first failure, and the next begins at the stored cursor.
type follower struct {
	log    *Log
	job    string
	reader Reader
	era    int
	cursor cursor
	// passed shows other goroutines how far the cursor has come, while this follower runs.
	passed *atomic.Pointer[Position]
	// version is that of the stored cursor.
	version uint64
	// saveAt is when the cursor is due to be stored, and is zero while the stored one is up to date.
	saveAt time.Time
}

// run returns nil when the era has ended, or the log is closing and has no more.
func (f *follower) run(ctx context.Context) error {
	if err := f.begin(ctx); err != nil {
		return err
	}
	defer f.passed.Store(nil)
	err := f.follow(ctx)
	// The cursor is worth a short wait even after ctx has ended: it saves the next follower from repeating events.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = f.save(last)
	return err
}

func (f *follower) begin(ctx context.Context) (err error) {
	f.era = f.log.tail.look().era
	if err := f.reader.Prepare(ctx); err != nil {
		return err
	}
	if f.cursor, f.version, err = loadRecord[cursor](ctx, f.log, f.job); err != nil {
		return err
	}
	if err = f.log.verify(ctx, f.cursor.Accepted); errors.Is(err, ErrUnknownPosition) {
		f.log.config.Logger.Warn("the event log has lost pages that a reader had passed, so the reader begins again and repeats events", "job", f.job)
		f.cursor = cursor{}
		f.saveWithin(0)
		return nil
	}
	return err
}

func (f *follower) follow(ctx context.Context) error {
	for {
		f.passed.Store(new(f.cursor.Accepted))
		closing := f.log.isClosing() // read first, so that view has every page that was written before the stop
		view := f.log.tail.look()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case view.era != f.era:
			return nil
		case !f.saveAt.IsZero() && !time.Now().Before(f.saveAt):
			if err := f.save(ctx); err != nil {
				return err
			}
		case f.cursor.Accepted.Page < view.last:
			if err := f.advance(ctx); err != nil {
				return err
			}
		case closing:
			return nil
		default:
			f.wait(ctx, view)
		}
	}
}

func (f *follower) wait(ctx context.Context, view tailView) {
	var due <-chan time.Time
	if !f.saveAt.IsZero() {
		due = time.After(time.Until(f.saveAt))
	}
	select {
	case <-view.changed:
	case <-due:
	case <-f.log.stopping.Done():
	case <-ctx.Done():
	}
}

// advance gives the reader what is for it in the next pages.
func (f *follower) advance(ctx context.Context) error {
	events, next, err := f.log.read(ctx, f.cursor.Accepted)
	if dropped, ok := errors.AsType[*DroppedError](err); ok {
		f.log.config.Logger.Error("a reader fell behind the limits of the event log, and has missed any events that the dropped pages held for it",
			"job", f.job, "pages", dropped.Resume.Page-f.cursor.Accepted.Page, "retention", f.log.config.Retention)
		return f.moveTo(dropped.Resume, 0)
	}
	if err != nil || f.log.tail.look().era != f.era {
		return err
	}
	wanted := events[:0]
	for _, event := range events {
		if f.reader.Wants(event) {
			wanted = append(wanted, event)
		}
	}
	if len(wanted) == 0 {
		return f.moveTo(next, idleSaveInterval)
	}
	if err := f.reader.Accept(ctx, wanted); err != nil {
		return err
	}
	return f.moveTo(next, saveInterval)
}

// moveTo asserts that the cursor moves forward. An error costs only this follower, where a panic would end the process.
func (f *follower) moveTo(next Position, saveWithin time.Duration) error {
	if next.Page <= f.cursor.Accepted.Page {
		return fmt.Errorf("a cursor must move forward, not from page %d to %d", f.cursor.Accepted.Page, next.Page)
	}
	f.cursor.Accepted = next
	f.saveWithin(saveWithin)
	return nil
}

func (f *follower) saveWithin(wait time.Duration) {
	if at := time.Now().Add(wait); f.saveAt.IsZero() || at.Before(f.saveAt) {
		f.saveAt = at
	}
}

// save first makes sure of the era, since the cursor may have passed pages of a new log that took the old one's numbers.
func (f *follower) save(ctx context.Context) (err error) {
	if f.saveAt.IsZero() {
		return nil
	}
	if err := f.log.refresh(ctx); err != nil || f.log.tail.look().era != f.era {
		return err
	}
	version, err := storeRecord(ctx, f.log, f.job, f.cursor, f.version)
	if err != nil {
		return err
	}
	f.version = version
	f.saveAt = time.Time{}
	return nil
}
