package evm

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	maxRememberedSends = 50_000
	// orderedTime bounds one broadcast on a chain with no mempool, so that the sender hears its responses as they come.
	orderedTime = 400 * time.Millisecond
	// maxStride is the most transactions that go to such a chain at once.
	maxStride = 32
	// standbyPatience bounds a send to another provider when the best has answered.
	standbyPatience = time.Second
)

// Broadcast implements actors.Chain. A first send goes to the best provider. One that it does not answer
// or refuses in unknown words, and every rebroadcast, goes to the others too: a provider may lose what it accepts.
func (c *Chain) Broadcast(ctx context.Context, attempts []storage.Attempt) []sender.Response {
	providers, err := c.usable(ctx)
	if err != nil {
		return notSent(attempts, err)
	}
	best := providers[0]
	responses := c.sendTo(inTurn(ctx, 0, providers), best, attempts)
	for i, other := range providers[1:] {
		c.sendAgain(inTurn(ctx, i+1, providers), best, other, attempts, responses)
	}
	for _, response := range responses {
		if len(c.providers) == 1 {
			break
		}
		var taker *provider
		if isPooled(response) {
			taker = best
		}
		c.sent.Add(response.Hash, taker)
	}
	if slices.ContainsFunc(responses, func(v sender.Response) bool { return v.Outcome == sender.Accepted }) {
		c.demand.noteSend()
	}
	return responses
}

func isPooled(v sender.Response) bool {
	return v.Outcome == sender.Accepted || v.Outcome == sender.AlreadyKnown
}

// isUnsettled reports whether another provider may have a better answer.
func isUnsettled(v sender.Response) bool {
	return v.Outcome == sender.Unknown || v.Outcome == sender.Busy || v.Outcome == sender.Unrecognised
}

// sendAgain gives another provider the rebroadcasts and what is unsettled, and updates their responses.
func (c *Chain) sendAgain(ctx context.Context, best, other *provider, attempts []storage.Attempt, responses []sender.Response) {
	var again []storage.Attempt
	var places []int
	for i, response := range responses {
		if isUnsettled(response) || c.sent.Contains(response.Hash) {
			again, places = append(again, attempts[i]), append(places, i)
		}
	}
	if len(again) == 0 {
		return
	}
	if !slices.ContainsFunc(responses, isUnsettled) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, standbyPatience)
		defer cancel()
	}
	for i, second := range c.sendTo(ctx, other, again) {
		responses[places[i]] = c.weigh(ctx, best, responses[places[i]], second)
	}
}

// weigh chooses between the best provider's response and another's.
func (c *Chain) weigh(ctx context.Context, best *provider, first, second sender.Response) sender.Response {
	switch taker, _ := c.sent.Get(first.Hash); {
	case anonymous.Is(ctx):
	case isUnsettled(first) && isPooled(second):
		c.demote(best, first.Message)
	case first.Outcome == sender.Accepted && second.Outcome == sender.Accepted && taker == best:
		c.demote(best, "a transaction that it had accepted was new to it and to another provider")
	}
	chosen := first
	// What has the nonce in the best provider's pool matters, since it may be an outsider's. A node's refusal says more than silence.
	if (isPooled(second) && first.Outcome != sender.ReplacementUnderpriced) || first.Outcome == sender.Unknown || first.Outcome == sender.Busy ||
		(isUnsettled(first) && !isUnsettled(second)) {
		chosen = second
	}
	mayHaveIt := func(v sender.Response) bool { return v.Unsure || v.Outcome == sender.Unknown }
	chosen.Unsure = !isPooled(chosen) && (mayHaveIt(first) || mayHaveIt(second))
	return chosen
}

func notSent(attempts []storage.Attempt, err error) []sender.Response {
	responses := make([]sender.Response, len(attempts))
	for i, attempt := range attempts {
		responses[i] = sender.Response{Hash: attempt.Hash, Unseen: true, Message: err.Error()}
	}
	return responses
}

// sendTo returns a response for the first attempt, and for as many after it as it has sent.
func (c *Chain) sendTo(ctx context.Context, p *provider, attempts []storage.Attempt) []sender.Response {
	if err := c.ensureIdentity(ctx, p); err != nil {
		return notSent(attempts, err)
	}
	if c.lacksMempool() {
		return c.sendInOrder(ctx, p, attempts)
	}
	responses := c.sendTogether(ctx, p, attempts)
	// If a nonce that was too high is taken now, with nothing else changed, it had only overtaken the one before it.
	early := slices.IndexFunc(responses, func(v sender.Response) bool { return v.Outcome == sender.NonceGap })
	if c.config.Learns.Mempool && !anonymous.Is(ctx) && early > 0 && isPooled(responses[early-1]) {
		if responses[early] = c.sendTogether(ctx, p, attempts[early:early+1])[0]; responses[early].Outcome == sender.Accepted {
			c.setRefusesEarly(true)
			return responses[:early+1]
		}
	}
	return responses
}

