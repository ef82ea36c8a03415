package rpcgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const howToMeanIt = "To pay again on purpose, give the transaction an id, an Idempotency-Key header or a nonce"

// answerRepeat answers a call that has no id of its own, and repeats the operation with that one.
func (s *session) answerRepeat(ctx context.Context, key storage.Key, order sender.Order, id string) (json.RawMessage, error) {
	earlier, err := s.Router.Get(ctx, key, id, untilSigned)
	if err != nil {
		return nil, stillOpen(id, fmt.Sprintf("this repeats an earlier call, whose operation cannot be read now (%s)", err))
	}
	first, err := hashOf(earlier)
	if err != nil {
		told := asRPCError(err)
		told.Message = "this repeats an earlier call, and nothing new was sent; " + told.Message
		return nil, told
	}
	data := errorData{Code: client.Conflict, ID: id, Hash: &first}
	if order.Nonce == nil {
		return nil, data.mayBePaidf("this repeats transaction %s, of operation %q, which the same caller sent within rpc.repeat_window (%s). "+
			"That payment stands, and nothing new was sent. %s", first, id, s.RepeatWindow, howToMeanIt)
	}
	data.Hash = new(currentHash(earlier, first))
	if earlier.Caller == order.Caller && s.offersMore(order.MaxFeePerGas, earlier) {
		bumped, err := s.bump(ctx, key, order, earlier)
		if err != nil {
			return nil, data.mayBePaidf("transaction %s, of operation %q, stands and may still be paid, but a higher fee was not confirmed: %s", data.Hash, id, err)
		}
		hash := currentHash(bumped, first)
		s.offers.Add(hash, order.MaxFeePerGas)
		return encode(hash), nil
	}
	return nil, data.errorf("already known: transaction %s, of operation %q, has this nonce, recipient, value and data. It stands: follow that hash", data.Hash, id)
}

// bump raises the operation's ceiling to the order's, and returns the operation with the attempt that this has led to, if any.
func (s *session) bump(ctx context.Context, key storage.Key, order sender.Order, earlier *storage.Entry) (*storage.Entry, error) {
	act := actors.Act{Bump: earlier.ID, Caller: order.Caller, Budgets: order.Budgets}
	// An operation that has the chain's ceiling keeps it.
	if earlier.MaxFeePerGas != nil {
		act.MaxFeePerGas = order.MaxFeePerGas
	}
	bumped, err := s.Router.Act(ctx, key, act, actors.Wait{})
	refusal, refused := errors.AsType[*sender.Refusal](err)
	switch {
	// It has just run, or has no room for another attempt. An error would end a deployment that only has to wait.
	case refused && refusal.Code == sender.Conflict:
		return earlier, nil
	// The offer is above the chain's ceiling, but there may be room under the operation's.
	case refused && refusal.Code == sender.InvalidRequest:
		act.MaxFeePerGas = nil
		if bumped, err := s.Router.Act(ctx, key, act, actors.Wait{}); err == nil {
			return bumped, nil
		}
	}
	return bumped, err
}

// currentHash is that of the transaction that ran for the operation, or else of its last attempt. It is never a no-op's.
func currentHash(entry *storage.Entry, first common.Hash) common.Hash {
	own := newestOwn(entry)
	switch {
	case own == nil || entry.PaidBy() != nil:
		return first
	case entry.Receipt != nil && sameEffect(entry, entry.Receipt.Hash, own.Hash):
		return entry.Receipt.Hash
	}
	return own.Hash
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
func (s *session) offersMore(offer *big.Int, earlier *storage.Entry) bool {
	own := newestOwn(earlier)
	if offer == nil || own == nil || earlier.State != storage.Sent || earlier.Cancellation != nil {
		return false
	}
	// The operation does not record an offer that left its ceiling as it was.
	for _, attempt := range earlier.Attempts {
		if before, ok := s.offers.Peek(attempt.Hash); ok && offer.Cmp(before) <= 0 {
			return false
		}
	}
	if earlier.MaxFeePerGas != nil {
		return offer.Cmp(earlier.MaxFeePerGas) > 0
	}
	return offer.Cmp(own.Fees.Cap) > 0
}
