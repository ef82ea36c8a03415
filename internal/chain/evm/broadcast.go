package evm

import (
	"context"
	"encoding/json"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/internal/stranger"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	maxRememberedSends = 50_000
	// orderedTime bounds one broadcast on a chain with no mempool, so that the sender hears its verdicts as they come.
	orderedTime = 400 * time.Millisecond
	// standbyPatience bounds a send to another provider when the best has answered.
	standbyPatience = time.Second
)

// Broadcast implements actors.Chain. A first send goes to the best provider. One that it does
// not answer, and every rebroadcast, goes to the others too: a provider may lose what it accepts.
func (c *Chain) Broadcast(ctx context.Context, attempts []storage.Attempt) []sender.Verdict {
	providers, err := c.usable(ctx)
	if err != nil {
		return unanswered(attempts, err)
	}
	best := providers[0]
	verdicts := c.sendTo(ctx, best, attempts)
	for _, other := range providers[1:] {
		c.sendAgain(ctx, best, other, attempts, verdicts)
	}
	if len(c.providers) > 1 {
		for _, verdict := range verdicts {
			var taker *provider
			if isPooled(verdict) {
				taker = best
			}
			c.sent.Add(verdict.Hash, taker)
		}
	}
	return verdicts
}

// sendAgain gives another provider the rebroadcasts and what has no answer, and updates their verdicts.
func (c *Chain) sendAgain(ctx context.Context, best, other *provider, attempts []storage.Attempt, verdicts []sender.Verdict) {
	var again []storage.Attempt
	var places []int
	needed := false
	for i, verdict := range verdicts {
		if verdict.Outcome == sender.Unknown || c.sent.Contains(verdict.Hash) {
			again, places = append(again, attempts[i]), append(places, i)
			needed = needed || verdict.Outcome == sender.Unknown
		}
	}
	if len(again) == 0 {
		return
	}
	// A deadline would count as the provider's failure.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !needed {
		defer time.AfterFunc(standbyPatience, cancel).Stop()
	}
	for i, second := range c.sendTo(ctx, other, again) {
		verdicts[places[i]] = c.weigh(ctx, best, verdicts[places[i]], second)
	}
}

func isPooled(v sender.Verdict) bool {
	return v.Outcome == sender.Accepted || v.Outcome == sender.AlreadyKnown
}

// weigh chooses between the best provider's verdict and another's.
func (c *Chain) weigh(ctx context.Context, best *provider, first, second sender.Verdict) sender.Verdict {
	switch taker, _ := c.sent.Get(first.Hash); {
	case first.Outcome == sender.Unknown && isPooled(second) && !stranger.Is(ctx):
		c.demote(best, first.Message)
	case first.Outcome == sender.Accepted && second.Outcome == sender.Accepted && taker == best:
		c.demote(best, "a transaction that it had accepted was new to it and to another provider")
	}
	switch {
	case first.Outcome == sender.Unknown:
		second.Unsure = !isPooled(second)
		return second
	// A rival in the best provider's pool matters, since it may be a stranger's.
	case isPooled(second) && first.Outcome != sender.ReplacementUnderpriced:
		return second
	}
	return first
}

func unanswered(attempts []storage.Attempt, err error) []sender.Verdict {
	verdicts := make([]sender.Verdict, len(attempts))
	for i, attempt := range attempts {
		verdicts[i] = sender.Verdict{Hash: attempt.Hash, Message: err.Error()}
	}
	return verdicts
}

func (c *Chain) sendTo(ctx context.Context, p *provider, attempts []storage.Attempt) (verdicts []sender.Verdict) {
	if !p.identified.Load() {
		if err := c.identify(ctx, p); err != nil {
			return unanswered(attempts, err)
		}
	}
	calls, size := make([]call, len(attempts)), 0
	for i, attempt := range attempts {
		size += len(attempt.Raw)
		calls[i] = newCall(new(json.RawMessage), "eth_sendRawTransaction", hexutil.Bytes(attempt.Raw))
	}
	if !c.config.NoMempool {
		p.merged(ctx, &p.sends, calls, size)
		for i, attempt := range attempts {
			verdicts = append(verdicts, judge(attempt.Hash, calls[i].Error))
		}
		return verdicts
	}
	// A batch keeps no order: some providers run its calls at once.
	until := time.Now().Add(orderedTime)
	for i, attempt := range attempts {
		verdict := judge(attempt.Hash, p.one(ctx, calls[i]))
		if verdicts = append(verdicts, verdict); !isPooled(verdict) && verdict.Outcome != sender.NonceUsed || time.Now().After(until) {
			break
		}
	}
	return verdicts
}

// Pooled implements actors.Pooling.
func (c *Chain) Pooled(ctx context.Context, hashes []common.Hash) (pooled []common.Hash, err error) {
	found := make([]*struct{ Hash common.Hash }, len(hashes))
	err = c.withFailover(ctx, func(p *provider) error {
		calls := make([]call, len(hashes))
		for i, hash := range hashes {
			calls[i] = newCall(&found[i], "eth_getTransactionByHash", hash)
		}
		p.each(ctx, calls)
		for _, done := range calls {
			// Geth looks in its pool first, and refuses only the search of an index that is not ready.
			if !isAnswer(done.Error) {
				return done.Error
			}
		}
		return nil
	})
	for i, tx := range found {
		if tx != nil && tx.Hash == hashes[i] {
			pooled = append(pooled, tx.Hash)
		}
	}
	return pooled, err
}

// Precheck implements rpcgate.Upstream. The node's own verdict is the check.
func (c *Chain) Precheck(context.Context, common.Address, *types.Transaction) error { return nil }

// Relay implements rpcgate.Upstream.
func (c *Chain) Relay(ctx context.Context, _ common.Address, tx sender.Transaction) sender.Verdict {
	verdict := c.Broadcast(ctx, []storage.Attempt{{Hash: tx.Hash, Raw: tx.Raw}})[0]
	if verdict.Unsure {
		verdict.Outcome, verdict.Message = sender.Unknown, "one provider was silent, and another refused it"
	}
	return verdict
}
