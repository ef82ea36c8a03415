package status

import (
	"math/big"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/sender/internal/fees"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
)

// obstacle says in numbers what the detail says in words, for the reasons that an act or a top-up can mend.
func (r *Reporter) obstacle(reason msg.Reason, first *slots.Slot) msg.Obstacle {
	if reason == "" || first == nil || !r.in.Env.Config.HoldsKey {
		return msg.Obstacle{}
	}
	s, counts := first, r.in.Counts
	if front := r.frontBehind(first); front != nil {
		s = front
	}
	switch used := counts.Chain(); {
	case s.Taker != nil || s.Nonce < used:
	case reason == msg.BlockedByFunds:
		return msg.Obstacle{TopUp: r.topUpFor(s)}
	case reason == msg.BlockedByFeeCeiling && s.Cancellation == nil:
		return msg.Obstacle{ID: s.ID, Ceiling: r.ceilingFor(s)}
	case reason == msg.BlockedByNonceGap && counts.Free() < s.Nonce:
		return msg.Obstacle{From: counts.Free(), Below: s.Nonce}
	case reason == msg.BlockedByNonceGap && used < s.Nonce:
		return msg.Obstacle{From: used, Below: s.Nonce}
	case reason == msg.BlockedByForeignPending && (used < s.Nonce || s.IsFiller()):
		return msg.Obstacle{From: used, Below: used + 1}
	case reason == msg.BlockedByForeignPending:
		return msg.Obstacle{ID: s.ID}
	}
	return msg.Obstacle{}
}

// ceilingFor is at least twice the present one, which is enough for any node to take a replacement.
func (r *Reporter) ceilingFor(s *slots.Slot) *big.Int {
	if len(s.Attempts) == 0 || len(s.Attempts) >= s.AttemptLimit() {
		return nil
	}
	e, present := r.in.Env, fees.Ceiling(&r.in.Env.Config, s.Entry)
	raised := *s.Entry
	raised.Hold = nil
	raised.MaxFeePerGas = amount.RoundUp(fees.Greater(fees.Going(e.Head.Market).Cap, fees.Raise(present, 100)))
	ceiling := fees.Ceiling(&e.Config, &raised)
	if ceiling.Cmp(present) <= 0 || ceiling.Cmp(e.Head.Market.Price()) < 0 {
		return nil
	}
	return r.suggest(ceiling)
}

// topUpFor also covers the newest attempt as it was signed, which is what a node checks.
func (r *Reporter) topUpFor(s *slots.Slot) *big.Int {
	wanted, balance := r.in.Book.Balances().Needed(fees.Going(r.in.Env.Head.Market).Cap), r.in.Account.Balance()
	if s.IsOperation() && len(s.Attempts) > 0 {
		wanted = fees.Greater(wanted, s.CostAt(s.Newest().Fees.Cap))
	}
	if balance == nil || balance.Cmp(wanted) >= 0 {
		return nil
	}
	return r.suggest(new(big.Int).Sub(wanted, balance))
}

func (r *Reporter) suggest(wei *big.Int) *big.Int {
	if r.suggested == nil || wei.Cmp(r.suggested) != 0 {
		r.suggested = wei
	}
	return r.suggested
}
