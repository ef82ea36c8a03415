package sender

import (
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// run is the state of sending on a chain that takes envelopes. Such a chain has no mempool:
// nonces go to one node in order, each after the one before was admitted, without waiting
// for consensus. One that fails to use its nonce dooms those behind it, which breaks the run.
type run struct {
	// node takes the run's envelopes. It is empty when the chain may choose.
	node string
	// leaving lets the next envelopes go to another node, without waiting for those in flight.
	leaving    bool
	wrapping   call
	wrapTicket Ticket
	following  call
	followAt   time.Time
	// obstacle is the answer that stopped the run at a node's door, and obstacleSince when they began.
	obstacle      Verdict
	obstacleSince time.Time

	// broken stops sending until what is in flight has ended and the true nonce has been read.
	broken bool
	// breaks counts those since an envelope last ran.
	breaks   int
	resumeAt time.Time
	// ran counts the envelopes that have run since the last break.
	ran int
	// stride is set by a break. With ran it bounds the envelopes in flight, since each one behind a failure costs the payer.
	stride int
	// failedMends counts the reads in a row that did not let a broken run go on. The next waits for mendAt.
	failedMends int
	mendAt      time.Time
	// mirrorMovedAt is when the mirror's count last rose.
	mirrorMovedAt time.Time
}

// inFlight yields the slots whose envelope a node has admitted, and consensus has not answered for.
func (m *Machine) inFlight(yield func(*slot) bool) {
	end := m.windowEnd()
	for s := range m.open.all {
		if s.Nonce >= end || !s.admittedAt.IsZero() && !yield(s) {
			return
		}
	}
}

func (m *Machine) hasInFlight() bool {
	for range m.inFlight {
		return true
	}
	return false
}

// nextInRun returns the slots that can follow what is in flight without leaving a gap.
func (m *Machine) nextInRun() []*slot {
	end := m.windowEnd()
	if m.stride > 0 {
		end = min(end, m.chainNonce()+uint64(m.stride+m.ran))
	}
	var next []*slot
	for nonce := m.chainNonce(); nonce < end && len(next) < maxEnvelopes; nonce++ {
		s := m.slots[nonce]
		if s == nil || s.State != storage.Sent || s.Executed {
			break
		}
		if s.admittedAt.IsZero() {
			if !m.maySend(s) || m.isDoomed(s) {
				break
			}
			next = append(next, s)
		}
	}
	return next
}

// isDoomed reports whether an operation would fail at consensus, at the payer's cost.
func (m *Machine) isDoomed(s *slot) bool {
	return s.IsOperation() && (belowMarket(s.newest().Fees, m.head.Market) ||
		s.failure.Outcome == InsufficientFunds && m.balance != nil && m.balance.Cmp(m.mostCost(s)) < 0)
}

func (m *Machine) planRun() {
	if !m.activated {
		return
	}
	m.broken = m.broken && m.open.len() > 0
	if m.following.free(m.now) && !m.now.Before(m.followAt) {
		for s := range m.inFlight {
			m.following.start(m.now)
			m.effects.Follow = append(m.effects.Follow, storage.Attempt{Hash: s.newest().Hash, Envelope: s.newest().Envelope})
		}
	}
	if m.broken || m.now.Before(m.resumeAt) {
		return
	}
	next := m.nextInRun()
	if len(next) == 0 {
		m.obstacle = Verdict{} // nothing will be sent that could find it gone
	}
	wrapped := 0
	for wrapped < len(next) && next[wrapped].newest().Envelope != nil {
		wrapped++
	}
	if wrapped > 0 && m.broadcasting.free(m.now) {
		m.broadcasting.start(m.now)
		m.node = next[0].newest().Envelope.Node
		for _, s := range next[:wrapped] {
			m.effects.Broadcast = append(m.effects.Broadcast, *s.newest())
		}
	}
	if wrapped == 0 && m.broadcasting.free(m.now) && !m.hasInFlight() {
		m.node = "" // nothing ties the sender to its node
	}
	// There is no order between nodes, so a change of node waits for what is in flight, unless the throttle makes that too slow.
	if wrapped < len(next) && m.wrapping.free(m.now) && (m.node != "" || wrapped == 0 && (m.leaving || !m.hasInFlight())) {
		m.wrapping.start(m.now)
		m.wrapTicket = m.newTicket()
		m.effects.Wrap = &Wrap{Ticket: m.wrapTicket, Node: m.node}
		if m.node == "" {
			for s := range m.inFlight {
				m.effects.Wrap.After = s.newest().Envelope
			}
		}
		m.leaving = false
		for _, s := range next[wrapped:] {
			m.effects.Wrap.Hashes = append(m.effects.Wrap.Hashes, s.newest().Hash)
		}
	}
}

func (wrapped Wrapped) apply(m *Machine) {
	if wrapped.Ticket != m.wrapTicket {
		return
	}
	m.wrapTicket = 0
	m.wrapping.finish(m.now, wrapped.Fault != "")
	if wrapped.Fault != "" {
		m.noteObstacle(Verdict{Outcome: Unknown, Message: wrapped.Fault})
	}
	for i, envelope := range wrapped.Envelopes {
		if s := m.openAttempt(wrapped.Hashes[i]); s != nil && s.admittedAt.IsZero() && !s.Executed {
			m.edit(s)
			s.newest().Envelope = &envelope
		}
	}
}

// unwrap forgets the envelopes that are not in flight, and the node that they name.
func (m *Machine) unwrap() {
	m.node, m.leaving, m.wrapTicket = "", false, 0
	m.wrapping.finish(m.now, false)
	for s := range m.open.all {
		if s.State == storage.Sent && !s.Executed && s.admittedAt.IsZero() && s.newest().Envelope != nil {
			m.edit(s)
			s.newest().Envelope = nil
		}
	}
}

// enveloped returns the slot that a verdict is about, unless it has moved on to another envelope.
func (m *Machine) enveloped(verdict Verdict) *slot {
	s := m.openAttempt(verdict.Hash)
	if s == nil || s.Executed || s.newest().Envelope == nil || s.newest().Envelope.ID != verdict.Envelope {
		return nil
	}
	return s
}

// judgeAdmission acts on a node's answer at its door. A batch ends with the first refusal.
func (m *Machine) judgeAdmission(verdict Verdict) {
	s := m.enveloped(verdict)
	if s == nil || !s.admittedAt.IsZero() {
		return
	}
	switch verdict.Outcome {
	case Accepted, AlreadyKnown:
		s.admittedAt, s.asked, m.obstacle = m.now, false, Verdict{}
		m.answerRelays(verdict.Hash, nil)
		return
	case Stale:
		m.unwrap()
		m.resumeAt = m.now.Add(followInterval)
	case PoolFull, Unknown:
		if verdict.Elsewhere {
			m.unwrap()
			m.leaving = true
			break
		}
		// The same envelope goes again. If it was admitted after all, it is a duplicate.
		m.resumeAt = m.now.Add(followInterval)
		if verdict.Outcome == PoolFull && m.obstacle.Outcome == PoolFull && m.now.Sub(m.obstacleSince) >= obstacleGrace && !m.hasInFlight() {
			m.unwrap() // another node has a throttle of its own
		}
	default:
		m.resumeAt = m.now.Add(retryPause)
		m.judgeValidity(s, verdict)
		if !s.IsOperation() && (m.relays[verdict.Hash] != nil || verdict.Outcome == Invalid) {
			m.abandonWallet(s.Nonce, verdict)
			return
		}
	}
	m.noteObstacle(verdict)
}

func (m *Machine) noteObstacle(verdict Verdict) {
	if m.obstacle == (Verdict{}) {
		m.obstacleSince = m.now
	}
	m.obstacle = verdict
}

func (followed Followed) apply(m *Machine) {
	m.following.finish(m.now, false)
	m.followAt = m.now.Add(followInterval)
	for _, verdict := range followed.Verdicts {
		s := m.enveloped(verdict)
		switch {
		case s == nil || s.admittedAt.IsZero():
		case verdict.Outcome == Executed:
			m.edit(s)
			s.Executed, s.admittedAt, m.breaks = true, time.Time{}, 0
			m.ran++
			m.raiseMark(s.Nonce + 1)
		case verdict.Outcome != Accepted:
			s.admittedAt, s.failure, m.broken = time.Time{}, verdict, true
		case m.now.Sub(s.admittedAt) >= m.config.RebroadcastAfter:
			m.giveUpOnOverdue()
		}
	}
}

// giveUpOnOverdue treats envelopes as lost. If one was only slow, its bytes still run once at most.
func (m *Machine) giveUpOnOverdue() {
	for s := range m.inFlight {
		if m.now.Sub(s.admittedAt) >= m.config.RebroadcastAfter {
			s.admittedAt, s.mayRunUntil, m.broken = time.Time{}, s.admittedAt.Add(envelopeLife), true
			s.failure = Verdict{Outcome: Unknown, Message: "consensus did not handle it within " + m.config.RebroadcastAfter.String()}
		}
	}
}
