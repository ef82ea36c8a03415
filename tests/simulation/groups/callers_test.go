package groups

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/erc20"
	"github.com/dispatcher/dispatcher/internal/group"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	caller                = "app"
	leastPlans, mostPlans = 6, 18
)

var memberPrefix = storage.IDAtMember(groupName, "")

// fate is what a call does, whoever sends it.
type fate uint8

const (
	works fate = iota
	failsInABlock
	alwaysFails
)

// plan is one id that a caller wants paid, with all that the checker knows of it.
type plan struct {
	order book.Order
	fate  fate
	after []*plan
	// parent is the one that it replaces or retries.
	parent *plan
	line   *line
	family *family
	record
}

func (p *plan) String() string { return p.order.ID }

// line is an operation and its replacements, of which at most one may run.
type line struct {
	plans []*plan
	// retried is the only one of them that callers retry.
	retried *plan
}

// family is a line, the retries of it and their lines, of which at most one may succeed.
type family struct {
	plans []*plan
	aftermath
}

// limits are the budgets. Each counts over the whole run, and zero is none.
type limits struct{ coin, tokens, funder int64 }

type callers struct {
	plans  []*plan
	byID   map[string]*plan
	limits limits
}

func (w *world) planLimits() {
	w.limits = limits{coin: pick[int64](w, 0, 0, 40_000_000, 110_000_000), tokens: pick[int64](w, 0, 12_000_000), funder: pick[int64](w, plenty, plenty, 100_000_000)}
}

// applyPolicy gives an order the budgets of the group or of the funder. They are lifted when the storm ends.
func (w *world) applyPolicy(n *node, order *book.Order) {
	order.Tokens = tokensOf(order.Intent)
	add := func(asset common.Address, limit int64) {
		if !w.stormy && limit > 0 {
			limit = plenty
		}
		if limit > 0 {
			order.Budgets = append(order.Budgets, book.Budget{Pot: storage.Pot{Token: asset}, Limit: big.NewInt(limit), Per: 24 * time.Hour})
		}
	}
	switch n {
	case w.group:
		add(common.Address{}, w.limits.coin)
		add(token, w.limits.tokens)
	case w.funder:
		add(common.Address{}, w.limits.funder)
	}
}

func (w *world) planAtMember(id string) *plan {
	if id, isGroups := strings.CutPrefix(id, memberPrefix); isGroups {
		return w.byID[id]
	}
	return nil
}

func (w *world) planCallers() {
	w.byID = map[string]*plan{}
	for range leastPlans {
		w.after(w.upTo(stormLength*3/4), func() { w.launch(w.newPlan(nil)) })
	}
}

// newPlan gives each an amount of its own, so that no two have one intent.
func (w *world) newPlan(parent *plan) *plan {
	amount := big.NewInt(int64(1+w.random.IntN(8))*1_000_000 + int64(len(w.plans)))
	p := &plan{parent: parent, line: &line{}, family: &family{}}
	p.order = book.Order{ID: fmt.Sprint("p", len(w.plans)), Caller: caller, Intent: storage.Intent{To: &recipient, Value: amount}}
	if w.chance(0.35) {
		p.order.Intent = storage.Intent{To: &token, Value: new(big.Int), Data: erc20.Transfer.Call(erc20.Word(recipient), common.BigToHash(amount))}
	}
	if w.chance(0.12) {
		p.fate = pick(w, failsInABlock, failsInABlock, alwaysFails)
	}
	if w.chance(0.15) {
		p.order.Gas = tokenGas
	}
	if w.chance(0.2) {
		p.order.MaxFeePerGas = big.NewInt(pick[int64](w, 220, 300))
	}
	if w.chance(0.15) {
		p.order.Deadline = w.clock().Add(w.upTo(15 * time.Second)).Truncate(time.Millisecond)
	}
	if parent != nil {
		p.family = parent.family
	}
	w.plans, w.byID[p.order.ID] = append(w.plans, p), p
	return p
}

