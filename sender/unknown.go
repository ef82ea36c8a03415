package sender

import (
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/storage"
)

// A nonce that the store does not know may have paid an id that it does not know either. So one read that
// shows such a nonce stops new ids and first signatures, and only proof or an operator starts them again.

const (
	// inquiryPatience is how long requests wait for an innocent explanation. It ends before they do.
	inquiryPatience = 8 * time.Second
	// quietSpell is how long the count must stay explained before a final block is asked for it: a pool is in no block.
	quietSpell = 2 * time.Second
	// maxAuthorizations is the widest run of unknown nonces that is searched for EIP-7702 authorisations.
	maxAuthorizations = 16
)

var inquiryPause = retry.Schedule{First: retryPause, Longest: idleReadInterval}

// inquiry is the search for an explanation of the record's unknown nonces.
type inquiry struct {
	// Until then the sender does not show as paused, and new ids wait.
	until time.Time
	// seenAt is the last read that showed the nonces, and sightings counts those. quietAt is the last that did not.
	seenAt, quietAt time.Time
	sightings       int
	// mined is how far the latest block's count has reached. lastMined is that of the last sighting, which corrects a wrong one.
	mined, lastMined uint64
	traceAt          time.Time
	traces           int
	// settled holds the nonces after the first unknown one whose operations have become final.
	settled map[uint64]bool
	// counting asks for the count at a final block, next at countAt.
	counting call
	countAt  time.Time
	counts   int
}

// ExplainedBelow is the highest count that a sender's stored state accounts for.
func ExplainedBelow(stored storage.Live) uint64 {
	m, _ := New(Config{HoldsKey: true}, stored)
	return m.explainedBelow()
}

func (m *Machine) explainedBelow() uint64 {
	unknown := m.record.Unknown
	if unknown.Below == 0 {
		return m.accountedBelow()
	}
	// A bump or a cancel is signed during the pause too. Only its receipt explains its nonce, and none before it.
	nonce := unknown.From
	for !unknown.Proved && (m.inquiry.settled[nonce] || m.isIn(nonce, storage.Included)) {
		nonce++
	}
	return nonce
}

// explains is given what explainedBelow was. Beyond that, only attempts of our own may be pending.
func (m *Machine) explains(explained, mined, pending uint64) bool {
	sentBelow := explained
	for sentBelow < pending && m.config.hasMempool() && !m.record.Unknown.Proved && m.isIn(sentBelow, storage.Sent) {
		sentBelow++
	}
	return mined <= explained && pending <= sentBelow
}

// settleUnknown is for a nonce that an authorisation took, or whose operation is final. A stranger there has proved the pause by then.
func (m *Machine) settleUnknown(nonce uint64) {
	unknown, q := m.record.Unknown, &m.inquiry
	if unknown.Below == 0 || unknown.Proved || nonce < unknown.From {
		return
	}
	if q.settled == nil {
		q.settled = map[uint64]bool{}
	}
	for q.settled[nonce] = true; q.settled[unknown.From]; unknown.From++ {
		delete(q.settled, unknown.From)
	}
	if unknown.From >= unknown.Below {
		unknown = storage.UnknownNonces{}
	}
	m.setUnknown(unknown)
}

func (m *Machine) isIn(nonce uint64, state storage.State) bool {
	s := m.slots[nonce]
	return s != nil && s.IsOperation() && s.State == state
}

func (m *Machine) accountedBelow() uint64 {
	signed := m.record.NextNonce
	if s := m.unsigned.first(); s != nil {
		signed = max(s.Nonce, m.signedBelow)
	}
	return max(signed, m.record.Mark, m.record.CountedBelow, m.record.Accepted.Pending)
}

func (m *Machine) hasUnknownNonces() bool { return m.record.Unknown.Below > 0 && !m.config.SharedKey }

func (m *Machine) isInquiring() bool { return m.hasUnknownNonces() && m.now.Before(m.inquiry.until) }

func (m *Machine) isPausedByUnknown() bool { return m.hasUnknownNonces() && !m.isInquiring() }

func (m *Machine) setUnknown(unknown storage.UnknownNonces) {
	m.recordDirty = m.recordDirty || unknown != m.record.Unknown
	if m.record.Unknown = unknown; unknown.Below == 0 {
		m.inquiry = inquiry{}
	}
}

