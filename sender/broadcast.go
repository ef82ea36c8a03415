package sender

import (
	"maps"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/storage"
)

func (v Verdict) pooled() bool { return v.Outcome == Accepted || v.Outcome == AlreadyKnown }

// passed reports whether a chain with no mempool can take the next nonce.
func (v Verdict) passed() bool { return v.pooled() || v.Outcome == NonceUsed }

func (m *Machine) planBroadcast() {
	if len(m.effects.Peek) > 0 {
		m.peeking.start(m.now)
	}
	// A wallet that waits gets the verdict, whatever it is.
	if m.toSend.len() == 0 || !m.activated || !m.broadcasting.free(m.now) || !m.head.Up && len(m.relays) == 0 {
		return
	}
	m.batch, m.batchAt = nil, m.now
	for _, s := range m.dueForBroadcast() {
		m.toSend.set(s, false)
		if !m.maySend(s) {
			s.sendAt = time.Time{}
			continue
		}
		// What a search finds in a block need not be sent.
		if s.IsOperation() && s.Nonce < m.chainNonce() && !s.unexplained {
			s.sendAt = time.Time{}
			continue
		}
		s.probed, s.sentWith = s.verdict.pooled(), m.balance
		s.sendAt = m.now.Add(answerTimeout)
		if s.sentAt.IsZero() {
			s.sentAt, s.sentAtBlock = m.now, m.head.Number
		}
		if before := s.fallback(); before != nil && !m.config.NoMempool {
			m.effects.Broadcast = append(m.effects.Broadcast, *before)
			m.batch = append(m.batch, before.Hash)
		}
		m.effects.Broadcast = append(m.effects.Broadcast, *s.newest())
		m.batch = append(m.batch, s.newest().Hash)
		m.broadcasting.start(m.now)
	}
}

// fallback is the attempt before a bump that the node refuses, since the node may still take that one.
func (s *slot) fallback() *storage.Attempt {
	if refused := s.verdict.Outcome; len(s.Attempts) < 2 || (refused != InsufficientFunds && refused != Rejected && refused != Unrecognised) {
		return nil
	}
	if before := &s.Attempts[len(s.Attempts)-2]; (before.Kind == storage.Cancel) == (s.Cancellation != nil) {
		return before
	}
	return nil
}

func (m *Machine) dueForBroadcast() (due []*slot) {
	candidates := m.toSend
	if m.config.NoMempool {
		candidates = m.open // a nonce waits for those before it
	}
	end, size := m.sendEnd(), 0
	for s := range candidates.all {
		// Wallets choose their own window.
		if s.IsOperation() && s.Nonce >= end && len(m.relays) == 0 || len(due) == m.broadcastSize() || size > maxBroadcastBytes {
			break
		}
		// Its replacement is about to take its place.
		if m.toSign.tree.Has(s) && m.signerError == "" && !m.signing.free(m.now) && len(m.relays) == 0 {
			break
		}
		if m.config.NoMempool && (!m.toSend.tree.Has(s) || !m.maySend(s)) {
			if s.verdict.passed() || s.Nonce < m.chainNonce() {
				continue
			}
			break
		}
		if !s.IsOperation() || s.Nonce < end {
			due = append(due, s)
			size += len(s.newest().Raw)
		}
	}
	return due
}

func (broadcasted Broadcasted) apply(m *Machine) {
	m.broadcasting.finish(m.now, false)
	price := m.head.Market.Price()
	for _, verdict := range broadcasted.Verdicts {
		if m.config.Envelopes {
			m.judgeAdmission(verdict)
		} else if s := m.openAttempt(verdict.Hash); s != nil && (s.IsOperation() || m.judgeWallet(s, verdict)) {
			verdict = m.withoutFalseMinimum(s, verdict)
			m.scheduleResend(s, verdict)
			m.judgeValidity(s, verdict)
			m.learnFromVerdict(s, verdict)
			if verdict.pooled() && m.wantsReplacement(s) {
				m.toSign.set(s, true)
			}
		}
	}
	if m.floor.market().Price().Cmp(price) > 0 {
		m.head.Market = m.floor.market()
		m.reviewWindow()
	}
	// Sends that a rate limit has spread out do not overtake each other.
	if len(broadcasted.Verdicts) > maxGapped && m.now.Sub(m.batchAt) < 2*retryPause && m.config.hasMempool() && m.config.HoldsKey && m.recountAt.IsZero() {
		m.recountAt = m.now.Add(retryPause)
	}
	if sent := len(broadcasted.Verdicts); sent > 0 && sent < len(m.batch) && m.batch[0] == broadcasted.Verdicts[0].Hash {
		for _, hash := range m.batch[sent:] {
			if s := m.openAttempt(hash); s != nil {
				m.toSend.set(s, true)
			}
		}
	}
	m.admitParked()
}

