package mempool

import (
	"cmp"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/fees"
	"github.com/dispatcher/dispatcher/sender/internal/gas"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// blindBumpPercent is the least rise of the whole price after a refusal as underpriced that names no minimum.
	blindBumpPercent = 25
	// maxEscalation is how often a refused replacement is raised at once, unless someone asked for it.
	maxEscalation = 3
	// maxGuesses is how many attempts may go on guessing what a node wants. The rest are kept for a rise in price that can be seen.
	maxGuesses = slots.MaxAttempts / 2
)

// pricer decides when an operation gets another attempt, and what that offers.
type pricer struct {
	in     Rooms
	notes  slots.Notes[note]
	window *window
	floor  floor
	hurry  hurry
	// escalation is that of the last replacement that a node took.
	escalation int
}

func (p *pricer) ceiling(s *slots.Slot) *big.Int { return fees.Ceiling(&p.in.Env.Config, s.Entry) }

// next prices the slot's next attempt, and reports whether there is a use for one.
func (p *pricer) next(s *slots.Slot) (storage.Fees, bool) {
	if p.in.Gaps.IsProbe(s) {
		return p.probe(s)
	}
	e, ceiling := p.in.Env, p.ceiling(s)
	first := p.covered(s, fees.Capped(fees.Going(p.marketFor(s)), ceiling))
	if s.State == storage.Reserved {
		return first, true
	}
	if len(s.Attempts) >= s.AttemptLimit() {
		return first, false
	}
	n, previous := p.notes.Of(s), s.Newest().Fees
	// An attempt that differs in more than its fees is of use at any price.
	differs := s.AwaitsSuccessor() || p.in.Gas.NoOpLacksGas(s) || gas.IsOutgrown(s, n.response)
	if cheaper, helps := p.cheaper(s); helps && !differs {
		return cheaper, true
	}
	switch {
	case !e.Traits.Pools && !p.isRefusedAtGoingPrice(s):
		if differs {
			return first, true
		}
		return unlikeEarlier(s, first), first.Cap.Cmp(previous.Cap) > 0 && !fees.BelowBaseFee(first, e.Head.Market)
	case n.occupant == outsideOccupant && !s.IsDeliberate():
		return fees.Capped(previous, ceiling), differs
	}
	offer := p.bumped(s, ceiling)
	if differs || offer.Cap.Cmp(previous.Cap) <= 0 {
		return offer, differs
	}
	return unlikeEarlier(s, offer), true
}

// unlikeEarlier moves the tip by a wei if an earlier attempt has made that offer, as it can have before a cheaper one.
// The same fees would sign the same transaction, which is no new attempt, and the cheaper one would stay the newest.
func unlikeEarlier(s *slots.Slot, offer storage.Fees) storage.Fees {
	repeats := func(a storage.Attempt) bool {
		return isOfPresentWork(s, a) && a.Fees.Cap.Cmp(offer.Cap) == 0 && fees.OfferedTip(a.Fees).Cmp(offer.Tip) == 0
	}
	if offer.Tip == nil || !slices.ContainsFunc(s.Attempts, repeats) {
		return offer
	}
	// The cap may be all that the ceiling or the balance allows, so a tip that has no room under it goes down.
	step := big.NewInt(1)
	if room := new(big.Int).Sub(offer.Cap, offer.Tip); room.Cmp(big.NewInt(int64(len(s.Attempts)))) < 0 {
		step.Neg(step)
	}
	for slices.ContainsFunc(s.Attempts, repeats) && offer.Tip.Sign()+step.Sign() >= 0 {
		offer.Tip = new(big.Int).Add(offer.Tip, step)
	}
	return offer
}

// isOfPresentWork reports whether the attempt has what the slot's next one would: its intent, or a no-op once that is cancelled.
func isOfPresentWork(s *slots.Slot, a storage.Attempt) bool {
	return a.For == "" && (a.Kind == storage.Cancel) == (s.Cancellation != nil)
}

