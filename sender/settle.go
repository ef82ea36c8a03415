package sender

import (
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

func (head Head) apply(m *Machine) {
	previous := m.head
	m.head = head
	if head.Market.Tip == nil {
		m.head.Market = previous.Market
	}
	if head.Reorgs > previous.Reorgs && m.activated {
		m.recheck, m.readSoon = true, true
		m.latest, m.usedBelow, m.lastLatest = 0, 0, 0
		if !m.config.HoldsKey {
			m.clearMark()
		}
	}
	if head.Up && !previous.Up {
		m.readSoon = m.activated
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
	m.outdated = true
	if !s.IsOperation() {
		m.settleWallet(s, receipt.Hash)
	}
	switch {
	case inclusion.Final:
		m.finalize(s, receipt)
	case s.State != storage.Included:
		m.transition(s, storage.Included, receipt)
	}
}

// finalize is the only way to a final state, and takes a receipt from a final block.
func (m *Machine) finalize(s *slot, receipt *storage.Receipt) {
	state := storage.Reverted
	if receipt.Status == 1 {
		state = storage.Succeeded
	}
	m.transition(s, state, receipt)
	s.FinalAt = m.stamp()
	for i := range s.Attempts {
		s.Attempts[i].Raw = nil
	}
	m.raiseMark(s.Nonce + 1)
	m.outdated = true
	if !s.IsOperation() {
		m.drop(s, droppedReplaced, "transaction "+receipt.Hash.Hex()+" took its nonce")
	}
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
	m.update(s, func() { s.State, s.Receipt = state, receipt })
	s.Revision++
	s.verdict, s.refusals, s.searchAt, s.unexplained = Verdict{}, 0, time.Time{}, false
	m.breaks = 0
	if s.IsOperation() {
		s.Outbox = append(s.Outbox, storage.Notice{Revision: s.Revision, State: state})
		m.unpublished.set(s, true)
	}
}

// noticeUsedNonces schedules a search for each open entry whose nonce seems used, and
// calls it off where the count has fallen back.
func (m *Machine) noticeUsedNonces(grace time.Duration) {
	m.nothingToSearch = false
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
			s.searchAt, s.unexplained = time.Time{}, false
		case s.searchAt.IsZero() && s.State == storage.Sent:
			s.searchAt = m.now.Add(grace)
		}
	}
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
		if s.searchAt.IsZero() || m.now.Before(s.searchAt) {
			continue
		}
		s.searchAt = m.now.Add(m.config.RebroadcastAfter)
		for _, attempt := range s.Attempts {
			m.effects.Search = append(m.effects.Search, attempt.Hash)
		}
		m.searching.start(m.now)
	}
	m.nothingToSearch = len(m.effects.Search) < maxSearches
}

func (searched Searched) apply(m *Machine) {
	m.searching.finish(m.now, searched.Fault != "")
	m.searchFault = searched.Fault
	Mined{searched.Inclusions}.apply(m)
	if searched.Fault != "" {
		return
	}
	for _, hash := range searched.Hashes {
		if s := m.byHash[hash]; s != nil && !s.searchAt.IsZero() {
			m.readSoon = m.readSoon || !s.unexplained
			// The mirror's count may be the mistake, and only a consensus node can tell.
			m.broken = m.broken || m.config.Envelopes && !s.unexplained && s.Nonce >= m.record.Mark
			s.unexplained = true
		}
	}
}

// planBlockCheck asks about the blocks that should be final by now, and after a reorg about all.
func (m *Machine) planBlockCheck() {
	if !m.head.Up || !m.checking.free(m.now) {
		return
	}
	var blocks []Block
	for s := range m.included.all {
		if !m.recheck && (s.Receipt.BlockNumber >= m.head.FinalBelow || len(blocks) == maxBlockChecks) {
			break
		}
		if len(blocks) == 0 || blocks[len(blocks)-1].Hash != s.Receipt.BlockHash {
			blocks = append(blocks, Block{Number: s.Receipt.BlockNumber, Hash: s.Receipt.BlockHash})
		}
	}
	m.recheck = false
	if len(blocks) > 0 {
		m.checking.start(m.now)
		m.effects.CheckBlocks = blocks
	}
}

func (checked BlocksChecked) apply(m *Machine) {
	standings := map[common.Hash]Standing{}
	var highest uint64
	for _, block := range checked.Blocks {
		if block.Standing != Unsettled {
			standings[block.Hash] = block.Standing
			highest = max(highest, block.Number)
		}
	}
	m.checking.finish(m.now, len(standings) == 0)
	m.recheck, m.checkFault = m.recheck || checked.Fault != "", checked.Fault

	// Blocks rise with nonces, except where a reorg is half known.
	ordered := !slices.ContainsFunc(checked.Blocks, func(b Block) bool { return b.Standing == Orphaned })
	var settled []*slot
	for s := range m.included.all {
		if ordered && s.Receipt.BlockNumber > highest {
			break
		}
		if standings[s.Receipt.BlockHash] != Unsettled {
			settled = append(settled, s)
		}
	}
	for _, s := range settled {
		if standings[s.Receipt.BlockHash] == Final {
			m.finalize(s, s.Receipt)
		} else {
			m.reorgOut(s)
		}
	}
}
