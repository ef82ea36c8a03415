package sender

import (
	"time"

	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/storage"
)

func (head Head) apply(m *Machine) {
	previous := m.head
	m.head = head
	if head.Number != previous.Number || !previous.Up {
		m.headMovedAt = m.now
	}
	m.config = m.given.With(head.Learned)
	if head.Market.Tip != nil {
		m.floor.suggested = head.Market
	}
	m.head.Market = m.floor.market()
	if head.Reorgs > previous.Reorgs && m.activated {
		m.recheck, m.readSoon = true, true
		m.latest, m.usedBelow, m.lastLatest = 0, 0, 0
		if !m.config.HoldsKey {
			m.clearMark()
		}
	}
	if head.Up && !previous.Up {
		m.readSoon, m.upAt = m.activated, m.now
		m.reading.forgive(m.now)
		m.resendRefused()
	}
	// No watcher brings receipts there: the mirror's count tells when to ask for them.
	if s := m.open.first(); m.config.Envelopes && head.Number > previous.Number && s != nil && s.IsOperation() && s.Nonce < m.record.Mark && !s.unexplained {
		m.readSoon = true
	}
	if head.Fault != "" {
		m.resumeWaiting(head.Fault, func(waiter) bool { return true })
	}
}

func (mined Mined) apply(m *Machine) {
	for _, inclusion := range mined.Inclusions {
		m.include(inclusion)
	}
}

func (m *Machine) include(inclusion Inclusion) {
	receipt := inclusion.Receipt
	s := m.byHash[receipt.Hash]
	if s == nil || s.State.Final() {
		return
	}
	if s.State == storage.Included && (s.Receipt.BlockHash != receipt.BlockHash || s.Receipt.Hash != receipt.Hash) {
		m.reorgOut(s)
	}
	if s.State == storage.Included {
		receipt = s.Receipt // which has the result of its replay
	} else if m.awaitsReplay(s, inclusion) {
		return
	}
	// A receipt that is late may be from before a reorg whose check it has missed.
	m.recheck = m.recheck || (!inclusion.Final && inclusion.Reorgs < m.head.Reorgs)
	m.outdated = m.outdated || s.isOpen()
	if !s.IsOperation() {
		m.settleWallet(s, receipt.Hash)
	}
	if s.isOpen() && s.IsOperation() {
		m.debitInclusion(s, receipt)
	}
	if s.isOpen() {
		m.noteInclusion()
		m.learnFromMined(s, s.Attempt(receipt.Hash))
	}
	switch {
	case inclusion.Final:
		m.finalize(s, s.outcome(receipt), receipt)
	case s.State != storage.Included:
		m.transition(s, storage.Included, receipt)
	}
}

// outcome is what a final receipt proves.
func (s *slot) outcome(receipt *storage.Receipt) storage.State {
	if s.Attempt(receipt.Hash).Kind == storage.Cancel {
		return storage.Cancelled
	}
	return s.Intent.OutcomeOf(receipt)
}

// finalize is the only way to a final state. It takes a receipt, or the slot's Taker, from a final block.
func (m *Machine) finalize(s *slot, state storage.State, receipt *storage.Receipt) {
	m.transition(s, state, receipt)
	s.FinalAt = m.stamp()
	for i := range s.Attempts {
		s.Attempts[i].Raw = nil
	}
	m.raiseMark(s.Nonce + 1)
	// A wallet's mark goes once a read has passed it.
	m.outdated = m.outdated || !s.IsOperation() || receipt == nil
	if !s.IsOperation() {
		m.drop(s, droppedReplaced, "transaction "+receipt.Hash.Hex()+" took its nonce")
		return
	}
	m.record.Settled, m.recordDirty = max(m.record.Settled, s.Nonce+1), true
	if receipt != nil {
		m.correctAccepted(s)
	}
	m.countOutside(s.Nonce + 1)
	m.settleUnknown(s.Nonce)
	m.charge(s)
	m.forgetIfUnpaid(s)
}

