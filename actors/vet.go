package actors

import (
	"cmp"
	"context"
	"errors"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/chain/token"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// performVetting asks the store and the chain what admissions wait to know.
func (d *driver) performVetting(effects sender.Effects) {
	d.startVets(effects.Vet)
	if read := effects.ReadFunds; read != nil {
		d.start(func(ctx context.Context) sender.Event {
			funds, err := d.chain.Funds(ctx, d.key.Address, read.Tokens)
			return book.FundsRead{Ticket: read.Ticket, Funds: funds, Fault: fault(err)}
		})
	}
	if effects.CountFinal {
		d.start(func(ctx context.Context) sender.Event {
			counted, err := d.chain.FinalCount(ctx, d.key.Address)
			counted.Fault = fault(err)
			return counted
		})
	}
	if recall := effects.Recall; recall != nil {
		d.start(func(ctx context.Context) sender.Event {
			recents, err := d.recall(ctx, *recall)
			return book.Recalled{Ticket: recall.Ticket, Recents: recents, Fault: fault(err)}
		})
	}
}

func (d *driver) startVets(vets []book.Vet) {
	for _, vet := range vets {
		d.start(func(ctx context.Context) sender.Event { return d.vet(ctx, vet) })
	}
}

func (d *driver) vet(ctx context.Context, vet book.Vet) book.Vetted {
	vetted, isNew := d.member.vetInStore(ctx, d.key, vet)
	if !isNew || vet.Order.Message != nil {
		return vetted
	}
	var err error
	if vetted.Gas, err = d.vetOnChain(ctx, vet); err != nil {
		vetted.Refusal = asRefusal(err)
	}
	return vetted
}

// vetInStore is the part of vetting that needs no chain, and is all that a group does. It reports whether the order may go on.
func (m *Member) vetInStore(ctx context.Context, key storage.Key, vet book.Vet) (vetted book.Vetted, goesOn bool) {
	order := vet.Order
	vetted = book.Vetted{Ticket: vet.Ticket, ID: order.ID}
	if vet.Release {
		m.config.Policy(key, &order)
		vetted.Budgets = order.Budgets
		vetted.Tokens = order.Tokens
		if order.Denial != "" {
			vetted.Refusal = &book.Refusal{Code: book.PolicyDenied, Message: order.Denial}
		}
		return vetted, order.Denial == ""
	}
	vetted.Fault = fault(m.lookUp(ctx, key, vet, &vetted))
	switch count, limit := m.Retained(); {
	case vetted.Fault != "" || vetted.Finished != nil:
	case order.Denial != "":
		vetted.Refusal = &book.Refusal{Code: book.PolicyDenied, Message: order.Denial}
	case count >= limit:
		vetted.Refusal = book.Refusef(book.BacklogFull, "the store is at its limit of %d operations: raise storage.max_retained or shorten storage.retention", limit)
	default:
		return vetted, true
	}
	return vetted, false
}

// lookUp finds the finished operations that bear on an order.
func (m *Member) lookUp(ctx context.Context, key storage.Key, vet book.Vet, vetted *book.Vetted) (err error) {
	store := m.config.Storage
	order := vet.Order
	// A trial makes nothing, and its group has looked the id up.
	if !order.Trial {
		if vetted.Finished, err = ifFound(store.FindByID(ctx, key, order.ID)); err != nil || vetted.Finished != nil {
			return err
		}
	}
	if vet.AtNonce {
		found, err := store.List(ctx, key, storage.Query{Below: new(*order.Nonce + 1), Limit: 1})
		if err != nil {
			return err
		}
		if len(found) > 0 && found[0].Nonce == *order.Nonce {
			vetted.AtNonce = found[0]
		}
	}
	for _, id := range order.Ties() {
		found, err := ifFound(store.FindByID(ctx, key, id))
		if err != nil {
			return err
		}
		if found != nil {
			vetted.Tied = append(vetted.Tied, found)
		}
	}
	if order.RetryOf == "" {
		return nil
	}
	if vetted.Original, err = ifFound(store.FindByID(ctx, key, order.RetryOf)); err == nil {
		vetted.Retry, err = ifFound(store.FindRetry(ctx, key, order.RetryOf))
	}
	return err
}

func ifFound(entry *storage.Entry, err error) (*storage.Entry, error) {
	if errors.Is(err, storage.ErrNotFound) {
		return nil, nil
	}
	return entry, err
}

func (d *driver) vetOnChain(ctx context.Context, vet book.Vet) (uint64, error) {
	order := vet.Order
	chain := d.chain
	if order.Gas == 0 || vet.Token {
		d.actor.Send(sender.Estimating{Ticket: vet.Ticket, ID: order.ID})
	}
	if !vet.Token {
		return chain.Gas(ctx, d.key.Address, order)
	}
	checked := make(chan error, 1)
	d.member.host.Go(func() { checked <- token.Check(ctx, chain, d.key.Address, order.Intent) })
	gas, err := chain.Gas(ctx, d.key.Address, order)
	select {
	case failure := <-checked:
		return gas, cmp.Or(err, failure)
	case <-ctx.Done():
		return 0, cmp.Or(err, errors.New("the token's transfer could not be tried in time"))
	}
}

// recall pages by itself, since a query by time would read on through all of history. Nonces rise with time, apart from fillers'.
func (d *driver) recall(ctx context.Context, recall book.Recall) (recents []book.Recent, err error) {
	const firstPage, largestPage = 16, 1024
	for query := (storage.Query{Limit: firstPage}); ; query.Limit = min(4*query.Limit, largestPage) {
		page, err := d.member.config.Storage.List(ctx, d.key, query)
		if err != nil || len(page) == 0 {
			return recents, err
		}
		for _, entry := range page {
			if entry.NonceSince().Before(recall.Since) {
				return recents, nil
			}
			if recent, ok := book.RecentOf(entry); ok {
				recents = append(recents, recent)
			}
		}
		query.Below = &page[len(page)-1].Nonce
	}
}
