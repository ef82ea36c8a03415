// Package group holds the rules for one (chain, group), as a state machine with no I/O, goroutines, clocks or randomness.
// It is driven as a sender's machine is: Step, Ready, Committed.
//
// A group owns its callers' ids, and has its members run them. Hashing an id to a member would pay twice once the
// members change, and asking a second member when the first is silent would pay twice when a late offer lands. So:
//
//  1. An order is tried at a member, which stores nothing. The group then commits the id, with that member and a new generation.
//  2. It offers the operation to the member, under an id of ours, until the member has it or has committed a refusal.
//  3. The member reports each change, and keeps the operation until the group has committed the outcome.
//
// The laws:
//   - At most one (member, generation) can ever reserve an id: an operation moves only on a committed refusal, never on a timeout.
//   - An operation that has a nonce never moves.
//   - No id is taken, offered or ended unsigned while the group's store, or any member's, may have forgotten ids.
//   - A member that has taken a generation which the group does not know is asked for its ids before the group goes on.
//   - No admission goes on once an id has been learned during it: it has looked up its own id, and its ties, too early.
//
// Its files:
//
//	roster.go   what is known of the members, and which to try first
//	intake.go   trials, for new ids and for those that have waited
//	offers.go   offers, and what members answer and report
//	learn.go    the ids that members hold, after the group has lost commits
//	acts.go     cancel, bump, pause and resume
//	status.go   whether the group can move, and why not
package group

import (
	"fmt"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// Config is what a machine knows about its group.
type Config struct {
	Key  storage.Key
	Coin amount.Coin
	// Members is empty for a group that has left the configuration. It then only follows the operations that it has.
	Members []common.Address
	// MaxWaiting is the most operations that may have no nonce.
	MaxWaiting int
	// MaxFeePerGas is the price at which budgets hold an operation that no member has tried.
	MaxFeePerGas *big.Int
}

// env is what all parts of a machine share.
type env struct {
	book.Turn
	config Config
	book   *book.Book
	// learnedAt is a ticket from when the last id was learned from a member.
	learnedAt book.Ticket
	// out is what the next commit will release.
	out Effects
}

// Machine is one group's state. It is not safe for concurrent use.
type Machine struct {
	env     *env
	roster  *roster
	brake   *brake
	offers  *offers
	learner *learner
	intake  *intake

	blockage   storage.Blockage
	withheld   Effects
	committing bool
}

// New returns a machine that goes on from stored state, and the status that this state shows.
func New(config Config, stored storage.Live) (*Machine, Status) {
	e, record := &env{config: config}, stored.Sender
	e.book = book.New(&e.Turn, book.Config{Coin: config.Coin}, stored)
	m := &Machine{env: e, roster: newRoster(e, record)}
	m.brake = &brake{env: e, roster: m.roster, paused: record.Paused, acts: record.Pauses, rollback: record.Rollback}
	m.offers = newOffers(e, m.roster, m.brake, stored)
	m.learner = &learner{env: e, roster: m.roster, offers: m.offers}
	m.intake = newIntake(e, m.roster, m.brake, m.offers)
	return m, m.status()
}

// Step applies an event.
func (m *Machine) Step(now time.Time, event Event) {
	e := m.env
	e.Begin(now)
	switch event := event.(type) {
	case book.Submit:
		m.intake.admissions.Submit(event)
	case book.Vetted:
		m.intake.vetted(event)
	case book.Offered:
		if event.Offer.Order.Trial {
			m.intake.tried(event)
		} else {
			m.offers.answered(event)
		}
	case Report:
		m.offers.reported(event)
	case Surveyed:
		m.roster.surveyed(event)
		m.intake.resumeStalled()
	case Listed:
		m.learner.listed(event)
	case book.Published:
		m.learner.noteLeaving(event)
		e.book.Published(event)
	case Cancel:
		m.cancel(event)
	case Bump:
		m.bump(event)
	case SetPaused:
		m.brake.set(event)
	case Tick:
		m.intake.tick()
		m.offers.tick()
	default:
		panic(fmt.Sprintf("group: nothing takes a %T", event))
	}
}

// Ready closes the current batch of steps and returns what they changed. The change must be committed
// if mustCommit is set, even when it is empty. Committed must be called before Ready is called again.
func (m *Machine) Ready(now time.Time) (change storage.Change, mustCommit bool) {
	book.Assert(!m.committing, "Committed comes between two calls of Ready")
	e := m.env
	e.Begin(now)
	m.plan()

	change = storage.Change{Key: e.config.Key, Sender: m.record()}
	changed := e.book.TakeChanges(&change)
	m.withheld = e.out
	e.out = Effects{}
	m.withheld.Status = m.datedStatus()
	m.withheld.Replies, mustCommit = e.End()
	m.committing = true
	return change, mustCommit || changed
}

func (m *Machine) plan() {
	e := m.env
	for op := e.book.Overdue(); op != nil; op = e.book.Overdue() {
		e.book.Cancel(op, op.Lateness())
	}
	if m.brake.memory() == book.Whole {
		e.book.EndCancelled()
	}
	m.intake.plan()
	m.brake.answerResumers()
	m.roster.plan(m.intake.admissions.Len()+len(m.brake.resumers) > 0)
	m.learner.plan()
	m.offers.plan()
	e.out.Publish = e.book.PlanPublish()
}

func (m *Machine) record() (record storage.Sender) {
	m.roster.save(&record)
	m.brake.save(&record)
	m.env.book.Save(&record)
	return record
}

// Committed reports that the change from Ready is stored, and returns what may now be done.
func (m *Machine) Committed() Effects {
	book.Assert(m.committing, "Ready comes before Committed")
	effects := m.withheld
	m.withheld = Effects{}
	m.committing = false
	return effects
}

// Busy reports whether the machine needs frequent ticks.
func (m *Machine) Busy() bool {
	return m.env.book.Len()+m.intake.admissions.Len()+len(m.brake.resumers) > 0 || (len(m.env.config.Members) > 0 && !m.takesWork())
}

func (m *Machine) takesWork() bool { return m.brake.takesNewWork() && m.roster.usable() > 0 }