// watchUnknown takes each read of a configured sender, and what was explained before it.
func (m *Machine) watchUnknown(account Account, explained uint64) {
	unknown, q, seen := m.record.Unknown, &m.inquiry, max(account.Latest, account.Pending)
	switch quiet := m.explains(explained, account.Latest, account.Pending); {
	case m.config.SharedKey:
		m.setUnknown(storage.UnknownNonces{})
		return
	case quiet && unknown.Below == 0:
		return
	case quiet && account.Exact && !unknown.Proved:
		m.dismissUnknown()
		return
	case quiet:
		q.quietAt = m.now
	case unknown.Below == 0:
		unknown, q.until = storage.UnknownNonces{From: explained}, m.now.Add(inquiryPatience)
		fallthrough
	default:
		q.seenAt, unknown.Block = m.now, max(unknown.Block, account.Block, m.head.Number)
		q.mined, q.lastMined = max(q.mined, account.Latest), account.Latest
		q.sightings++
		if seen > m.signedBelow || m.isIn(seen-1, storage.Reserved) {
			unknown.Below = max(unknown.Below, seen)
		}
		// A consensus node can lag, but it cannot count what has not run.
		unknown.Proved = unknown.Proved || (account.Exact && account.Pending > max(explained, m.signedBelow))
	}
	m.setUnknown(unknown)
	if (q.sightings > 1 || account.Exact) && !m.mayBeAuthorizations() {
		q.until = time.Time{}
	}
}

// mayBeAuthorizations is false for a nonce that is only pending, since no pool counts an authorisation.
func (m *Machine) mayBeAuthorizations() bool {
	unknown := m.record.Unknown
	return m.hasUnknownNonces() && !m.config.Envelopes && !unknown.Proved && unknown.Below <= m.inquiry.mined && unknown.Below-unknown.From <= maxAuthorizations
}

// mayTraceUnknown goes by the last count, so that one which was once too high does not keep an authorisation from being found.
func (m *Machine) mayTraceUnknown() bool {
	if !m.hasUnknownNonces() || m.config.Envelopes || m.record.Unknown.Proved {
		return false
	}
	explained := m.explainedBelow()
	return explained < m.inquiry.lastMined && m.inquiry.lastMined-explained <= maxAuthorizations
}

// dismissUnknown is for a count that was wrong, or whose transactions are gone.
func (m *Machine) dismissUnknown() {
	explained := m.explainedBelow()
	m.skipTo, m.usedBelow, m.record.CountedBelow = min(m.skipTo, explained), min(m.usedBelow, explained), min(m.record.CountedBelow, explained)
	m.setUnknown(storage.UnknownNonces{})
}

// acceptUnknown is an operator's word that no id behind those nonces will come again.
// It covers none that the status has not named, although later ones may be used and not yet traced.
func (m *Machine) acceptUnknown() {
	if accepted := &m.record.Accepted; m.record.Unknown.Below > 0 {
		accepted.Mined = max(accepted.Mined, min(max(m.chainNonce(), m.inquiry.mined), m.record.Unknown.Below))
		accepted.Pending = max(accepted.Pending, m.record.Unknown.Below)
		m.setUnknown(storage.UnknownNonces{})
	}
}

// correctAccepted is for an operation that has run. If it got its nonce after the last resume, a higher count that was accepted then was wrong.
func (m *Machine) correctAccepted(s *slot) {
	accepted, pauses := &m.record.Accepted, m.record.Pauses
	if used := s.Nonce + 1; used <= accepted.Pending && !s.isFiller() && len(pauses) > 0 && s.CreatedAt.After(pauses[len(pauses)-1].At) {
		accepted.Mined, accepted.Pending, m.record.CountedBelow = min(accepted.Mined, used), used, min(m.record.CountedBelow, used)
	}
}

