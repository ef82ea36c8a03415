// Package providers drives the real EVM adapter and the real core against a model chain behind hosted
// providers. Each run is in a synctest bubble, so that hours pass in a moment.
package providers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"math/big"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/chain/evm"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// A request is given as long as an entrance gives it, and an effect as long as an actor does.
const requestPatience, effectTimeout = 12 * time.Second, 20 * time.Second

var key = devnet.Key(h.SenderIndex)

// driver does for one sender what its actor, its store and its view do. The chain has default settings.
type driver struct {
	t     *testing.T
	model *h.Model
	chain *evm.Chain
	ctx   context.Context
	tasks sync.WaitGroup
	began time.Time

	mu       sync.Mutex
	machine  *sender.Machine
	status   sender.Status
	live     map[uint64]*storage.Entry
	hashes   map[common.Hash]bool
	finished map[string]*storage.Entry
	// includedAt is when each id first had a receipt.
	includedAt map[string]time.Time
	replies    map[book.RequestID]chan book.Reply
	requests   book.RequestID
}

// hosts routes a request by its host, which is the provider's place.
type hosts []*h.Hosted

func (providers hosts) RoundTrip(r *http.Request) (*http.Response, error) {
	return providers[strings.Count(r.URL.Host, "x")].RoundTrip(r)
}

// drive runs until the test ends. It must be called inside a bubble.
func drive(t *testing.T, model *h.Model, providers hosts, edits ...func(*config.Chain)) *driver {
	table := config.DefaultChain(model.ID)
	for i := range providers {
		table.URLs = append(table.URLs, "http://p"+strings.Repeat("x", i))
	}
	for _, edit := range edits {
		edit(&table)
	}
	log := slog.New(slog.DiscardHandler)
	if *verbose {
		log = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	chain := h.Must(evm.New(evm.Config{
		ID: table.ID, URLs: table.URLs, FinalityTag: table.FinalityTag, Confirmations: table.Confirmations, NoMempool: table.NoMempool, MaxGas: table.MaxGas,
		LeastTip: table.MinPriorityFeePerGas, BatchSize: table.BatchSize, CallsPerSecond: table.CallsPerSecond, Learns: table.Learns, Transport: providers, Logger: log,
		Bind: func(_ context.Context, seen storage.Chain) (storage.Chain, error) { return seen, nil },
	}))(t)
	d := &driver{
		t: t, model: model, chain: chain, ctx: t.Context(), began: time.Now(), live: map[uint64]*storage.Entry{}, hashes: map[common.Hash]bool{},
		finished: map[string]*storage.Entry{}, includedAt: map[string]time.Time{}, replies: map[book.RequestID]chan book.Reply{},
	}
	d.machine, d.status = sender.New(sender.Config{
		Key: storage.Key{Chain: table.ID, Address: h.Sender}, HoldsKey: true, NoMempool: table.NoMempool, Window: table.MaxInFlight, MaxBacklog: table.MaxBacklog,
		MaxFeePerGas: table.MaxFeePerGas, MaxCancelFeePerGas: table.CancelCeiling(), MaxFee: table.MaxFee,
		RebroadcastAfter: table.RebroadcastAfter, BumpAfter: table.BumpAfter, BumpPercent: table.BumpPercent, GapFillAfter: table.GapFillAfter,
	}, storage.Live{})
	d.tasks.Go(func() { chain.Watch(d.ctx, d) })
	d.tasks.Go(func() {
		for ; d.ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
			d.step(sender.Tick{})
		}
	})
	t.Cleanup(func() {
		chain.Close()
		d.tasks.Wait()
		time.Sleep(time.Minute) // for the requests that providers still hold
	})
	return d
}

func (d *driver) step(events ...sender.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return
	}
	for _, event := range events {
		d.machine.Step(time.Now(), event)
	}
	change, _ := d.machine.Ready(time.Now())
	d.commit(change)
	d.perform(d.machine.Committed())
}

