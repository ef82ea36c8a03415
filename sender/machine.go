// Package sender holds the rules for one (chain, sender), as a state machine with no I/O,
// goroutines, clocks or randomness. So one seed can replay any run of it.
//
// A driver feeds it with Step, and then runs this cycle:
//
//	change, mustCommit := m.Ready(now)
//	// if mustCommit: store change under the shard's claim; Step and EarlyVets may be called meanwhile
//	effects := m.Committed()
//
// The laws:
//   - Replies, signed bytes and events exist only in what Committed returns, so none can leave before the change behind it is stored.
//   - The book and the slots change in one commit.
//   - If a commit fails or a step panics, the machine must be discarded, and a new one made from what the store holds.
//   - Each effect is answered by an event. Work is derived from state, so an answer that is lost, repeated or late costs a delay and nothing else.
//
// The machine has no rules of its own. It hands each event to the room whose matter that is, and asks each room in
// turn for its effects. A room is a package that alone writes its state, and opens with its laws. One uses only those above it here:
//
//	book      ids, retries, repeats, waiting work, budgets, funds and the outbox (internal/book)
//	slots     the entries by nonce, and the only way to change one
//	count     the nonce counters
//	account   when to read the account, and who waits for that
//	reorder   requests whose nonce comes too early
//	pause     an operator's pause, a rollback, and unknown nonces
//	lookup    questions about a nonce that seems used
//	gas       gas limits that we chose
//	gaps      fillers for skipped nonces
//	signing   drafts and attempts
//	wallet    the pending pool of transactions that wallets have signed
//	mempool, envelope   the two deliveries, which the other rooms see only as an interface
//	settle    receipts, takers, reorgs and finality
//	topup     refills from a funder
//	intake    nonces for new operations, replacements and those that have waited
//	acts      cancel, fill, bump, pause and resume
//	status    why the sender cannot move
package sender

import (
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/account"
	"github.com/dispatcher/dispatcher/sender/internal/acts"
	"github.com/dispatcher/dispatcher/sender/internal/count"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/gaps"
	"github.com/dispatcher/dispatcher/sender/internal/gas"
	"github.com/dispatcher/dispatcher/sender/internal/intake"
	"github.com/dispatcher/dispatcher/sender/internal/lookup"
	"github.com/dispatcher/dispatcher/sender/internal/pause"
	"github.com/dispatcher/dispatcher/sender/internal/reorder"
	"github.com/dispatcher/dispatcher/sender/internal/settle"
	"github.com/dispatcher/dispatcher/sender/internal/signing"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/sender/internal/status"
	"github.com/dispatcher/dispatcher/sender/internal/topup"
	"github.com/dispatcher/dispatcher/sender/internal/wallet"
	"github.com/dispatcher/dispatcher/storage"
)

// Machine is one sender's state. It is not safe for concurrent use.
type Machine struct {
	env      *env.Env
	book     *book.Book
	slots    *slots.Table
	counts   *count.Counts
	account  *account.Reader
	early    *reorder.Queue
	unknown  *pause.Unknown
	pause    *pause.Pause
	lookups  *lookup.Finder
	gas      *gas.Estimator
	gaps     *gaps.Filler
	signer   *signing.Signer
	wallets  *wallet.Pool
	delivery delivery
	settler  *settle.Settler
	topUps   *topup.Refiller
	intake   *intake.Intake
	acts     *acts.Desk
	reporter *status.Reporter

	// record is the sender's as of the last Ready.
	record storage.Sender
	// withheld are the effects of the change that is being committed.
	withheld   Effects
	committing bool
	// finishing is set if that change moves operations to where only the store has them.
	finishing bool
}

// New returns a machine that goes on from stored state, and the status that this state shows.
func New(config Config, stored storage.Live) (*Machine, Status) {
	e, record := env.New(config), stored.Sender
	m := &Machine{env: e, record: record}
	m.book = book.New(&e.Turn, book.Config{Address: config.Key.Address, Coin: config.Coin}, stored)
	m.slots = slots.New(e, m.book, stored.Entries)
	m.counts = count.New(e, m.slots, record)
	m.account = account.New(e, m.slots, m.counts, m.book.Balances())
	m.early = reorder.New(e, m.counts)
	m.unknown = pause.NewUnknown(e, m.slots, m.counts, record)
	m.pause = pause.New(e, m.book, m.counts, m.unknown, record)
	m.lookups = lookup.New(e, m.slots, m.counts, m.account)
	m.gas = gas.New(e, m.slots, m.account)
	m.gaps = gaps.New(e, m.slots, m.counts, m.account, m.pause)
	m.signer = signing.New(signing.Rooms{Env: e, Slots: m.slots, Counts: m.counts, Account: m.account, Pause: m.pause, Lookups: m.lookups, Gas: m.gas})
	m.wallets = wallet.New(e, m.slots, m.counts, m.account, m.lookups, m.early, record.Dropped)
	m.delivery = m.newDelivery()
	m.wallets.SetDelivery(m.delivery)
	e.SetTraits(m.delivery.Traits())
	m.settler = settle.New(settle.Rooms{
		Env: e, Book: m.book, Slots: m.slots, Counts: m.counts, Account: m.account, Pause: m.pause, Delivery: m.delivery,
		Unknown: m.unknown, Lookups: m.lookups, Signer: m.signer, Wallets: m.wallets,
	})
	m.topUps = topup.New(e, m.book.Balances(), m.account, m.pause, record)
	m.intake = intake.New(intake.Rooms{
		Env: e, Book: m.book, Slots: m.slots, Counts: m.counts, Account: m.account, Pause: m.pause, Delivery: m.delivery,
		Unknown: m.unknown, Early: m.early, TopUps: m.topUps,
	})
	m.acts = acts.New(acts.Rooms{
		Env: e, Book: m.book, Slots: m.slots, Counts: m.counts, Account: m.account, Pause: m.pause, Delivery: m.delivery,
		Gaps: m.gaps,
	})
	m.reporter = status.New(status.Rooms{
		Env: e, Book: m.book, Slots: m.slots, Counts: m.counts, Account: m.account, Pause: m.pause, Delivery: m.delivery,
		Lookups: m.lookups, Gaps: m.gaps, Signer: m.signer, Settler: m.settler, TopUps: m.topUps,
	}, record)
	return m, m.reporter.Status()
}

