package actors

import (
	"context"
	"errors"
	"math/big"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/internal/chain/token"
	"github.com/dispatcher/dispatcher/internal/stranger"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// effectTimeout is shorter than the machine's patience, so it hears of a failure before it gives up.
const effectTimeout = 20 * time.Second

// signingTime ends a batch, so that what a slow signer has done so far is stored and sent.
const signingTime = 500 * time.Millisecond

func (a *senderActor) perform(effects sender.Effects) {
	a.show(effects.Status)
	for _, reply := range effects.Replies {
		a.replies[reply.Request] <- reply
		delete(a.replies, reply.Request)
	}
	chain := a.chain.Chain
	if attempts := effects.Broadcast; len(attempts) > 0 {
		a.start(func(ctx context.Context) sender.Event {
			return sender.Broadcasted{Verdicts: a.broadcast(ctx, attempts)}
		})
	}
	a.performVetting(effects)
	if read := effects.ReadAccount; read != nil {
		a.start(func(ctx context.Context) sender.Event {
			account, err := a.account(ctx, *read)
			return sender.AccountRead{Ticket: read.Ticket, Account: account, Fault: fault(err)}
		})
	}
	if drafts := effects.Sign; len(drafts) > 0 {
		a.start(func(ctx context.Context) sender.Event { return a.sign(ctx, drafts) })
	}
	if estimates := effects.Estimate; len(estimates) > 0 {
		a.start(func(ctx context.Context) sender.Event { return a.estimate(ctx, estimates) })
	}
	a.performInquiries(chain, effects)
	if enveloping, ok := chain.(Enveloping); ok {
		a.performEnveloping(enveloping, effects)
	}
	if events := effects.Publish; len(events) > 0 {
		a.start(func(ctx context.Context) sender.Event { return a.publish(ctx, events) })
	}
}

// performInquiries asks what has become of attempts.
func (a *senderActor) performInquiries(chain Chain, effects sender.Effects) {
	if hashes := effects.Peek; len(hashes) > 0 {
		a.start(func(ctx context.Context) sender.Event {
			pooled, err := chain.(Pooling).Pooled(ctx, hashes)
			return sender.Peeked{Hashes: hashes, Pooled: pooled, Fault: fault(err)}
		})
	}
	if hashes := effects.Search; len(hashes) > 0 {
		a.start(func(ctx context.Context) sender.Event {
			inclusions, err := chain.Receipts(ctx, hashes)
			if p := a.purse(); p != nil {
				p.settleMined(inclusions)
			}
			return sender.Searched{Hashes: hashes, Inclusions: inclusions, Fault: fault(err)}
		})
	}
	if trace := effects.Trace; trace != nil {
		a.start(func(ctx context.Context) sender.Event {
			traced, err := chain.Trace(ctx, a.key.Address, *trace)
			traced.Nonce, traced.Fault = trace.Nonce, fault(err)
			return traced
		})
	}
	for _, replay := range effects.Replay {
		a.start(func(ctx context.Context) sender.Event { return a.replay(ctx, replay) })
	}
	if blocks := effects.CheckBlocks; len(blocks) > 0 {
		a.start(func(ctx context.Context) sender.Event {
			checked, err := chain.(Forking).Standings(ctx, blocks)
			return sender.BlocksChecked{Blocks: checked, Fault: fault(err)}
		})
	}
}

func (a *senderActor) performEnveloping(chain Enveloping, effects sender.Effects) {
	if wrap := effects.Wrap; wrap != nil {
		a.start(func(ctx context.Context) sender.Event {
			envelopes, err := chain.Wrap(ctx, *wrap)
			return sender.Wrapped{Wrap: *wrap, Envelopes: envelopes, Fault: fault(err)}
		})
	}
	if attempts := effects.Follow; len(attempts) > 0 {
		a.start(func(ctx context.Context) sender.Event {
			return sender.Followed{Verdicts: a.follow(ctx, chain, attempts)}
		})
	}
}

// start runs an effect beside the actor, and sends the actor its result.
func (a *senderActor) start(effect func(context.Context) sender.Event) {
	a.tenure.member.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(a.tenure.ctx, effectTimeout)
		defer cancel()
		defer a.endTenureOnPanic()
		if a.wallet {
			ctx = stranger.Mark(ctx)
		}
		a.send(effect(ctx))
	})
}

