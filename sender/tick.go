package sender

import "github.com/dispatcher/dispatcher/storage"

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
	if m.open.len() == 0 {
		m.escalation = 0
	}
	grace := searchGrace
	if m.config.Envelopes {
		grace = 0 // no watcher brings receipts there
	}
	m.noticeUsedNonces(grace)
	end := m.windowEnd()
	for s := range m.open.all {
		if s.Nonce >= end {
			break
		}
		m.queueNoOp(s)
		if s.State != storage.Sent {
			continue
		}
		// Eviction is silent, and a count that says the nonce is used may be wrong.
		if !m.config.Envelopes && !m.now.Before(s.sendAt) && (s.Nonce >= m.latest || !m.awaitsWatcher(s)) {
			m.toSend.set(s, true)
		}
		if m.wantsReplacement(s) {
			m.toSign.set(s, true)
		}
	}
}
