package sender

import (
	"fmt"
	"slices"
)

// needsExactRead reports whether a broken run has come to rest, so that the true nonce will stay true.
func (m *Machine) needsExactRead() bool {
	return m.broken && !m.now.Before(m.mendAt) && m.broadcasting.free(m.now) && !m.hasInFlight()
}

// reconcile weighs the mirror's count against a consensus node's, which outranks it,
// and returns the account as it is then believed to be.
func (m *Machine) reconcile(account Account) Account {
	record := m.record
	if account.Exact && m.sawRun(account.Pending) {
		account.Exact, account.WhyNotExact = false, Verdict{Message: fmt.Sprintf("a node counts nonce %d as unused, though it has run", account.Pending)}
		account.Pending = account.Latest
	}
	if account.Exact {
		// Only at rest can the answer not be older than what we have seen run.
		if m.mending || account.Pending > record.Mark {
			record.Mark, record.MarkedAt = account.Pending, m.stamp()
		}
		record.WrongCount = account.Latest
		m.skipTo, m.usedBelow = min(m.skipTo, record.Mark), min(m.usedBelow, record.Mark)
	}
	if record.WrongCount != account.Latest || record.WrongCount <= record.Mark {
		record.WrongCount = 0
	} else {
		account.Latest, account.Pending = record.Mark, record.Mark
	}
	m.recordDirty = m.recordDirty || record.Mark != m.record.Mark || record.WrongCount != m.record.WrongCount
	m.record = record
	return account
}

// sawRun reports whether a receipt has shown that nonce, or a later one, to be used.
func (m *Machine) sawRun(nonce uint64) bool {
	return nonce < m.record.Settled || slices.ContainsFunc(m.openBelow(m.record.Mark), func(s *slot) bool { return s.Executed && s.Nonce >= nonce })
}

// mend lets a broken run go on from the true nonce.
func (m *Machine) mend(account Account) {
	if !account.Exact {
		m.noteObstacle(account.WhyNotExact)
		m.mendLater()
		return
	}
	m.obstacle = Verdict{}
	m.unwrap()
	m.noticeUsedNonces(0)
	next := m.chainNonce()
	s := m.slots[next]
	if last := m.open.last(); s == nil && last != nil && last.Nonce > next && last.IsOperation() {
		m.mendLater() // no envelope can be sent that would show a lagging node's answer to be wrong
		return
	}
	m.broken, m.failedMends, m.stride, m.ran = false, 0, max(1, m.ran/2), 0
	if s == nil {
		m.abandonWallet(next, Verdict{Outcome: NonceGap, Message: fmt.Sprintf("nonce too high: the account's next nonce is %d", next)})
		return
	}
	if s.failure == (Verdict{}) {
		return // what failed has been passed by, and this one has not been tried
	}
	s.failures++
	m.judgeValidity(s, s.failure)
	hopeless := s.failure.Outcome == InsufficientFunds || s.failure.Outcome == Underpriced || s.failure.Outcome == Invalid
	// A wallet that is told of a failure pays again, so none is reported while an envelope may only be slow.
	if !s.IsOperation() && (hopeless || s.failures >= maxWalletFailures) && !m.now.Before(s.mayRunUntil) {
		m.abandonWallet(next, s.failure)
		return
	}
	m.resumeAt = m.now.Add(breakPause.After(m.breaks))
	m.breaks++
}

func (m *Machine) mendLater() {
	m.failedMends++
	m.mendAt = m.now.Add(breakPause.After(m.failedMends))
}

// abandonWallet drops a wallet's transactions from that nonce on: none of them can run without it.
func (m *Machine) abandonWallet(from uint64, cause Verdict) {
	var doomed []*slot
	for s := range m.open.all {
		if s.Nonce >= from && !s.IsOperation() && !s.Executed {
			doomed = append(doomed, s)
		}
	}
	// The first is noted last, so that the limit on drops never pushes out the cause.
	for i := len(doomed) - 1; i >= 0; i-- {
		s, reason, detail := doomed[i], droppedFailed, cause.Message
		if s.Nonce > from {
			reason, detail = droppedGap, fmt.Sprintf("nonce %d before it was not used: %s", from, cause.Message)
		}
		if hash := s.newest().Hash; m.relays[hash] != nil {
			// Its wallet never got the hash.
			m.answerRelays(hash, &Refusal{Code: Conflict, Outcome: Rejected, Message: detail})
			m.edit(s)
			m.remove(s)
		} else {
			m.drop(s, reason, detail)
		}
	}
	if len(doomed) > 0 {
		m.breaks, m.obstacle = 0, Verdict{}
	}
}

// whyRunIsStopped explains what keeps envelopes from running, if anything is known to.
func (m *Machine) whyRunIsStopped(*slot) (Reason, string) {
	switch s := m.slots[m.chainNonce()]; {
	case !m.config.Envelopes:
	case m.obstacle.Outcome == PayerFunds:
		return BlockedByPayerFunds, m.obstacle.Message
	case m.obstacle != Verdict{} && m.now.Sub(m.obstacleSince) >= obstacleGrace:
		return reasonFor(m.obstacle)
	case s == nil || len(s.Attempts) == 0 || s.Executed:
	case s.IsOperation() && !s.awaitsNoOp() && m.atCeiling(s):
		return m.whyPricedOut(s)
	case s.failure.Outcome == InsufficientFunds && s.failures > 0:
		if reason, detail := m.whyRefused(s); reason != "" {
			return reason, detail
		}
		return BlockedByFunds, s.failure.Message
	case s.failures > 1:
		return reasonFor(s.failure)
	}
	return "", ""
}

func reasonFor(verdict Verdict) (Reason, string) {
	if verdict.Outcome == PoolFull {
		return BlockedByThrottle, verdict.Message
	}
	return BlockedByProvider, verdict.Message
}
