// Package topup has a sender's funder refill it when its coin is low.
//
// The sender commits a number and an amount, and offers that to the funder until it is final or refused for good. The laws:
//   - At most one top-up is open.
//   - The next begins only on a balance at or after the block of the last, so a provider that lags cannot cause a second.
//   - Only the machine that began a top-up offers it. A later one revokes it, since the funder's store may have gone back and forgotten that it paid.
package topup

import (
	"cmp"
	"fmt"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/sender/internal/account"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/fees"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/pause"
	"github.com/dispatcher/dispatcher/storage"
)

// afterFailure spaces top-ups that the funder refuses, or that do not pay.
var afterFailure = retry.Schedule{First: book.RetryPause, Longest: time.Minute}

// ID is that of a top-up among its funder's operations.
func ID(needy common.Address, number uint64) string {
	return fmt.Sprintf("%stop-up/%s/%d", storage.OwnPrefix, needy, number)
}

// Refiller is one sender's top-ups.
type Refiller struct {
	env      *env.Env
	balances *book.Balances
	account  *account.Reader
	pause    *pause.Pause

	record storage.TopUp
	// begun is set if this machine began the open one, and taken once the funder has it. block is where it is included, or 0.
	begun, taken bool
	block        uint64
	// unseen is the coin of a top-up that is on its way, or that no read has shown yet.
	unseen *big.Int
	// balance is that of the last read.
	balance *big.Int

	ticket book.Ticket
	// dueAt is when the funder, or the chain, is next asked. asking is set until that is answered.
	dueAt      time.Time
	asking     bool
	failures   int
	failedAt   time.Time
	fault      string
	faultSince time.Time
}

// New goes on from the stored record.
func New(e *env.Env, balances *book.Balances, reader *account.Reader, brake *pause.Pause, record storage.Sender) *Refiller {
	return &Refiller{env: e, balances: balances, account: reader, pause: brake, record: record.TopUp}
}

// Save writes the latest top-up into the record.
func (r *Refiller) Save(record *storage.Sender) { record.TopUp = r.record }

func (r *Refiller) isOpen() bool { return r.record.Amount != nil }

// rule is nil while no top-up may begin.
func (r *Refiller) rule() *msg.TopUpRule {
	if r.pause.Memory() != book.Whole || !r.pause.TakesNewWork() {
		return nil
	}
	return r.env.Config.TopUp
}

// seemsLow goes by balances at no known block, which only call for a read.
func (r *Refiller) seemsLow() bool {
	rule, balance := r.rule(), cmp.Or(r.balances.Coin(), r.account.Balance())
	return rule != nil && balance != nil && balance.Cmp(rule.Below) < 0
}

// IsBusy reports whether a top-up is open or due.
func (r *Refiller) IsBusy() bool { return r.isOpen() || r.seemsLow() }

// IsDeciding reports whether it will soon be known if more coin is coming.
func (r *Refiller) IsDeciding() bool { return r.fault == "" && !r.taken && r.IsBusy() }

// Coming is the coin that a top-up on its way will add to the last balance that was read.
func (r *Refiller) Coming() *big.Int {
	rule := r.env.Config.TopUp
	if r.unseen == nil || r.balance == nil || rule == nil {
		return new(big.Int)
	}
	// The balance can have it before the funder has said so.
	return fees.Lesser(r.unseen, new(big.Int).Sub(rule.To, r.balance))
}

// Plan asks the funder about the open top-up, or for the read on which the next may begin.
func (r *Refiller) Plan() {
	e := r.env
	switch {
	case !e.Reached(r.dueAt):
	case r.isOpen():
		r.ticket = e.NewTicket()
		r.asking = true
		r.dueAt = e.Now().Add(book.AnswerTimeout)
		e.Out.TopUp = r.offer()
	case r.seemsLow():
		r.balances.WantRead()
		r.dueAt = e.Now().Add(book.RetryPause)
	case r.fault != "" && r.rule() != nil:
		r.setFault("")
	}
}

// offer is revoked also while the sender may not begin one. It then only finds out what has become of it.
func (r *Refiller) offer() *book.Offer {
	self := r.env.Config.Key.Address
	order := book.Order{
		ID: ID(self, r.record.Number), Intent: storage.Intent{To: &self, Value: r.record.Amount}, Link: &storage.Link{Generation: r.record.Number},
	}
	if r.rule() == nil || !r.begun || r.taken {
		order = order.Revoked()
	}
	return &book.Offer{Ticket: r.ticket, To: r.record.Funder, Order: order}
}

