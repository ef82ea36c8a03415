package sender

import (
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// cancel decides that only no-ops are signed and sent from now on. The outcome is still that of whatever is mined.
func (m *Machine) cancel(s *slot, reason storage.CancelReason, detail string) {
	// A request takes the place of another reason, because it may do more. But not of one on which a verdict rests.
	if s.Cancellation == nil || reason == storage.CancelRequested && s.Cancellation.Reason != reason && s.Cancellation.Reason != storage.CancelUnsigned {
		m.edit(s)
		m.update(s, func() { s.Cancellation = &storage.Cancellation{Reason: reason, Detail: detail} })
		s.Revision++
	}
	m.queueNoOp(s)
}

// awaitsNoOp reports whether the slot is being cancelled, and has no attempt for that yet.
func (s *slot) awaitsNoOp() bool {
	return s.Cancellation != nil && (len(s.Attempts) == 0 || s.newest().Kind != storage.Cancel)
}

// queueNoOp leaves an unsigned slot to the window unless someone waits, and lets an envelope in flight end first.
func (m *Machine) queueNoOp(s *slot) {
	if s.awaitsNoOp() && s.isOpen() && !s.Executed && s.admittedAt.IsZero() && (s.State == storage.Sent || s.deliberate()) {
		m.toSign.set(s, true)
	}
}

func (m *Machine) cancelOverdue() {
	for s := m.expiring.first(); s != nil && !m.now.Before(s.Deadline); s = m.expiring.first() {
		m.cancel(s, storage.CancelDeadline, "it was not included by "+s.Deadline.Format(time.RFC3339))
	}
}

// cancelUnsigned goes by a time that is not stored. So it spares every operation that this machine has not created,
// which may have been signed before its store went back.
func (m *Machine) cancelUnsigned() {
	for ; len(m.hurried) > 0; m.hurried = m.hurried[1:] {
		switch s := m.hurried[0]; {
		case s.State != storage.Reserved || s.signBy.IsZero():
		case m.now.Before(s.signBy):
			return
		case m.hasUnknownNonces(): // another node may be paying it with this very nonce
		default:
			m.cancel(s, storage.CancelUnsigned, "it could not be signed in time")
			m.forgetIfUnpaid(s)
		}
	}
}

// judgeValidity cancels an operation whose bytes can never be mined, since it would hold up every later nonce.
func (m *Machine) judgeValidity(s *slot, verdict Verdict) {
	m.noteGasRefusal(s, verdict)
	if verdict.Outcome != Invalid {
		s.invalid = 0
		return
	}
	s.invalid++
	switch {
	case !s.IsOperation():
	case s.newest().Kind == storage.Cancel:
		m.noOpGas = 0 // on a rollup it moves with the price of data
		m.wantsNoOpGas = true
	case m.mayGetMoreGas(s):
	case s.invalid >= invalidVerdicts:
		m.cancel(s, storage.CancelInvalid, verdict.Message)
	}
}

// noOpLacksGas reports whether a no-op that was refused as invalid can now be given more gas.
func (m *Machine) noOpLacksGas(s *slot) bool {
	return s.invalid > 0 && s.newest().Kind == storage.Cancel && s.newest().Gas < m.noOpGas
}

func (m *Machine) noOp() storage.Intent {
	return storage.Intent{To: new(m.config.Key.Address), Value: new(big.Int)}
}

func (s *slot) attemptLimit() int {
	if s.Cancellation != nil {
		return maxAttempts + maxCancelAttempts
	}
	return maxAttempts
}
