package acts

import (
	"cmp"
	"math/big"
	"slices"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/fees"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// Bump asks for an operation's next attempt at once, and may raise its ceiling.
func (d *Desk) Bump(bump msg.Bump) {
	switch op := d.target(bump.Request, bump.ID); {
	case op == nil:
	case op.ReplacedBy != "":
		d.in.Env.Refuse(bump.Request.Request, book.Refusef(book.Conflict, "id: operation %q is replaced by %q", op.ID, op.ReplacedBy))
	case op.HasSlot():
		d.bump(bump, d.in.Slots.At(op.Nonce))
	case op.HasNonce():
		d.in.Env.Refuse(bump.Request.Request, book.Refusef(book.Conflict, "id: an operation that %q replaces has run, and waits only to be final", op.ID))
	default:
		refusal := d.checkChainCeiling(bump.MaxFeePerGas)
		if refusal == nil {
			refusal = d.in.Book.BumpWaiting(op, bump.Caller, bump.MaxFeePerGas)
		}
		d.in.Env.Reply(book.Reply{Request: bump.Request.Request, Refusal: refusal, Entry: op.Share()})
	}
}

func (d *Desk) bump(bump msg.Bump, s *slots.Slot) {
	raised := *s.Entry
	raised.MaxFeePerGas = cmp.Or(bump.MaxFeePerGas, s.MaxFeePerGas)
	var overBudget *book.Refusal
	// Prices are known only once the count is, which checkBump demands.
	if d.in.Counts.Known() {
		if hold := d.holdAfter(bump, s, raised); hold != nil {
			raised.Hold = hold
			overBudget = d.in.Book.CheckHold(bump.Budgets, s.Live, hold)
		}
	}
	if refusal := cmp.Or(d.checkChainCeiling(bump.MaxFeePerGas), d.checkBump(bump.MaxFeePerGas, s, &raised), overBudget); refusal != nil {
		d.in.Env.Refuse(bump.Request.Request, refusal)
		return
	}
	d.in.Slots.RecordAct(s, storage.Act{Kind: storage.ActBump, Caller: bump.Caller, MaxFeePerGas: bump.MaxFeePerGas})
	d.in.Slots.SetCeiling(s, raised.MaxFeePerGas, raised.Hold)
	s.AskBump()
	if s.State == storage.Reserved || d.in.Delivery.MayReprice(s) {
		d.in.Slots.ToSign.Add(s)
	}
	d.answerOnceSigned(bump.Request, s)
}

// holdAfter is the hold that the bump needs, or nil if the present one serves. raised has the ceiling that is asked for.
// A cancel is never refused for a budget, but paying more for its no-op on request is.
func (d *Desk) holdAfter(bump msg.Bump, s *slots.Slot, raised storage.Entry) *storage.Hold {
	hold := *cmp.Or(s.Hold, &storage.Hold{})
	switch {
	case s.Cancellation != nil && !s.AwaitsNoOp() && slices.ContainsFunc(bump.Budgets, book.Budget.IsNative):
		offer, _ := d.in.Delivery.NextFees(s)
		hold.FeePerGas = cmp.Or(hold.FeePerGas, new(big.Int))
		hold.NoOp = book.GasCost(s.Newest().Gas, offer.Cap)
	case hold.FeePerGas != nil && bump.MaxFeePerGas != nil && s.Cancellation == nil:
		raised.Hold = nil
		hold.FeePerGas = fees.Greater(hold.FeePerGas, fees.Ceiling(&d.in.Env.Config, &raised))
	default:
		return nil
	}
	return &hold
}

func (d *Desk) checkChainCeiling(given *big.Int) *book.Refusal {
	if most := d.in.Env.Config.MaxFeePerGas; given != nil && given.Cmp(most) > 0 {
		return book.Refusef(book.InvalidRequest, "max_fee_per_gas: %s is above the chain's ceiling of %s", amount.Gwei(given), amount.Gwei(most))
	}
	return nil
}

// checkBump is given the ceiling that is asked for, the slot as it is, and its entry as the bump would leave it.
func (d *Desk) checkBump(given *big.Int, s *slots.Slot, raised *storage.Entry) *book.Refusal {
	config := &d.in.Env.Config
	switch ceiling := fees.Ceiling(config, s.Entry); {
	case given == nil:
	case s.Cancellation != nil:
		return book.Refusef(book.Conflict, "max_fee_per_gas: operation %q is being cancelled, and its no-op obeys only max_cancel_fee_per_gas", s.ID)
	case s.MaxFeePerGas != nil && given.Cmp(s.MaxFeePerGas) < 0:
		return book.Refusef(book.InvalidRequest, "max_fee_per_gas: %s is below the operation's ceiling of %s, which can only be raised", amount.Gwei(given), amount.Gwei(s.MaxFeePerGas))
	case given.Cmp(ceiling) < 0:
		return book.Refusef(book.InvalidRequest, "max_fee_per_gas: %s is below the ceiling of %s that the operation has from its chain, which a bump cannot lower", amount.Gwei(given), amount.Gwei(ceiling))
	}
	switch ceiling := fees.Ceiling(config, raised); {
	case s.State == storage.Included || s.Executed:
		return book.Refusef(book.Conflict, "id: operation %q has run, and waits only to be final", s.ID)
	case !d.in.Counts.Known():
		return book.Refusef(book.Unavailable, "the chain's provider has not answered yet")
	case len(s.Acts) >= book.MaxBumpActs:
		return book.Refusef(book.Conflict, "id: operation %q is at its limit of %d requested bumps", s.ID, book.MaxBumpActs)
	case s.State == storage.Reserved || s.AwaitsSuccessor():
		return nil
	case len(s.Attempts) >= s.AttemptLimit():
		return book.Refusef(book.Conflict, "id: operation %q is at its limit of %d attempts", s.ID, s.AttemptLimit())
	case ceiling.Cmp(s.Newest().Fees.Cap) <= 0:
		return book.Refusef(book.Conflict, "max_fee_per_gas: the last attempt offers %s, which leaves no room under the ceiling of %s", amount.Gwei(s.Newest().Fees.Cap), amount.Gwei(ceiling))
	case !d.in.Env.Traits.Pools && given == nil && !d.in.Delivery.IsPricedOut(s):
		return book.Refusef(book.Conflict, "id: operation %q offers the chain's price, and with no mempool a higher one buys nothing", s.ID)
	}
	return nil
}
