package sender

import (
	"maps"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

func (v Verdict) pooled() bool { return v.Outcome == Accepted || v.Outcome == AlreadyKnown }

func (m *Machine) planBroadcast() {
	// A wallet that waits gets the verdict, whatever it is.
	if !m.activated || !m.broadcasting.free(m.now) || !m.head.Up && len(m.relays) == 0 {
		return
	}
	end := m.windowEnd()
	var due []*slot
	size := 0
	for s := range m.toSend.all {
		// Wallets choose their own window.
		if s.IsOperation() && s.Nonce >= end && len(m.relays) == 0 || len(due) == maxBroadcasts || size > maxBroadcastBytes {
			break
		}
		if !s.IsOperation() || s.Nonce < end {
			due = append(due, s)
			size += len(s.newest().Raw)
		}
	}
	for _, s := range due {
		m.toSend.set(s, false)
		s.sendAt = m.now.Add(answerTimeout)
		// The node may still take the attempt before a bump that it refuses.
		if refused := s.verdict.Outcome; len(s.Attempts) > 1 && (refused == InsufficientFunds || refused == Rejected) {
			m.effects.Broadcast = append(m.effects.Broadcast, s.Attempts[len(s.Attempts)-2])
		}
		m.effects.Broadcast = append(m.effects.Broadcast, *s.newest())
		m.broadcasting.start(m.now)
	}
}

func (broadcasted Broadcasted) apply(m *Machine) {
	m.broadcasting.finish(m.now, false)
	for _, verdict := range broadcasted.Verdicts {
		if m.config.Envelopes {
			m.judgeAdmission(verdict)
		} else if s := m.openAttempt(verdict.Hash); s != nil && (s.IsOperation() || m.judgeWallet(s, verdict)) {
			m.scheduleResend(s, verdict)
		}
	}
	m.admitParked()
}

func (m *Machine) scheduleResend(s *slot, verdict Verdict) {
	recovered := verdict.pooled() && s.refusals > 0
	s.verdict = verdict
	pause := m.config.RebroadcastAfter
	switch {
	case verdict.pooled():
		s.refusals = 0
	case verdict.Outcome == NonceUsed:
		// This is also the answer to our own mined transaction.
		m.readSoon = true
	default:
		pause = min(pause, retryPause<<min(s.refusals, 10))
		m.readSoon = m.readSoon || s.refusals == 0
		s.refusals++
	}
	s.sendAt = m.now.Add(pause)
	if recovered && s == m.open.first() {
		m.resendRefused()
	}
}

// resendRefused lets the whole window follow at the next tick, once what held it up is gone.
func (m *Machine) resendRefused() {
	for _, s := range m.openBelow(m.windowEnd()) {
		if s.refusals > 0 {
			s.sendAt = time.Time{}
		}
	}
}

func (m *Machine) openBelow(end uint64) []*slot {
	var slots []*slot
	for s := range m.open.all {
		if s.Nonce >= end {
			break
		}
		slots = append(slots, s)
	}
	return slots
}

func (Tick) apply(m *Machine) {
	m.expireAdmissions()
	m.resumeWaiting("it was too slow", func(w waiter) bool { return !m.now.Before(w.request().Expires) })
	m.expireEarly()
	m.expirePool()
	m.answerOverdueRelays()
	m.admitParked()
	if !m.activated {
		return
	}
	if m.config.Envelopes {
		m.noticeUsedNonces(0)
		m.tickRun()
		return
	}
	m.noticeUsedNonces(searchGrace)
	end := m.windowEnd()
	for s := range m.open.all {
		if s.Nonce >= end {
			break
		}
		if s.State != storage.Sent {
			continue
		}
		// Eviction is silent, and a count that says the nonce is used may be wrong.
		if !m.now.Before(s.sendAt) {
			m.toSend.set(s, true)
		}
		if s.searchAt.IsZero() && m.config.HoldsKey && m.head.Up && m.wantsBump(s) {
			m.toSign.set(s, true)
		}
	}
}

// answerOverdueRelays treats a verdict that is late as one that is unknown: the transaction is stored, and will be sent.
func (m *Machine) answerOverdueRelays() {
	for _, hash := range slices.SortedFunc(maps.Keys(m.relays), common.Hash.Cmp) {
		queued := m.config.Envelopes && m.now.Sub(m.byHash[hash].CreatedAt) >= admissionPatience
		if queued || !m.now.Before(m.relays[hash][0].Expires) {
			m.answerRelays(hash, nil)
		}
	}
}
