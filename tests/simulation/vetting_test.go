package simulation

import (
	"cmp"
	"maps"
	"math/big"
	"slices"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
)

// performVetting answers what admissions wait to know.
func (w *world) performVetting(effects sender.Effects) {
	for _, vet := range effects.Vet {
		if vet.Order.Gas == 0 || vet.Token {
			w.answer(w.machine, sender.Estimating{Ticket: vet.Ticket, ID: vet.Order.ID})
		}
		w.effect(func() sender.Event { return w.vet(vet) })
	}
	if read := effects.ReadFunds; read != nil {
		w.effect(func() sender.Event { return w.readFunds(*read) })
	}
	if recall := effects.Recall; recall != nil {
		w.effect(func() sender.Event { return w.recall(*recall) })
	}
}

func (w *world) vet(vet book.Vet) book.Vetted {
	order := vet.Order
	p, vetted := w.callers.byID[order.ID], book.Vetted{Ticket: vet.Ticket, ID: order.ID, Gas: cmp.Or(order.Gas, w.estimate())}
	if vet.Release {
		if vetted.Budgets = w.budgetsOf(p); p.to == token && len(vetted.Budgets) > 0 {
			vetted.Tokens = big.NewInt(p.value)
		}
	} else {
		vetted.Finished, vetted.Original, vetted.Retry = w.store.finished[order.ID], w.store.finished[order.RetryOf], w.store.retries[order.RetryOf]
	}
	for _, id := range order.Ties() {
		if entry := w.store.finished[id]; entry != nil {
			vetted.Tied = append(vetted.Tied, entry)
		}
	}
	if vet.AtNonce {
		vetted.AtNonce = w.store.finished[w.store.owners[*order.Nonce]]
	}
	if order.Gas > 0 && !vet.Token {
		return vetted
	}
	switch has, needs := w.balanceBelow(w.visible()), amountOf(*order.Intent.To, valueOf(order.Intent)); {
	case w.providerDown.on():
		vetted.Refusal = &book.Refusal{Code: book.Unavailable, Message: w.outage()}
	case has.coin < needs.coin:
		vetted.Refusal = &book.Refusal{Code: book.Unfunded, Message: "insufficient funds for the estimate"}
	case has.tokens < needs.tokens:
		vetted.Refusal = &book.Refusal{Code: book.WouldRevert, Message: "the token would refuse"}
	case w.wouldRevert(p, w.visible()):
		vetted.Refusal = &book.Refusal{Code: book.WouldRevert, Message: "the call would revert"}
	}
	if vet.Release && vetted.Refusal != nil && vetted.Refusal.Code == book.WouldRevert {
		p.revertedAt = cmp.Or(p.revertedAt, w.now)
	}
	// A call that failed has no estimate.
	if vetted.Refusal != nil {
		vetted.Gas = order.Gas
	}
	return vetted
}

func (w *world) readFunds(read book.ReadFunds) book.FundsRead {
	blocks := w.visible()
	has := w.balanceBelow(blocks)
	funds := book.Funds{Count: w.nonceBelow(blocks), Coin: big.NewInt(has.coin)}
	for range read.Tokens {
		funds.Tokens = append(funds.Tokens, big.NewInt(has.tokens))
	}
	// Only a mirror tells its age.
	if w.kind == withEnvelopes {
		funds.Behind = w.now - w.sealedAt[blocks-1]
	}
	w.note("funds: %+v at a count of %d, behind by %s %s", has, funds.Count, funds.Behind, w.outage())
	return book.FundsRead{Ticket: read.Ticket, Funds: funds, Fault: w.outage()}
}

func (w *world) recall(recall book.Recall) book.Recalled {
	recalled := book.Recalled{Ticket: recall.Ticket}
	if w.slowStore.on() && w.chance(0.5) {
		recalled.Fault = "the store is too slow"
		return recalled
	}
	for _, id := range slices.Sorted(maps.Keys(w.store.finished)) {
		if entry := w.store.finished[id]; !entry.CreatedAt.Before(recall.Since) {
			if recent, ok := book.RecentOf(entry); ok {
				recalled.Recents = append(recalled.Recents, recent)
			}
		}
	}
	return recalled
}
