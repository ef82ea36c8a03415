package sender

import (
	"fmt"
	"math/big"
	"testing"
	"time"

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
	w := newWorld(t, true, 4, 1)
	w.chain.lie = 40
	expect(t, "the nonce after one wrong read", w.answer(w.submit("first", 2)).Entry.Nonce, 0)
	w.heal()
	w.chain.accept(w.chain.sign(1, 8, 20))
	expect(t, "the nonce after a stranger's", w.answer(w.submit("second", 4)).Entry.Nonce, 2)
}

func TestAStrangerIsNeverOutbid(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.answer(w.submit("pay", 2))
	w.chain.accept(w.chain.sign(0, 8, 30))
	w.chain.baseFee = 100
	for range 30 {
		w.mine()
		w.wait(10 * time.Second)
		w.settle()
	}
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

func TestFees(t *testing.T) {
	fees := func(feeCap, tip int64) storage.Fees {
		return storage.Fees{Cap: big.NewInt(feeCap), Tip: big.NewInt(tip)}
	}
	market, ceiling := Market{BaseFee: big.NewInt(100), Tip: big.NewInt(2)}, big.NewInt(500)
	expect(t, "first fees", fmt.Sprint(firstFees(market, ceiling)), "{202 2}")
	expect(t, "first fees under a ceiling", fmt.Sprint(firstFees(market, big.NewInt(1))), "{1 1}")
	expect(t, "a legacy price", fmt.Sprint(firstFees(Market{Tip: big.NewInt(900)}, ceiling)), "{500 <nil>}")
	for want, previous := range map[string]storage.Fees{
		"{229 3} true":        fees(202, 2),
		"{202 2} true":        fees(50, 0),
		"{340 <nil>} true":    {Cap: big.NewInt(300)},
		"{<nil> <nil>} false": fees(450, 2),
	} {
		expect(t, "bumped fees", fmt.Sprint(bumpedFees(previous, market, ceiling)), want)
	}
}

// BenchmarkSubmit shows whether the cost of a request grows with the backlog.
func BenchmarkSubmit(b *testing.B) {
	for _, backlog := range []uint64{1000, 100_000} {
		b.Run(fmt.Sprint("backlog=", backlog), func(b *testing.B) {
			w := newWorld(b, true, 16, 1)
			w.answer(w.submit("first", 2))
			m := w.machine
			m.config.MaxBacklog = 1 << 30
			submit := func(id string) {
				order := Order{ID: id, Intent: storage.Intent{Value: big.NewInt(2)}}
				m.Step(w.now, Submit{w.request(), order})
				m.Step(w.now, Vetted{Ticket: m.admissions[id].ticket, ID: id})
				m.Step(w.now, Tick{})
				m.Ready(w.now)
				m.Committed()
			}
			for n := range backlog {
				submit(fmt.Sprint(n))
			}
			for b.Loop() {
				submit("measured")
				m.remove(m.byID["measured"])
			}
		})
	}
}
