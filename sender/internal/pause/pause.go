// Package pause decides whether a sender may take and sign new work. Three things stop it: an operator,
// a store that has lost commits, and nonces in use that the store does not know.
//
// The last two have one reason: an id that the store has forgotten would be paid again. So only proof
// or an operator ends them, and an operator's word covers only the nonces that the status had named.
package pause

import (
	"fmt"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/count"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// maxPauses is how many pauses and resumes the sender's record keeps. Every commit carries them.
const maxPauses = 64

// Pause is one sender's brake.
type Pause struct {
	env     *env.Env
	book    *book.Book
	counts  *count.Counts
	unknown *Unknown

	// These are stored.
	paused   bool
	acts     []storage.Act
	rollback storage.Rollback
	reviews  uint64
}

// New goes on from the stored record.
func New(e *env.Env, b *book.Book, counts *count.Counts, unknown *Unknown, record storage.Sender) *Pause {
	return &Pause{env: e, book: b, counts: counts, unknown: unknown, paused: record.Paused, acts: record.Pauses, rollback: record.Rollback, reviews: record.Reviews}
}

// Save writes the pause into the record.
func (p *Pause) Save(record *storage.Sender) {
	record.Paused = p.paused
	record.Pauses = p.acts
	record.Rollback = p.rollback
	record.Reviews = p.reviews
}

// Memory says whether the store knows all that the key has done.
func (p *Pause) Memory() book.Memory {
	switch {
	case p.awaitsReview() || p.unknown.pauses():
		return book.InDoubt
	case !p.counts.Known():
		return book.Unread
	case p.unknown.Exist():
		return book.Inquiring
	}
	return book.Whole
}

// WasNeverSigned reports whether no store can have signed the operation, and its nonce seems free.
func (p *Pause) WasNeverSigned(s *slots.Slot) bool {
	suspect := max(p.rollback.KnownBelow, p.unknown.accepted.Pending, p.unknown.accepted.Given, p.counts.Free(), p.counts.View().Confirmed)
	return len(s.Attempts) == 0 && s.Taker == nil && p.Memory() == book.Whole && s.Nonce >= suspect
}

// TakesNewWork reports whether a nonce may be given, or signed for the first time.
func (p *Pause) TakesNewWork() bool { return !p.paused && !p.unknown.Exist() }

// MaySign lets unknown nonces stop only first signatures, and lets nothing stop what someone asked for.
func (p *Pause) MaySign(s *slots.Slot) bool {
	return p.TakesNewWork() || s.IsDeliberate() || (!p.paused && !s.IsUnsigned())
}

// MaySend reports whether the newest attempt is still wanted on the chain.
func (p *Pause) MaySend(s *slots.Slot) bool { return p.MaySign(s) && !s.AwaitsSuccessor() }

// awaitsReview reports whether the sender is paused because its store has lost commits.
func (p *Pause) awaitsReview() bool {
	return p.paused && !p.rollback.Epoch.IsZero() && !p.rollback.Resumed
}

// NamesUnknown reports whether the status tells an operator which nonces a resume would accept.
func (p *Pause) NamesUnknown() bool {
	return p.unknown.pauses() || (p.awaitsReview() && p.counts.Known())
}

// Set pauses or resumes. informed is what NamesUnknown was when the request came.
func (p *Pause) Set(paused bool, caller string, informed bool) *book.Refusal {
	accepts := !paused && p.unknown.Exist()
	if accepts && !informed {
		p.unknown.endInquiry()
		return book.Refusef(book.Conflict, "this is new since the request was made: %s", DescribeUnknown(p.unknown.nonces.From, p.unknown.nonces.Below))
	}
	act := storage.Act{Kind: storage.ActPause, Caller: caller, At: p.env.Stamp()}
	if !paused {
		act.Kind = storage.ActResume
		if accepts || p.awaitsReview() {
			p.reviews++
			p.book.DoubtWaiting()
		}
		p.rollback.Resumed = p.rollback.Resumed || p.awaitsReview()
		p.unknown.accept()
	}
	if paused != p.paused || accepts {
		kept := p.acts[max(0, len(p.acts)+1-maxPauses):]
		p.acts = append(slices.Clip(kept), act)
	}
	p.paused = paused
	p.env.NeedCommit()
	return nil
}

// NoteRun is for an operation that has run. If it got its nonce after the last resume, a higher count that was accepted then was wrong.
func (p *Pause) NoteRun(s *slots.Slot) {
	if !s.IsFiller() && len(p.acts) > 0 && s.NonceSince().After(p.acts[len(p.acts)-1].At) {
		p.unknown.lowerAccepted(s.Nonce + 1)
	}
}

// CheckNewID refuses a new id while the sender shows as paused.
func (p *Pause) CheckNewID() *book.Refusal {
	switch {
	case p.awaitsReview() || p.unknown.pauses():
		var shown msg.Status
		p.Describe(&shown)
		return book.Refusef(book.Paused, "the sender is paused, and takes no new id: %s", shown.BlockedDetail)
	case p.paused:
		return book.Refusef(book.Paused, "the sender is paused, and takes no new id until it is resumed")
	}
	return nil
}

// Describe fills in the status of a sender that shows as paused.
func (p *Pause) Describe(shown *msg.Status) {
	shown.Memory = p.Memory()
	shown.Reviews = p.reviews
	switch nonces := p.unknown.nonces; {
	case p.awaitsReview():
		p.describeRollback(shown)
	case p.unknown.pauses():
		shown.UnknownFrom = nonces.From
		shown.UnknownBelow = nonces.Below
		shown.BlockedDetail = DescribeUnknown(nonces.From, nonces.Below)
	case p.paused:
		shown.BlockedDetail = "nothing is signed or sent until the sender is resumed"
	default:
		return
	}
	if waiting := p.book.Waiting().Count; waiting > 0 && shown.Memory == book.InDoubt {
		shown.BlockedDetail += fmt.Sprintf(". Any of the %d waiting operations may be among them: cancel those first", waiting)
	}
	shown.Paused = true
	shown.Blocked = msg.BlockedByPause
	shown.BlockedSince = p.since()
}

// since is zero for a pause that has no time of its own: one for unknown nonces, or one from format 1.
func (p *Pause) since() time.Time {
	switch {
	case p.awaitsReview():
		return p.rollback.Epoch
	case p.paused && len(p.acts) > 0 && p.acts[len(p.acts)-1].Kind == storage.ActPause:
		return p.acts[len(p.acts)-1].At
	}
	return time.Time{}
}

func (p *Pause) describeRollback(shown *msg.Status) {
	nonces := p.unknown.nonces
	known, used := p.rollback.KnownBelow, max(p.counts.Free(), p.counts.View().Confirmed, nonces.Below)
	// An operation that the store knows may have lost its nonce to one that it has forgotten.
	if nonces.Below > 0 {
		known = min(known, nonces.From)
	}
	finding := "the chain shows no nonce that it does not know"
	if !p.counts.Known() {
		finding = "the chain has not been read yet"
	} else if used > known {
		shown.UnknownFrom = known
		shown.UnknownBelow = used
		finding = fmt.Sprintf("it does not know nonces %d to %d, which are used", known, used-1)
	}
	shown.BlockedDetail = "the store was restored or has lost commits, and " + finding + ". A retry of a forgotten id pays again, so check those before you resume"
}

// DescribeUnknown says why nonces pause a sender, and what to do.
func DescribeUnknown(from, below uint64) string {
	nonces := fmt.Sprintf("nonces %d to %d", from, below-1)
	if from+1 == below {
		nonces = fmt.Sprint("nonce ", from)
	}
	return "the chain shows " + nonces + " in use, which this store did not sign: the key has a history or another user, or the store was lost or put back. " +
		"An id that was paid there would pay again, so check those transactions, and then run `dispatcher resume`"
}