func fault(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (a *senderActor) estimate(ctx context.Context, estimates []sender.Estimate) sender.Estimated {
	var estimating sync.WaitGroup
	answered := slices.Clone(estimates)
	for i, estimate := range estimates {
		estimating.Go(func() {
			// A call may revert now and still run in its turn, so any failure leaves the old limit.
			answered[i].Gas, _ = a.chain.Chain.Gas(ctx, a.key.Address, sender.Order{Intent: estimate.Intent})
		})
	}
	estimating.Wait()
	return sender.Estimated{Estimates: answered}
}

func (a *senderActor) replay(ctx context.Context, replay sender.Replay) sender.Mined {
	// The receipt waits meanwhile.
	const replayTimeout = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()
	inclusion, receipt := replay.Inclusion, *replay.Inclusion.Receipt
	receipt.ReturnedFalse = token.ReturnedFalse(ctx, a.chain.Chain, a.key.Address, replay.Intent, receipt.BlockNumber)
	inclusion.Receipt, inclusion.Replayed = &receipt, true
	return sender.Mined{Inclusions: []sender.Inclusion{inclusion}}
}

func asRefusal(err error) *sender.Refusal {
	if refusal, ok := errors.AsType[*sender.Refusal](err); ok {
		return refusal
	}
	return &sender.Refusal{Code: sender.Unavailable, Message: err.Error()}
}

func (a *senderActor) sign(ctx context.Context, drafts []sender.Draft) sender.Signed {
	var signed sender.Signed
	chainID := new(big.Int).SetUint64(a.key.Chain)
	// A reload can replace a sender's signer without ending the tenure.
	signer := a.tenure.member.setup.Load().signer(a.key)
	if signer == nil {
		return sender.Signed{Fault: "the sender's key is not in the configuration"}
	}
	until := time.Now().Add(signingTime)
	for _, draft := range drafts {
		if time.Now().After(until) {
			break
		}
		tx, err := signer.SignTx(ctx, chainID, unsigned(chainID, draft))
		var raw []byte
		if err == nil {
			raw, err = tx.MarshalBinary()
		}
		if err != nil {
			signed.Fault = err.Error()
			break
		}
		signed.Signatures = append(signed.Signatures, sender.Signature{Draft: draft, Hash: tx.Hash(), Raw: raw})
	}
	return signed
}

func unsigned(chainID *big.Int, d sender.Draft) *types.Transaction {
	if d.Fees.Tip == nil {
		return types.NewTx(&types.LegacyTx{
			Nonce: d.Nonce, GasPrice: d.Fees.Cap, Gas: d.Gas, To: d.Intent.To, Value: d.Intent.Value, Data: d.Intent.Data,
		})
	}
	return types.NewTx(&types.DynamicFeeTx{
		ChainID: chainID, Nonce: d.Nonce, GasTipCap: d.Fees.Tip, GasFeeCap: d.Fees.Cap, Gas: d.Gas,
		To: d.Intent.To, Value: d.Intent.Value, Data: d.Intent.Data,
	})
}

func (a *senderActor) publish(ctx context.Context, events []*storage.Entry) sender.Published {
	config := a.tenure.member.config
	err := config.Events.Publish(ctx, a.key, events)
	if err != nil && a.tenure.ctx.Err() == nil {
		config.Logger.Warn("events were not stored, and will be published again", "chain", a.key.Chain, "sender", a.key.Address, "error", err)
	}
	return sender.Published{Events: events, Fault: fault(err)}
}
