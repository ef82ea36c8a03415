// Package envelope delivers transactions to Hedera, each inside an envelope that a payer pays for.
//
// Hedera has no mempool. Nonces go to one node in order, each after the one before was admitted, without
// waiting for consensus: that is a run. One that fails to use its nonce dooms those behind it, which breaks the run.
// The laws:
//   - An envelope is stored before it is sent, and a response counts only for the envelope that it names.
//   - A broken run sends nothing until what is in flight has ended and a consensus node has told the true nonce.
//   - A consensus node's count outranks the mirror's, unless it denies what a receipt has shown.
//   - Nothing is sent that is known to fail, since each envelope costs the payer.
package envelope

import (
	"time"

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
	"github.com/dispatcher/dispatcher/sender/internal/wallet"
	"github.com/dispatcher/dispatcher/storage"
)

// admissionPatience is how long a wallet waits for its turn at a node before it gets its hash.
const admissionPatience = time.Second

// Rooms are the parts of a sender that this delivery works with.
type Rooms struct {
	Env     *env.Env
	Slots   *slots.Table
	Counts  *count.Counts
	Account *account.Reader
	Pause   *pause.Pause
	Lookups *lookup.Finder
	Gas     *gas.Estimator
	Wallets *wallet.Pool
}

// note is how a slot's envelopes have fared.
type note struct {
	// admittedAt is set while an envelope is in flight: a node has admitted it, and consensus has not answered for it.
	admittedAt time.Time
	// mayRunUntil is when the last envelope that seemed lost expires.
	mayRunUntil time.Time
	// failure is why the last envelope did not use the nonce. failures counts those that were not another's fault.
	failure  msg.Response
	failures int
}

// Delivery sends one sender's attempts.
type Delivery struct {
	in    Rooms
	notes slots.Notes[note]
	run   *run
}

// New returns a delivery that has sent nothing.
func New(in Rooms) *Delivery {
	notes := slots.NewNotes[note](in.Slots)
	return &Delivery{in: in, notes: notes, run: &run{in: in, notes: notes}}
}

// Traits are Hedera's.
func (*Delivery) Traits() env.Traits {
	return env.Traits{CountLags: true, NoReorgs: true, NoAuthorizations: true, SteadyPrice: true, KeepsGas: true}
}

// WindowEnd is the first nonce that has to wait for earlier ones to run.
func (d *Delivery) WindowEnd() uint64 { return d.run.windowEnd() }

// SignEnd is the window's end, since the price does not change while an attempt waits.
func (d *Delivery) SignEnd() uint64 { return d.run.windowEnd() }

// Plan wraps, sends and asks about envelopes.
func (d *Delivery) Plan() {
	if d.in.Counts.Known() {
		d.run.plan()
	}
}

// Answer takes the answer to one of this delivery's effects.
func (d *Delivery) Answer(event book.Event) {
	switch event := event.(type) {
	case msg.Wrapped:
		d.run.wrapped(event)
	case msg.Broadcasted:
		d.run.broadcasted(event.Responses)
	case msg.ConsensusAnswered:
		d.run.followed(event.Responses)
	}
}

// HeadChanged reads the mirror's count while it is behind consensus, since that tells when to ask for receipts.
func (d *Delivery) HeadChanged(previous msg.Head) {
	s := d.in.Slots.Open.First()
	if d.in.Env.Head.Number > previous.Number && s != nil && s.IsOperation() && s.Nonce < d.in.Counts.View().Mark && !d.in.Lookups.IsUnexplained(s) {
		d.in.Account.ReadSoon()
	}
}

// Tick queues the attempts that are due to be signed again.
func (d *Delivery) Tick() {
	e, end := d.in.Env, d.run.windowEnd()
	for s := range d.in.Slots.Open.All {
		if s.Nonce >= end {
			break
		}
		d.QueueSuccessor(s)
		if s.State != storage.Sent || !s.IsOperation() || !e.Config.HoldsKey || !e.Head.Up || s.Taker != nil {
			continue
		}
		if (d.in.Gas.NoOpLacksGas(s) && !d.run.isInFlight(s)) || d.MayReprice(s) {
			d.in.Slots.ToSign.Add(s)
		}
	}
}

// QueueSuccessor lets an envelope in flight end first.
func (d *Delivery) QueueSuccessor(s *slots.Slot) { d.run.queueSuccessor(s) }

// Attempted is for a slot that has a new attempt.
func (d *Delivery) Attempted(s *slots.Slot) {
	n := d.notes.Of(s)
	n.admittedAt = time.Time{}
	if s.Newest().Kind != storage.Bump {
		n.failure = msg.Response{}
		n.failures = 0
	}
}

// Moved is for a slot that has its receipt, which shows that envelopes can run.
func (d *Delivery) Moved(*slots.Slot) { d.run.breaks = 0 }

// NextFees is the going price, and reports whether there is a use for another attempt. With no pool there is nothing to outbid.
func (d *Delivery) NextFees(s *slots.Slot) (storage.Fees, bool) {
	e := d.in.Env
	offer := fees.Capped(fees.Going(e.Head.Market), fees.Ceiling(&e.Config, s.Entry))
	switch {
	case s.State == storage.Reserved:
		return offer, true
	case len(s.Attempts) >= s.AttemptLimit():
		return offer, false
	}
	rises := offer.Cap.Cmp(s.Newest().Fees.Cap) > 0 && !fees.BelowBaseFee(offer, e.Head.Market)
	return offer, rises || s.AwaitsSuccessor() || d.in.Gas.NoOpLacksGas(s)
}

// IsPricedOut reports whether the newest attempt offers less than the chain takes.
func (d *Delivery) IsPricedOut(s *slots.Slot) bool {
	return fees.BelowBaseFee(s.Newest().Fees, d.in.Env.Head.Market)
}

// MayReprice reports whether the newest attempt offers too little, and lies nowhere.
func (d *Delivery) MayReprice(s *slots.Slot) bool {
	return s.Nonce >= d.in.Counts.Chain() && !d.run.isInFlight(s) && d.IsPricedOut(s)
}

// CheckRelay refuses wallets while the payer cannot pay.
func (d *Delivery) CheckRelay() *book.Refusal {
	if obstacle := d.run.obstacle; obstacle.Outcome == msg.PayerFunds {
		return book.Refusef(book.Unavailable, "%s", obstacle.Message)
	}
	return nil
}

// IsQueued reports whether the slot has waited long for its turn at a node.
func (d *Delivery) IsQueued(s *slots.Slot) bool {
	return d.in.Env.Since(s.CreatedAt) >= admissionPatience
}

// Expiring drops the wallet's later transactions too, which nothing keeps until the gap is closed.
func (d *Delivery) Expiring(s *slots.Slot) { d.run.abandonWallet(s.Nonce+1, "it expired") }

// IsResting reports whether the run is stopped with nothing in flight, so that no prompt tick could move it.
func (d *Delivery) IsResting() bool { return d.run.obstacle != msg.Response{} && !d.run.hasInFlight() }

// With no pool, these have nothing to do.

// Mined does nothing.
func (*Delivery) Mined(*slots.Slot, *storage.Attempt) {}

// LastResponse is zero.
func (*Delivery) LastResponse(*slots.Slot) msg.Response { return msg.Response{} }

// FacesOutsider is false.
func (*Delivery) FacesOutsider(*slots.Slot) bool { return false }

// HasFloor is false.
func (*Delivery) HasFloor() bool { return false }

// IsReplaceable is false.
func (*Delivery) IsReplaceable(*slots.Slot) bool { return false }
