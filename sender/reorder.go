package sender

import (
	"cmp"
	"slices"
	"time"
)

// early is a request whose nonce lies beyond the next. Concurrent requests arrive
// shuffled, so it waits a little for those before it.
type early struct {
	waiter
	nonce uint64
	until time.Time
}

func (m *Machine) holdEarly(w waiter, nonce uint64) {
	at, _ := slices.BinarySearchFunc(m.early, nonce, func(e early, nonce uint64) int { return cmp.Compare(e.nonce, nonce) })
	m.early = slices.Insert(m.early, at, early{w, nonce, m.now.Add(m.config.ReorderWindow)})
}

func (m *Machine) admitEarly() {
	for len(m.early) > 0 && m.early[0].nonce <= m.usableNonce() {
		next := m.early[0]
		m.early = m.early[1:]
		m.resume(next.waiter, "")
	}
}

func (m *Machine) expireEarly() {
	m.admitEarly()
	overdue := func(e early) bool { return !m.now.Before(e.until) || !m.now.Before(e.request().Expires) }
	held := m.early
	m.early = slices.DeleteFunc(slices.Clone(held), overdue)
	for _, e := range held {
		if overdue(e) {
			m.refuseWaiter(e.waiter, wrongNonce(m.usableNonce(), e.nonce))
		}
	}
}
