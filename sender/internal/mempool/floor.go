package mempool

import (
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/fees"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// A minimum that a node has stated counts for longer than one that we have only inferred.
const (
	statedFloorLife   = 10 * time.Minute
	inferredFloorLife = 2 * time.Minute
)

// floor is the least that the node has shown it takes, where that is more than it suggests.
// What one operation has found out spares the others their refusals.
type floor struct {
	// Either of these may be nil. For legacy transactions both are the whole price.
	tip, price *big.Int
	stated     bool
	until      time.Time
}

// raise lifts a suggested market to the floor.
func (f *floor) raise(market msg.Market) msg.Market {
	if market.Tip == nil {
		return market
	}
	if f.tip != nil {
		market.Tip = fees.Greater(market.Tip, f.tip)
	}
	if f.price != nil {
		if lacking := new(big.Int).Sub(f.price, market.Price()); lacking.Sign() > 0 {
			market.Tip = lacking.Add(lacking, market.Tip)
		}
	}
	return market
}

// excludes reports whether the node has stated that it takes no such offer.
func (f *floor) excludes(offer storage.Fees) bool {
	return f.stated && ((f.tip != nil && fees.OfferedTip(offer).Cmp(f.tip) < 0) || (f.price != nil && offer.Cap.Cmp(f.price) < 0))
}

func statesMinimum(v msg.Response) bool { return v.LeastTip != nil || v.LeastPrice != nil }

// mayBeTooCheap reports whether the price may be why the node refused.
func mayBeTooCheap(v msg.Response) bool {
	return v.Outcome == msg.Underpriced || v.Outcome == msg.Unrecognised
}

func (p *pricer) applyFloor() { p.in.Env.SetMarket(p.floor.raise(p.in.Env.Suggested)) }

// withoutFalseMinimum drops a number that is more likely a whole fee than a price, or that no attempt could offer.
// A jump to it would pay the ceiling. The node's words stay, as the reason.
func (p *pricer) withoutFalseMinimum(s *slots.Slot, response msg.Response) msg.Response {
	if !statesMinimum(response) {
		return response
	}
	ceiling, halfFee := p.ceiling(s), book.GasCost(s.Newest().Gas/2, p.in.Env.Suggested.Price())
	if least := response.LeastTip; least != nil && least.Cmp(ceiling) > 0 {
		response.LeastTip = nil
	}
	if least := response.LeastPrice; least != nil && (least.Cmp(ceiling) > 0 || (halfFee.Sign() > 0 && least.Cmp(halfFee) >= 0)) {
		response.LeastPrice = nil
	}
	return response
}

// learn takes a minimum that the node states, or an offer that it took after refusing lower ones.
func (p *pricer) learn(s *slots.Slot, response msg.Response) {
	now, n := p.in.Env.Now(), p.notes.Of(s)
	if statesMinimum(response) {
		p.floor = floor{tip: response.LeastTip, price: response.LeastPrice, stated: true, until: now.Add(statedFloorLife)}
	}
	if mayBeTooCheap(response) {
		if n.lastRefusal == "" {
			n.refusedSince = now
		}
		n.lastRefusal = response.Message
		n.refusedHash = response.Hash
		return
	}
	// If the node takes what it had refused, the price was not its reason.
	if response.Pooled() && n.lastRefusal != "" && response.Hash != n.refusedHash {
		p.inferFloor(s, s.Newest())
	}
	n.lastRefusal = ""
}

// inferFloor leaves out an offer that someone asked for, or that has a fast one's tip: those say nothing of what the chain wants.
func (p *pricer) inferFloor(s *slots.Slot, taken *storage.Attempt) {
	offered := fees.OfferedTip(taken.Fees)
	if !p.floor.stated && taken.Kind == storage.Bump && len(s.Acts) == 0 && offered.Cmp(fees.Greater(p.in.Env.Head.Market.Tip, p.marketFor(s).Tip)) > 0 {
		p.floor.tip = offered
		p.floor.until = p.in.Env.Now().Add(inferredFloorLife)
	}
}

// forget drops a floor that is old, and what was only inferred for a backlog which is gone.
func (p *pricer) forget() {
	drained := p.in.Slots.Open.Len() == 0
	if drained {
		p.escalation = 0
	}
	if !p.floor.until.IsZero() && (p.in.Env.Reached(p.floor.until) || (!p.floor.stated && drained)) {
		p.floor = floor{}
		p.applyFloor()
	}
}
