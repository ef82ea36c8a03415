package sender

import (
	"math"
	"time"
)

// roomMemory is how long a node's limit counts after it last showed.
const roomMemory = 10 * time.Minute

// room is what the node has shown of how many nonces it takes. Until it refuses or evicts one, the whole window is used.
type room struct {
	// limit is how many it took, as of limitAt. included counts the inclusions since.
	limit, included int
	limitAt         time.Time
	// deepest is the most that it has had in flight.
	deepest int
	// includedAt is the last inclusion, and evictions counts those since.
	includedAt time.Time
	evictions  int
	// reorderedAt is when a node last lost the end of a large broadcast, which may have reached it out of order.
	reorderedAt time.Time
	// obstruction is the lowest slot that the node refuses. Those behind it could not be mined, so they wait.
	obstruction *slot
}

// window is the most nonces that may be in flight now. It grows by a quarter in each round
// while it is near the node's limit, and doubles in each once it is well past it.
func (m *Machine) window() int {
	switch r := &m.room; {
	case m.delegated && m.config.hasMempool():
		return 1
	case r.limit > 0 && m.now.Sub(r.limitAt) < roomMemory:
		return min(m.config.Window, r.limit+max(r.included/4, r.included-3*r.limit))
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

// broadcastSize is the most attempts that leave at once. They can arrive in any order, and a small pool that fills with
// high nonces has no room for the low ones. So it starts at what every pool takes, and grows with what this one has taken.
func (m *Machine) broadcastSize() int {
	if !m.config.HoldsKey || !m.config.hasMempool() {
		return maxBroadcasts
	}
	size := min(max(guaranteedWindow, 8*m.room.deepest), maxBroadcasts)
	if m.now.Sub(m.room.reorderedAt) < roomMemory {
		return min(size, maxGapped)
	}
	return size
}

// sendEnd is the first nonce that is not sent now.
func (m *Machine) sendEnd() uint64 {
	if m.isObstructed() {
		return min(m.windowEnd(), m.room.obstruction.Nonce+1)
	}
	return m.windowEnd()
}

func (m *Machine) isObstructed() bool {
	s := m.room.obstruction
	return s != nil && s.isOpen() && s.Nonce >= m.chainNonce() && m.maySend(s)
}

// depthOf is how many nonces are in flight before the slot.
func (m *Machine) depthOf(s *slot) int {
	return int(min(s.Nonce-min(s.Nonce, m.windowStart()), math.MaxInt32))
}

func (m *Machine) limitWindow(limit int) {
	m.room.limit = min(m.window(), limit)
	m.room.included = 0
	m.room.limitAt = m.now
}

// shrinkWindow ends the window before a slot that the node may have had no room for, unless it is the first.
func (m *Machine) shrinkWindow(s *slot, outcome Outcome) (shrunk bool) {
	// Words that may mean anything tell of a limit only if the node has taken all before it.
	mayBeFull := outcome == PoolFull || ((outcome == NonceGap || outcome == Unrecognised) && (!m.isObstructed() || m.room.obstruction.Nonce > s.Nonce))
	if !mayBeFull || !s.IsOperation() || m.depthOf(s) == 0 || !m.config.hasMempool() {
		return false
	}
	m.limitWindow(m.depthOf(s))
	return true
}

// noteRefusal holds back the slots behind one that the node did not take.
func (m *Machine) noteRefusal(s *slot) {
	if s.IsOperation() && m.config.hasMempool() && (!m.isObstructed() || s.Nonce < m.room.obstruction.Nonce) {
		m.room.obstruction = s
	}
}

// noteEviction is for an attempt that the node took as new although it had taken it before. Pools
// drop a sender's highest nonces first, so those behind it are sent again too, as the window reaches them.
func (m *Machine) noteEviction(lost *slot) {
	switch m.room.evictions++; {
	case !m.config.hasMempool():
	case lost.depth >= maxGapped && m.broadcastSize() > maxGapped:
		m.room.reorderedAt = m.now
	case lost.depth >= guaranteedWindow:
		m.limitWindow(lost.depth)
	// Some providers take every repeat as new.
	case m.room.evictions > 1:
		m.limitWindow(guaranteedWindow)
	}
	for s := range m.open.all {
		if s.Nonce > lost.Nonce && s.verdict.pooled() {
			m.sendAfresh(s)
		}
	}
}

// sendAfresh is for an attempt that no pool has. It leaves when the window reaches it, and its wait to be mined begins then.
func (m *Machine) sendAfresh(s *slot) {
	s.verdict = Verdict{}
	s.sendAt, s.sentAt = time.Time{}, time.Time{}
	m.toSend.set(s, true)
}

func (m *Machine) noteInclusion() {
	m.room.included++
	m.room.includedAt = m.now
	m.room.evictions = 0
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
