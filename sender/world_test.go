package sender

import (
	"cmp"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// failer is a *testing.T or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world drives a machine against a model store and a model chain. Whatever leaves the
// machine is checked against the store and the chain at that moment.
type world struct {
	t                              failer
	config                         Config
	now                            time.Time
	machine                        *Machine
	chain                          modelChain
	down, searchesFail, checksFail bool
	// noOpGas is told to a read that asks for it.
	noOpGas uint64
	// estimateFails, when set, is how every call fares that is tried.
	estimateFails *book.Refusal

	// ledger is set when the chain takes envelopes.
	ledger *modelLedger

	record   storage.Sender
	live     map[uint64]*storage.Entry
	slotless map[string]*storage.Operation
	finished map[string]*storage.Entry
	// pending is the change that is being committed.
	pending *storage.Change

	// work holds effects not yet carried out, and answers holds events not yet delivered.
	work    []func() Event
	answers []Event

	requests map[book.RequestID]Event
	replies  map[book.RequestID]book.Reply
	// nonces holds the nonce that each id was first given, and events each id's published revisions.
	nonces map[string]uint64
	events map[string]map[uint64]storage.State
	status Status
}

func newWorld(t failer, holdsKey bool, window int, depth uint64) *world {
	w := &world{
		t: t, now: time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC),
		config: Config{
			HoldsKey: holdsKey, Window: window, MaxBacklog: 100, MaxFeePerGas: big.NewInt(1000),
			RebroadcastAfter: 10 * time.Second, BumpAfter: 45 * time.Second, MaxAge: 1000 * time.Hour, ReplyHold: 300 * time.Millisecond,
			MaxCancelFeePerGas: big.NewInt(1000), BumpPercent: 13, GapFillAfter: 1000 * time.Hour,
		},
		chain: modelChain{endowment: 1e18, depth: depth, baseFee: 10, pool: map[uint64]modelTx{}, signed: map[common.Hash]modelTx{}},
		live:  map[uint64]*storage.Entry{}, slotless: map[string]*storage.Operation{}, finished: map[string]*storage.Entry{},
		requests: map[book.RequestID]Event{}, replies: map[book.RequestID]book.Reply{}, nonces: map[string]uint64{}, events: map[string]map[uint64]storage.State{},
	}
	w.restart()
	return w
}

func (w *world) on(terms Terms) *world {
	w.config.Terms = terms
	w.restart()
	return w
}

// restart is a crash: all that was not stored is lost.
func (w *world) restart() {
	stored := storage.Live{Sender: w.record}
	for _, nonce := range slices.Sorted(maps.Keys(w.live)) {
		stored.Entries = append(stored.Entries, w.live[nonce].Clone())
	}
	stored.Slotless = slices.SortedFunc(maps.Values(w.slotless), storage.CompareAge)
	w.machine, w.status = New(w.config, stored)
	w.pending, w.work, w.answers = nil, nil, nil
	w.step(w.head())
}

func (w *world) head() Head {
	head := w.chain.head()
	if w.down {
		head.Up, head.Fault = false, "down"
	}
	return head
}

func (w *world) step(event Event) {
	w.machine.Step(w.now, event)
	w.cycle()
}

func (w *world) cycle() {
	checkTable(w.t, w.machine)
	if w.pending != nil {
		return
	}
	if change, mustCommit := w.machine.Ready(w.now); mustCommit {
		w.pending = &change
	} else {
		w.release(w.machine.Committed())
	}
}

func (w *world) commit() {
	if w.pending != nil {
		w.store()
		w.release(w.machine.Committed())
		w.cycle()
	}
}