// noteStranger is for a transaction that has taken the nonce of an operation, which no count can show.
func (m *Machine) noteStranger(s *slot, use Use) {
	accepted, unknown := m.record.Accepted, m.record.Unknown
	wasAccepted := s.Nonce < accepted.Mined || (s.Nonce < accepted.Pending && (len(s.Attempts) == 0 || s.isFiller()))
	if m.config.SharedKey || use.Taker.Authorization || wasAccepted {
		return
	}
	if unknown.Below == 0 || s.Nonce < unknown.From {
		unknown.From = s.Nonce
	}
	unknown.Below, unknown.Block, unknown.Proved = max(unknown.Below, s.Nonce+1), max(unknown.Block, use.Taker.BlockNumber), true
	m.inquiry.until, m.inquiry.mined = time.Time{}, max(m.inquiry.mined, s.Nonce+1)
	m.setUnknown(unknown)
}

// unknownTrace searches no further back than the node's state reaches: a person can explain what is older.
func (m *Machine) unknownTrace() *Trace {
	q := &m.inquiry
	if !m.mayTraceUnknown() || m.now.Before(q.traceAt) {
		return nil
	}
	q.traces++
	q.traceAt = m.now.Add(retry.Schedule{First: retryPause, Longest: longestScanPause}.After(q.traces))
	return &Trace{Nonce: m.explainedBelow(), Since: m.now}
}

// explainUnknown takes the uses of one block, in nonce order.
func (m *Machine) explainUnknown(uses []Use) {
	for _, use := range uses {
		switch unknown := m.record.Unknown; {
		case !m.mayTraceUnknown() || use.Nonce != m.explainedBelow() || m.byHash[use.Taker.Hash] != nil:
		// Its final receipt will make it the operation's own.
		case m.slots[use.Nonce] != nil && m.mayBeForgottenAttempt(m.slots[use.Nonce], use):
		case !use.Taker.Authorization:
			unknown.Proved, m.inquiry.until = true, time.Time{}
			m.setUnknown(unknown)
		case use.Nonce+1 < unknown.Below:
			unknown.From, m.inquiry.traceAt, m.inquiry.traces = use.Nonce, time.Time{}, 0
			m.setUnknown(unknown)
			m.settleUnknown(use.Nonce)
		default:
			m.countOutside(use.Nonce + 1)
			m.usedBelow = max(m.usedBelow, use.Nonce+1)
			m.setUnknown(storage.UnknownNonces{})
		}
	}
}

func (m *Machine) planFinalCount() {
	q := &m.inquiry
	if m.hasUnknownNonces() && m.head.Up && q.quietAt.Sub(q.seenAt) >= quietSpell && !m.now.Before(q.countAt) && q.counting.free(m.now) {
		q.counting.start(m.now)
		q.counts++
		q.countAt = m.now.Add(inquiryPause.After(q.counts))
		m.effects.CountFinal = true
	}
}

func (counted FinalCounted) apply(m *Machine) {
	q := &m.inquiry
	q.counting.finish(m.now, counted.Fault != "")
	// The answer to an earlier inquiry finds counts at 0.
	asked := q.counts > 0 && q.quietAt.After(q.seenAt)
	if m.hasUnknownNonces() && asked && counted.Fault == "" && counted.Block >= m.record.Unknown.Block && m.mayDismiss(counted) {
		m.dismissUnknown()
	}
}

// mayDismiss spares what Hedera's consensus has shown, which no reorg undoes.
func (m *Machine) mayDismiss(counted FinalCounted) bool {
	return m.explains(m.explainedBelow(), counted.Count, counted.Pending) && (!m.config.Envelopes || !m.record.Unknown.Proved)
}

func (m *Machine) describeUnknown(status *Status) {
	unknown := m.record.Unknown
	status.UnknownFrom, status.UnknownBelow, status.Blocked = unknown.From, unknown.Below, BlockedByPause
	status.BlockedDetail = DescribeUnknown(unknown.From, unknown.Below)
}

// DescribeUnknown says why nonces pause a sender, and what to do.
func DescribeUnknown(from, below uint64) string {
	nonces := fmt.Sprintf("nonces %d to %d", from, below-1)
	if from+1 == below {
		nonces = fmt.Sprint("nonce ", from)
	}
	return "the chain shows " + nonces + " in use, which this store did not sign: the key has a history or another user, or the store was lost or put back. " +
		"An id that was paid there would pay again, so check those transactions, and then run `dispatcher resume`"
}
