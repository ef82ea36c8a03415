package sender

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// Why a wallet transaction was dropped.
const (
	droppedExpired   = "expired"
	droppedReplaced  = "replaced"
	droppedNonceUsed = "nonce_used"
	droppedInvalid   = "invalid"
	droppedFailed    = "failed"
	droppedGap       = "nonce_gap"
)

func (count CountPending) apply(m *Machine) {
	// A configured sender's next nonce is ours to know, with or without a provider.
	if m.config.HoldsKey && m.activated && (m.open.len() > 0 || !m.head.Up) {
		m.answerCount(count)
		return
	}
	m.awaitCount(waiter{count: &count})
}

func (m *Machine) answerCount(count CountPending) {
	// The commit proves that no other owner has handed out nonces since.
	m.fence = true
	m.lastPendingAt = m.now
	m.reply(Reply{Request: count.Request.Request, Nonce: m.usableNonce()})
}

// usableNonce is the first nonce that is neither used nor held.
func (m *Machine) usableNonce() uint64 {
	if m.config.HoldsKey {
		return m.nextNonce()
	}
	nonce := m.chainNonce()
	first, last := m.open.first(), m.open.last()
	if first != nil && first.Nonce <= nonce && last.Nonce-first.Nonce == uint64(m.open.len()-1) {
		return max(nonce, last.Nonce+1) // an unbroken run needs no walk
	}
	for m.slots[nonce] != nil {
		nonce++
	}
	return nonce
}

func (relay Relay) apply(m *Machine) {
	if !m.answerResend(relay) {
		m.awaitCount(waiter{relay: &relay})
	}
}

// answerResend gives bytes that are already held the answer that they got, or will get.
func (m *Machine) answerResend(relay Relay) bool {
	hash := relay.Transaction.Hash
	switch {
	case m.byHash[hash] == nil:
		return false
	case m.relays[hash] != nil:
		m.relays[hash] = append(m.relays[hash], relay.Request)
	default:
		m.acceptRelay(relay.Request.Request)
	}
	return true
}

// admit records a wallet transaction, as a new entry or as a replacement.
func (m *Machine) admit(relay Relay) {
	if m.answerResend(relay) {
		return
	}
	tx := relay.Transaction
	s := m.slots[tx.Nonce]
	if refusal := m.precheck(relay, s); refusal != nil {
		m.refuse(relay.Request.Request, refusal)
		return
	}
	if !m.config.hasMempool() && tx.Nonce > m.usableNonce() {
		m.holdEarly(waiter{relay: &relay}, tx.Nonce)
		m.readSoon = true // the nonces before it may have been used elsewhere
		return
	}
	attempt := storage.Attempt{Hash: tx.Hash, Kind: storage.Original, CreatedAt: m.stamp(), Fees: tx.Fees, Raw: tx.Raw}
	switch {
	case s == nil:
		s = &slot{Entry: &storage.Entry{Slot: storage.Slot{Nonce: tx.Nonce, State: storage.Sent, CreatedAt: m.stamp(), Attempts: []storage.Attempt{attempt}}}}
		m.insert(s)
		m.edit(s)
	case m.relays[s.newest().Hash] != nil:
		m.parked = append(m.parked, relay)
		return
	default:
		attempt.Kind = storage.Bump
		m.addAttempt(s, attempt)
	}
	m.relays[tx.Hash] = []Request{relay.Request}
	m.forgetDrops(func(drop storage.Drop) bool { return drop.Hash == tx.Hash })
	m.admitEarly()
}

func (m *Machine) precheck(relay Relay, s *slot) *Refusal {
	tx := relay.Transaction
	switch {
	case m.config.HoldsKey:
		return refusalf(Conflict, "the dispatcher holds this sender's key and owns its nonces")
	case !m.now.Before(relay.Expires):
		return expired()
	case tx.Nonce < m.chainNonce(), s != nil && !m.isReplaceable(s):
		return wrongNonce(max(m.usableNonce(), tx.Nonce+1), tx.Nonce)
	case m.obstacle.Outcome == PayerFunds:
		return refusalf(Unavailable, "%s", m.obstacle.Message)
	case s == nil:
		return m.checkRoom(len(tx.Raw))
	case len(s.Attempts) >= maxAttempts || m.heldBytes+len(tx.Raw) > maxHeldBytes:
		return refusalf(BacklogFull, "nonce %d is at its limit of replacements", tx.Nonce)
	}
	return nil
}

// isReplaceable lets a wallet on a chain with no mempool mend a transaction that is refused, and so lies nowhere.
func (m *Machine) isReplaceable(s *slot) bool {
	return !s.IsOperation() && !m.config.Envelopes && (!m.config.NoMempool || s.refusals > 0 && s.verdict.Outcome != Unknown && !s.verdict.Unsure)
}

// acceptRelay holds the reply until the wallet has stopped reusing its last pending count.
func (m *Machine) acceptRelay(request RequestID) {
	m.reply(Reply{Request: request, Hold: max(0, m.lastPendingAt.Add(m.config.ReplyHold).Sub(m.now))})
}