func (m *Machine) reorgOut(s *slot) {
	m.edit(s)
	for i, notice := range s.Outbox {
		if notice.State == storage.Included && notice.Receipt == nil {
			s.Outbox[i].Receipt = s.Receipt
		}
	}
	m.transition(s, storage.Sent, nil)
	m.latest, m.readSoon = min(m.latest, s.Nonce), true
}

// transition moves an entry as a block moves it, which is an event for an operation.
func (m *Machine) transition(s *slot, state storage.State, receipt *storage.Receipt) {
	m.edit(s)
	m.update(s, func() {
		if s.State, s.Receipt = state, receipt; receipt != nil {
			s.Taker = nil
		}
	})
	s.Revision++
	s.verdict, s.refusals, s.searchAt, s.unexplained = Verdict{}, 0, time.Time{}, false
	s.searches, s.lastRefusal = 0, ""
	s.rival, s.asked, s.sentAt, m.breaks = unknownRival, false, time.Time{}, 0
	if s.IsOperation() {
		s.Outbox = append(s.Outbox, storage.Notice{Revision: s.Revision, State: state})
		m.unpublished.set(s, true)
	}
}

// noticeUsedNonces schedules a search for each open entry whose nonce seems used, and
// calls it off where the count has fallen back.
func (m *Machine) noticeUsedNonces(grace time.Duration) {
	m.nothingToSearch, m.nothingToTrace = false, false
	used, end := m.chainNonce(), m.windowEnd()
	if m.config.Envelopes {
		used = m.latest // the mirror has no receipt before it has the count
	}
	for s := range m.open.all {
		switch {
		case s.Nonce >= end:
			return
		case s.Executed && !s.IsOperation():
		case s.Nonce >= used && s.verdict.Outcome != NonceUsed:
			s.searchAt, s.unexplained, s.trace = time.Time{}, false, trace{}
			s.searches = 0
		case s.searchAt.IsZero():
			s.searchAt = m.now.Add(grace)
		}
	}
}

// awaitsWatcher reports whether the slot's receipt may be in a block that the watcher has yet to read.
// A watcher is late when the node is overloaded, and a search or a rebroadcast would add to that.
func (m *Machine) awaitsWatcher(s *slot) bool {
	return m.head.Number < m.latestBlock && !s.searchAt.IsZero() && m.now.Sub(s.searchAt) < watcherPatience
}

func (m *Machine) planSearch() {
	if m.nothingToSearch || !m.head.Up || !m.searching.free(m.now) {
		return
	}
	end := m.windowEnd()
	for s := range m.open.all {
		if s.Nonce >= end || len(m.effects.Search) >= maxSearches {
			break
		}
		if s.searchAt.IsZero() || m.now.Before(s.searchAt) || s.Taker != nil || m.awaitsWatcher(s) {
			continue
		}
		s.searches++
		s.searchAt = m.now.Add(retry.Schedule{First: m.config.RebroadcastAfter, Longest: 6 * m.config.RebroadcastAfter, Growth: 1.25}.After(s.searches))
		if s.State == storage.Reserved {
			s.unexplained, m.nothingToTrace = true, false // it has no receipt to ask for
			continue
		}
		m.effects.Search = append(m.effects.Search, s.hashes()...)
		m.searching.start(m.now)
	}
	m.nothingToSearch = len(m.effects.Search) < maxSearches
}

func (searched Searched) apply(m *Machine) {
	m.searching.finish(m.now, searched.Fault != "")
	m.searchFault = searched.Fault
	Mined{searched.Inclusions}.apply(m)
	for _, hash := range searched.Hashes {
		// A node whose index is failing can still be asked for blocks, so an operation is traced all the same.
		if s := m.byHash[hash]; s != nil && !s.searchAt.IsZero() && (searched.Fault == "" || s.IsOperation() && !m.config.Envelopes) {
			m.readSoon = m.readSoon || !s.unexplained
			// The mirror's count may be the mistake, and only a consensus node can tell.
			m.broken = m.broken || m.config.Envelopes && !s.unexplained && s.Nonce >= m.record.Mark
			s.unexplained, m.nothingToTrace = true, false
		}
	}
}
