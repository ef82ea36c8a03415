package sender

import (
	"fmt"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func TestE1ANonceAndItsOperationAreOneWrite(t *testing.T) {
	for landed, next := range map[bool]uint64{false: 0, true: 1} {
		w := newWorld(t, true, 4, 1)
		request := w.submit("first", 2)
		for w.pending == nil {
			w.step(take(&w.work, 0)())
		}
		if landed {
			w.store()
		}
		w.restart()
		_, answered := w.replies[request]
		expect(t, "whether the caller was answered", answered, false)
		expect(t, "the next nonce", w.answer(w.submit("second", 4)).Entry.Nonce, next)
		w.heal()
		expect(t, "the chain's nonce", w.chain.nonce(), next+1)
	}
}

func TestAStaleLookupCannotPayAgain(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.settle()
	w.submit("pay", 2)
	stale := take(&w.work, 0)()
	w.wait(time.Minute)
	w.answer(w.submit("pay", 2))
	w.heal()

	retry := w.submit("pay", 2)
	lookup := take(&w.work, 0)
	w.step(stale)
	w.settle()
	w.step(lookup())
	expect(t, "the state", w.answer(retry).Entry.State, storage.Succeeded)
	expect(t, "the next nonce", w.record.NextNonce, 1)
}

func TestAJumpInTheCountIsReadTwice(t *testing.T) {
	w := newWorld(t, true, 4, 1).on(Terms{SharedKey: true})
	w.chain.lies = []int64{40}
	expect(t, "the nonce after one wrong read", w.answer(w.submit("first", 2)).Entry.Nonce, 0)
	w.heal()
	w.chain.accept(w.chain.sign(1, 8, 20))
	expect(t, "the nonce after an outsider's", w.answer(w.submit("second", 4)).Entry.Nonce, 2)
}

// run lets time pass with a block every ten seconds.
func (w *world) run(d time.Duration) {
	for range d / (10 * time.Second) {
		w.mine()
		w.wait(10 * time.Second)
		w.settle()
	}
}

func TestALaggingCountGivesNoUsedNonce(t *testing.T) {
	for lies, mined := range map[int]bool{1: false, 5: true} {
		w := newWorld(t, true, 4, 1).on(Terms{SharedKey: true})
		w.chain.accept(w.chain.sign(0, 8, 20))
		if mined {
			w.mine()
		}
		w.settle()
		w.chain.lies = slices.Repeat([]int64{-1}, lies)
		expect(t, "the nonce", w.answer(w.submit("pay", 2)).Entry.Nonce, 1)
	}
}

func TestEveryCeilingHolds(t *testing.T) {
	for want, limit := range map[int64]func(*world, *book.Order){
		1000: func(*world, *book.Order) {},
		300:  func(_ *world, order *book.Order) { order.MaxFeePerGas = big.NewInt(300) },
		200:  func(w *world, _ *book.Order) { w.config.MaxFee = big.NewInt(200 * 21000) },
	} {
		w, order := newWorld(t, true, 4, 1), book.Order{ID: "pay", Intent: storage.Intent{Value: big.NewInt(2)}}
		limit(w, &order)
		w.restart()
		request := w.request()
		w.answer(w.ask(request, book.Submit{Request: request, Order: order}))
		w.chain.baseFee = 5000
		w.run(10 * time.Minute)
		expect(t, "the highest offer", w.chain.pool[0].price, want)
		expect(t, "the reason", w.status.Blocked, BlockedByFeeCeiling)
	}
}

func TestBumpsAreLeftForARiseInFees(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.answer(w.submit("pay", 2))
	for range 2 * slots.MaxAttempts { // blocks pass it by for no reason that shows
		w.chain.blocks = append(w.chain.blocks, modelBlock{})
		w.step(w.head())
		w.wait(time.Minute)
		w.settle()
	}
	w.chain.baseFee = 400
	w.run(2 * time.Minute)
	expect(t, "the chain's nonce", w.chain.nonce(), 1)
}

func TestAFailingSearchIsNamed(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.answer(w.submit("pay", 2))
	w.chain.mine() // and the watcher misses it
	w.searchesFail = true
	w.run(time.Minute)
	expect(t, "the reason", w.status.Blocked, BlockedByProvider)
	w.searchesFail = false
	w.run(time.Minute)
	expect(t, "the state", w.stored("pay").State, storage.Succeeded)
}

func TestOneFailedCheckOfABlockIsNotNamed(t *testing.T) {
	w := newWorld(t, true, 4, 3)
	w.answer(w.submit("pay", 2))
	w.checksFail = true
	for range 4 {
		w.mine()
		w.settle()
	}
	expect(t, "the reason after one failure", w.status.Blocked, "")
	w.run(time.Minute)
	expect(t, "the reason after many", w.status.Blocked, BlockedByProvider)
	w.checksFail = false
	w.run(time.Minute)
	expect(t, "the state", w.stored("pay").State, storage.Succeeded)
}

func TestAChainThatWasRolledBackIsNamed(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.answer(w.submit("first", 2))
	w.run(time.Minute)
	w.chain.blocks = nil
	w.answer(w.submit("second", 4))
	w.run(5 * time.Minute)
	expect(t, "the reason", w.status.Blocked, BlockedByNonceGap)
	expect(t, "attempts", len(w.stored("second").Attempts), 1)
}

func TestAPendingCountComesFromAReadThatBeganAfterIt(t *testing.T) {
	w := newWorld(t, false, 4, 1)
	w.countPending()
	early := take(&w.work, 0)()
	w.chain.accept(w.chain.sign(0, 8, 20))
	w.chain.mine()
	count := w.countPending()
	w.step(early)
	expect(t, "the pending count", w.answer(count).Nonce, 1)
}

func TestWhatWasMinedWhileWeWereDownDoesNotExpire(t *testing.T) {
	w := newWorld(t, false, 4, 1)
	w.answer(w.relay(0, 20))
	w.chain.mine()
	w.restart()
	w.wait(2 * w.config.MaxAge)
	w.run(time.Minute)
	expect(t, "entries and drops", len(w.live)+len(w.record.Dropped), 0)
}

func TestAnOutsiderIsNeverOutbid(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.answer(w.submit("pay", 2))
	w.chain.accept(w.chain.sign(0, 8, 30))
	w.chain.baseFee = 100
	w.run(5 * time.Minute)
	expect(t, "the pooled value", w.chain.pool[0].value, 8)
	expect(t, "the reason", w.status.Blocked, BlockedByForeignPending)
}

func TestAGapIsNamed(t *testing.T) {
	w := newWorld(t, false, 4, 1)
	w.answer(w.relay(2, 20))
	expect(t, "the reason at first", w.status.Blocked, "")
	w.wait(10 * time.Second)
	w.settle()
	expect(t, "the reason", w.status.Blocked, BlockedByNonceGap)
}

func TestAPendingCountIsFencedAndHoldsTheNextReply(t *testing.T) {
	w := newWorld(t, false, 4, 1)
	count := w.countPending()
	w.step(take(&w.work, 0)())
	_, answered := w.replies[count]
	expect(t, "whether the count came before its commit", answered, false)
	w.answer(count)
	w.wait(100 * time.Millisecond)
	expect(t, "the hold", w.answer(w.relay(0, 20)).Hold, 200*time.Millisecond)
	w.wait(time.Second)
	expect(t, "the hold with no count before it", w.answer(w.relay(1, 20)).Hold, 0)
}

func TestTheMarkBridgesALaggingCount(t *testing.T) {
	w := newWorld(t, false, 4, 1)
	w.answer(w.relay(0, 20))
	w.mine()
	w.settle()
	w.chain.blocks = nil // the provider has not seen the block
	w.restart()
	expect(t, "the pending count", w.answer(w.countPending()).Nonce, 1)
	expect(t, "a reuse of the nonce", w.answer(w.relay(0, 200)).Refusal.Outcome, NonceUsed)
}

func TestAWalletWithNothingLeftIsDisposable(t *testing.T) {
	w := newWorld(t, false, 4, 1)
	w.answer(w.relay(0, 20))
	expect(t, "disposable with an entry", w.machine.Disposable(), false)
	w.heal()
	expect(t, "disposable once it is mined", w.machine.Disposable(), true)
}

// BenchmarkSubmit shows whether the cost of a request grows with the backlog.
func BenchmarkSubmit(b *testing.B) {
	for _, backlog := range []uint64{1000, 100_000} {
		b.Run(fmt.Sprint("backlog=", backlog), func(b *testing.B) {
			w := newWorld(b, true, 16, 1)
			w.config.MaxBacklog = 1 << 30
			w.restart()
			w.answer(w.submit("first", 2))
			m, ids := w.machine, 0
			submit := func() {
				ids++
				order := book.Order{ID: fmt.Sprint(ids), Intent: storage.Intent{Value: big.NewInt(2)}}
				m.Step(w.now, book.Submit{Request: w.request(), Order: order})
				m.Step(w.now, book.Vetted{Ticket: m.intake.Admissions().PlanVets()[0].Ticket, ID: order.ID})
				m.Step(w.now, Tick{})
				m.Ready(w.now)
				m.Committed()
			}
			for range backlog {
				submit()
			}
			for b.Loop() {
				submit()
			}
		})
	}
}

func TestAnOutsiderIsOutbidOnlyOnRequest(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.answer(w.submit("pay", 2))
	outsider := w.chain.sign(0, 8, 200)
	w.chain.pool[0], w.chain.baseFee = outsider, 300
	w.run(5 * time.Minute)
	expect(t, "the pooled transaction", w.chain.pool[0], outsider)
	expect(t, "the reason", w.status.Blocked, BlockedByForeignPending)

	request := w.request()
	w.answer(w.ask(request, Bump{Request: request, ID: "pay"}))
	w.heal()
	expect(t, "the state", w.stored("pay").State, storage.Succeeded)
}

func TestOnlyAWalletsCeilingMayLeaveOutTheSuggestedTip(t *testing.T) {
	for i, c := range []struct {
		ceiling int64
		wallet  bool
		want    book.Code
	}{{9, true, book.InvalidRequest}, {10, true, ""}, {10, false, book.InvalidRequest}, {11, false, ""}} {
		w := newWorld(t, true, 4, 1)
		order := book.Order{ID: "pay", SignNow: c.wallet, MaxFeePerGas: big.NewInt(c.ceiling), Intent: storage.Intent{Value: big.NewInt(2)}}
		expect(t, fmt.Sprint("the code of order ", i), w.codeOf(w.order(order)), c.want)
	}
}

func TestABaseFeeThatHasFallenSinceTheLastHeadRefusesNothing(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.chain.baseFee = 4
	expect(t, "the code", w.codeOf(w.order(book.Order{ID: "pay", MaxFeePerGas: big.NewInt(5), Intent: storage.Intent{Value: big.NewInt(2)}})), "")
}

func TestAMissingKeyIsNotBlamedForAUsedNonce(t *testing.T) {
	w := newWorld(t, true, 4, 100)
	w.answer(w.submit("first", 2))
	w.chain.accept(w.chain.sign(0, 8, 100))
	w.config.HoldsKey = false
	w.restart()
	w.run(time.Minute)
	w.chain.baseFee = 50
	w.run(time.Minute)
	expect(t, "the reason", w.status.Blocked, BlockedByUnexplainedNonce)
}
