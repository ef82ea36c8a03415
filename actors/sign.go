package actors

import (
	"context"
	"fmt"
	"math/big"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/message"
	"github.com/dispatcher/dispatcher/storage"
)

// SignMessage has the sender's owner commit the message's record, with its charge to the budgets, and only then signs.
// This member's own signer does that, so no signature passes between members. It returns the id of the record too.
func (r *Router) SignMessage(ctx context.Context, key storage.Key, caller string, budgets []book.Budget, m message.Message) (signature []byte, id string, err error) {
	signer := r.member.setup.Load().signer(key)
	if signer == nil {
		return nil, "", book.Refusef(book.Unavailable, "the sender's key is not in the configuration")
	}
	record := m.Record()
	// A long name cuts the digest short in the id. The intent has all of it, so two messages are never taken for one.
	id = record.IDFor(caller)
	order := book.Order{
		ID: id[:min(len(id), book.MaxIDLength)], Caller: caller, Budgets: budgets, Message: &record,
		Intent: storage.Intent{To: m.Domain().VerifyingContract, Value: new(big.Int), Data: record.Digest[:]},
	}
	if _, _, err := r.Submit(ctx, key, order, Wait{}); err != nil {
		return nil, "", err
	}
	ctx, cancel := context.WithTimeout(ctx, effectTimeout)
	defer cancel()
	if signature, err = signer.SignMessage(ctx, m); err != nil {
		r.member.config.Logger.Warn("a message could not be signed", "chain", key.Chain, "sender", key.Address, "error", err)
		return nil, "", fmt.Errorf("it is recorded, and could not be signed: %w", err)
	}
	return signature, order.ID, nil
}
