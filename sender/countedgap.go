package sender

import (
	"cmp"
	"fmt"
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// countedGap is a nonce before ours that the node counts as pending, and that no block takes.
//
// Most nodes count it because a stranger's transaction has it, which we must not replace unasked.
// Besu also counts over a gap. No method tells the two apart on every node, so a filler is
// offered at a price that could replace nothing. If the pool takes that, the gap is real.
type countedGap struct {
	// nonce has been the chain's next since that time and that block.
	nonce, sinceBlock uint64
	since             time.Time
	// realBelow is set once a filler has shown that this node counts over gaps: nonces below it are tried at once.
	realBelow uint64
}

// watchCountedGap runs after each read.
func (m *Machine) watchCountedGap() {
	gap, used := &m.countedGap, m.chainNonce()
	next := used
	for m.slots[next] != nil && m.slots[next].gapIsReal {
		next++
	}
	behind := m.open.from(next)
	if behind == nil || behind.Nonce == next || next >= m.pending || !m.config.hasMempool() {
		gap.since = time.Time{}
		return
	}
	if gap.since.IsZero() || gap.nonce != used {
		gap.nonce, gap.sinceBlock, gap.since = used, m.head.Number, m.now
	}
	overdue := next == used && m.now.Sub(gap.since) >= m.config.GapFillAfter && m.head.Number > gap.sinceBlock
	// Of a gap that is too wide to fill, one nonce is tried, so that the status can say what it is.
	due := overdue && next >= gap.realBelow
	if behind.Nonce-next <= maxFilledGap {
		due = overdue || next < gap.realBelow
	}
	if due && m.takesNewWork() && m.slots[next] == nil {
		m.addFiller(next, storage.Cancellation{Reason: storage.CancelGap, Detail: "the nonce was skipped, and no block took a transaction for it"})
	}
}

// mayBeHeld reports whether the slot is a filler that must not outbid whatever has its nonce.
func (m *Machine) mayBeHeld(s *slot) bool {
	return s.isFiller() && !s.gapIsReal && !s.deliberate() && s.Nonce < m.pending && m.config.hasMempool()
}

// probeFees are the least that a node may take. They rise only when it refuses them: to the base fee, and then by
// Besu's default minimum. The going price could replace a stranger's transaction, so that takes an operator's word.
func (m *Machine) probeFees(s *slot) (fees storage.Fees, due bool) {
	const besuMinimum = 1000
	market, tip := m.head.Market, big.NewInt(1)
	fees = storage.Fees{Cap: tip, Tip: tip}
	if len(s.Attempts) > 1 {
		tip = big.NewInt(besuMinimum)
	}
	if m.floor.stated && m.floor.tip != nil {
		tip = m.floor.tip
	}
	if len(s.Attempts) > 0 {
		least := new(big.Int).Add(cmp.Or(market.BaseFee, market.LegacyBaseFee, new(big.Int)), tip)
		fees = storage.Fees{Cap: greater(least, cmp.Or(m.floor.price, least)), Tip: tip}
	}
	if market.BaseFee == nil {
		fees.Tip = nil
	}
	fees = capped(fees, m.ceiling(s))
	if len(s.Attempts) == 0 || m.noOpLacksGas(s) {
		return fees, len(s.Attempts) < s.attemptLimit()
	}
	refused := s.verdict.Outcome == Underpriced || s.verdict.Outcome == Unrecognised
	return fees, refused && (len(s.Attempts) == 1 || fees.Cap.Cmp(s.newest().Fees.Cap) > 0) && len(s.Attempts) < maxAttempts/2
}

// checkFiller asks the pool for a filler that the node says it took: geth says so too of one that it had no room for.
func (m *Machine) checkFiller(s *slot) {
	if m.mayBeHeld(s) && m.peeking.free(m.now) {
		m.effects.Peek = append(m.effects.Peek, s.newest().Hash)
	}
}

// confirmGap is for a filler that is in the pool.
func (m *Machine) confirmGap(s *slot) {
	if !m.mayBeHeld(s) {
		return
	}
	s.gapIsReal = true
	// The nonce just before ours is most likely the stray transaction that the node counted from.
	if behind := m.open.from(s.Nonce + 1); behind != nil {
		m.countedGap.realBelow = behind.Nonce - 1
	}
	m.watchCountedGap()
}

func (m *Machine) whyCountedNonceIsOpen(used, ours uint64) (Reason, string) {
	if used < m.countedGap.realBelow {
		return unusedNonces(used, ours)
	}
	return BlockedByForeignPending, fmt.Sprintf("the node counts nonce %d as pending, and we did not send it: it was sent elsewhere, or it is a gap that the node counts over, which shows within %s",
		used, m.config.GapFillAfter)
}

func (m *Machine) whyProbeIsRefused(s *slot) (Reason, string) {
	if !m.mayBeHeld(s) || s.lastRefusal == "" {
		return "", ""
	}
	return BlockedByForeignPending, fmt.Sprintf("the node counts nonce %d as pending, and refuses a filler that is too cheap to replace anything (%s): if nothing was sent elsewhere, cancel it by nonce",
		s.Nonce, s.lastRefusal)
}
