package sender

import (
	"math/big"
	"slices"
	"time"
)

// counts is what reads of the account have shown. A provider can be wrong about all of it,
// so it steers what is sent and shown, and settles no operation.
type counts struct {
	// activated is set once the node's counts have been read since the machine was made.
	activated bool
	latest    uint64
	// latestBlock is where latest was read.
	latestBlock uint64
	pending     uint64
	balance     *big.Int
	delegated   bool
	// noOpGas is 0 until a no-op has needed it.
	noOpGas      uint64
	wantsNoOpGas bool
	// skipTo is a pending count beyond our own nonces that two reads in a row have shown.
	skipTo uint64
	// doubted is set when one read has shown that it should move, and the second is due.
	doubted bool
	// usedBelow is the highest latest count that two reads in a row have shown. A node that
	// lags can be asked twice, so it falls only by a reorg, or long after usedAt, when it was last shown.
	usedBelow, lastLatest uint64
	usedAt                time.Time

	reading    call
	readTicket Ticket
	readAt     time.Time
	readFault  string
	// mending is set while the read in progress is the one that a broken run waits for.
	mending bool
	// outdated is set when a block has changed the account since the last read.
	outdated bool
	// readSoon is set when something waits on a read.
	readSoon bool
	// recountAt, when set, is when the pending count will show whether a large broadcast was kept.
	recountAt time.Time
	// readWanted is set when an admission will need a read. readAdmits is set when the last read that was asked for can serve one, and admittingAt when such a read ended.
	readWanted, readAdmits bool
	admittingAt            time.Time
	// asked is the last read that was asked for. balanceAt and codeAt are when those were last read.
	asked             ReadAccount
	balanceAt, codeAt time.Time
}

// waiter is a request that waits for a read. One of its pointers is set.
type waiter struct {
	admission *admission
	relay     *Relay
	count     *CountPending
	fill      *Fill
	resume    *SetPaused
	// after is the last read that began before the request arrived.
	after Ticket
}

func (w waiter) needsFreshRead() bool { return w.count != nil || w.fill != nil }

// chainNonce is the lowest nonce not known to be used.
func (m *Machine) chainNonce() uint64 {
	nonce := max(m.latest, m.record.Mark)
	if s := m.included.last(); s != nil {
		nonce = max(nonce, s.Nonce+1)
	}
	return nonce
}

// awaitCount admits at once while the sender has work in flight. An idle sender reads its
// count first, because the key may have been used elsewhere in the meantime.
func (m *Machine) awaitCount(w waiter) {
	w.after = m.readTicket
	switch {
	case m.head.Fault != "":
		m.resume(w, m.head.Fault)
	case m.activated && m.open.len() > 0 && !w.needsFreshRead():
		m.resume(w, "")
	case w.admission != nil && !w.admission.estimatingSince.IsZero() && m.admittingAt.After(w.admission.estimatingSince):
		m.resume(w, "")
	default:
		m.waiting = append(m.waiting, w)
	}
}

// resume goes on with a request once the count has been read, or has failed with fault.
func (m *Machine) resume(w waiter, fault string) {
	var refusal *Refusal
	if fault != "" {
		refusal = refusalf(Unavailable, "the chain's provider is not answering: %s", fault)
	}
	switch {
	// A sender that knows its nonce takes operations through an outage.
	case w.admission != nil && (refusal == nil || m.activated):
		m.reserve(w.admission)
	case w.resume != nil:
		m.setPaused(*w.resume)
	case refusal != nil:
		m.refuseWaiter(w, refusal)
	case w.relay != nil:
		m.admit(*w.relay)
	case w.fill != nil:
		m.fill(*w.fill)
	default:
		m.answerCount(*w.count)
	}
}

func (m *Machine) refuseWaiter(w waiter, refusal *Refusal) {
	if w.admission != nil {
		m.refuseAdmission(w.admission, refusal)
	} else {
		m.refuse(w.request().Request, refusal)
	}
}

func (w waiter) request() Request {
	switch {
	case w.admission != nil:
		return w.admission.requests[0].Request
	case w.relay != nil:
		return w.relay.Request
	case w.fill != nil:
		return w.fill.Request
	case w.resume != nil:
		return w.resume.Request
	}
	return w.count.Request
}

// resumeWaiting resumes the waiters that ready selects.
func (m *Machine) resumeWaiting(fault string, ready func(waiter) bool) {
	waiting := m.waiting
	m.waiting = slices.DeleteFunc(slices.Clone(waiting), ready)
	for _, w := range waiting {
		if ready(w) {
			m.resume(w, fault)
		}
	}
}

func (m *Machine) readDue() bool {
	age := m.now.Sub(m.readAt)
	switch {
	case len(m.waiting) > 0, m.readWanted, m.doubted, m.needsExactRead(), m.wantsNoOpGas:
		return true
	case !m.activated:
		return m.config.HoldsKey || len(m.slots) > 0 || m.record.Mark+m.record.WrongCount > 0
	case m.readSoon, m.isInquiring(), m.inquiry.needsBlock, !m.recountAt.IsZero() && !m.now.Before(m.recountAt) && m.open.len() > 0:
		return age >= retryPause
	// While receipts keep coming, they tell the count.
	case m.open.len() > 0 && m.config.HoldsKey && m.room.includedAt.After(m.readAt) && m.now.Sub(m.room.includedAt) < m.config.RebroadcastAfter/2:
		return age >= 3*m.config.RebroadcastAfter
	case m.open.len() > 0 && m.config.HoldsKey:
		return age >= m.config.RebroadcastAfter
	case m.open.len() > 0:
		// A wallet that has been stuck for long is read less often.
		return age >= max(m.config.RebroadcastAfter, min(m.now.Sub(m.open.first().CreatedAt)/4, time.Minute))
	case m.outdated:
		return m.now.Sub(m.balanceAt) >= retryPause
	}
	return (m.config.HoldsKey || m.record.Mark > 0) && m.now.Sub(m.balanceAt) >= idleReadInterval
}