// bumped outbids the newest attempt, as far as the ceiling and the balance allow.
func (p *pricer) bumped(s *slots.Slot, ceiling *big.Int) storage.Fees {
	n, previous, market := p.notes.Of(s), s.Newest().Fees, p.marketFor(s)
	escalation, usual := max(n.escalation, p.escalation), p.in.Env.Config.BumpPercent
	// The rise doubles with each refusal after the first, up to 100%.
	percent := max(usual, min(usual<<min(max(escalation-1, 0), 10), 100))
	offer := fees.Bumped(previous, market, percent, escalation > 0)
	// The node wants more than it suggests, and does not say how much. Small steps would use up the attempts.
	if n.response.Outcome == msg.Underpriced && !fees.BelowMarket(previous, market) {
		offer = fees.Bumped(previous, market, max(percent, blindBumpPercent), true)
		if offer.Tip != nil {
			offer.Tip = fees.Greater(offer.Tip, fees.Raise(previous.Tip, 100))
			offer.Cap = fees.Greater(offer.Cap, fees.Going(msg.Market{BaseFee: market.BaseFee, Tip: offer.Tip}).Cap)
		}
	}
	offer = fees.Capped(offer, ceiling)
	// A cap just under the ceiling could never be replaced, and with a base fee a higher cap costs nothing.
	if offer.Tip != nil && fees.Raise(offer.Cap, percent).Cmp(ceiling) > 0 {
		offer.Cap = ceiling
	}
	if covered := p.covered(s, offer); covered.Cap.Cmp(previous.Cap) > 0 {
		return covered
	}
	return offer
}

// probe offers the least that a node may take. It rises only when the node refuses it: to the base fee, and then by
// Besu's default minimum. The going price could replace an outsider's transaction, so that takes an operator's word.
func (p *pricer) probe(s *slots.Slot) (offer storage.Fees, due bool) {
	const besuMinimum = 1000
	market, tip := p.in.Env.Head.Market, big.NewInt(1)
	offer = storage.Fees{Cap: tip, Tip: tip}
	if len(s.Attempts) > 1 {
		tip = big.NewInt(besuMinimum)
	}
	if p.floor.stated && p.floor.tip != nil {
		tip = p.floor.tip
	}
	if len(s.Attempts) > 0 {
		least := new(big.Int).Add(cmp.Or(market.BaseFee, market.LegacyBaseFee, new(big.Int)), tip)
		offer = storage.Fees{Cap: fees.Greater(least, cmp.Or(p.floor.price, least)), Tip: tip}
	}
	if market.BaseFee == nil {
		offer.Tip = nil
	}
	offer = fees.Capped(offer, p.ceiling(s))
	if len(s.Attempts) == 0 || p.in.Gas.NoOpLacksGas(s) {
		return offer, len(s.Attempts) < s.AttemptLimit()
	}
	rises := len(s.Attempts) == 1 || offer.Cap.Cmp(s.Newest().Fees.Cap) > 0
	return offer, mayBeTooCheap(p.notes.Of(s).response) && rises && len(s.Attempts) < maxGuesses
}

// wantsReplacement reports whether another attempt is due for a sent operation.
func (p *pricer) wantsReplacement(s *slots.Slot) bool {
	e, n := p.in.Env, p.notes.Of(s)
	switch {
	case !e.Config.HoldsKey || !e.Head.Up || s.Taker != nil:
		return false
	case p.in.Gas.NoOpLacksGas(s):
		return true
	case p.in.Lookups.SeemsUsed(s):
		return false
	case gas.IsOutgrown(s, n.response):
		return true
	case p.in.Gaps.IsProbe(s):
		_, due := p.probe(s)
		return due
	// A higher offer would make these two worse.
	case n.response.Outcome == msg.InsufficientFunds || n.response.Overpriced:
		_, helps := p.cheaper(s)
		return helps
	case !e.Traits.Pools:
		return p.wantsRepricing(s) || (p.isRefusedAtGoingPrice(s) && p.wantsBump(s))
	}
	return p.wantsBump(s)
}