func (c *Chain) setRefusesEarly(refuses bool) {
	changed := false
	c.traits.change(func() { changed, c.traits.refusesEarly = c.traits.refusesEarly != refuses, refuses })
	if changed {
		c.config.Logger.Info("the node's answers show whether it keeps a mempool", "chain", c.config.ID, "mempool", !refuses)
		c.demand.noteDoubt() // the next head tells the senders
	}
}

// sendTogether keeps no order: some providers run a batch's calls at once.
func (c *Chain) sendTogether(ctx context.Context, p *provider, attempts []storage.Attempt) []sender.Response {
	calls := make([]link.Call, len(attempts))
	for i, attempt := range attempts {
		calls[i] = link.NewCall(new(json.RawMessage), sendRaw, hexutil.Bytes(attempt.Raw))
	}
	if err := p.Do(ctx, link.Send, calls); link.Is(err, link.Trouble) {
		c.demand.noteDoubt()
	}
	// What never left has not failed.
	for len(calls) > 1 && !calls[len(calls)-1].Tried {
		calls = calls[:len(calls)-1]
	}
	responses := make([]sender.Response, len(calls))
	for i, call := range calls {
		responses[i] = p.judge(attempts[i].Hash, call)
		if outcome := responses[i].Outcome; c.config.Learns.Mempool && (outcome == sender.AlreadyKnown || outcome == sender.ReplacementUnderpriced) {
			c.setRefusesEarly(false)
		}
	}
	return responses
}

// sendInOrder ends at the first refusal. A sequencer holds an early nonce for a moment, so several go
// at once for as long as that works. One that has overtaken another is sent again, and halves their number.
func (c *Chain) sendInOrder(ctx context.Context, p *provider, attempts []storage.Attempt) (responses []sender.Response) {
	var stride int
	c.traits.change(func() { stride = max(c.traits.stride, 1) })
	defer c.traits.change(func() { c.traits.stride = stride })
	for until := time.Now().Add(orderedTime); len(responses) < len(attempts) && (len(responses) == 0 || time.Now().Before(until)); {
		step := attempts[len(responses):min(len(responses)+stride, len(attempts))]
		if len(step) == stride {
			stride = min(stride+1+stride/4, maxStride)
		}
		for i, response := range c.sendTogether(ctx, p, step) {
			if i > 0 && (response.Outcome == sender.NonceGap || response.Outcome == sender.Unrecognised) {
				stride = max(1, len(step)/2)
				break
			}
			if responses = append(responses, response); !isPooled(response) && response.Outcome != sender.NonceUsed {
				stride = 1
				return responses
			}
		}
	}
	return responses
}

// Pooled implements actors.Pooling.
func (c *Chain) Pooled(ctx context.Context, hashes []common.Hash) (pooled []common.Hash, err error) {
	found := make([]*struct{ Hash common.Hash }, len(hashes))
	err = c.withFailover(ctx, func(ctx context.Context, p *provider) error {
		calls := make([]link.Call, len(hashes))
		for i, hash := range hashes {
			calls[i] = link.NewCall(&found[i], "eth_getTransactionByHash", hash)
		}
		_ = p.Do(ctx, link.Read, calls) // each call has its error
		for _, done := range calls {
			// Geth looks in its pool first, and refuses only the search of an index that is not ready.
			if !link.IsAnswer(done.Err) {
				return done.Err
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

// Precheck implements service.Node. The node's own response is the check.
func (c *Chain) Precheck(context.Context, common.Address, *types.Transaction) error { return nil }

// Relay implements service.Node.
func (c *Chain) Relay(ctx context.Context, _ common.Address, tx sender.Transaction) sender.Response {
	response := c.Broadcast(ctx, []storage.Attempt{{Hash: tx.Hash, Raw: tx.Raw}})[0]
	if response.Unsure && response.Outcome != sender.Unknown {
		response.Outcome, response.Message = sender.Unknown, "one try had no answer, and another was refused: "+response.Message
	}
	return response
}