// Ready closes the current batch of steps and returns what they changed. The change must be
// committed if mustCommit is set, even when it is empty: a reply may rest on the claim still
// standing. Committed must be called before Ready is called again.
func (m *Machine) Ready(now time.Time) (change storage.Change, mustCommit bool) {
	book.Assert(!m.committing, "Committed comes between two calls of Ready")
	m.env.Begin(now)
	m.plan()

	m.record = m.currentRecord()
	change = storage.Change{Key: m.env.Config.Key}
	slotsChanged, slotlessChanged := m.slots.TakeChanges(&change), m.book.TakeChanges(&change)

	m.withheld = m.env.TakeEffects()
	m.withheld.Status = m.reporter.Update(&m.record)
	change.Sender = m.record
	m.withheld.Replies, mustCommit = m.env.End()
	m.committing = true
	m.finishing = len(change.Finish)+len(change.FinishSlotless) > 0
	return change, mustCommit || slotsChanged || slotlessChanged
}

// plan asks each room for the effects that its state calls for.
func (m *Machine) plan() {
	out, admissions := &m.env.Out, m.intake.Admissions()
	m.intake.CancelLate()
	m.intake.EndUnsigned()
	m.intake.PlanReleases()
	m.topUps.Plan()
	out.Vet = admissions.PlanVets()
	out.Recall = admissions.PlanRecall()
	m.account.Plan(m.readNeeds())
	if m.env.Head.Up {
		out.ReadFunds = m.book.Balances().PlanRead(m.counts.Included())
	}
	m.unknown.PlanFinalCount()
	m.signer.Plan(m.delivery)
	m.gas.Plan()
	m.delivery.Plan()
	m.lookups.PlanSearch(m.delivery)
	m.lookups.PlanTrace(m.unknown)
	m.settler.Plan()
	out.Publish = m.book.PlanPublish()
	m.acts.Answer()
}

// currentRecord has each room write its part.
func (m *Machine) currentRecord() storage.Sender {
	record := m.record
	m.counts.Save(&record)
	m.unknown.Save(&record)
	m.pause.Save(&record)
	m.wallets.Save(&record)
	m.topUps.Save(&record)
	m.book.Save(&record)
	return record
}

func (m *Machine) readNeeds() account.Needs {
	exact, node := m.delivery.WantsCount()
	return account.Needs{Exact: exact, Node: node, Unknown: m.unknown.Exist(), Inquiring: m.unknown.IsInquiring()}
}

// EarlyVets returns the vets that need not wait for the commit under way, which halves the commits that a busy sender's
// submit waits for. A vet only reads. But it would miss an operation that has left the machine and has not reached the store.
func (m *Machine) EarlyVets() []book.Vet {
	book.Assert(m.committing, "vets are early only during a commit")
	if m.finishing || m.slots.HasFinished() || m.book.HasFinished() {
		return nil
	}
	vets := append(m.withheld.Vet, m.intake.Admissions().PlanVets()...) //nolint:gocritic // The slice is handed over.
	m.withheld.Vet = nil
	return vets
}

// Committed reports that the change from Ready is stored, and returns what may now be done.
func (m *Machine) Committed() Effects {
	book.Assert(m.committing, "Ready comes before Committed")
	effects := m.withheld
	m.withheld = Effects{}
	m.committing = false
	return effects
}

// Busy reports whether the machine has entries or requests, and so needs frequent ticks and every new head.
func (m *Machine) Busy() bool {
	return m.slots.Len()+m.book.Len()+m.intake.Admissions().Len()+m.early.Len() > 0 || m.account.IsDue(m.readNeeds()) || m.unknown.IsInquiring() || m.topUps.IsBusy()
}

// Waiting reports whether a busy machine can do with a tick every few seconds. That is so for a wallet
// with no request in hand and nothing on its way, of which anonymous clients can make very many.
func (m *Machine) Waiting() bool {
	return !m.env.Config.HoldsKey && m.counts.Known() && m.account.Waiters()+m.early.Len() == 0 && !m.wallets.HasRequests() && m.delivery.IsResting()
}

// Disposable reports whether a new machine with no stored state would behave as this one does.
func (m *Machine) Disposable() bool {
	return !m.env.Config.HoldsKey && !m.Busy() && m.currentRecord().IsZero() && !m.committing && m.wallets.ReplyDelay() == 0
}

// ExplainedBelow is the highest count that a sender's stored state accounts for.
func ExplainedBelow(stored storage.Live) uint64 {
	m, _ := New(Config{HoldsKey: true}, stored)
	return m.unknown.ExplainedBelow()
}

// DescribeUnknown says why nonces pause a sender, and what to do.
func DescribeUnknown(from, below uint64) string { return pause.DescribeUnknown(from, below) }
