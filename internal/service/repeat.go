package service

import (
	"context"
	"fmt"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// answerRepeat answers a Send that has no id of its own, and that repeats the operation with the given id.
// The earlier hash is never its result, which would pass for a second payment. Only a higher fee at the same nonce
// succeeds, as a bump, since that is how a wallet replaces a transaction.
func (s *Service) answerRepeat(ctx context.Context, p permit, order book.Order, id string) (common.Hash, *SendFailure) {
	earlier, err := s.config.Router.Get(ctx, p.key, id, untilSigned)
	if err != nil {
		return common.Hash{}, undecided(id, fmt.Sprintf("this repeats an earlier call, whose operation cannot be read now (%s)", err))
	}
	first, failure := firstHash(earlier)
	if failure != nil {
		failure.OfEarlier = true
		return common.Hash{}, failure
	}
	stands := func(reason SendReason, hash common.Hash, detail string) (common.Hash, *SendFailure) {
		return common.Hash{}, &SendFailure{Reason: reason, Code: client.Conflict, Operation: id, ResendID: id, Standing: &hash, Detail: detail}
	}
	if order.Nonce == nil {
		return stands(RepeatsRecent, first, "")
	}
	if earlier.Caller != p.caller.Name || !s.offersMore(order.MaxFeePerGas, earlier) {
		return stands(RepeatsNonce, currentHash(earlier, first), "")
	}
	bumped, err := s.bumpToOffer(ctx, p, order.MaxFeePerGas, earlier)
	if err != nil {
		return stands(BumpUnconfirmed, currentHash(earlier, first), err.Error())
	}
	hash := currentHash(bumped, first)
	s.offers.Add(hash, order.MaxFeePerGas)
	return hash, nil
}

// RepeatWindow is how long a Send with neither id nor nonce fails with RepeatsRecent after one of the same intent.
func (s *Service) RepeatWindow() time.Duration { return s.config.RepeatWindow }

// bumpToOffer raises the operation's ceiling to the offer, and returns the operation with the attempt that this has led to, if any.
func (s *Service) bumpToOffer(ctx context.Context, p permit, offer *big.Int, earlier *storage.Entry) (*storage.Entry, error) {
	assert(earlier.Caller == p.caller.Name, "a bump is paid from the budgets of the operation's own caller")
	act := actors.Act{Bump: earlier.ID, Caller: p.caller.Name, Budgets: p.policy.Budgets()}
	// An operation that has the chain's ceiling keeps it.
	if earlier.MaxFeePerGas != nil {
		act.MaxFeePerGas = offer
	}
	bumped, err := s.config.Router.Act(ctx, p.key, act, actors.Wait{})
	switch {
	// It has just run, or has no room for another attempt. An error would end a deployment that only has to wait.
	case isRefusal(err, book.Conflict):
		return earlier, nil
	// The offer is above the chain's ceiling, but there may be room under the operation's.
	case isRefusal(err, book.InvalidRequest):
		act.MaxFeePerGas = nil
		if bumped, err := s.config.Router.Act(ctx, p.key, act, actors.Wait{}); err == nil {
			return bumped, nil
		}
	}
	return bumped, err
}

// offersMore compares with what the wallet offered before, so that a repeat of its bump is not another.
func (s *Service) offersMore(offer *big.Int, earlier *storage.Entry) bool {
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