// Read takes a balance at a known block, and begins a top-up if that is due.
func (r *Refiller) Read(funds book.Funds) {
	r.balance = funds.Coin
	if arrival := cmp.Or(r.block, r.record.Block); funds.Block >= arrival && (r.block > 0 || !r.isOpen()) {
		r.unseen = nil
	}
	rule := r.rule()
	if rule == nil || r.isOpen() || funds.Block < r.record.Block || funds.Coin.Cmp(rule.Below) >= 0 {
		return
	}
	if r.failures > 0 && r.env.Since(r.failedAt) < afterFailure.After(r.failures) {
		return
	}
	r.record = storage.TopUp{Number: r.record.Number + 1, Funder: rule.Funder, Amount: new(big.Int).Sub(rule.To, funds.Coin), Block: r.record.Block}
	r.begun = true
	r.dueAt = r.env.Now()
	r.env.NeedCommit()
}

// Offered takes the funder's answer.
func (r *Refiller) Offered(answer book.Offered) {
	if answer.Offer.Ticket != r.ticket || !r.asking {
		return
	}
	r.asking = false
	r.dueAt = r.env.Now().Add(book.RetryPause)
	switch entry, refusal := answer.Entry, answer.Refusal; {
	case entry != nil:
		r.follow(entry)
	case refusal != nil && refusal.Fenced > 0:
		r.record.Number = max(r.record.Number, refusal.Fenced)
		r.fail("the funder has refused it: " + refusal.Message)
		if answer.Offer.Order.Denial != "" {
			r.setFault("")
		}
	case refusal != nil:
		r.setFault("the funder has not taken it: " + refusal.Message)
	default:
		r.setFault("the funder does not answer: " + answer.Fault)
	}
}

func (r *Refiller) follow(entry *storage.Entry) {
	block := r.blockOf(entry)
	if block != r.block {
		r.account.ReadSoon()
	}
	if !r.taken || block < r.block {
		r.unseen = cmp.Or(entry.Intent.Value, r.record.Amount)
	}
	r.taken = true
	r.block = block
	if !entry.State.Final() {
		r.setFault("")
		return
	}
	// On Hedera a read reaches only the block of the balance's last change, so it would never reach one that paid nothing.
	if entry.Verdict() != storage.Never {
		r.record.Block = max(r.record.Block, block)
	}
	if entry.Verdict() != storage.Paid {
		r.fail(fmt.Sprintf("the funder's operation %q is %s", entry.ID, entry.State))
		return
	}
	r.close()
	r.failures = 0
	r.setFault("")
}

// blockOf is 0 for an operation that is in no block. A short record has lost its block, which is long past.
func (r *Refiller) blockOf(entry *storage.Entry) uint64 {
	switch {
	case entry.Expired != nil:
		return r.env.Head.Number
	case entry.Receipt != nil:
		return entry.Receipt.BlockNumber
	case entry.State == storage.Displaced:
		return entry.Taker.BlockNumber
	}
	return 0
}

func (r *Refiller) close() {
	r.record.Amount = nil
	r.taken = false
	r.block = 0
	r.env.NeedCommit()
}

func (r *Refiller) fail(fault string) {
	r.close()
	r.unseen = nil
	r.failures++
	r.failedAt = r.env.Now()
	r.dueAt = r.failedAt.Add(afterFailure.After(r.failures))
	r.setFault(fault)
}

func (r *Refiller) setFault(fault string) {
	if fault == "" {
		r.faultSince = time.Time{}
	} else if r.fault == "" {
		r.faultSince = r.env.Stamp()
	}
	r.fault = fault
}

// Status describes the open top-up, and what has gone wrong.
func (r *Refiller) Status() msg.TopUpStatus {
	shown := msg.TopUpStatus{Fault: r.fault, FaultSince: r.faultSince}
	if r.isOpen() {
		shown.Funder = r.record.Funder
		shown.Number = r.record.Number
		shown.Amount = r.record.Amount
	} else if rule := r.env.Config.TopUp; rule != nil {
		shown.Funder = rule.Funder
	}
	return shown
}
