// Package account decides when a sender's account is read and how much of it, since each part costs a request
// to a provider. It keeps what the reads show besides the counts, and the requests that wait for one.
//
// One read is under way at a time, and only the answer with its ticket is taken, once.
package account

import (
	"fmt"
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/count"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
)

const (
	// IdleInterval keeps an idle sender's balance and nonce current.
	IdleInterval = time.Minute
	// codeInterval is for a delegation that shows in no other way.
	codeInterval = 10 * time.Minute
	// longestBalanceLag is how long after an inclusion a node's latest balance may still be from before it.
	longestBalanceLag = time.Minute
)

// Needs is what other rooms want of the next read.
type Needs struct {
	// Exact is set when the delivery cannot go on without a consensus node's count, best that of Node.
	Exact bool
	Node  string
	// Unknown is set while there are unknown nonces, and Inquiring while they may still be explained.
	Unknown, Inquiring bool
}

// Reader is one sender's reads.
type Reader struct {
	env      *env.Env
	slots    *slots.Table
	counts   *count.Counts
	balances *book.Balances

	balance   *big.Int
	delegated bool
	// noOpGas is 0 until a no-op has needed it.
	noOpGas           uint64
	balanceAt, codeAt time.Time

	reading book.Gate
	// asked is the last read that was asked for. ticket is its, until it is answered.
	asked  msg.ReadAccount
	ticket book.Ticket
	fault  string
	// mending is set if the delivery waits for that read, and admits if it can serve an admission.
	mending, admits bool
	// admittedAt is when a read that can serve an admission last ended.
	admittedAt time.Time

	// outdated is set when a block has changed the account since the last read, and soon when something waits on a read.
	outdated, soon bool
	// unchecked is set from when an idle sender's read fails until one brings counts.
	unchecked bool
	// admissionComing is set when an admission will need a read.
	admissionComing bool
	wantsNoOpGas    bool
	// recountAt, when set, is when the pending count will show whether a large broadcast was kept.
	recountAt time.Time
	// waiting is in the order of arrival.
	waiting []Waiter
}

// New returns a reader that knows nothing yet.
func New(e *env.Env, table *slots.Table, counts *count.Counts, balances *book.Balances) *Reader {
	return &Reader{env: e, slots: table, counts: counts, balances: balances}
}

// Balance is nil for a wallet, and until it has been read.
func (r *Reader) Balance() *big.Int { return r.balance }

// Lacks reports whether the balance is known to be below that cost.
func (r *Reader) Lacks(cost *big.Int) bool { return r.balance != nil && r.balance.Cmp(cost) < 0 }

// DescribeLack says what Lacks has found.
func (r *Reader) DescribeLack(cost *big.Int) string {
	coin := r.env.Config.Coin
	return fmt.Sprintf("needs %s, has %s", coin.Format(cost), coin.Format(r.balance))
}

// Delegated reports whether the account is under EIP-7702.
func (r *Reader) Delegated() bool { return r.delegated }

// Fault is why the last read failed, and failures how many have in a row.
func (r *Reader) Fault() (fault string, failures int) { return r.fault, r.reading.Failures() }

// IsUnchecked reports whether work may have been admitted with no look at the count, which would show another user of the key.
func (r *Reader) IsUnchecked() bool { return r.unchecked }

// NoOpGas is the gas limit of a no-op, or 0 while that is not known.
func (r *Reader) NoOpGas() uint64 { return r.noOpGas }

// AwaitsNoOpGas reports whether AskNoOpGas is still to be answered.
func (r *Reader) AwaitsNoOpGas() bool { return r.wantsNoOpGas }

// AskNoOpGas has the gas limit of a no-op read, and forgets the last.
func (r *Reader) AskNoOpGas() {
	r.noOpGas = 0
	r.wantsNoOpGas = true
}

// ReadSoon asks for a read, no sooner than a short pause after the last.
func (r *Reader) ReadSoon() { r.soon = true }

// Outdate is for a block that has changed the account.
func (r *Reader) Outdate() { r.outdated = true }

// DoubtCode has the next read ask whether the account is delegated.
func (r *Reader) DoubtCode() { r.codeAt = time.Time{} }

// Recount asks for a read once a broadcast has had time to be counted.
func (r *Reader) Recount() {
	if r.recountAt.IsZero() {
		r.recountAt = r.env.Now().Add(book.RetryPause)
	}
}

// ExpectAdmission begins the read that an admission will need. One that is under way serves too, unless it leaves out what that needs.
func (r *Reader) ExpectAdmission() { r.admissionComing = r.reading.IsOpen(r.env.Now()) || !r.admits }

// ProviderIsBack ends the pause after failed reads.
func (r *Reader) ProviderIsBack() {
	r.soon = r.counts.Known()
	r.reading.Forgive(r.env.Now())
}