// wantsBump reports whether a higher price could help. No node's words are trusted to say that it could not.
// But nothing helps while the chain stands still, and an outsider is not outbid unasked.
func (p *pricer) wantsBump(s *slots.Slot) bool {
	e, n := p.in.Env, p.notes.Of(s)
	offer, market, outcome := s.Newest().Fees, p.marketFor(s), n.response.Outcome
	answered := n.response.Hash != common.Hash{}
	bumpAfter := p.bumpAfter(s)
	stalled := e.Since(p.in.Slots.IncludedAt()) >= bumpAfter
	switch {
	case outcome == msg.ReplacementUnderpriced && n.occupant != ownOccupant && (n.occupant != outsideOccupant || !s.IsDeliberate()):
		return false
	// Without an answer, only a nonce that the node does not count is sure to be no outsider's.
	case !answered && s.Nonce < p.in.Counts.View().Pending:
		return false
	case fees.IsShutOut(offer, market) || p.floor.excludes(offer) || (p.in.Gaps.IsReal(s) && answered && fees.BelowMarket(offer, market)):
		return true
	case !answered || outcome == msg.Busy || n.response.Unseen || outcome == msg.Invalid || e.Head.Number == n.sentAtBlock || s.Nonce >= p.window.sendEnd():
		return false
	case outcome == msg.Underpriced:
		return e.Since(n.sentAt) >= p.blindBumpPause(offer)
	case e.Since(n.sentAt) < bumpAfter:
		return false
	case n.occupant == outsideOccupant:
		return true
	case fees.BelowMarket(offer, market):
		// While earlier ones are being mined, those far behind wait for their turn, not for their price.
		return p.window.depthOf(s) < guaranteedWindow || stalled || p.floor.tip != nil
	}
	// One that has only just become the next has waited for its turn, and was not passed by.
	passedBy := s.Nonce == p.in.Counts.View().Latest && stalled && len(s.Attempts) < maxGuesses
	n.wasPassedBy = n.wasPassedBy || (passedBy && p.speedOf(s) == storage.Normal)
	return passedBy
}

// blindBumpPause grows with how many times the suggested price the refused offer already pays.
// A pool that is full for a moment says the same as one that wants more, and must not drive the price to the ceiling.
func (p *pricer) blindBumpPause(refused storage.Fees) time.Duration {
	const pausePerMultiple, longest = 4 * time.Second, time.Minute
	suggested, paid := p.in.Env.Suggested, refused.Cap
	if refused.Tip != nil {
		paid = fees.Lesser(paid, msg.Market{BaseFee: suggested.BaseFee, Tip: refused.Tip}.Price())
	}
	multiple := new(big.Int).Div(paid, fees.Greater(suggested.Price(), big.NewInt(1)))
	beyond := fees.Lesser(multiple, big.NewInt(1+int64(longest/pausePerMultiple))).Int64() - 1
	return max(min(p.in.Env.Config.BumpAfter, 2*book.RetryPause), time.Duration(beyond)*pausePerMultiple)
}

// wantsRepricing is for a sequencer, where an attempt that was not accepted lies nowhere.
func (p *pricer) wantsRepricing(s *slots.Slot) bool {
	return s.Nonce >= p.in.Counts.Chain() && !p.notes.Of(s).response.Pooled() && p.isPricedOut(s) && !p.isRefusedAtGoingPrice(s)
}

// isRefusedAtGoingPrice is for a sequencer that may want more than it suggests.
func (p *pricer) isRefusedAtGoingPrice(s *slots.Slot) bool {
	return !p.in.Env.Traits.Pools && mayBeTooCheap(p.notes.Of(s).response) && !fees.BelowMarket(s.Newest().Fees, p.in.Env.Head.Market)
}

func (p *pricer) isPricedOut(s *slots.Slot) bool {
	offer := s.Newest().Fees
	return p.notes.Of(s).response.Outcome == msg.Underpriced || fees.BelowBaseFee(offer, p.in.Env.Head.Market) || p.floor.excludes(offer)
}

// faceOccupant raises a refused replacement at once, and further than before.
func (p *pricer) faceOccupant(s *slots.Slot, found occupant) {
	n := p.notes.Of(s)
	n.occupant = found
	escalation := max(n.escalation, p.escalation)
	if !p.in.Slots.ToSign.Has(s) && (s.IsDeliberate() || (found == ownOccupant && escalation < maxEscalation)) {
		n.escalation = escalation + 1
		n.outbidsOutsider = found == outsideOccupant
		p.in.Slots.ToSign.Add(s)
	}
}

// learnEscalation spares the sender's other operations the refusals that this one has had.
func (p *pricer) learnEscalation(n *note) {
	if !n.outbidsOutsider {
		p.escalation = max(p.escalation, min(n.escalation, maxEscalation))
	}
	n.escalation = 0
	n.outbidsOutsider = false
}
