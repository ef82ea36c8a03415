package events

import (
	"context"
	"errors"
)

// ErrEraEnded means that page numbers may have changed their meaning. A worker returns it, and gets a new turn.
var ErrEraEnded = errors.New("the event log may have lost pages")

// Worker is a reader that sets its own pace, because it is done with events in another order than the log's.
// It keeps its place in a Record. It runs until ctx ends, the log closes or it fails, and after a failure it is run again.
type Worker func(ctx context.Context, turn *Turn) error

// SetWorkers is SetReaders for workers.
func (l *Log) SetWorkers(workers map[string]Worker) {
	jobs := map[string]func(context.Context) error{}
	for name, work := range workers {
		jobs[workerJob(name)] = func(ctx context.Context) error {
			if err := work(ctx, &Turn{log: l, era: l.tail.look().era}); !errors.Is(err, ErrEraEnded) {
				return err
			}
			return nil
		}
	}
	l.setJobs(l.workers, jobs)
}

func workerJob(name string) string { return "worker." + name }

// Turn is one run of a worker. It lies within one era, so each number means one page throughout.
type Turn struct {
	log *Log
	era int
}

// Extent is the pages that the log has, as far as this member has heard.
type Extent struct {
	First, Last uint64
	// Changed is closed once Last has risen, or the era has ended.
	Changed <-chan struct{}
}

// Extent asks no server.
func (t *Turn) Extent() (Extent, error) {
	view := t.log.tail.look()
	if view.era != t.era {
		return Extent{}, ErrEraEnded
	}
	return Extent{First: view.first, Last: view.last, Changed: view.changed}, nil
}

// Closing is closed when the worker should store its record and return. It has closeTimeout for that.
func (t *Turn) Closing() <-chan struct{} { return t.log.stopping.Done() }

// Verify returns ErrUnknownPosition for a stored position whose history the log has lost.
func (t *Turn) Verify(ctx context.Context, at Position) error { return t.log.verify(ctx, at) }

// Confirm asks the server whether the era lasts. It comes before a position is stored.
func (t *Turn) Confirm(ctx context.Context) error {
	if err := t.log.refresh(ctx); err != nil {
		return err
	}
	_, err := t.Extent()
	return err
}

// Page returns the events of one page, always in the same order, and the position after it. It can return a *DroppedError.
func (t *Turn) Page(ctx context.Context, number uint64) ([]Event, Position, error) {
	p, err := t.log.page(ctx, number)
	if _, ended := t.Extent(); ended != nil {
		return nil, Position{}, ended
	}
	if err != nil {
		return nil, Position{}, err
	}
	events, _ := p.appendEvents(nil)
	return events, Position{Page: number, Stamp: p.Stamp}, nil
}

// Record is a value that is stored beside the cursors, as CBOR. It must stay well under 1 MiB.
type Record[V any] struct {
	Value V

	log     *Log
	name    string
	version uint64
}

// LoadRecord gives the zero Value if none is stored. A name is valid in a NATS subject.
func LoadRecord[V any](ctx context.Context, l *Log, name string) (_ *Record[V], err error) {
	r := &Record[V]{log: l, name: workerJob(name)}
	r.Value, r.version, err = loadRecord[V](ctx, l, r.name)
	return r, err
}

// Store returns ErrOvertaken if anyone else has stored the record since it was loaded.
func (r *Record[V]) Store(ctx context.Context) error {
	version, err := storeRecord(ctx, r.log, r.name, r.Value, r.version)
	if err == nil {
		r.version = version
	}
	return err
}

// EnsureRecord stores what first makes of the log's end, unless there is a record of that name.
func EnsureRecord[V any](ctx context.Context, l *Log, name string, first func(end Position) V) error {
	return l.awaitQuorum(ctx, func(ctx context.Context) error {
		end, err := l.End(ctx)
		if err != nil {
			return err
		}
		if _, err = storeRecord(ctx, l, workerJob(name), first(end), 0); errors.Is(err, ErrOvertaken) {
			return nil
		}
		return err
	})
}