// launch submits a plan, and decides what its caller does next.
func (w *world) launch(p *plan) {
	p.line.plans, p.family.plans = append(p.line.plans, p), append(p.family.plans, p)
	w.submit(p)
	soon := func(likelihood float64, do func()) {
		if w.chance(likelihood) {
			w.after(w.upTo(pick(w, 200*time.Millisecond, 2*time.Second, 8*time.Second)), func() {
				if w.stormy && len(w.plans) < mostPlans {
					do()
				}
			})
		}
	}
	soon(0.3, func() { w.submit(p) })
	soon(0.25, func() { w.follow(p) })
	soon(0.3, func() { w.replace(p) })
	if p.order.Replaces != "" {
		soon(0.3, func() { w.replace(pick(w, p, p, p.parent)) })
	}
	soon(0.2, func() { w.cancel(p) })
	soon(0.1, func() { w.bump(p) })
	soon(0.03, func() { w.retry(p) })
}

func (w *world) follow(predecessor *plan) {
	other := pick(w, w.plans...)
	p := w.newPlan(nil)
	if p.after = []*plan{predecessor}; other != predecessor && w.chance(0.3) {
		p.after = append(p.after, other)
	}
	for _, earlier := range p.after {
		p.order.After = append(p.order.After, earlier.order.ID)
	}
	slices.Sort(p.order.After)
	w.launch(p)
}

func (w *world) replace(old *plan) {
	p := w.newPlan(old)
	p.order.Replaces, p.line = old.order.ID, old.line
	w.launch(p)
}

func (w *world) retry(original *plan) {
	if l := original.line; w.stormy && len(w.plans) < mostPlans && (l.retried == nil || l.retried == original) {
		l.retried = original
		p := w.newPlan(original)
		p.order.RetryOf = original.order.ID
		w.launch(p)
	}
}

// submit is repeated during the storm, after a failure that may pass and after some others.
func (w *world) submit(p *plan) {
	if !w.stormy {
		return
	}
	order := p.order
	w.applyPolicy(w.group, &order)
	w.ask(w.group, func(r book.Request) book.Event {
		if p.family.struckOff {
			return nil
		}
		return book.Submit{Request: r, Order: order}
	}, func(reply *book.Reply) {
		if succeeded(reply) {
			w.checkAnswer(p, reply)
			return
		}
		if reply != nil {
			w.note("%s is refused: %s", p, reply.Refusal.Message)
			w.reach("refusal", string(reply.Refusal.Code))
		}
		passes := reply == nil || reply.Refusal.Code == book.Unavailable || reply.Refusal.Code == book.Paused
		if !p.family.struckOff && (passes || w.chance(0.3)) {
			w.after(w.upTo(4*time.Second), func() { w.submit(p) })
		}
	})
}

func (w *world) cancel(p *plan) {
	w.note("%s is to be cancelled", p)
	w.ask(w.group, func(r book.Request) book.Event { return group.Cancel{Request: r, ID: p.order.ID} }, func(*book.Reply) {})
}

// bump has the group's budgets approve it, and then the member do it.
func (w *world) bump(p *plan) {
	terms, ceiling := p.order, pick(w, nil, big.NewInt(600), big.NewInt(chainCeiling))
	w.applyPolicy(w.group, &terms)
	w.ask(w.group, func(r book.Request) book.Event {
		return group.Bump{Request: r, ID: p.order.ID, MaxFeePerGas: ceiling, Budgets: terms.Budgets}
	}, func(approved *book.Reply) {
		if !succeeded(approved) || !approved.Entry.HasNonce() {
			return
		}
		member := w.senderAt(approved.Entry.Assignment.Sender)
		w.ask(member, func(r book.Request) book.Event {
			return sender.Bump{Request: r, ID: memberPrefix + p.order.ID, MaxFeePerGas: ceiling}
		}, func(bumped *book.Reply) {
			if succeeded(bumped) {
				w.reach("operation", "bumped at its member")
				w.report(member, []*storage.Entry{bumped.Entry}, func(*book.Reply) {})
			}
		})
	})
}
