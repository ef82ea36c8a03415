// Package gas looks after gas limits that we chose, and judges attempts that a node calls invalid, which most often lack gas.
//
// A limit is only ever raised, and never so that the operation holds more of a budget than was approved.
package gas

import (
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/account"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/fees"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// MaxEstimates is the most that one effect carries.
	MaxEstimates = 64
	// estimateLife is how old the estimate of a contract call may be when it is signed.
	estimateLife = time.Minute
	// starvedPatience is how long a node may want more gas than we can give before the operation is cancelled.
	starvedPatience = 2 * time.Minute
	// maxBlindRaises is how often a limit goes up by a quarter when the node wants more gas than it estimates.
	maxBlindRaises = 4
	// invalidResponses in a row cancel an operation. One may be a provider's mistake.
	invalidResponses = 2
)

type note struct {
	// estimatedAt is zero until the limit has been estimated a second time.
	estimatedAt time.Time
	// starvedSince is set while the node refuses attempts for too little gas.
	starvedSince time.Time
	blindRaises  int
	// invalid counts the responses in a row that called the newest attempt invalid.
	invalid int
}

// Estimator is one sender's gas limits.
type Estimator struct {
	env        *env.Env
	slots      *slots.Table
	account    *account.Reader
	notes      slots.Notes[note]
	estimating book.Gate
}

// New returns an estimator that has heard no response.
func New(e *env.Env, table *slots.Table, reader *account.Reader) *Estimator {
	return &Estimator{env: e, slots: table, account: reader, notes: slots.NewNotes[note](table)}
}

func (g *Estimator) mayReestimate(s *slots.Slot) bool {
	return s.Estimated && s.Cancellation == nil && !g.env.Traits.KeepsGas
}

// AwaitsEstimate reports whether the slot's next attempt waits for a new estimate, and asks for one if the last is stale.
// Time does not change the estimate of a payment that runs no code.
func (g *Estimator) AwaitsEstimate(s *slots.Slot) bool {
	age := min(g.env.Since(s.CreatedAt), g.env.Since(s.NonceSince()))
	if g.mayReestimate(s) && s.Gas > book.TransferGas && age >= estimateLife && g.env.Since(g.notes.Of(s).estimatedAt) >= estimateLife {
		g.slots.ToEstimate.Add(s)
	}
	return g.slots.ToEstimate.Has(s)
}

// Attempted is for a slot that has a new attempt.
func (g *Estimator) Attempted(s *slots.Slot) {
	n := g.notes.Of(s)
	n.invalid = 0
	// A replacement does not inherit how its forerunner has fared.
	if len(s.Attempts) > 1 && s.Attempts[len(s.Attempts)-2].For != "" {
		n.starvedSince = time.Time{}
		n.blindRaises = 0
	}
}

// Judge takes the response to a slot's newest attempt, which has been refused that often in a row. It reports whether
// an operation's bytes can never be mined. That must then be cancelled, since it would hold up every later nonce.
func (g *Estimator) Judge(s *slots.Slot, response msg.Response, refusals int) (hopeless bool) {
	n := g.notes.Of(s)
	if s.Newest().For != "" {
		return false // the attempt is of an operation that has been replaced
	}
	// An unrecognised refusal may be about gas too.
	switch {
	case !g.mayReestimate(s):
	case response.NeedsGas:
		if n.starvedSince.IsZero() {
			n.starvedSince = g.env.Now()
		}
		g.slots.ToEstimate.Add(s)
	case response.Outcome == msg.Unrecognised && refusals == 1:
		g.slots.ToEstimate.Add(s)
	case response.Pooled():
		n.starvedSince = time.Time{}
	}
	if response.Outcome != msg.Invalid || !s.IsOperation() {
		n.invalid = 0
		return false
	}
	n.invalid++
	// On a rollup the need for gas moves with the price of data, so a lack of it may be mended, or pass.
	if s.Newest().Kind == storage.Cancel {
		g.account.AskNoOpGas()
		return false
	}
	mayGetMore := g.mayReestimate(s) && response.NeedsGas && g.env.Since(n.starvedSince) < starvedPatience
	return !mayGetMore && n.invalid >= invalidResponses
}

// NoOpLacksGas reports whether a no-op that was refused as invalid can now be given more gas.
func (g *Estimator) NoOpLacksGas(s *slots.Slot) bool {
	return s.Cancellation != nil && g.notes.Of(s).invalid > 0 && s.Newest().Kind == storage.Cancel && s.Newest().Gas < g.account.NoOpGas()
}

// IsOutgrown reports whether the response refuses an attempt that has less gas than its operation now has.
func IsOutgrown(s *slots.Slot, response msg.Response) bool {
	return s.Estimated && s.Cancellation == nil && s.Newest().Gas < s.Gas && (response.NeedsGas || response.Outcome == msg.Unrecognised)
}

// Plan asks for the estimates that are due.
func (g *Estimator) Plan() {
	e := g.env
	if !e.Head.Up || !g.estimating.IsOpen(e.Now()) {
		return
	}
	for s := range g.slots.ToEstimate.All {
		if len(e.Out.Estimate) == MaxEstimates {
			break
		}
		e.Out.Estimate = append(e.Out.Estimate, msg.Estimate{Nonce: s.Nonce, Intent: s.Intent})
		g.estimating.Start(e.Now())
	}
}

// Estimated raises the limits that have proved too low.
func (g *Estimator) Estimated(estimated msg.Estimated, lastResponse func(*slots.Slot) msg.Response) {
	g.estimating.Finish(g.env.Now(), false)
	for _, estimate := range estimated.Estimates {
		s := g.slots.At(estimate.Nonce)
		if s == nil || !g.slots.ToEstimate.Has(s) {
			continue
		}
		g.slots.ToEstimate.Remove(s)
		n, response, limit := g.notes.Of(s), lastResponse(s), estimate.Gas
		n.estimatedAt = g.env.Now()
		if limit <= s.Gas && response.NeedsGas && s.Newest().Gas >= s.Gas && n.blindRaises < maxBlindRaises {
			n.blindRaises++
			limit = min(s.Gas+s.Gas/4, g.env.Head.Learned.MaxGas)
		}
		if g.mayReestimate(s) && limit > s.Gas {
			g.raise(s, g.slots.DistinctGas(s, s.Intent, limit))
		}
		if s.State == storage.Sent && IsOutgrown(s, response) {
			g.slots.ToSign.Add(s)
		}
	}
}

// raise holds no more of a budget than was approved: the ceiling for each unit of gas falls as
// their number rises. If the going price would then be out of reach, the limit stays as it is.
func (g *Estimator) raise(s *slots.Slot, limit uint64) {
	raised := *s.Entry
	raised.Gas = limit
	if s.Hold != nil && s.Hold.FeePerGas != nil {
		hold, approved := *s.Hold, book.GasCost(s.Gas, s.Hold.FeePerGas)
		hold.FeePerGas = approved.Div(approved, new(big.Int).SetUint64(limit))
		raised.Hold = &hold
	}
	ceiling := fees.Ceiling(&g.env.Config, &raised)
	if ceiling.Cmp(g.env.Head.Market.Price()) >= 0 || ceiling.Cmp(fees.Ceiling(&g.env.Config, s.Entry)) >= 0 {
		g.slots.RaiseGas(s, limit, raised.Hold)
	}
}
