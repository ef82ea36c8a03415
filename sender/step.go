package sender

import (
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/lookup"
)

// Event is an input to the machine: a request, news of the chain, or the answer to an effect.
type Event interface{ book.Event }

// Step applies an event.
func (m *Machine) Step(now time.Time, event Event) {
	m.env.Begin(now)
	if !m.request(event) {
		m.news(event)
	}
}

// request takes what a caller asks, and what the book has asked on its behalf. It reports false for other events.
func (m *Machine) request(event Event) bool {
	switch event := event.(type) {
	case book.Submit:
		m.intake.Submit(event)
	case book.Recalled:
		m.intake.Admissions().Recalled(event)
	case Estimating:
		m.intake.Estimating(event)
	case book.Vetted:
		m.intake.Vetted(event)
	case book.FundsRead:
		m.takeFunds(event)
	case book.Offered:
		m.topUps.Offered(event)
		m.intake.ResumeStalled()
	case Cancel:
		m.acts.Cancel(event)
	case Fill:
		m.acts.Fill(event)
	case Bump:
		m.acts.Bump(event)
	case SetPaused:
		m.acts.SetPaused(event)
	case Relay:
		m.wallets.Relay(event)
	case CountPending:
		m.wallets.CountPending(event.Request)
	default:
		return false
	}
	return true
}

// news takes what the clock, the chain, the signer and the stream tell.
func (m *Machine) news(event Event) {
	switch event := event.(type) {
	case Tick:
		m.tick()
	case Head:
		m.takeHead(event)
	case AccountRead:
		if m.account.Take(event) {
			m.takeCounts(event.Account)
		}
	case FinalCounted:
		m.unknown.FinalCounted(event)
	case Estimated:
		m.gas.Estimated(event, m.delivery.LastResponse)
	case Signed:
		m.signer.Signed(m.delivery, event)
	case Broadcasted:
		m.delivery.Answer(event)
		m.wallets.AdmitParked()
	case PoolChecked, Wrapped, ConsensusAnswered:
		m.delivery.Answer(event)
	case Mined:
		m.settler.Include(event.Inclusions)
	case ReceiptsFound:
		m.settler.Include(event.Inclusions)
		m.lookups.ReceiptsFound(m.delivery, event)
	case TakerFound:
		m.settler.TakerFound(event)
		m.lookups.TakerFound(event)
	case BlocksChecked:
		m.settler.BlocksChecked(event)
	case book.Published:
		for _, op := range m.book.Published(event) {
			m.slots.Finish(op)
		}
	default:
		panic(fmt.Sprintf("sender: no room takes a %T", event))
	}
}

func (m *Machine) takeFunds(read book.FundsRead) {
	awaited, current := m.book.Balances().Read(read)
	if current {
		m.topUps.Read(read.Funds)
	}
	if awaited {
		m.intake.ResumeStalled()
	}
}

func (m *Machine) tick() {
	m.intake.Admissions().Expire()
	m.account.Expire()
	m.early.Expire()
	m.intake.Admissions().ExpireRecents()
	m.intake.ResumeStalled()
	m.book.Balances().ForgetTokens(book.AnswerTimeout)
	m.wallets.Tick()
	if m.counts.Known() {
		m.settler.ForgetOutsiders()
		m.lookups.Review(m.delivery, lookup.SearchGrace)
		m.delivery.Tick()
	}
}

func (m *Machine) takeHead(head Head) {
	previous := m.env.Head
	m.env.SetHead(head)
	m.env.SetTraits(m.delivery.Traits())
	if head.Reorgs > previous.Reorgs && m.counts.Known() {
		m.settler.Reorged()
		m.book.Balances().Reorged()
	}
	if head.Up && !previous.Up {
		m.account.ProviderIsBack()
	}
	m.delivery.HeadChanged(previous)
	if head.Fault != "" {
		m.account.Fail(head.Fault)
	}
}

// takeCounts shows a read to each room that goes by the counts. Requests that waited for it go on last, when all have seen it.
func (m *Machine) takeCounts(read Account) {
	holdsKey := m.env.Config.HoldsKey
	m.settler.DoubtInclusions(read)
	// An exact count raises the mark, which must not explain that very count.
	explained := m.unknown.ExplainedBelow()
	read = m.delivery.Reconcile(read)
	if holdsKey {
		m.unknown.Watch(read, explained)
		if !m.counts.Believe(read) {
			return
		}
	}
	m.counts.SetLatest(read)
	m.account.NoteBalance(read.Balance, read.Latest)
	m.delivery.Counted(read)
	m.wallets.DropUsed()
	if holdsKey {
		m.counts.CountOutside(m.counts.View().Confirmed)
		m.gaps.Watch()
	}
	// What was mined while no one watched is looked for at once.
	if first := m.counts.SetKnown(); first {
		m.lookups.Review(m.delivery, 0)
	}
	m.account.Release()
}