func (d *driver) commit(change storage.Change) {
	for _, entry := range change.Put {
		if entry.State.Final() && !d.live[entry.Nonce].State.Final() {
			d.checkOutcome(entry)
		}
		if _, seen := d.includedAt[entry.ID]; entry.Receipt != nil && !seen {
			d.includedAt[entry.ID] = time.Now()
		}
		d.live[entry.Nonce] = entry
		for _, attempt := range entry.Attempts {
			d.hashes[attempt.Hash] = true
		}
	}
	for _, entry := range change.Finish {
		delete(d.live, entry.Nonce)
		d.finished[entry.ID] = entry
	}
}

// checkOutcome holds a final state against the chain, at the moment that it is stored.
func (d *driver) checkOutcome(entry *storage.Entry) {
	mined := d.model.Mined()
	at := slices.IndexFunc(mined, func(tx h.ModelTx) bool { return tx.From == h.Sender && tx.Nonce() == entry.Nonce })
	if entry.State == storage.Displaced && at >= 0 && mined[at].Hash() == entry.Taker.Hash && entry.Attempt(entry.Taker.Hash) == nil {
		return
	}
	if at < 0 || entry.Receipt == nil || mined[at].Hash() != entry.Receipt.Hash || mined[at].Receipt.BlockHash != entry.Receipt.BlockHash ||
		entry.Receipt.BlockNumber > d.model.Finalized() {
		d.t.Errorf("%s is %s with %+v, which the final chain does not show", entry.ID, entry.State, entry.Receipt)
	}
}

func (d *driver) perform(effects sender.Effects) {
	if status := effects.Status; *verbose && (status.Blocked != d.status.Blocked || status.BlockedDetail != d.status.BlockedDetail) {
		d.t.Logf("%s: nonce %d is blocked by %q %s", time.Since(d.began), status.FirstUnresolved, status.Blocked, status.BlockedDetail)
	}
	d.status = effects.Status
	for _, reply := range effects.Replies {
		d.replies[reply.Request] <- reply
	}
	start := func(needed bool, effect func(context.Context) sender.Event) {
		if needed {
			d.tasks.Go(func() {
				ctx, cancel := context.WithTimeout(d.ctx, effectTimeout)
				defer cancel()
				d.step(effect(ctx))
			})
		}
	}
	for _, vet := range effects.Vet {
		finished := d.finished[vet.Order.ID]
		start(true, func(ctx context.Context) sender.Event { return d.vet(ctx, vet, finished) })
	}
	start(effects.ReadAccount != nil, func(ctx context.Context) sender.Event {
		account, err := d.chain.Account(ctx, h.Sender, *effects.ReadAccount)
		return sender.AccountRead{Ticket: effects.ReadAccount.Ticket, Account: account, Fault: describe(err)}
	})
	start(effects.ReadFunds != nil, func(ctx context.Context) sender.Event {
		funds, err := d.chain.Funds(ctx, h.Sender, effects.ReadFunds.Tokens)
		return book.FundsRead{Ticket: effects.ReadFunds.Ticket, Funds: funds, Fault: describe(err)}
	})
	start(effects.CountFinal, func(ctx context.Context) sender.Event {
		counted, err := d.chain.FinalCount(ctx, h.Sender)
		counted.Fault = describe(err)
		return counted
	})
	start(len(effects.Estimate) > 0, func(ctx context.Context) sender.Event { return d.estimate(ctx, effects.Estimate) })
	start(len(effects.Sign) > 0, func(context.Context) sender.Event { return d.sign(effects.Sign) })
	start(len(effects.Broadcast) > 0, func(ctx context.Context) sender.Event {
		return sender.Broadcasted{Responses: d.chain.Broadcast(ctx, effects.Broadcast)}
	})
	start(len(effects.CheckPool) > 0, func(ctx context.Context) sender.Event {
		pooled, err := d.chain.Pooled(ctx, effects.CheckPool)
		return sender.PoolChecked{Hashes: effects.CheckPool, Pooled: pooled, Fault: describe(err)}
	})
	start(len(effects.FindReceipts) > 0, func(ctx context.Context) sender.Event {
		inclusions, err := d.chain.Receipts(ctx, effects.FindReceipts)
		return sender.ReceiptsFound{Hashes: effects.FindReceipts, Inclusions: inclusions, Fault: describe(err)}
	})
	start(effects.FindTaker != nil, func(ctx context.Context) sender.Event {
		traced, err := d.chain.Trace(ctx, h.Sender, *effects.FindTaker)
		traced.Nonce, traced.Fault = effects.FindTaker.Nonce, describe(err)
		return traced
	})
	start(len(effects.CheckBlocks) > 0, func(ctx context.Context) sender.Event {
		blocks, err := d.chain.Standings(ctx, effects.CheckBlocks)
		return sender.BlocksChecked{Blocks: blocks, Fault: describe(err)}
	})
	start(len(effects.Publish) > 0, func(context.Context) sender.Event { return book.Published{Publish: effects.Publish[0]} })
}

