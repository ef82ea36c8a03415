package simulation

import (
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const patience = 5 * time.Second

// callers are the workers and the operator.
type callers struct {
	requests book.RequestID
	// listeners take the replies to open requests.
	listeners map[book.RequestID]func(book.Reply)
	// plans is in the order of their values.
	plans []*plan
	byID  map[string]*plan
	// unanswered counts the workers that are still trying.
	unanswered int
	// mend ends the fault that outlives the storm.
	mend func()
}

// deed is a payment as the chain sees it. A replacement with the same intent shares it.
type deed struct {
	to       common.Address
	value    int64
	isShared bool
	// marked is set once the operator has found it on the chain. No worker submits it after markedAt.
	marked   bool
	markedAt time.Duration
	// nonces are those for which any store has signed it, and gaveBack those that it had and left unsigned.
	nonces, gaveBack []uint64
	// wentThrough is set once any block has had it succeed, and undone once a reorg has taken it from one.
	wentThrough, undone bool
}

// plan is an operation that a worker wants, and all that has been approved for it.
type plan struct {
	*deed
	ties
	id, retryOf, caller string
	naming              naming
	// nonce is that which its calls give, if they do.
	nonce   *uint64
	signNow bool
	speed   storage.Speed
	// gas is 0 to have it estimated.
	gas uint64
	// ceiling is 0 for the chain's, and timeLimit 0 for none.
	ceiling   int64
	timeLimit time.Duration

	approved              int64
	cancelAsked, actAsked bool
}

func (w *world) newPlan(retryOf string) *plan {
	number := int64(len(w.callers.plans) + 1)
	p := &plan{
		id: fmt.Sprint("pay-", number), retryOf: retryOf, caller: pick(w, limitedCaller, "other"), deed: &deed{to: pick(w, recipient, recipient, token), value: number * w.unit},
		signNow: number%7 == 0, gas: 30_000, approved: chainCeiling, speed: pick(w, storage.Normal, storage.Normal, storage.Slow, storage.Fast),
	}
	p.first = p
	if w.chance(0.2) {
		p.ceiling = pick[int64](w, 12, 40, 200)
		p.approved = p.ceiling
	}
	if w.chance(0.15) {
		p.timeLimit = 2*time.Second + w.upTo(30*time.Second)
	}
	if w.chance(0.05) {
		p.gas = pick[uint64](w, usualLeastGas-1, usualLeastGas)
	} else if w.chance(0.3) {
		p.gas = 0
	}
	w.callers.plans, w.callers.byID[p.id] = append(w.callers.plans, p), p
	return p
}

// planOf is nil for a transaction that pays no plan.
func (w *world) planOf(tx *transaction) *plan {
	if tx == nil || tx.value < w.unit {
		return nil
	}
	return w.callers.plans[tx.value/w.unit-1]
}

func (w *world) planCallers() {
	w.callers = callers{listeners: map[book.RequestID]func(book.Reply){}, byID: map[string]*plan{}}
	at, tieRate := time.Duration(0), pick(w, 0, 0.2, 0.6)
	var named []*plan
	for range leastOperations + w.random.IntN(10) {
		isTied := len(named) > 0 && w.chance(tieRate)
		if isTied {
			at += w.upTo(pick(w, 100*time.Millisecond, 100*time.Millisecond, time.Second, 6*time.Second))
		}
		if (!isTied && w.chance(0.4)) || at > stormLength*9/10 { // the others come in bursts
			at = w.upTo(stormLength * 9 / 10)
		}
		p := w.newPlan("")
		w.hire(at, p)
		if isTied {
			w.tie(p, named)
		} else if w.chance(0.15) {
			p.naming, p.signNow = pick(w, byIntent, byNonce), true
			w.hire(at+w.upTo(pick(w, 50*time.Millisecond, 5*time.Second, 2*repeatWindow)), p)
			continue
		}
		named = append(named, p)
		if w.chance(0.3) {
			w.hire(at+w.upTo(pick(w, 50*time.Millisecond, 30*time.Second)), p)
		}
		if w.chance(0.25) {
			w.after(at+w.upTo(pick(w, 200*time.Millisecond, 15*time.Second)), func() { w.meddle(p) })
		}
	}
	w.after(w.upTo(stormLength), func() { w.fill(w.nonce() + w.random.Uint64N(3)) })
	if w.chance(0.2) {
		w.after(w.upTo(stormLength), w.cancelAll)
	}
}

// ask hears a refusal as unavailable if the reply does not come.
func (w *world) ask(request func(book.Request) sender.Event, listen func(book.Reply)) {
	w.callers.requests++
	id := w.callers.requests
	w.callers.listeners[id] = listen
	event, delivered := request(book.Request{Request: id, Expires: w.clock().Add(patience)}), false
	w.post(func() {
		// The driver gives each delivery an id of its own, so a repeat is a worker's retry.
		if !delivered {
			delivered = true
			w.step(event)
		}
	})
	w.after(patience+time.Second, func() {
		w.hear(book.Reply{Request: id, Refusal: &book.Refusal{Code: book.Unavailable, Message: "timeout"}})
	})
}

func (w *world) hear(reply book.Reply) {
	if listen := w.callers.listeners[reply.Request]; listen != nil {
		delete(w.callers.listeners, reply.Request)
		if reply.Refusal != nil {
			w.reach("refusal", string(reply.Refusal.Code))
			w.note("refused: %s", reply.Refusal.Message)
		}
		listen(reply)
	}
}

// hire has a worker submit the plan until it gets an answer that settles the matter.
func (w *world) hire(delay time.Duration, p *plan) {
	w.callers.unanswered++
	w.after(delay, func() {
		if p.marked {
			w.callers.unanswered--
			return
		}
		tiesExisted := w.tiesExist(p)
		w.submit(p, p.value, func(reply book.Reply) {
			w.callers.unanswered--
			switch refusal := reply.Refusal; {
			case refusal == nil:
				w.checkAnswer(p, reply.Entry)
			case refusal.Code == book.Conflict && p.naming != byID:
				w.checkRepeatRefusal(p, refusal)
			case p.isTied() && refusal.Code == book.NotFound:
				if tiesExisted && w.struck&forgetting == 0 {
					w.failf("%s was refused: %s", p.id, refusal.Message)
				} else if w.stormy {
					w.hire(w.upTo(pick(w, time.Second, 30*time.Second)), p)
				}
			case p.replaces != nil && (refusal.Code == book.Conflict || refusal.Code == book.InvalidRequest):
				w.checkReplacementRefusal(p, refusal)
			case refusal.Code == book.Conflict, refusal.Code == book.NotFound:
				w.checkRetryRefusal(p, refusal)
			case refusal.Code == book.IntentMismatch:
				w.failf("%s was refused: %s", p.id, refusal.Message)
			case refusal.Code == book.WouldRevert && w.wouldRevert(p, len(w.blocks)+1) && !w.stormy:
			case w.stormy || !w.mayLast(refusal):
				w.hire(time.Second+w.upTo(pick(w, 4*time.Second, 15*time.Second)), p)
			}
		})
	})
}

// mayLast reports whether a refusal has a cause that outlives the storm, so that its worker gives up.
func (w *world) mayLast(refusal *book.Refusal) bool {
	switch refusal.Code {
	case book.Unfunded, book.Unavailable, book.WouldRevert:
		return w.drained.on()
	case book.InvalidRequest:
		// A deadline can pass while the request waits for a balance.
		return w.feeSpike.on() || w.drained.on()
	case book.PolicyDenied:
		// An operation that stays open holds its part of a budget.
		return slices.ContainsFunc(w.executions, func(e execution) bool { return e.origin == creation })
	default:
		return false
	}
}

func (w *world) submit(p *plan, value int64, listen func(book.Reply)) {
	order := book.Order{ID: p.id, Caller: p.caller, RetryOf: p.retryOf, Gas: p.gas, SignNow: p.signNow, Intent: intentOf(p.to, value), Budgets: w.budgetsOf(p)}
	order.Speed, order.After, order.AfterIncluded = p.speed, p.afterIDs(), p.afterIncluded
	if p.replaces != nil {
		order.Replaces = p.replaces.id
	}
	if p.ceiling > 0 {
		order.MaxFeePerGas = big.NewInt(p.ceiling)
	}
	if p.timeLimit > 0 {
		order.Deadline = w.clock().Add(p.timeLimit)
	}
	if p.to == token && len(order.Budgets) > 0 {
		order.Tokens = big.NewInt(value)
	}
	if p.naming != byID {
		w.makeUpID(p, &order)
	}
	sentAt := w.now
	w.ask(func(r book.Request) sender.Event { return book.Submit{Request: r, Order: order} }, func(reply book.Reply) {
		if reply.Refusal != nil && reply.Refusal.Code == book.Unfunded {
			w.checkUnfunded(order, sentAt, reply.Refusal)
		}
		listen(reply)
	})
}

// meddle is what else people do to an operation, mistakes included.
func (w *world) meddle(p *plan) {
	exists := w.store.find(p.id) != nil
	switch pick(w, "cancel", "cancel", "bump", "bump", "change the amount", "retry too early") {
	case "cancel":
		w.cancel(p.id)
	case "bump":
		bump := sender.Bump{ID: p.id, Budgets: w.budgetsOf(p)}
		if ceiling := pick[int64](w, 0, 0, 500, chainCeiling+1); ceiling > 0 {
			if bump.MaxFeePerGas = big.NewInt(ceiling); ceiling <= chainCeiling {
				p.approved = max(p.approved, ceiling)
			}
		}
		w.note("%s is to be bumped, up to %v", p.id, bump.MaxFeePerGas)
		p.actAsked = true
		w.ask(func(r book.Request) sender.Event { bump.Request = r; return bump }, func(book.Reply) {})
	case "change the amount":
		// A store that forgot the id meanwhile would take any amount.
		if exists && !w.mayForget {
			w.submit(p, p.value+1, func(reply book.Reply) {
				if reply.Refusal == nil {
					w.failf("%s was accepted with another amount", p.id)
				}
			})
		}
	default:
		retry := w.newPlan(p.id)
		w.submit(retry, retry.value, func(book.Reply) {})
	}
}

func (w *world) cancel(id string) {
	w.note("%s is to be cancelled", id)
	p := w.callers.byID[id]
	p.cancelAsked, p.actAsked = true, true
	w.ask(func(r book.Request) sender.Event { return sender.Cancel{Request: r, ID: id} }, func(book.Reply) {})
}

// cancelAll works from the top, as the command does. Its requests may overtake each other.
func (w *world) cancelAll() {
	for _, entry := range slices.Backward(w.store.unfinished()) {
		if w.callers.byID[entry.ID] != nil {
			w.cancel(entry.ID)
		}
	}
}

// maybeRetry has two workers retry a failure, each under its own id.
func (w *world) maybeRetry(event *storage.Entry) {
	if p := w.callers.byID[event.ID]; w.stormy && event.State != storage.Succeeded && p != nil && p.naming == byID && w.chance(0.5) {
		w.hire(0, w.newPlan(event.ID))
		w.hire(w.upTo(pick(w, 50*time.Millisecond, 20*time.Second)), w.newPlan(event.ID))
	}
}

func (w *world) fill(nonce uint64) {
	w.note("nonce %d is to be filled", nonce)
	w.checker.fillAsked[nonce] = true
	w.ask(func(r book.Request) sender.Event { return sender.Fill{Request: r, Nonce: nonce} }, func(book.Reply) {})
}