// answerRelays answers those who wait on a transaction, with its hash when refusal is nil.
func (m *Machine) answerRelays(hash common.Hash, refusal *Refusal) {
	for _, request := range m.relays[hash] {
		if refusal == nil {
			m.acceptRelay(request.Request)
		} else {
			m.refuse(request.Request, refusal)
		}
	}
	delete(m.relays, hash)
}

// judgeWallet acts on the verdict for a wallet transaction, and reports whether it is kept.
// What the node refuses at once, we refuse. Once its wallet has the hash, only a verdict
// that can never change removes it.
func (m *Machine) judgeWallet(s *slot, verdict Verdict) (kept bool) {
	waiting := m.relays[verdict.Hash] != nil
	switch {
	case verdict.Outcome == Invalid && !waiting && !verdict.Unsure:
		m.noteDrop(s.Nonce, verdict.Hash, droppedInvalid, verdict.Message)
	case !waiting || verdict.pooled() || verdict.Outcome == Unknown || verdict.Unsure:
		m.answerRelays(verdict.Hash, nil)
		return true
	case verdict.Outcome == Busy:
		m.answerRelays(verdict.Hash, &Refusal{Code: Unavailable, Outcome: Busy, Message: verdict.Message})
	default:
		m.answerRelays(verdict.Hash, &Refusal{Code: Conflict, Outcome: verdict.Outcome, Message: verdict.Message})
	}
	m.edit(s)
	if len(s.Attempts) == 1 {
		m.remove(s)
		return false
	}
	delete(m.byHash, verdict.Hash)
	m.update(s, func() { s.Attempts = s.Attempts[:len(s.Attempts)-1] })
	return false
}

func (m *Machine) admitParked() {
	parked := m.parked
	m.parked = nil
	for _, relay := range parked {
		m.admit(relay)
	}
}

// settleWallet answers those who still wait when one of a slot's attempts is mined.
func (m *Machine) settleWallet(s *slot, mined common.Hash) {
	m.answerRelays(mined, nil)
	m.answerRelays(s.newest().Hash, wrongNonce(s.Nonce+1, s.Nonce))
}

// drop removes a wallet's entry, and notes why for each of its attempts that was not mined.
func (m *Machine) drop(s *slot, reason, detail string) {
	for _, attempt := range s.Attempts {
		if s.Receipt == nil || s.Receipt.Hash != attempt.Hash {
			m.noteDrop(s.Nonce, attempt.Hash, reason, detail)
		}
		m.answerRelays(attempt.Hash, refusalf(Conflict, "the transaction was dropped: %s", detail))
	}
	m.edit(s)
	m.remove(s)
}

func (m *Machine) noteDrop(nonce uint64, hash common.Hash, reason, detail string) {
	kept := m.record.Dropped[max(0, len(m.record.Dropped)+1-maxDrops):]
	m.record.Dropped = append(slices.Clip(kept), storage.Drop{Hash: hash, Nonce: nonce, Reason: reason, Detail: detail, At: m.stamp()})
	m.recordDirty = true
}

func (m *Machine) forgetDrops(forget func(storage.Drop) bool) {
	if slices.ContainsFunc(m.record.Dropped, forget) {
		m.record.Dropped, m.recordDirty = slices.DeleteFunc(slices.Clone(m.record.Dropped), forget), true
	}
}

// dropUnexplained runs after a read, so a wallet's entry goes only when its nonce has
// been counted both before and after a search that found no receipt.
func (m *Machine) dropUnexplained() {
	for _, s := range m.openBelow(m.chainNonce()) {
		switch {
		case s.IsOperation():
		case s.Executed && s.Nonce < m.latest:
			// It was kept only to answer for its hash until the mirror could.
			m.edit(s)
			m.remove(s)
		case s.unexplained && !m.broken:
			m.drop(s, droppedNonceUsed, "the chain has used its nonce, and had no receipt for it")
		}
	}
}

func (m *Machine) expirePool() {
	if !m.config.HoldsKey && m.now.Sub(m.record.MarkedAt) >= m.config.MaxAge {
		m.clearMark()
	}
	m.forgetDrops(func(drop storage.Drop) bool { return m.now.Sub(drop.At) >= m.config.MaxAge })
	// An entry behind a younger one waits for it: it cannot be mined first.
	for s := m.open.first(); s != nil && m.activated; s = m.open.first() {
		if s.IsOperation() || s.Nonce < m.chainNonce() || m.now.Sub(s.newest().CreatedAt) < m.config.MaxAge {
			return
		}
		if m.config.Envelopes {
			m.abandonWallet(s.Nonce+1, Verdict{Message: "it expired"})
		}
		m.drop(s, droppedExpired, "it was not mined within "+m.config.MaxAge.String())
	}
}

// A wallet's mark only bridges a count that lags. Without it the wallet has nothing stored.
func (m *Machine) clearPassedMark() {
	if !m.config.HoldsKey && m.latest >= m.record.Mark && m.record.WrongCount == 0 {
		m.clearMark()
	}
}

func (m *Machine) clearMark() {
	if m.record.Mark+m.record.WrongCount > 0 {
		m.record.Mark, m.record.WrongCount, m.recordDirty = 0, 0, true
	}
}

func (m *Machine) raiseMark(nonce uint64) {
	if nonce > m.record.Mark {
		m.record.Mark, m.record.MarkedAt, m.recordDirty = nonce, m.stamp(), true
	}
}
