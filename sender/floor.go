package sender

import (
	"math/big"
	"time"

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
	suggested Market
	// Either of these may be nil. For legacy transactions both are the whole price.
	tip, price *big.Int
	stated     bool
	until      time.Time
}

// market is the suggested one, raised to the floor.
func (f *floor) market() Market {
	market := f.suggested
	if market.Tip == nil {
		return market
	}
	if f.tip != nil {
		market.Tip = greater(market.Tip, f.tip)
	}
	if f.price != nil {
		if lacking := new(big.Int).Sub(f.price, market.Price()); lacking.Sign() > 0 {
			market.Tip = lacking.Add(lacking, market.Tip)
		}
	}
	return market
}

// excludes reports whether the node has stated that it takes no such offer.
func (f *floor) excludes(fees storage.Fees) bool {
	offered := offeredTip(fees)
	return f.stated && ((f.tip != nil && offered.Cmp(f.tip) < 0) || (f.price != nil && fees.Cap.Cmp(f.price) < 0))
}

func (v Verdict) statesMinimum() bool { return v.LeastTip != nil || v.LeastPrice != nil }

// withoutFalseMinimum drops a number that is more likely a whole fee than a price, or that no attempt could offer.
// A jump to it would pay the ceiling. The node's words stay, as the reason.
func (m *Machine) withoutFalseMinimum(s *slot, verdict Verdict) Verdict {
	if !s.IsOperation() || !verdict.statesMinimum() {
		return verdict
	}
	ceiling, halfFee := m.ceiling(s), new(big.Int).Mul(m.floor.suggested.Price(), new(big.Int).SetUint64(s.newest().Gas/2))
	if least := verdict.LeastTip; least != nil && least.Cmp(ceiling) > 0 {
		verdict.LeastTip = nil
	}
	if least := verdict.LeastPrice; least != nil && (least.Cmp(ceiling) > 0 || (halfFee.Sign() > 0 && least.Cmp(halfFee) >= 0)) {
		verdict.LeastPrice = nil
	}
	return verdict
}

// learnFromVerdict takes a minimum that the node states, or an offer that it took after refusing lower ones.
func (m *Machine) learnFromVerdict(s *slot, verdict Verdict) {
	if !s.IsOperation() {
		return
	}
	if verdict.statesMinimum() {
		m.floor = floor{suggested: m.floor.suggested, tip: verdict.LeastTip, price: verdict.LeastPrice, stated: true, until: m.now.Add(statedFloorLife)}
	}
	switch {
	case verdict.Outcome == Underpriced || verdict.Outcome == Unrecognised:
		if s.lastRefusal == "" {
			s.refusedSince = m.now
		}
		s.lastRefusal, s.refusedHash = verdict.Message, verdict.Hash
	// If the node takes what it had refused, the price was not its reason.
	case verdict.pooled() && s.lastRefusal != "" && verdict.Hash != s.refusedHash:
		m.inferFloor(s, s.newest())
		s.lastRefusal = ""
	default:
		s.lastRefusal = ""
	}
}

// learnFromMined takes the offer that blocks took after they had passed by the going price.
func (m *Machine) learnFromMined(s *slot, mined *storage.Attempt) {
	if s.wasPassedBy {
		m.inferFloor(s, mined)
		m.head.Market = m.floor.market()
	}
}

// inferFloor leaves out an offer that someone asked for, which says nothing of what the chain wants.
func (m *Machine) inferFloor(s *slot, taken *storage.Attempt) {
	offered := offeredTip(taken.Fees)
	if !m.floor.stated && taken.Kind == storage.Bump && len(s.Acts) == 0 && offered.Cmp(m.head.Market.Tip) > 0 {
		m.floor.tip, m.floor.until = offered, m.now.Add(inferredFloorLife)
	}
}

// lowerFloor forgets a floor that is old, or that was inferred for a backlog which is gone.
func (m *Machine) lowerFloor() {
	if !m.floor.until.IsZero() && (!m.now.Before(m.floor.until) || (!m.floor.stated && m.open.len() == 0)) {
		m.floor = floor{suggested: m.floor.suggested}
		m.head.Market = m.floor.market()
	}
}
