// Package gaps fills nonces that were skipped for an outsider who never used them, since they hold up all later ones.
//
// A filler is an operation of our own that is cancelled from the start, and so only ever a no-op.
// None is made unasked during a pause, and none outbids an outsider's transaction unasked.
package gaps

import (
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/account"
	"github.com/dispatcher/dispatcher/sender/internal/count"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/pause"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// maxFilledGap is the widest gap that is filled unasked. A wider one more likely comes from a wrong count.
const maxFilledGap = 16

// plain is the lowest run of skipped nonces that the node does not count.
type plain struct {
	// end is the nonce of the slot behind it, or 0 when there is none.
	end   uint64
	since time.Time
}

// counted is a nonce before ours that the node counts as pending, and that no block takes.
//
// Most nodes count it because an outsider's transaction has it, which we must not replace unasked.
// Besu also counts over a gap. No method tells the two apart on every node, so a filler is
// offered at a price that could replace nothing: a probe. If the pool takes that, the gap is real.
type counted struct {
	// nonce has been the chain's next since that time and that block.
	nonce, sinceBlock uint64
	since             time.Time
	// realBelow is set once a probe has shown that this node counts over gaps: nonces below it are tried at once.
	realBelow uint64
}

type note struct {
	// isReal is set for a filler whose nonce is known to be nobody else's.
	isReal bool
}

// Filler is one sender's gaps.
type Filler struct {
	env     *env.Env
	slots   *slots.Table
	counts  *count.Counts
	account *account.Reader
	pause   *pause.Pause
	notes   slots.Notes[note]
	plain   plain
	counted counted
}

// New returns a filler that has seen no gap.
func New(e *env.Env, table *slots.Table, counts *count.Counts, reader *account.Reader, brake *pause.Pause) *Filler {
	return &Filler{env: e, slots: table, counts: counts, account: reader, pause: brake, notes: slots.NewNotes[note](table)}
}

// Add makes a filler. The caller, if there is one, is whose budget pays for the no-op.
func (f *Filler) Add(nonce uint64, why storage.Cancellation, caller string) *slots.Slot {
	f.counts.Fill(nonce)
	return f.slots.Insert(book.NewLive(&storage.Entry{
		Operation: storage.Operation{
			Revision: 1, ID: fmt.Sprint(book.FillerPrefix, nonce), Caller: caller, Intent: slots.NoOp(f.env.Config.Key.Address), Cancellation: &why,
		},
		Slot: storage.Slot{Nonce: nonce, State: storage.Reserved, CreatedAt: f.env.Stamp()},
	}))
}

// Watch runs after each read.
func (f *Filler) Watch() {
	f.watchPlain()
	f.watchCounted()
}

// watchPlain fills one nonce at a time, because an outsider's transaction
// behind the gap shows in the pending count only once the gap before it is closed.
func (f *Filler) watchPlain() {
	free := f.counts.Free()
	behind := f.slots.Open.From(free)
	isDue := func() bool {
		return f.env.Since(f.plain.since) >= f.env.Config.GapFillAfter && behind.Nonce-free <= maxFilledGap
	}
	switch {
	case behind == nil || (behind.Nonce == free && !behind.IsFiller()):
		f.plain = plain{}
	case behind.Nonce == free:
	case behind.Nonce != f.plain.end:
		f.plain = plain{behind.Nonce, f.env.Now()}
	case isDue() && f.pause.TakesNewWork() && f.slots.At(free) == nil:
		s := f.Add(free, storage.Cancellation{Reason: storage.CancelGap, Detail: "the nonce was skipped, and nobody used it"}, "")
		f.notes.Of(s).isReal = true
	}
	if f.plain.end > 0 && isDue() {
		f.account.ReadSoon()
	}
}

func (f *Filler) watchCounted() {
	e, gap, used := f.env, &f.counted, f.counts.Chain()
	next := used
	for f.slots.At(next) != nil && f.IsReal(f.slots.At(next)) {
		next++
	}
	behind := f.slots.Open.From(next)
	if behind == nil || behind.Nonce == next || next >= f.counts.View().Pending || !e.Traits.Pools {
		gap.since = time.Time{}
		return
	}
	if gap.since.IsZero() || gap.nonce != used {
		gap.nonce = used
		gap.sinceBlock = e.Head.Number
		gap.since = e.Now()
	}
	overdue := next == used && e.Since(gap.since) >= e.Config.GapFillAfter && e.Head.Number > gap.sinceBlock
	// Of a gap that is too wide to fill, one nonce is tried, so that the status can say what it is.
	due := overdue && next >= gap.realBelow
	if behind.Nonce-next <= maxFilledGap {
		due = overdue || next < gap.realBelow
	}
	if due && f.pause.TakesNewWork() && f.slots.At(next) == nil {
		f.Add(next, storage.Cancellation{Reason: storage.CancelGap, Detail: "the nonce was skipped, and no block took a transaction for it"}, "")
	}
}

// IsReal reports whether the slot is a filler whose nonce is known to be nobody else's.
func (f *Filler) IsReal(s *slots.Slot) bool { return s.IsFiller() && f.notes.Of(s).isReal }

// IsProbe reports whether the slot is a filler that must not outbid whatever has its nonce.
func (f *Filler) IsProbe(s *slots.Slot) bool {
	return s.IsFiller() && !f.IsReal(s) && !s.IsDeliberate() && s.Nonce < f.counts.View().Pending && f.env.Traits.Pools
}

// Pooled is for a slot whose attempt was found in the node's pool.
func (f *Filler) Pooled(s *slots.Slot) {
	if !f.IsProbe(s) {
		return
	}
	f.notes.Of(s).isReal = true
	// The nonce just before ours is most likely the stray transaction that the node counted from.
	if behind := f.slots.Open.From(s.Nonce + 1); behind != nil {
		f.counted.realBelow = behind.Nonce - 1
	}
	f.watchCounted()
}

// WhyEarlierNonceIsMissing goes by a read made well after the slot was made, since counts lag.
func (f *Filler) WhyEarlierNonceIsMissing(s *slots.Slot) (msg.Reason, string) {
	e, view, used, readAt := f.env, f.counts.View(), f.counts.Chain(), f.counts.ReadAt()
	switch lag := e.Config.RebroadcastAfter / 2; {
	case readAt.Sub(s.NonceSince()) < lag:
		return "", ""
	case !e.Traits.CountLags && view.Latest < view.Mark && readAt.Sub(f.counts.MarkedAt()) >= lag:
		return msg.BlockedByNonceGap, fmt.Sprintf("the provider counts nonce %d as unused, though it was final: it lags, or the chain was rolled back", view.Latest)
	case s.Nonce <= used:
		return "", ""
	case view.Pending >= s.Nonce && f.slots.At(used) == nil && e.Traits.Pools && e.Config.HoldsKey:
		return f.whyCountedNonceIsOpen(used, s.Nonce)
	case view.Pending >= s.Nonce:
		return SentElsewhere(used)
	case e.Config.HoldsKey:
		return unusedNonces(f.counts.Free(), s.Nonce)
	}
	return unusedNonces(f.counts.Free(), f.counts.Free()+1)
}

func (f *Filler) whyCountedNonceIsOpen(used, ours uint64) (msg.Reason, string) {
	if used < f.counted.realBelow {
		return unusedNonces(used, ours)
	}
	return msg.BlockedByForeignPending, fmt.Sprintf("the node counts nonce %d as pending, and we did not send it: it was sent elsewhere, or it is a gap that the node counts over, which shows within %s",
		used, f.env.Config.GapFillAfter)
}

func unusedNonces(first, end uint64) (msg.Reason, string) {
	if end-first > maxFilledGap {
		return msg.BlockedByNonceGap, fmt.Sprintf("nonces %d to %d are unused, and more than %d are not filled unasked: cancel them by nonce", first, end-1, maxFilledGap)
	}
	return msg.BlockedByNonceGap, fmt.Sprintf("nonce %d is unused, and no transaction is known for it", first)
}

// SentElsewhere is the reason for a nonce that an outsider's pending transaction has.
func SentElsewhere(nonce uint64) (msg.Reason, string) {
	return msg.BlockedByForeignPending, fmt.Sprintf("nonce %d is held by a pending transaction that was sent elsewhere", nonce)
}
