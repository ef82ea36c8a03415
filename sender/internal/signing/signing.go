// Package signing turns operations into attempts: it asks the signer for drafts, and takes the signatures that are still wanted.
//
// Much can happen while a draft is away, so each is checked again when it returns. The laws:
//   - An attempt has its operation's intent and gas, or is a no-op once that is cancelled.
//   - No attempt offers more than the slot's ceiling.
package signing

import (
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/account"
	"github.com/dispatcher/dispatcher/sender/internal/count"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/fees"
	"github.com/dispatcher/dispatcher/sender/internal/gas"
	"github.com/dispatcher/dispatcher/sender/internal/lookup"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/pause"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// maxDrafts is the most that one effect carries.
const maxDrafts = 256

// Delivery is what signing needs to know of sending.
type Delivery interface {
	// SignEnd is the first nonce that is not signed yet, unless someone waits for it.
	SignEnd() uint64
	// NextFees prices the slot's next attempt, and reports whether there is a use for one.
	NextFees(s *slots.Slot) (storage.Fees, bool)
	// Attempted is for a slot that has a new attempt.
	Attempted(s *slots.Slot)
}

// Rooms are the parts of a sender that signing works with.
type Rooms struct {
	Env     *env.Env
	Slots   *slots.Table
	Counts  *count.Counts
	Account *account.Reader
	Pause   *pause.Pause
	Lookups *lookup.Finder
	Gas     *gas.Estimator
}

// Signer is one sender's signing.
type Signer struct {
	in      Rooms
	signing book.Gate
	fault   string
}

// New returns a signer that has asked for nothing.
func New(in Rooms) *Signer { return &Signer{in: in} }

// Fault is why the last drafts were not all signed, if they were not.
func (g *Signer) Fault() string { return g.fault }

// IsSigning reports whether drafts are away, and can be expected back.
func (g *Signer) IsSigning() bool { return g.fault == "" && !g.signing.IsOpen(g.in.Env.Now()) }

// Plan asks for the attempts that are due: first ones within the window, and those in the table's ToSign.
func (g *Signer) Plan(d Delivery) {
	e, table := g.in.Env, g.in.Slots
	if !e.Config.HoldsKey || !g.in.Counts.Known() || !g.signing.IsOpen(e.Now()) {
		return
	}
	// Within the window, wait for a provider, so that the price and the count are current.
	end, current := uint64(0), e.Head.Up && !g.in.Counts.ReadAt().Before(e.UpAt) && !g.in.Account.IsUnchecked()
	if current && g.in.Pause.TakesNewWork() {
		end = d.SignEnd()
	}
	stale := 0
	for s := range table.Unsigned.All {
		if s.Nonce >= end || len(e.Out.Sign) == maxDrafts || stale == gas.MaxEstimates {
			break
		}
		// Those behind one that waits for its estimate wait too, so that they leave in order.
		if g.in.Gas.AwaitsEstimate(s) || stale > 0 {
			stale++
		} else {
			g.addDraft(d, s)
		}
	}
	var unwanted []*slots.Slot
	for s := range table.ToSign.All {
		if len(e.Out.Sign) == maxDrafts {
			break
		}
		// A replacement's first attempt is new work too.
		isEarly := !current && s.Cancellation == nil && s.IsUnsigned()
		if s.State == storage.Sent && !s.IsDeliberate() && (isEarly || g.in.Gas.AwaitsEstimate(s)) {
			continue
		}
		if (s.State == storage.Sent || s.Nonce >= end) && (!g.in.Pause.MaySign(s) || !g.addDraft(d, s)) {
			unwanted = append(unwanted, s)
		}
	}
	for _, s := range unwanted {
		table.ToSign.Remove(s)
	}
	if len(e.Out.Sign) > 0 {
		g.signing.Start(e.Now())
	}
}

// addDraft asks for the slot's next attempt, and reports false if there is to be none.
func (g *Signer) addDraft(d Delivery, s *slots.Slot) bool {
	e := g.in.Env
	draft := msg.Draft{Nonce: s.Nonce, ID: s.ID, Index: len(s.Attempts), Kind: storage.Original, Intent: s.Intent, Gas: s.Gas}
	if s.State == storage.Sent && s.Newest().For == "" {
		draft.Kind = storage.Bump
	}
	if s.Cancellation != nil {
		if g.in.Account.NoOpGas() == 0 {
			g.in.Account.AskNoOpGas()
			return true
		}
		draft.Kind = storage.Cancel
		draft.Intent = slots.NoOp(e.Config.Key.Address)
		draft.Gas = g.in.Account.NoOpGas()
		draft.Gas = g.in.Slots.DistinctGas(s, draft.Intent, draft.Gas)
	}
	offer, wanted := d.NextFees(s)
	if wanted {
		draft.Fees = offer
		e.Out.Sign = append(e.Out.Sign, draft)
	}
	return wanted
}

// Signed stores the signatures that are still wanted.
func (g *Signer) Signed(d Delivery, signed msg.Signed) {
	e, table := g.in.Env, g.in.Slots
	g.signing.Finish(e.Now(), signed.Fault != "")
	g.fault = signed.Fault
	for _, signature := range signed.Signatures {
		draft := signature.Draft
		switch s := table.At(draft.Nonce); {
		case s == nil || !g.stillWants(s, draft):
		case table.WithHash(signature.Hash) != nil:
			table.ToSign.Remove(s)
		default:
			g.AddAttempt(d, s, storage.Attempt{Hash: signature.Hash, Kind: draft.Kind, CreatedAt: e.Stamp(), Fees: draft.Fees, Raw: signature.Raw, Gas: draft.Gas})
		}
	}
}

// stillWants checks a draft against what has happened while it was being signed.
func (g *Signer) stillWants(s *slots.Slot, draft msg.Draft) bool {
	isNoOp := draft.Kind == storage.Cancel
	return s.ID == draft.ID && s.IsOpen() && !s.Executed && len(s.Attempts) == draft.Index && g.in.Pause.MaySign(s) &&
		isNoOp == (s.Cancellation != nil) && (isNoOp || draft.Gas == s.Gas) && draft.Fees.Cap.Cmp(fees.Ceiling(&g.in.Env.Config, s.Entry)) <= 0
}

// AddAttempt gives an operation an attempt, and has every room forget what it knew of the one before.
func (g *Signer) AddAttempt(d Delivery, s *slots.Slot, attempt storage.Attempt) {
	g.in.Slots.AddAttempt(s, attempt)
	// A store that went back can sign again the very transaction that it took for another's.
	if s.Taker != nil && s.Taker.Hash == attempt.Hash {
		g.in.Lookups.SetTaker(s, nil)
	}
	g.in.Gas.Attempted(s)
	d.Attempted(s)
}
