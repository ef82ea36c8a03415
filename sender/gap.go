package sender

import (
	"fmt"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// fillerPrefix begins the id of an operation that exists only to use a nonce.
const fillerPrefix = "dispatcher/fill-"

// gap is the lowest run of skipped nonces that nobody has used.
type gap struct {
	// gapEnd is the nonce of the entry behind it, or 0 when there is none.
	gapEnd   uint64
	gapSince time.Time
}

func (s *slot) isFiller() bool { return strings.HasPrefix(s.ID, fillerPrefix) }

// firstFree is the lowest nonce for which the node has neither a used nor a pending transaction.
func (m *Machine) firstFree() uint64 { return max(m.chainNonce(), m.pending) }

// watchGap runs after each read. It fills one nonce at a time, because a stranger's
// transaction behind the gap shows in the pending count only once the gap before it is closed.
func (m *Machine) watchGap() {
	free := m.firstFree()
	behind := m.open.from(free)
	switch {
	case behind == nil || behind.Nonce == free && !behind.isFiller():
		m.gap = gap{}
	case behind.Nonce == free:
	case behind.Nonce != m.gapEnd:
		m.gap = gap{behind.Nonce, m.now}
	case m.now.Sub(m.gapSince) >= m.config.GapFillAfter && behind.Nonce-free <= maxFilledGap && m.takesNewWork() && m.slots[free] == nil:
		m.addFiller(free, storage.Cancellation{Reason: storage.CancelGap, Detail: "the nonce was skipped, and nobody used it"}).gapIsReal = true
	}
	if m.gapEnd > 0 && m.now.Sub(m.gapSince) >= m.config.GapFillAfter && behind.Nonce-free <= maxFilledGap {
		m.readSoon = true
	}
}

func (m *Machine) addFiller(nonce uint64, why storage.Cancellation) *slot {
	s := &slot{Entry: &storage.Entry{
		Operation: storage.Operation{
			Revision: 1, ID: fmt.Sprint(fillerPrefix, nonce), Intent: m.noOp(), Cancellation: &why,
		},
		Slot: storage.Slot{
			Nonce: nonce, State: storage.Reserved, CreatedAt: m.stamp(),
		},
	}}
	m.insert(s)
	m.edit(s)
	m.record.NextNonce, m.recordDirty = max(m.record.NextNonce, nonce+1), true
	return s
}

func (fill Fill) apply(m *Machine) { m.awaitCount(waiter{fill: &fill}) }

func (m *Machine) fill(fill Fill) {
	m.fence = true
	s := m.slots[fill.Nonce]
	if refusal := m.checkFill(fill, s); refusal != nil {
		m.refuse(fill.Request.Request, refusal)
		return
	}
	if s == nil {
		s = m.addFiller(fill.Nonce, storage.Cancellation{Reason: storage.CancelRequested})
		s.Caller = fill.Caller // whose budget pays for the no-op
	}
	m.cancelOnRequest(s, fill.Request)
	m.answerOnceSigned(fill.Request, s)
}

func (m *Machine) checkFill(fill Fill, s *slot) *Refusal {
	switch {
	case !m.now.Before(fill.Expires):
		return expired()
	case s != nil && s.isFiller() && !s.State.Final():
		return nil
	case fill.Nonce < m.chainNonce():
		return refusalf(Conflict, "nonce: %d is used; the chain's next is %d", fill.Nonce, m.chainNonce())
	case s != nil && s.IsOperation():
		return refusalf(Conflict, "nonce: %d belongs to operation %q; cancel that by its id", fill.Nonce, s.ID)
	case s != nil:
		return refusalf(Conflict, "nonce: %d belongs to the wallet transaction %s", fill.Nonce, s.newest().Hash)
	case fill.Nonce >= m.nextNonce():
		return refusalf(Conflict, "nonce: %d holds nothing up; the next operation gets %d", fill.Nonce, m.nextNonce())
	}
	return nil
}
