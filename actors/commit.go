package actors

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

func (t *tenure) enqueue(a *senderActor, change storage.Change) {
	t.mu.Lock()
	t.queue = append(t.queue, pendingCommit{change, a})
	t.mu.Unlock()
	t.wakeWriter()
}

func (t *tenure) wakeWriter() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// proveIfOlder has the claim proved by a commit, unless one has done so within that time.
// The channel, if there is one, closes when that has succeeded.
func (t *tenure) proveIfOlder(age time.Duration) <-chan struct{} {
	if time.Since(*t.provedAt.Load()) < age {
		return nil
	}
	proved := make(chan struct{})
	t.mu.Lock()
	t.proofs = append(t.proofs, proved)
	t.mu.Unlock()
	t.wakeWriter()
	return proved
}

// confirm keeps a deposed owner from answering with what it knew longer ago than age.
func (t *tenure) confirm(age time.Duration) error {
	if proved := t.proveIfOlder(age); proved != nil {
		select {
		case <-proved:
		case <-t.ctx.Done():
		case <-time.After(stalledAfter):
			return ErrNoOwner
		}
	}
	if t.isOver() {
		return ErrNoOwner
	}
	return nil
}

func (t *tenure) commit(ctx context.Context, changes []storage.Change) error {
	began := time.Now()
	t.committingSince.Store(&began)
	err := t.claim.Commit(ctx, changes)
	switch meter := t.member.config.Meter; {
	case meter == nil:
	case err == nil && len(changes) > 0:
		meter.CountCommit(time.Since(began))
	case err != nil && !errors.Is(err, storage.ErrFenced) && !t.isOver():
		meter.CountFailedCommit()
	}
	if err != nil {
		return err
	}
	t.committingSince.Store(nil)
	t.provedAt.Store(&began)
	return t.member.witness.note(t.epoch, t.shard, t.claim.Commits())
}

func (t *tenure) commitQueued() error {
	t.mu.Lock()
	group, proofs := t.queue, t.proofs
	t.queue, t.proofs = make([]pendingCommit, 0, len(group)), nil
	t.mu.Unlock()
	if len(group)+len(proofs) == 0 {
		return nil
	}
	changes := make([]storage.Change, len(group))
	for i, pending := range group {
		changes[i] = pending.change
	}
	stored := slices.Clip(changes)
	for _, p := range t.purses {
		if change, needed := p.change(); needed {
			stored = append(stored, change)
		}
	}
	if err := storage.Patiently(t.ctx, commitPatience, func(ctx context.Context) error { return t.commit(ctx, stored) }); err != nil {
		return err
	}
	for _, proved := range proofs {
		close(proved)
	}
	t.member.report(changes)
	t.member.announceAttempts(changes)
	// The view comes first, so that the watcher knows a hash before it is broadcast.
	t.member.view.apply(changes)
	for _, pending := range group {
		pending.actor.send(committed{})
	}
	return nil
}