func (w *world) store() {
	change := w.pending
	w.record, w.pending = change.Sender, nil
	for _, operation := range change.PutSlotless {
		if old := w.stored(operation.ID); old != nil && old.HasSlot() && !operation.HasNonce() {
			if len(old.Attempts) > 0 || operation.Slotless.State != storage.Cancelled {
				w.t.Fatalf("%s gave back its nonce, and is %+v", old.ID, old)
			}
			delete(w.live, old.Nonce)
		}
		w.slotless[operation.ID] = operation
	}
	for _, operation := range change.FinishSlotless {
		if stored := w.slotless[operation.ID]; !stored.Slotless.State.Final() || w.events[stored.ID][stored.Revision] != stored.Slotless.State {
			w.t.Fatalf("%s left live storage before its last event was published", operation.ID)
		}
		delete(w.slotless, operation.ID)
		w.finished[operation.ID] = operation.AsEntry()
	}
	for _, entry := range change.Put {
		w.checkPut(w.live[entry.Nonce], entry)
		delete(w.slotless, entry.ID)
		w.live[entry.Nonce] = entry.Clone()
	}
	for _, nonce := range change.Delete {
		if entry := w.live[nonce]; entry != nil && entry.IsOperation() {
			w.t.Fatalf("operation %s was deleted", entry.ID)
		}
		delete(w.live, nonce)
	}
	for _, entry := range change.Finish {
		if stored := w.live[entry.Nonce]; !stored.State.Final() || w.events[entry.ID][stored.Revision] != stored.State {
			w.t.Fatalf("%s left live storage before its last event was published", entry.ID)
		}
		delete(w.live, entry.Nonce)
		w.finished[entry.ID] = entry.Clone()
	}
}

func (w *world) stored(id string) *storage.Entry {
	for _, entry := range w.live {
		if entry.ID == id {
			return entry
		}
	}
	if operation := w.slotless[id]; operation != nil {
		return operation.AsEntry()
	}
	return w.finished[id]
}

func (w *world) fault() string {
	if w.down {
		return "down"
	}
	return ""
}

func (w *world) release(effects Effects) {
	w.checkEffects(effects)
	w.status = effects.Status
	for _, reply := range effects.Replies {
		w.replies[reply.Request] = reply
	}
	if w.ledger != nil {
		w.work = append(w.work, w.ledger.effects(&effects)...)
	}
	later := func(needed bool, effect func() Event) {
		if needed {
			w.work = append(w.work, effect)
		}
	}
	w.releaseVetting(effects, later)
	later(len(effects.Sign) > 0, func() Event { return w.sign(effects.Sign) })
	later(len(effects.Broadcast) > 0, func() Event {
		var answer Broadcasted
		for _, attempt := range effects.Broadcast {
			response := Response{Hash: attempt.Hash}
			if !w.down {
				response.Outcome = w.chain.accept(w.chain.signed[attempt.Hash])
			}
			answer.Responses = append(answer.Responses, response)
		}
		return answer
	})
	later(len(effects.FindReceipts) > 0, func() Event {
		if w.down || w.searchesFail {
			return ReceiptsFound{Hashes: effects.FindReceipts, Fault: "no receipts"}
		}
		return ReceiptsFound{Hashes: effects.FindReceipts, Inclusions: w.chain.inclusions(func(tx modelTx, _ uint64) bool { return slices.Contains(effects.FindReceipts, tx.hash) })}
	})
	later(effects.FindTaker != nil, func() Event { return TakerFound{Nonce: effects.FindTaker.Nonce} })
	later(len(effects.CheckPool) > 0, func() Event {
		gone := func(hash common.Hash) bool { return w.chain.pool[w.chain.signed[hash].nonce].hash != hash }
		return PoolChecked{Hashes: effects.CheckPool, Pooled: slices.DeleteFunc(slices.Clone(effects.CheckPool), gone)}
	})
	later(len(effects.CheckBlocks) > 0, func() Event {
		if w.down || w.checksFail {
			return BlocksChecked{Fault: "no blocks"}
		}
		return BlocksChecked{Blocks: w.chain.standings(effects.CheckBlocks)}
	})
	for _, publish := range effects.Publish {
		later(true, func() Event {
			for _, event := range publish.Events {
				if w.events[event.ID] == nil {
					w.events[event.ID] = map[uint64]storage.State{}
				}
				w.events[event.ID][event.Revision] = event.State
			}
			return book.Published{Publish: publish}
		})
	}
}

