package mempool

import (
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/fees"
	"github.com/dispatcher/dispatcher/sender/internal/gaps"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
)

const (
	// refusalGrace keeps a refusal that the next bump mends from showing as a block.
	refusalGrace = 3 * time.Second
	// stallPatience is the least time that a pooled attempt waits before that shows as a block.
	stallPatience = time.Minute
)

// WhyNotMined explains why a sent slot does not move, if it is known not to.
func (d *Delivery) WhyNotMined(s *slots.Slot) (msg.Reason, string) {
	n := d.notes.Of(s)
	if d.in.Gaps.IsProbe(s) && n.lastRefusal != "" {
		return msg.BlockedByForeignPending, fmt.Sprintf("the node counts nonce %d as pending, and refuses a filler that is too cheap to replace anything (%s): if nothing was sent elsewhere, cancel it by nonce",
			s.Nonce, n.lastRefusal)
	}
	if s.IsOperation() && s.Nonce >= d.in.Counts.Chain() {
		if detail := d.prices.whyAtCeiling(s); detail != "" {
			return msg.BlockedByFeeCeiling, detail
		}
		// A node that has pooled a transaction says nothing when the balance is drained behind it.
		suspected := n.response.Outcome == msg.InsufficientFunds || d.in.Counts.ReadAt().Sub(s.Newest().CreatedAt) >= d.in.Env.Config.RebroadcastAfter/2
		if suspected && d.in.Account.Lacks(s.CostAt(s.Newest().Fees.Cap)) {
			return msg.BlockedByFunds, d.in.Account.DescribeLack(s.CostAt(s.Newest().Fees.Cap))
		}
	}
	if reason, detail := n.whyRefused(d.in.Env, s); reason != "" {
		return reason, detail
	}
	return n.whyStalled(d.in.Env, s, max(d.in.Env.Config.BumpAfter, d.prices.bumpAfter(s)))
}

// whyAtCeiling is empty unless the newest attempt offers too little, and no other can offer more.
func (p *pricer) whyAtCeiling(s *slots.Slot) string {
	e, n := p.in.Env, p.notes.Of(s)
	if n.occupant == outsideOccupant || p.in.Gaps.IsProbe(s) {
		return ""
	}
	tooLittle := p.isPricedOut(s) || n.occupant == ownOccupant ||
		(e.Traits.Pools && e.Since(s.Newest().CreatedAt) >= e.Config.BumpAfter && fees.BelowMarket(s.Newest().Fees, p.leastMarketFor(s)))
	if !tooLittle {
		return ""
	}
	if _, helps := p.next(s); helps {
		return ""
	}
	limit := s.DescribeLimit(p.ceiling(s))
	if n.occupant == ownOccupant {
		return limit + ", and the node wants more for a replacement"
	}
	limit += ", and the chain asks " + amount.Gwei(e.Head.Market.Price())
	if n.response.Outcome == msg.Underpriced {
		return limit + ": " + n.response.Message
	}
	return limit
}

func (n *note) whyRefused(e *env.Env, s *slots.Slot) (msg.Reason, string) {
	// A bump starts afresh, and must not hide a refusal that lasts.
	if n.lastRefusal != "" && (n.refusals == 0 || n.response.Outcome == msg.Underpriced) && e.Since(n.refusedSince) >= refusalGrace {
		return msg.BlockedByProvider, n.lastRefusal
	}
	if n.refusals == 0 {
		return "", ""
	}
	switch n.response.Outcome {
	case msg.InsufficientFunds:
		return msg.BlockedByFunds, n.response.Message
	case msg.ReplacementUnderpriced:
		if n.occupant == outsideOccupant || !s.IsOperation() {
			return gaps.SentElsewhere(s.Nonce)
		}
	case msg.NonceGap:
		return msg.BlockedByNonceGap, n.response.Message
	case msg.PoolFull, msg.Busy:
		return msg.BlockedByThrottle, n.response.Message
	case msg.Unknown, msg.Invalid, msg.Rejected, msg.Unrecognised:
		return msg.BlockedByProvider, n.response.Message
	default:
	}
	return "", ""
}

// whyStalled is the last resort, for an attempt that waits long with no objection from the node.
func (n *note) whyStalled(e *env.Env, s *slots.Slot, bumpAfter time.Duration) (msg.Reason, string) {
	patience := max(stallPatience, 2*bumpAfter)
	switch {
	case n.sentAt.IsZero() || e.Since(n.sentAt) < patience:
		return "", ""
	case e.Since(e.HeadMovedAt) >= patience:
		return msg.BlockedByProvider, fmt.Sprintf("no block has followed block %d since %s", e.Head.Number, e.HeadMovedAt.UTC().Format(time.RFC3339))
	case !s.IsOperation() && fees.BelowMarket(s.Newest().Fees, e.Head.Market):
		return msg.BlockedByFeeCeiling, "the wallet's transaction offers " + amount.Gwei(s.Newest().Fees.Cap) + ", which is below the chain's price"
	case n.refusals > 0:
		return msg.BlockedByProvider, n.response.Message
	}
	return msg.BlockedByProvider, "the node accepts the transaction, and no block has included it"
}