// IsDue reports whether a read is wanted now.
func (r *Reader) IsDue(needs Needs) bool {
	e, open := r.env, r.slots.Open.Len() > 0
	age, usual := e.Since(r.counts.ReadAt()), e.Config.RebroadcastAfter
	switch includedAt := r.slots.IncludedAt(); {
	case len(r.waiting) > 0, r.admissionComing, r.counts.Doubted(), needs.Exact, r.wantsNoOpGas:
		return true
	case !r.counts.Known():
		return e.Config.HoldsKey || r.slots.Len() > 0 || r.counts.HasMark()
	case r.soon, needs.Inquiring, !r.recountAt.IsZero() && e.Reached(r.recountAt) && open:
		return age >= book.RetryPause
	// While receipts keep coming, they tell the count.
	case open && e.Config.HoldsKey && includedAt.After(r.counts.ReadAt()) && e.Since(includedAt) < usual/2:
		return age >= 3*usual
	case open && e.Config.HoldsKey:
		return age >= usual
	case open:
		// A wallet that has been stuck for long is read less often.
		return age >= max(usual, min(e.Since(r.slots.Open.First().CreatedAt)/4, time.Minute))
	case r.outdated:
		return e.Since(r.balanceAt) >= book.RetryPause
	}
	return (e.Config.HoldsKey || r.counts.View().Mark > 0) && e.Since(r.balanceAt) >= IdleInterval
}

// Plan asks for a read if one is due.
func (r *Reader) Plan(needs Needs) {
	e := r.env
	if !e.Head.Up || !r.reading.IsOpen(e.Now()) || !r.IsDue(needs) {
		return
	}
	r.reading.Start(e.Now())
	r.ticket = e.NewTicket()
	r.mending = needs.Exact
	r.asked = r.nextRead(needs)
	r.asked.Ticket = r.ticket
	r.admits = r.asked.Prices || !e.Config.HoldsKey || e.Traits.SteadyPrice
	r.outdated = false
	r.soon = false
	r.admissionComing = false
	if e.Reached(r.recountAt) {
		r.recountAt = time.Time{}
	}
	e.Out.ReadAccount = new(r.asked)
}

// nextRead asks for no more than is needed.
func (r *Reader) nextRead(needs Needs) msg.ReadAccount {
	e, doubted := r.env, r.counts.Doubted()
	read := msg.ReadAccount{Exact: needs.Exact || doubted, Node: needs.Node, NoOpGas: r.wantsNoOpGas}
	if !e.Config.HoldsKey {
		return read
	}
	admitting := len(r.waiting) > 0 || r.admissionComing || (doubted && r.asked.Prices)
	// A count that lags may not show yet what a lost store had sent, and it can also be too high.
	if e.Traits.CountLags && !e.Config.SharedKey {
		read.Exact = read.Exact || !r.counts.Known() || needs.Inquiring
	}
	// Our own inclusion has told us the count, and leaves only the balance to read. An idle sender reads its count every other time.
	knowsCount := r.counts.Known() && !e.Traits.CountLags && (r.outdated || e.Since(r.counts.ReadAt()) < 2*IdleInterval)
	open, unsigned := r.slots.Open.Len(), r.slots.Unsigned.Len()
	if knowsCount && open == 0 && !admitting && !r.soon && !needs.Unknown && read == (msg.ReadAccount{}) {
		return msg.ReadAccount{BalanceOnly: true}
	}
	read.Full = true
	read.Prices = admitting || needs.Inquiring || (unsigned > 0 && unsigned == open)
	// An outsider's transaction can make a mirror's wrong count right, and only consensus would show that before new work.
	read.Exact = read.Exact || (read.Prices && r.counts.DeniesMirror() && !e.Config.SharedKey)
	// Any read may show an unknown nonce, and the block number of a later one could be a lagging node's.
	read.Block = open > unsigned || !e.Config.SharedKey
	// An authorisation uses a nonce, so a count that is in doubt may mean a delegation.
	read.Code = r.delegated || doubted || e.Since(r.codeAt) >= codeInterval
	return read
}

// Take takes an answer, and reports whether it has counts. Once those are believed, NoteBalance and Release must follow.
func (r *Reader) Take(read msg.AccountRead) (hasCounts bool) {
	now := r.env.Now()
	if read.Ticket != r.ticket || r.reading.IsOpen(now) {
		return false
	}
	// A fresh ticket makes a repeat of this answer stale.
	r.ticket = r.env.NewTicket()
	r.reading.Finish(now, read.Fault != "")
	r.fault = read.Fault
	if read.Fault != "" {
		r.soon = true
		r.unchecked = r.unchecked || r.slots.Open.Len() == r.slots.Unsigned.Len()
		r.Fail(read.Fault)
		return false
	}
	r.balanceAt = now
	if r.asked.BalanceOnly {
		r.NoteBalance(read.Account.Balance, 0)
		return false
	}
	r.unchecked = false
	if r.asked.Code {
		r.delegated = read.Account.Delegated
		r.codeAt = now
	}
	if read.Account.NoOpGas > 0 {
		r.noOpGas = read.Account.NoOpGas
		r.wantsNoOpGas = false
	}
	return true
}

// IsMending reports whether the last read was asked for with Needs.Exact.
func (r *Reader) IsMending() bool { return r.mending }

// NoteBalance takes a balance at no known block, and the count that came with it.
// It may lack our latest payments until those are old and counted.
func (r *Reader) NoteBalance(balance *big.Int, latest uint64) {
	r.balance = balance
	r.balances.NoteCoin(balance, latest >= r.counts.Included() && r.env.Since(r.paidAt()) >= longestBalanceLag)
}

// paidAt is no earlier than the last inclusion, also if that was before this machine was made.
func (r *Reader) paidAt() time.Time {
	switch {
	case !r.slots.IncludedAt().IsZero():
		return r.slots.IncludedAt()
	case r.slots.Included.Len() > 0:
		return r.env.Now()
	}
	return r.counts.MarkedAt()
}