func describe(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (d *driver) vet(ctx context.Context, vet book.Vet, finished *storage.Entry) book.Vetted {
	vetted := book.Vetted{Ticket: vet.Ticket, ID: vet.Order.ID, Finished: finished}
	if finished != nil {
		return vetted
	}
	if vet.Order.Gas == 0 {
		d.step(sender.Estimating{Ticket: vet.Ticket, ID: vet.Order.ID})
	}
	var err error
	if vetted.Gas, err = d.chain.Gas(ctx, h.Sender, vet.Order); err != nil {
		if vetted.Refusal, _ = errors.AsType[*book.Refusal](err); vetted.Refusal == nil {
			vetted.Refusal = &book.Refusal{Code: book.Unavailable, Message: err.Error()}
		}
	}
	return vetted
}

func (d *driver) estimate(ctx context.Context, estimates []sender.Estimate) sender.Estimated {
	var estimating sync.WaitGroup
	answered := slices.Clone(estimates)
	for i := range answered {
		estimating.Go(func() { answered[i].Gas, _ = d.chain.Gas(ctx, h.Sender, book.Order{Intent: answered[i].Intent}) })
	}
	estimating.Wait()
	return sender.Estimated{Estimates: answered}
}

func (d *driver) sign(drafts []sender.Draft) (signed sender.Signed) {
	chainID := new(big.Int).SetUint64(d.model.ID)
	for _, draft := range drafts {
		tx := types.MustSignNewTx(key, types.LatestSignerForChainID(chainID), &types.DynamicFeeTx{
			Nonce: draft.Nonce, GasTipCap: draft.Fees.Tip, GasFeeCap: draft.Fees.Cap, Gas: draft.Gas, To: draft.Intent.To, Value: draft.Intent.Value, Data: draft.Intent.Data,
		})
		raw, _ := tx.MarshalBinary()
		signed.Signatures = append(signed.Signatures, sender.Signature{Draft: draft, Hash: tx.Hash(), Raw: raw})
	}
	return signed
}

// Watching implements actors.Observer.
func (d *driver) Watching() actors.Watchlist {
	d.mu.Lock()
	defer d.mu.Unlock()
	watch := actors.Watchlist{Lowest: math.MaxUint64}
	for _, entry := range d.live {
		switch entry.State {
		case storage.Included:
			watch.Included++
			watch.Lowest, watch.Highest = min(watch.Lowest, entry.Receipt.BlockNumber), max(watch.Highest, entry.Receipt.BlockNumber)
		case storage.Sent:
			watch.Open += len(entry.Attempts)
			if entry.Speed != storage.Normal {
				watch.SlowOrFast++
			}
		default:
		}
	}
	return watch
}

// Open implements actors.Observer.
func (d *driver) Open(most int) (hashes []common.Hash) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, nonce := range slices.Sorted(maps.Keys(d.live)) {
		for _, attempt := range d.live[nonce].Attempts {
			if d.live[nonce].State == storage.Sent && len(hashes) < most {
				hashes = append(hashes, attempt.Hash)
			}
		}
	}
	return hashes
}

