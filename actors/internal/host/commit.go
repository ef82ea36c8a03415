package host

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

const (
	// commitPatience is how long the store may be silent during a commit.
	commitPatience = 15 * time.Second
	// stalledAfter is how long a commit may take before the shard turns requests away.
	stalledAfter = 2 * time.Second
)

type pendingChange struct {
	change storage.Change
	actor  interface{ noteCommitted() }
}

func (o *Ownership) enqueue(pending pendingChange) {
	o.mu.Lock()
	o.queue = append(o.queue, pending)
	o.mu.Unlock()
	o.wakeWriter()
}

func (o *Ownership) wakeWriter() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *Ownership) isStalled() bool {
	began := o.committingSince.Load()
	return began != nil && time.Since(*began) > stalledAfter
}

// proveIfOlder has the claim proved by a commit, unless one has done so within that time.
// The channel, if there is one, closes when that has succeeded.
func (o *Ownership) proveIfOlder(age time.Duration) <-chan struct{} {
	if time.Since(*o.provedAt.Load()) < age {
		return nil
	}
	proved := make(chan struct{})
	o.mu.Lock()
	o.proofs = append(o.proofs, proved)
	o.mu.Unlock()
	o.wakeWriter()
	return proved
}

// Confirm returns ErrNoOwner unless a commit that began within that age has shown the claim to stand. It keeps
// a deposed owner from answering out of its memory. With 0 it waits for a new commit, which also stores ExtraChanges.
func (o *Ownership) Confirm(age time.Duration) error {
	if proved := o.proveIfOlder(age); proved != nil {
		select {
		case <-proved:
		case <-o.ctx.Done():
		case <-time.After(stalledAfter):
			return ErrNoOwner
		}
	}
	if o.IsOver() {
		return ErrNoOwner
	}
	return nil
}

func (o *Ownership) commit(ctx context.Context, changes []storage.Change) error {
	began := time.Now()
	o.committingSince.Store(&began)
	err := o.claim.Commit(ctx, changes)
	switch meter := o.host.config.Meter; {
	case meter == nil:
	case err == nil && len(changes) > 0:
		meter.CountCommit(time.Since(began))
	case err != nil && !errors.Is(err, storage.ErrFenced) && !o.IsOver():
		meter.CountFailedCommit()
	}
	if err != nil {
		return err
	}
	o.committingSince.Store(nil)
	o.provedAt.Store(&began)
	return o.noteCommits()
}

func (o *Ownership) noteCommits() error {
	return o.host.cluster.NoteCommits(o.epoch, o.shard, o.claim.Commits())
}

// commitQueued is the group commit: all that has come in during the last one is stored together.
func (o *Ownership) commitQueued() error {
	o.mu.Lock()
	group := o.queue
	proofs := o.proofs
	o.queue = o.spare
	o.spare = nil
	o.proofs = nil
	o.mu.Unlock()
	if len(group)+len(proofs) == 0 {
		return nil
	}
	changes := make([]storage.Change, len(group))
	for i, pending := range group {
		changes[i] = pending.change
	}
	stored := append(slices.Clip(changes), o.contents.ExtraChanges()...)
	if err := storage.Patiently(o.ctx, commitPatience, func(ctx context.Context) error { return o.commit(ctx, stored) }); err != nil {
		return err
	}
	for _, proved := range proofs {
		close(proved)
	}
	o.contents.Committed(changes)
	for _, pending := range group {
		pending.actor.noteCommitted()
	}
	clear(group)
	o.spare = group[:0]
	return nil
}
