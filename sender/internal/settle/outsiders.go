package settle

import (
	"slices"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// A store that was put back, or a second node, gives an id another nonce than the one under which it was paid.
// So losing its nonce to another intent proves that an operation is unpaid only if no other outsider's transaction may be it.

// patientTraces is how many traces wait for a taker's receipt, and for what took other nonces, since those tell whether it has paid.
const patientTraces = 3

// TakerFound takes what was found to have used nonces.
func (t *Settler) TakerFound(traced msg.TakerFound) {
	t.Include(traced.Inclusions)
	t.in.Unknown.Explain(traced.Uses)
	for _, use := range traced.Uses {
		if t.victimOf(use) != nil && !t.in.Env.Config.SharedKey {
			t.outsiders[use.Nonce] = book.DigestOf("", use.Intent)
		}
	}
	for _, use := range traced.Uses {
		switch s := t.victimOf(use); {
		case s == nil:
		case t.in.Unknown.MayBeForgottenAttempt(s, use):
			t.adopt(s, use, traced.Inclusions)
		default:
			t.noteTaker(s, use, traced.Inclusions)
		}
	}
}

// ForgetOutsiders is for ticks. An outsider matters only to the operations that were open with it.
func (t *Settler) ForgetOutsiders() {
	if t.in.Slots.Open.Len() == 0 {
		clear(t.outsiders)
	}
}

// victimOf returns the open operation whose nonce the use has taken, or nil.
func (t *Settler) victimOf(use msg.Use) *slots.Slot {
	if s := t.in.Slots.At(use.Nonce); s != nil && s.IsOperation() && s.IsOpen() && s.Attempt(use.Taker.Hash) == nil {
		return s
	}
	return nil
}

func (t *Settler) noteTaker(s *slots.Slot, use msg.Use, inclusions []msg.Inclusion) {
	t.in.Unknown.NoteOutsider(s, use)
	line := append(t.in.Slots.Rivals(s), s.Live)
	takers := make([]*storage.Taker, len(line))
	for i, op := range line {
		var unclear bool
		if takers[i], unclear = t.judgeTaker(op, use, inclusions); unclear && t.in.Lookups.Traces(s) < patientTraces {
			return
		}
	}
	for i, rival := range line[:len(line)-1] {
		// One transaction pays one operation: the last of the line that has its intent.
		if slices.ContainsFunc(takers[i+1:], func(later *storage.Taker) bool { return later.SameIntent }) {
			takers[i].SameIntent = false
			takers[i].Outcome = ""
		}
		t.in.Book.EditSlot(rival, func(slot *storage.Slot) { slot.Taker = takers[i] })
	}
	t.in.Lookups.SetTaker(s, takers[len(line)-1])
	if use.Final {
		t.displace(s)
	}
}

// judgeTaker says what a use means for one operation at its nonce. It is unclear while another trace could tell more.
func (t *Settler) judgeTaker(op *book.Live, use msg.Use, inclusions []msg.Inclusion) (_ *storage.Taker, unclear bool) {
	taker := use.Taker
	taker.SameIntent = !taker.Authorization && op.Intent.DifferingField(use.Intent) == ""
	i := slices.IndexFunc(inclusions, func(found msg.Inclusion) bool {
		return found.Receipt.Hash == taker.Hash && found.Receipt.BlockHash == taker.BlockHash
	})
	if taker.SameIntent && i >= 0 {
		taker.Outcome = op.Intent.OutcomeOf(inclusions[i].Receipt)
	}
	elsewhere, untraced := t.mayBePaidElsewhere(op)
	neverSigned := op.Cancellation != nil && op.Cancellation.Reason == storage.CancelUnsigned
	// The verdict on one that was cancelled unsigned is out, and only a taker with its intent can overturn that.
	taker.Doubted = (elsewhere || untraced) && (taker.SameIntent || !neverSigned)
	return &taker, (taker.SameIntent && i < 0) || (!taker.SameIntent && !elsewhere && untraced)
}

// mayBePaidElsewhere reports whether an outsider at another nonce has the operation's intent, or cannot be looked at,
// and whether one has yet to be traced.
func (t *Settler) mayBePaidElsewhere(op *book.Live) (elsewhere, untraced bool) {
	if t.in.Env.Config.SharedKey || t.in.Slots.At(op.Nonce).IsFiller() {
		return false, false
	}
	own := book.DigestOf("", op.Intent)
	for nonce, digest := range t.outsiders {
		// One that has the intent of the operation at its own nonce has paid that one.
		if other := t.in.Slots.At(nonce); nonce != op.Nonce && digest == own && (other == nil || other.DifferingField(op.Intent) != "") {
			return true, false
		}
	}
	if view := t.in.Counts.View(); max(view.Pending, view.Mark, t.in.Unknown.Below()) > view.Given {
		return true, false
	}
	for _, other := range t.in.Slots.Open.Below(t.in.Delivery.WindowEnd()) {
		_, traced := t.outsiders[other.Nonce]
		isTaken := t.in.Lookups.IsUnexplained(other) || t.in.Delivery.FacesOutsider(other) || (len(other.Attempts) == 0 && other.Nonce < t.in.Counts.Free())
		untraced = untraced || (isTaken && !traced && other.Taker == nil)
	}
	return false, untraced
}

// adopt takes a use that the store may have forgotten as an attempt, since "displaced" would invite a second payment.
// Its signed bytes are gone, so it waits for a final receipt.
func (t *Settler) adopt(s *slots.Slot, use msg.Use, inclusions []msg.Inclusion) {
	i := slices.IndexFunc(inclusions, func(found msg.Inclusion) bool { return found.Final && found.Receipt.Hash == use.Taker.Hash })
	if i < 0 {
		return
	}
	inclusion := inclusions[i]
	attempt := storage.Attempt{Hash: use.Taker.Hash, Kind: storage.Original, CreatedAt: t.in.Env.Stamp(), Fees: storage.Fees{Cap: inclusion.Receipt.EffectiveGasPrice}}
	if s.IsFiller() {
		attempt.Kind = storage.Cancel
	} else if len(s.Own().Attempts) > 0 {
		attempt.Kind = storage.Bump
	}
	t.in.Signer.AddAttempt(t.in.Delivery, s, attempt)
	inclusion.Replayed = true // the attempt has no bytes to be sent meanwhile
	t.include(s, inclusion)
}