// Watches implements actors.Observer.
func (d *driver) Watches(hash common.Hash) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.hashes[hash]
}

// Observe implements actors.Observer.
func (d *driver) Observe(head sender.Head, inclusions []sender.Inclusion) {
	d.step(head, sender.Mined{Inclusions: inclusions}, sender.Tick{})
}

func recipient(payment int) common.Address {
	return common.BigToAddress(big.NewInt(1<<20 + int64(payment)))
}

func (d *driver) newRequest() (book.Request, <-chan book.Reply) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.requests++
	d.replies[d.requests] = make(chan book.Reply, 1)
	return book.Request{Request: d.requests, Expires: time.Now().Add(requestPatience)}, d.replies[d.requests]
}

// resume accepts the key's history.
func (d *driver) resume() {
	d.await("the sender is paused", time.Minute, func() bool { return d.status.Paused })
	request, replies := d.newRequest()
	d.step(sender.SetPaused{Request: request})
	<-replies
}

// pay submits one wei to the payment's own recipient, and repeats that as a client does until it has a nonce. A gas of 0 is estimated.
func (d *driver) pay(payment int, gas uint64, edits ...func(*book.Order)) {
	order := book.Order{ID: fmt.Sprint(payment), Gas: gas, Intent: storage.Intent{To: new(recipient(payment)), Value: big.NewInt(1)}}
	for _, edit := range edits {
		edit(&order)
	}
	for pause := 50 * time.Millisecond; d.ctx.Err() == nil; pause = min(2*pause, 2*time.Second) {
		request, replies := d.newRequest()
		d.step(book.Submit{Request: request, Order: order})
		select {
		case <-d.ctx.Done():
		case reply := <-replies:
			if reply.Refusal == nil {
				return
			}
			if reply.Refusal.Code != book.Unavailable {
				d.t.Errorf("payment %d was refused as %s: %s", payment, reply.Refusal.Code, reply.Refusal.Message)
				return
			}
			time.Sleep(pause)
		}
	}
}

// burst submits the payments from first up to end at once, and does not wait.
func (d *driver) burst(first, end int, gas uint64) {
	for payment := first; payment < end; payment++ {
		d.tasks.Go(func() { d.pay(payment, gas) })
	}
}

// await returns how long the condition took. It is asked under the driver's lock.
func (d *driver) await(what string, within time.Duration, condition func() bool) time.Duration {
	d.t.Helper()
	for began := time.Now(); ; time.Sleep(20*time.Millisecond + time.Since(began)/200) {
		d.mu.Lock()
		done, status, finished := condition(), d.status, len(d.finished)
		d.mu.Unlock()
		if done {
			return time.Since(began)
		}
		if time.Since(began) > within {
			d.t.Fatalf("after %s it is not so that %s: %d are final, and the status is %+v", within, what, finished, status)
		}
	}
}

func (d *driver) awaitReady() {
	d.await("the account is read", time.Minute, func() bool { return d.status.Balance != nil })
}

func (d *driver) awaitIncluded(payments int, within time.Duration) time.Duration {
	d.t.Helper()
	return d.await("all are included", within, func() bool { return len(d.includedAt) >= payments })
}

// awaitPaid also checks on the chain that each payment ran once.
func (d *driver) awaitPaid(payments int, within time.Duration) {
	d.t.Helper()
	d.await("all are final", within, func() bool { return len(d.finished) >= payments && len(d.live) == 0 })
	for payment := range payments {
		d.mu.Lock()
		entry := d.finished[fmt.Sprint(payment)]
		d.mu.Unlock()
		if received := d.model.Balance(recipient(payment)); entry == nil || entry.State != storage.Succeeded || received.Int64() != 1 {
			d.t.Fatalf("payment %d has paid %s wei, and is %+v", payment, received, entry)
		}
	}
}