// isDueAgain reports whether the newest attempt should be sent once more. Eviction is silent, and
// each repeat is a call, so of those that the node took only two are tried: the next to be mined,
// and the first that the node does not count. place is the slot's among the open ones, from 1.
func (m *Machine) isDueAgain(s *slot, isFront bool, place int) bool {
	due := !m.now.Before(s.sendAt)
	switch {
	case !s.IsOperation():
		return due && (s.Nonce >= m.latest || !m.awaitsWatcher(s))
	// A count that says the nonce is used may be wrong.
	case s.Nonce < m.chainNonce():
		return due && s.unexplained && (s.sendAt.IsZero() || place <= guaranteedWindow)
	case !s.verdict.pooled() || s.sendAt.IsZero():
		return due
	case isFront:
		passedBy := m.head.Number >= s.sentAtBlock+2 && m.now.Sub(s.sentAt) >= max(2*m.head.Learned.BlockTime, 2*time.Second)
		return due || (passedBy && !s.probed)
	}
	return s.Nonce == m.pending && (due || (s.depth >= maxGapped && !s.probed && m.readAt.After(s.sentAt.Add(retryPause))))
}

func (m *Machine) scheduleResend(s *slot, verdict Verdict) {
	recovered := verdict.pooled() && s.refusals > 0
	evicted := verdict.Outcome == Accepted && s.verdict.pooled() && s.IsOperation()
	if s.verdict = verdict; verdict.Outcome != ReplacementUnderpriced {
		s.rival = unknownRival
	}
	wasObstruction := m.room.obstruction == s
	if wasObstruction && (verdict.passed() || verdict.Outcome == ReplacementUnderpriced) {
		m.room.obstruction = nil
	}
	if verdict.Outcome == PoolFull && s.refusals == 0 {
		m.codeAt = time.Time{} // a delegated account has room for one
	}
	pause := m.config.RebroadcastAfter
	switch {
	case verdict.pooled():
		// Its wait to be mined begins when a node first has it.
		if recovered && verdict.Outcome == Accepted && s.pooledHash != verdict.Hash {
			s.sentAt, s.sentAtBlock = m.now, m.head.Number
		}
		s.pooledHash = verdict.Hash
		s.refusals, s.asked = 0, s.asked && m.toSign.tree.Has(s)
		m.learnEscalation(s)
		if evicted {
			m.noteEviction(s)
		}
		if verdict.Outcome == Accepted {
			s.depth = m.depthOf(s)
			m.room.deepest = max(m.room.deepest, s.depth+1)
		}
		m.checkFiller(s)
	case verdict.Outcome == NonceUsed:
		// This is also the answer to our own mined transaction.
		m.readSoon = true
	case !verdict.statesMinimum() && m.shrinkWindow(s, verdict.Outcome):
		m.sendAfresh(s)
	default:
		m.readSoon = m.readSoon || (s.refusals == 0 && verdict.Outcome != Busy)
		s.refusals++
		pause = retry.Schedule{First: retryPause, Longest: pause}.After(s.refusals)
		if verdict.Outcome != ReplacementUnderpriced {
			m.noteRefusal(s)
		}
	}
	s.sendAt = m.now.Add(pause)
	switch {
	case verdict.Outcome == ReplacementUnderpriced:
		m.noteRival(s)
	case verdict.Outcome == NonceGap && m.config.NoMempool:
		// An earlier one that seemed accepted was lost.
		for _, earlier := range m.openBelow(s.Nonce) {
			earlier.sendAt = time.Time{}
		}
	case (wasObstruction && verdict.pooled()) || (recovered && (s == m.front() || m.config.NoMempool)):
		m.resendRefused()
	}
}

// resendRefused lets the whole window follow at the next tick, once what held it up is gone.
func (m *Machine) resendRefused() {
	for _, s := range m.openBelow(m.windowEnd()) {
		if s.refusals > 0 {
			s.sendAt = time.Time{}
		}
	}
}

// answerOverdueRelays treats a verdict that is late as one that is unknown: the transaction is stored, and will be sent.
func (m *Machine) answerOverdueRelays() {
	for _, hash := range slices.SortedFunc(maps.Keys(m.relays), common.Hash.Cmp) {
		queued := m.config.Envelopes && m.now.Sub(m.byHash[hash].CreatedAt) >= admissionPatience
		if queued || !m.now.Before(m.relays[hash][0].Expires) {
			m.answerRelays(hash, nil)
		}
	}
}