func (w *world) releaseVetting(effects Effects, later func(bool, func() Event)) {
	for _, vet := range effects.Vet {
		later(true, func() Event {
			return book.Vetted{Ticket: vet.Ticket, ID: vet.Order.ID, Finished: w.finished[vet.Order.ID], Gas: 21000, Refusal: w.estimateFails}
		})
	}
	later(effects.ReadAccount != nil, func() Event {
		read := w.chain.account()
		if effects.ReadAccount.NoOpGas {
			read.NoOpGas = w.noOpGas
		}
		return AccountRead{Ticket: effects.ReadAccount.Ticket, Account: read, Fault: w.fault()}
	})
	later(effects.ReadFunds != nil, func() Event {
		funds := w.chain.funds(len(w.chain.blocks) - w.chain.fundsLag)
		funds.BaseFee = big.NewInt(w.chain.baseFee)
		return book.FundsRead{Ticket: effects.ReadFunds.Ticket, Funds: funds, Fault: w.fault()}
	})
	later(effects.CountFinal, func() Event {
		final := int(max(w.chain.finalBelow, 1) - 1)
		return FinalCounted{Block: uint64(final), Count: w.chain.funds(final).Count, Pending: w.chain.account().Pending, Fault: w.fault()}
	})
	later(effects.Recall != nil, func() Event {
		recalled := book.Recalled{Ticket: effects.Recall.Ticket}
		for _, entry := range w.finished {
			if recent, ok := book.RecentOf(entry); ok && !entry.CreatedAt.Before(effects.Recall.Since) {
				recalled.Recents = append(recalled.Recents, recent)
			}
		}
		return recalled
	})
}

func (w *world) sign(drafts []Draft) Signed {
	var signed Signed
	for _, draft := range drafts {
		tx := w.chain.sign(draft.Nonce, draft.Intent.Value.Int64(), draft.Fees.Cap.Int64())
		signed.Signatures = append(signed.Signatures, Signature{Draft: draft, Hash: tx.hash, Raw: tx.hash[:]})
	}
	return signed
}

func (w *world) request() book.Request {
	return book.Request{Request: book.RequestID(len(w.requests) + 1), Expires: w.now.Add(10 * time.Second)}
}

func (w *world) ask(request book.Request, event Event) book.RequestID {
	w.requests[request.Request] = event
	w.step(event)
	return request.Request
}

func (w *world) submit(id string, value int64) book.RequestID {
	request := w.request()
	return w.ask(request, book.Submit{Request: request, Order: book.Order{ID: id, Intent: storage.Intent{To: &common.Address{1}, Value: big.NewInt(value)}}})
}

func (w *world) relay(nonce uint64, price int64) book.RequestID {
	request, tx := w.request(), w.chain.sign(nonce, 0, price)
	return w.ask(request, Relay{Request: request, Transaction: Transaction{Nonce: nonce, Hash: tx.hash, Raw: tx.hash[:], Fees: storage.Fees{Cap: big.NewInt(price)}}})
}

func (w *world) countPending() book.RequestID {
	request := w.request()
	return w.ask(request, CountPending{Request: request})
}

// mine adds a block. The watcher's report joins the answers, where it can be lost like any other.
func (w *world) mine() {
	if w.ledger != nil {
		w.ledger.advance()
		return
	}
	w.chain.mine()
	w.answers = append(w.answers, Mined{Inclusions: w.chain.inclusions(func(_ modelTx, number uint64) bool { return number == w.chain.head().Number })})
	w.step(w.head())
}

func (w *world) wait(d time.Duration) {
	w.now = w.now.Add(d)
	w.step(Tick{})
}

// settle does everything that is outstanding, in order and without faults.
func (w *world) settle() {
	for steps := 0; w.pending != nil || len(w.work) > 0 || len(w.answers) > 0; steps++ {
		if steps > 10_000 {
			w.t.Fatalf("the machine makes effects without end")
		}
		w.commit()
		if len(w.work) > 0 {
			w.answers = append(w.answers, take(&w.work, 0)())
		}
		if len(w.answers) > 0 {
			w.step(take(&w.answers, 0))
		}
	}
}

// answer settles, and returns the request's reply.
func (w *world) answer(request book.RequestID) book.Reply {
	w.t.Helper()
	w.settle()
	reply, ok := w.replies[request]
	if !ok {
		w.t.Fatalf("request %d has no reply", request)
	}
	return reply
}

// awaitAnswer is answer for a request that takes some seconds.
func (w *world) awaitAnswer(request book.RequestID) book.Reply {
	w.t.Helper()
	for range 12 {
		w.settle()
		if _, answered := w.replies[request]; !answered {
			w.wait(time.Second)
		}
	}
	return w.answer(request)
}

// codeOf is empty for a request that succeeds.
func (w *world) codeOf(request book.RequestID) book.Code {
	w.t.Helper()
	return cmp.Or(w.awaitAnswer(request).Refusal, &book.Refusal{}).Code
}

func (w *world) order(order book.Order) book.RequestID {
	request := w.request()
	return w.ask(request, book.Submit{Request: request, Order: order})
}

func take[T any](list *[]T, i int) T {
	item := (*list)[i]
	*list = slices.Delete(*list, i, i+1)
	return item
}
