package groups

import (
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/group"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// This file does what package actors does with a machine's effects.

func (w *world) perform(n *node) {
	if n.group != nil {
		w.performForGroup(n.group.Committed())
		return
	}
	effects := n.sender.Committed()
	if blocked := effects.Status.Blocked; blocked != n.status.Blocked {
		w.note("%s is blocked: %q %s", n, blocked, effects.Status.BlockedDetail)
		w.reach("a sender is blocked", string(blocked))
	}
	n.status = effects.Status
	w.answerAskers(n, effects.Replies)
	w.startVets(n, effects.Vet)
	if drafts := effects.Sign; len(drafts) > 0 {
		w.effect(n, func() book.Event { return w.signAll(n, drafts) })
	}
	for _, publish := range effects.Publish {
		w.publish(n, publish)
	}
	if offer := effects.TopUp; offer != nil {
		w.offer(n, *offer)
	}
	w.performOnChain(n, &effects)
}

func (w *world) performForGroup(effects group.Effects) {
	n := w.group
	if blocked := effects.Status.Blocked; blocked != n.groupStatus.Blocked {
		w.note("the group is blocked: %q %s", blocked, effects.Status.BlockedDetail)
		w.reach("the group is blocked", string(blocked))
	}
	n.groupStatus = effects.Status
	w.answerAskers(n, effects.Replies)
	w.startVets(n, effects.Vet)
	for _, offer := range effects.Offers {
		w.offer(n, offer)
	}
	for _, survey := range effects.Surveys {
		w.survey(survey)
	}
	if effects.List != nil {
		w.list(*effects.List)
	}
	for _, publish := range effects.Publish {
		w.publish(n, publish)
	}
}

// replyTo returns the way back to the node's present owner.
func (w *world) replyTo(n *node) func(book.Event) {
	claim := n.claim
	return func(event book.Event) {
		// These answers stay within a process, so they seldom go astray.
		w.carry(w.drawMishap(w.mishapRate/8), func() {
			if n.claim == claim {
				w.step(n, event)
			}
		})
	}
}

// effect is carried out even if its owner has ended since.
func (w *world) effect(n *node, carryOut func() book.Event) {
	reply := w.replyTo(n)
	w.carry(w.drawMishap(w.mishapRate/8), func() { reply(carryOut()) })
}

func (w *world) startVets(n *node, vets []book.Vet) {
	for _, vet := range vets {
		w.effect(n, func() book.Event { return w.vet(n, vet) })
	}
}

func (w *world) vet(n *node, vet book.Vet) book.Vetted {
	order, vetted := vet.Order, book.Vetted{Ticket: vet.Ticket, ID: vet.Order.ID}
	if vet.Release {
		w.applyPolicy(n, &order)
		vetted.Budgets, vetted.Tokens = order.Budgets, order.Tokens
	} else {
		n.store.lookUp(order, &vetted)
	}
	switch {
	case vetted.Finished != nil:
	case order.Denial != "":
		vetted.Refusal = &book.Refusal{Code: book.PolicyDenied, Message: order.Denial}
	case n != w.group:
		vetted.Gas, vetted.Refusal = w.viewOf(n).estimate(order, vet.Token)
	}
	return vetted
}

func (w *world) signAll(n *node, drafts []sender.Draft) (answer sender.Signed) {
	if n.signerGone || w.during(n.unsigned) {
		return sender.Signed{Fault: "the signer is away"}
	}
	for _, draft := range drafts {
		tx := w.sign(n, draft)
		answer.Signatures = append(answer.Signatures, sender.Signature{Draft: draft, Hash: tx.hash, Raw: tx.hash[:]})
	}
	return answer
}

func (w *world) offer(from *node, offer book.Offer) {
	to, order, back := w.senderAt(offer.To), offer.Order, w.replyTo(from)
	if order.Denial == "" {
		w.applyPolicy(to, &order)
	}
	m := w.drawMishap(w.mishapRate)
	if m == none && !order.Trial && order.Denial == "" && w.stormy && w.chance(3*w.mishapRate) {
		m = late
		// A late offer is a danger once its repeat has been refused.
		if w.chance(0.5) {
			w.hold(to, 5*time.Second)
		}
	}
	if m == none && !order.Trial && order.Replaces != "" && w.stormy && w.chance(0.25) {
		m = late // so that the one which it replaces gets into a block first
	}
	submit := func(r book.Request) book.Event {
		w.noteOffer(to, order)
		return book.Submit{Request: r, Order: order}
	}
	w.askDespite(m, to, submit, func(reply *book.Reply) {
		switch {
		case reply == nil:
			back(book.Offered{Offer: offer, Fault: noAnswer})
		case reply.Refusal != nil:
			w.note("%s refuses %s (trial %t, generation %d, fenced %d): %s", to, order.ID, order.Trial, order.Link.Generation, reply.Refusal.Fenced, reply.Refusal.Message)
			back(book.Offered{Offer: offer, Refusal: reply.Refusal})
		case offer.CancelBy == nil || reply.Entry.State.Final():
			back(book.Offered{Offer: offer, Entry: onTheWire(reply.Entry)})
		default:
			w.ask(to, func(r book.Request) book.Event { return sender.Cancel{Request: r, ID: order.ID} }, func(cancelled *book.Reply) {
				if !succeeded(cancelled) {
					cancelled = reply
				}
				back(book.Offered{Offer: offer, Entry: onTheWire(cancelled.Entry)})
			})
		}
	})
}

func (w *world) publish(n *node, publish book.Publish) {
	if publish.Group == "" {
		w.effect(n, func() book.Event {
			w.checkEvents(n, publish.Events)
			return book.Published{Publish: publish}
		})
		return
	}
	back := w.replyTo(n)
	w.report(n, publish.Events, func(reply *book.Reply) {
		answer := book.Published{Publish: publish}
		if !succeeded(reply) {
			answer.Fault = noAnswer
		}
		back(answer)
	})
}

func (w *world) report(member *node, events []*storage.Entry, hear func(*book.Reply)) {
	bare := make([]*storage.Entry, len(events))
	for i, event := range events {
		bare[i] = onTheWire(event)
		bare[i].Intent.Data = nil
	}
	w.ask(w.group, func(r book.Request) book.Event {
		return group.Report{Request: r, Sender: member.key.Address, Events: bare}
	}, hear)
}

// survey is answered also while the member's shard has no owner, by the shard's home, which then knows nothing but its configuration.
func (w *world) survey(survey group.Survey) {
	n, answer, claim := w.senderAt(survey.Sender), group.Surveyed{Survey: survey}, w.group.claim
	delay := usualDelay
	switch s, sources := &n.status, n.store.record.Sources; {
	case w.drawMishap(w.mishapRate) != none, !n.isOwned() && w.chance(0.3):
		answer.Fault, delay = noAnswer, time.Second
	case !n.isOwned():
		answer.Standing.HoldsKey = true
	default:
		answer.Standing = group.Standing{
			HoldsKey: s.HoldsKey, Memory: s.Memory, Reviews: s.Reviews, Blocked: string(s.Blocked), Backlog: s.Backlog, PendingSince: s.PendingSince,
		}
		if i := slices.IndexFunc(sources, func(s storage.Source) bool { return s.Name == groupName }); i >= 0 {
			answer.Standing.Source = sources[i]
		}
	}
	w.after(w.upTo(delay), func() {
		if w.group.claim == claim {
			w.step(w.group, answer)
		}
	})
}

func (w *world) list(list group.List) {
	n := w.senderAt(list.Sender)
	w.effect(w.group, func() book.Event {
		if !n.isOwned() {
			return group.Listed{Ticket: list.Ticket, Fault: noAnswer}
		}
		page, next := n.store.list(list.Query, pick(w, 2, list.Query.Limit))
		unwanted := func(entry *storage.Entry) bool {
			return !list.Wants(groupName, entry) || w.group.store.finished[storage.IDAtGroup(groupName, entry.ID)] != nil
		}
		return group.Listed{Ticket: list.Ticket, Entries: slices.DeleteFunc(page, unwanted), Next: next}
	})
}