func (m *Machine) planAccountRead() {
	if !m.head.Up || !m.reading.free(m.now) || !m.readDue() {
		return
	}
	m.reading.start(m.now)
	m.readTicket = m.newTicket()
	m.mending = m.needsExactRead()
	m.asked = m.nextRead()
	m.asked.Ticket = m.readTicket
	m.readAdmits = m.asked.Prices || !m.config.HoldsKey || m.config.Envelopes
	m.outdated, m.readSoon, m.readWanted = false, false, false
	if !m.now.Before(m.recountAt) {
		m.recountAt = time.Time{}
	}
	m.effects.ReadAccount = new(m.asked)
}

// nextRead asks for no more than is needed, since each part is a call.
func (m *Machine) nextRead() ReadAccount {
	read := ReadAccount{Exact: m.mending || m.doubted, Node: m.node, NoOpGas: m.wantsNoOpGas}
	if !m.config.HoldsKey {
		return read
	}
	admitting := len(m.waiting) > 0 || m.readWanted || (m.doubted && m.asked.Prices)
	// Hedera's mirror may not show yet what a lost store had sent, and it can also count too many.
	if m.config.Envelopes && !m.config.SharedKey {
		read.Exact = read.Exact || !m.activated || m.isInquiring()
	}
	// Our own inclusion has told us the count, and leaves only the balance to read.
	if m.outdated && m.activated && m.open.len() == 0 && !m.config.Envelopes && !admitting && !m.readSoon && !m.hasUnknownNonces() && read == (ReadAccount{}) {
		return ReadAccount{BalanceOnly: true}
	}
	read.Full = true
	read.Prices = admitting || m.inquiry.needsBlock || m.isInquiring() || (m.unsigned.len() > 0 && m.unsigned.len() == m.open.len())
	read.Block = m.open.len() > m.unsigned.len() || m.hasUnknownNonces()
	// An authorisation uses a nonce, so a count that is in doubt may mean a delegation.
	read.Code = m.delegated || m.doubted || m.now.Sub(m.codeAt) >= codeReadInterval
	return read
}

func (read AccountRead) apply(m *Machine) {
	if read.Ticket != m.readTicket || m.reading.free(m.now) {
		return
	}
	// A fresh ticket makes a repeat of this answer stale.
	m.readTicket = m.newTicket()
	m.reading.finish(m.now, read.Fault != "")
	m.readFault = read.Fault
	if read.Fault != "" {
		m.readSoon = true
		m.resumeWaiting(read.Fault, func(waiter) bool { return true })
		return
	}
	m.balanceAt = m.now
	if m.asked.BalanceOnly {
		m.noteBalance(read.Account.Balance, 0)
		return
	}
	if m.asked.Code {
		m.delegated, m.codeAt = read.Account.Delegated, m.now
	}
	if gas := read.Account.NoOpGas; gas > 0 {
		m.noOpGas, m.wantsNoOpGas = gas, false
	}
	m.doubtInclusions(read.Account)
	explained := m.explainedBelow()
	account := m.reconcile(read.Account)
	if m.config.HoldsKey {
		if m.watchUnknown(account, explained); !m.believe(account) {
			return
		}
	}
	if account.Latest > m.latest || !m.activated {
		m.mirrorMovedAt = m.now
	}
	m.latest, m.latestBlock = account.Latest, account.Block
	m.readAt = m.now
	m.noteBalance(account.Balance, account.Latest)
	if m.mending {
		m.mend(account)
	}
	m.dropUnexplained()
	m.clearPassedMark()
	if m.config.HoldsKey {
		m.countOutside(m.usedBelow)
		m.watchGap()
		m.watchCountedGap()
	}
	if !m.activated {
		m.activated = true
		// What was mined while no one watched is looked for at once.
		m.noticeUsedNonces(0)
	}
	// A sender that has work on its way hears of prices without asking.
	if m.readAdmits || m.open.len() > 0 {
		m.admittingAt = m.now
		m.resumeWaiting("", func(w waiter) bool { return !w.needsFreshRead() || w.after < read.Ticket })
	}
}

// believe takes in the node's counts, and reports whether they need no second read. Too high
// a count would leave a gap that holds up every later operation, and too low a one a used nonce.
func (m *Machine) believe(account Account) bool {
	previous := m.pending
	m.pending = max(account.Pending, account.Latest)
	if account.Latest >= m.usedBelow || m.now.Sub(m.usedAt) >= m.config.GapFillAfter && m.lastLatest < m.usedBelow {
		m.usedAt = m.now
		m.usedBelow = min(max(m.usedBelow, min(m.lastLatest, account.Latest)), max(m.lastLatest, account.Latest))
	}
	m.lastLatest = account.Latest
	if m.doubted {
		// It moves only as far as both reads agree.
		m.skipTo, m.doubted = min(max(m.skipTo, min(previous, m.pending)), max(previous, m.pending)), false
		return true
	}
	m.doubted = m.pending > m.nextNonce() || m.pending < m.skipTo && m.skipTo > m.record.NextNonce
	return !m.doubted
}
