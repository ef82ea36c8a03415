package sender

import "math"

// window is the most nonces that may be in flight now.
func (m *Machine) window() int {
	switch {
	case m.delegated && m.config.hasMempool():
		return 1
	case m.shrunkWindow > 0:
		return m.shrunkWindow
	}
	return m.config.Window
}

// front is the first open slot whose nonce does not seem used, or nil.
func (m *Machine) front() *slot {
	nonce := m.chainNonce()
	if s := m.open.first(); s == nil || s.Nonce >= nonce {
		return s
	}
	return m.open.from(nonce)
}

func (m *Machine) windowStart() uint64 {
	if s := m.front(); s != nil {
		return s.Nonce
	}
	return m.chainNonce()
}

// windowEnd is the first nonce that has to wait for earlier ones to be included.
func (m *Machine) windowEnd() uint64 {
	start := m.windowStart()
	return start + min(uint64(m.window()), math.MaxUint64-start)
}

// shrinkWindow ends the window before a slot for which the node had no room, unless it is the first.
func (m *Machine) shrinkWindow(s *slot) (shrunk bool) {
	start := m.windowStart()
	if !s.IsOperation() || s.Nonce <= start || !m.config.hasMempool() {
		return false
	}
	m.shrunkWindow = int(min(uint64(m.window()), s.Nonce-start))
	return true
}

// growWindow follows an inclusion.
func (m *Machine) growWindow() {
	if m.shrunkWindow > 0 {
		m.shrunkWindow = min(m.shrunkWindow+1, m.config.Window)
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
