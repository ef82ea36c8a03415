package sender

import "github.com/dispatcher/dispatcher/storage"

func (Tick) apply(m *Machine) {
	m.expireAdmissions()
	m.resumeWaiting("it was too slow", func(w waiter) bool { return !m.now.Before(w.request().Expires) })
	m.expireEarly()
	m.expireRecents()
	m.resumeStalled()
	m.forgetTokens(answerTimeout)
	m.expirePool()
	m.answerOverdueRelays()
	m.admitParked()
	if !m.activated {
		return
	}
	if m.open.len() == 0 {
		m.escalation = 0
		clear(m.strangers)
	}
	m.lowerFloor()
	grace := searchGrace
	if m.config.Envelopes {
		grace = 0 // no watcher brings receipts there
	}
	m.noticeUsedNonces(grace)
	m.reviewWindow()
}

// reviewWindow queues what is due to be sent again or replaced.
func (m *Machine) reviewWindow() {
	end, front, place := m.windowEnd(), m.front(), 0
	for s := range m.open.all {
		if s.Nonce >= end {
			break
		}
		place++
		m.queueNoOp(s)
		if s.State != storage.Sent {
			continue
		}
		if !m.config.Envelopes && m.isDueAgain(s, s == front, place) {
			m.toSend.set(s, true)
		}
		if m.wantsReplacement(s) {
			m.planReplacement(s)
		}
	}
}
