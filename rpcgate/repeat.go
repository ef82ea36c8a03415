package rpcgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// answerRepeat answers a call that has no id, and repeats the operation with that one.
func (s *session) answerRepeat(ctx context.Context, key storage.Key, order sender.Order, id string) (json.RawMessage, error) {
	earlier, err := s.Router.Get(ctx, key, id, untilSigned)
	if err != nil {
		return nil, stillOpen(id, fmt.Sprintf("this repeats an operation that cannot be read now (%s)", err))
	}
	hash, err := hashOf(earlier)
	if err != nil {
		return nil, err
	}
	data := errorData{Code: client.Conflict, ID: id, Hash: &hash}
	if order.Nonce == nil {
		return nil, data.errorf("this repeats transaction %s, of operation %q, which the same caller sent less than %s ago, and nothing new was sent. "+
			"To pay again on purpose, give the transaction an id, an Idempotency-Key header or a nonce", hash, id, order.RepeatWindow)
	}
	if earlier.Caller == order.Caller && offersMore(order.MaxFeePerGas, earlier) {
		bump := actors.Act{Bump: id, Caller: order.Caller, Budgets: order.Budgets}
		// An operation that has the chain's ceiling keeps it.
		if earlier.MaxFeePerGas != nil {
			bump.MaxFeePerGas = order.MaxFeePerGas
		}
		bumped, err := s.Router.Act(ctx, key, bump, actors.Wait{})
		if err == nil {
			return encode(newestOwn(bumped).Hash), nil
		}
		// A conflict is with an operation that has run, or has no room for another attempt.
		if refusal, ok := errors.AsType[*sender.Refusal](err); !ok || refusal.Code != sender.Conflict {
			return nil, stillOpen(id, fmt.Sprintf("transaction %s was not replaced (%s)", hash, err))
		}
	}
	if earlier.Receipt != nil {
		hash = earlier.Receipt.Hash
	} else if own := newestOwn(earlier); own != nil && earlier.PaidBy() == nil {
		hash = own.Hash
	}
	return nil, data.errorf("already known: transaction %s, of operation %q, has this nonce, recipient, value and data", hash, id)
}

// newestOwn is the operation's last attempt that is not a no-op, or nil.
func newestOwn(entry *storage.Entry) (newest *storage.Attempt) {
	for i, attempt := range entry.Attempts {
		if attempt.Kind != storage.Cancel {
			newest = &entry.Attempts[i]
		}
	}
	return newest
}

// offersMore compares with what the wallet offered before, so that a repeat of its bump is not another.
func offersMore(offer *big.Int, earlier *storage.Entry) bool {
	own := newestOwn(earlier)
	if offer == nil || own == nil || earlier.State != storage.Sent || earlier.Cancellation != nil {
		return false
	}
	if earlier.MaxFeePerGas != nil {
		return offer.Cmp(earlier.MaxFeePerGas) > 0
	}
	return offer.Cmp(own.Fees.Cap) > 0
}
