package envelope

import (
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/sender/internal/fees"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
)

// mirrorPatience is how long the mirror may lag before that shows as a block.
const mirrorPatience = time.Minute

// WhyStopped explains what keeps all envelopes from running, if anything is known to.
func (d *Delivery) WhyStopped() (msg.Reason, string) {
	r, s := d.run, d.in.Slots.At(d.in.Counts.Chain())
	switch {
	case r.obstacle.Outcome == msg.PayerFunds:
		return msg.BlockedByPayerFunds, r.obstacle.Message
	case r.obstacle != msg.Response{} && d.in.Env.Since(r.obstacleSince) >= obstacleGrace:
		return reasonFor(r.obstacle)
	case s == nil || len(s.Attempts) == 0 || s.Executed:
		return "", ""
	}
	switch n := d.notes.Of(s); {
	case s.IsOperation() && !s.AwaitsSuccessor() && d.isAtCeiling(s):
		return d.WhyNotMined(s)
	case n.failure.Outcome == msg.InsufficientFunds && n.failures > 0:
		if s.IsOperation() && r.lacksFunds(s) {
			return msg.BlockedByFunds, d.in.Account.DescribeLack(r.cost(s))
		}
		return msg.BlockedByFunds, n.failure.Message
	case n.failures > 1:
		return reasonFor(n.failure)
	}
	return "", ""
}

func reasonFor(response msg.Response) (msg.Reason, string) {
	if response.Unsigned {
		return msg.BlockedBySigner, response.Message
	}
	if response.Outcome == msg.PoolFull {
		return msg.BlockedByThrottle, response.Message
	}
	return msg.BlockedByProvider, response.Message
}

// WhyReceiptLags reports whether consensus has used the slot's nonce, so that only the mirror is awaited. detail is set once that takes too long.
func (d *Delivery) WhyReceiptLags(s *slots.Slot) (detail string, lags bool) {
	e, unexplained := d.in.Env, d.in.Lookups.IsUnexplained(s)
	if s.Nonce >= d.in.Counts.View().Mark || (unexplained && !s.Executed) {
		return "", false
	}
	if e.Since(s.NonceSince()) >= mirrorPatience && (e.Since(d.in.Counts.RoseAt()) >= mirrorPatience || unexplained) {
		detail = fmt.Sprintf("consensus has used nonce %d, and the mirror does not show it yet", s.Nonce)
	}
	return detail, true
}

// WhyNotMined explains why a sent operation is doomed, if it is.
func (d *Delivery) WhyNotMined(s *slots.Slot) (msg.Reason, string) {
	switch e := d.in.Env; {
	case !s.IsOperation() || s.Nonce < d.in.Counts.Chain():
	case d.isAtCeiling(s):
		return msg.BlockedByFeeCeiling, s.DescribeLimit(fees.Ceiling(&e.Config, s.Entry)) + ", and the chain asks " + amount.Gwei(e.Head.Market.Price())
	case d.run.lacksFunds(s):
		return msg.BlockedByFunds, d.in.Account.DescribeLack(d.run.cost(s))
	}
	return "", ""
}

// isAtCeiling reports whether the newest attempt offers too little, and no other can offer more.
func (d *Delivery) isAtCeiling(s *slots.Slot) bool {
	if !d.IsPricedOut(s) {
		return false
	}
	_, helps := d.NextFees(s)
	return !helps
}
