package actors

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/chain/token"
	"github.com/dispatcher/dispatcher/sender"
)

// effectTimeout is shorter than the machine's patience, so it hears of a failure before it gives up.
const effectTimeout = 20 * time.Second

// Perform shows the status and replies at once, and starts the other effects. Each is answered by an event.
func (d *driver) Perform(effects sender.Effects) {
	d.show(effects.Status)
	d.askers.answer(effects.Replies)
	chain := d.chain
	if attempts := effects.Broadcast; len(attempts) > 0 {
		d.start(func(ctx context.Context) sender.Event {
			return sender.Broadcasted{Responses: chain.Broadcast(ctx, attempts)}
		})
	}
	d.performVetting(effects)
	if read := effects.ReadAccount; read != nil {
		d.start(func(ctx context.Context) sender.Event {
			account, err := chain.Account(ctx, d.key.Address, *read)
			return sender.AccountRead{Ticket: read.Ticket, Account: account, Fault: fault(err)}
		})
	}
	if drafts := effects.Sign; len(drafts) > 0 {
		d.start(func(ctx context.Context) sender.Event { return d.sign(ctx, drafts) })
	}
	if estimates := effects.Estimate; len(estimates) > 0 {
		d.start(func(ctx context.Context) sender.Event { return d.estimate(ctx, estimates) })
	}
	d.performInquiries(chain, effects)
	if enveloping, ok := chain.(Enveloping); ok {
		d.performEnveloping(enveloping, effects)
	}
	for _, publish := range effects.Publish {
		d.start(func(ctx context.Context) sender.Event { return d.shard.publish(ctx, d.key, publish) })
	}
	if offer := effects.TopUp; offer != nil {
		d.start(func(ctx context.Context) sender.Event { return d.member.offer(ctx, d.key.Chain, *offer) })
	}
}

// performInquiries asks what has become of attempts.
func (d *driver) performInquiries(chain Chain, effects sender.Effects) {
	if hashes := effects.CheckPool; len(hashes) > 0 {
		d.start(func(ctx context.Context) sender.Event {
			pooled, err := chain.(Pooling).Pooled(ctx, hashes)
			return sender.PoolChecked{Hashes: hashes, Pooled: pooled, Fault: fault(err)}
		})
	}
	if hashes := effects.FindReceipts; len(hashes) > 0 {
		d.start(func(ctx context.Context) sender.Event {
			inclusions, err := chain.Receipts(ctx, hashes)
			return sender.ReceiptsFound{Hashes: hashes, Inclusions: inclusions, Fault: fault(err)}
		})
	}
	if trace := effects.FindTaker; trace != nil {
		d.start(func(ctx context.Context) sender.Event {
			traced, err := chain.Trace(ctx, d.key.Address, *trace)
			traced.Nonce = trace.Nonce
			traced.Fault = fault(err)
			return traced
		})
	}
	for _, replay := range effects.Replay {
		d.start(func(ctx context.Context) sender.Event { return d.replay(ctx, replay) })
	}
	if blocks := effects.CheckBlocks; len(blocks) > 0 {
		d.start(func(ctx context.Context) sender.Event {
			checked, err := chain.(Forking).Standings(ctx, blocks)
			return sender.BlocksChecked{Blocks: checked, Fault: fault(err)}
		})
	}
}

func (d *driver) performEnveloping(chain Enveloping, effects sender.Effects) {
	if wrap := effects.Wrap; wrap != nil {
		d.start(func(ctx context.Context) sender.Event {
			envelopes, err := chain.Wrap(ctx, *wrap)
			return sender.Wrapped{Wrap: *wrap, Envelopes: envelopes, Fault: fault(err)}
		})
	}
	if attempts := effects.AskConsensus; len(attempts) > 0 {
		d.start(func(ctx context.Context) sender.Event {
			return sender.ConsensusAnswered{Responses: chain.Outcomes(ctx, attempts)}
		})
	}
}

// start runs an effect beside the actor. A wallet's calls of the chain give way to those of configured senders.
func (d *driver) start(effect func(context.Context) sender.Event) {
	d.actor.Start(func(ctx context.Context) sender.Event {
		ctx, cancel := context.WithTimeout(ctx, effectTimeout)
		defer cancel()
		if d.wallet {
			ctx = anonymous.Mark(ctx)
		}
		return effect(ctx)
	})
}

func fault(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (d *driver) estimate(ctx context.Context, estimates []sender.Estimate) sender.Estimated {
	var estimating sync.WaitGroup
	answered := slices.Clone(estimates)
	for i, estimate := range estimates {
		estimating.Go(func() {
			// A call may revert now and still run in its turn, so any failure leaves the old limit.
			answered[i].Gas, _ = d.chain.Gas(ctx, d.key.Address, book.Order{Intent: estimate.Intent})
		})
	}
	estimating.Wait()
	return sender.Estimated{Estimates: answered}
}

func (d *driver) replay(ctx context.Context, replay sender.Replay) sender.Mined {
	// The receipt waits meanwhile.
	const replayTimeout = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()
	inclusion := replay.Inclusion
	receipt := *inclusion.Receipt
	receipt.ReturnedFalse = token.ReturnedFalse(ctx, d.chain, d.key.Address, replay.Intent, receipt.BlockNumber)
	inclusion.Receipt = &receipt
	inclusion.Replayed = true
	return sender.Mined{Inclusions: []sender.Inclusion{inclusion}}
}

func asRefusal(err error) *book.Refusal {
	if refusal, ok := errors.AsType[*book.Refusal](err); ok {
		return refusal
	}
	return &book.Refusal{Code: book.Unavailable, Message: err.Error()}
}
