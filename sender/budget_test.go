package sender

import (
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"pgregory.net/rapid"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// mostGas is a transfer at the world's ceiling.
const mostGas = 21000 * 1000

func (w *world) spend(id, caller string, value int64, budgets ...book.Budget) book.RequestID {
	request := w.request()
	return w.ask(request, book.Submit{Request: request, Order: book.Order{ID: id, Caller: caller, Budgets: budgets, Intent: storage.Intent{To: &common.Address{1}, Value: big.NewInt(value)}}})
}

func budget(caller string, limit int64, per time.Duration) book.Budget {
	return book.Budget{Pot: storage.Pot{Caller: caller}, Limit: big.NewInt(limit), Per: per}
}

func (w *world) isDenied(request book.RequestID) bool {
	refusal := w.answer(request).Refusal
	return refusal != nil && refusal.Code == book.PolicyDenied
}

func TestNoFaultLetsABudgetBeExceeded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const limit, forever = 5 * mostGas, 1e5 * time.Hour
		w := drawWorld(t, true)
		steps := w.faults()
		submit := func(t *rapid.T) {
			id := rapid.Int64Range(0, 19).Draw(t, "id")
			w.spend(fmt.Sprint(id), "a", id*mostGas/10+id%2, budget("a", limit, forever))
		}
		steps["submit"], steps["a submit"] = submit, submit
		t.Repeat(steps)
		w.heal()
		left := int64(limit)
		w.chain.inclusions(func(tx modelTx, _ uint64) bool {
			left -= modelFee + tx.value*(1-tx.value%2)
			return false
		})
		if left < 0 {
			t.Fatalf("the budget was exceeded by %d", -left)
		}
		if left >= mostGas && (!w.isDenied(w.spend("over", "a", left-mostGas+1, budget("a", limit, forever))) ||
			w.isDenied(w.spend("all", "a", left-mostGas, budget("a", limit, forever)))) {
			t.Fatalf("what is left is not %d", left)
		}
	})
}

func TestAnOperationCountsUntilAWindowAfterItIsFinal(t *testing.T) {
	w, hourly := newWorld(t, true, 4, 1), budget("", mostGas+2, time.Hour)
	w.answer(w.spend("first", "a", 2, hourly))
	w.wait(2 * time.Hour)
	expect(t, "denied while it is open", w.isDenied(w.spend("second", "b", 2, hourly)), true)
	w.heal()
	w.wait(50 * time.Minute)
	expect(t, "denied within the window", w.isDenied(w.spend("second", "b", 2, hourly)), true)
	expect(t, "denied under a new window", w.isDenied(w.spend("second", "b", 2, budget("", mostGas+2, 2*time.Hour))), true)
	w.wait(11 * time.Minute)
	expect(t, "denied after it", w.isDenied(w.spend("second", "b", 2, hourly)), false)
}

func TestANewShortWindowCountsOnlyWhatLiesInIt(t *testing.T) {
	w, monthly := newWorld(t, true, 4, 1), budget("", 10*mostGas, 720*time.Hour)
	w.answer(w.spend("first", "a", 2, monthly))
	w.heal()
	w.wait(2 * time.Hour)
	expect(t, "denied", w.isDenied(w.spend("second", "a", 0, monthly, budget("", mostGas, time.Hour))), false)
}

func TestCallersShareOnlyTheSendersBudget(t *testing.T) {
	w, shared := newWorld(t, true, 4, 1), budget("", 2*mostGas, time.Hour)
	for i, c := range []struct {
		caller string
		denied bool
	}{{"a", false}, {"a", true}, {"b", false}, {"c", true}} {
		expect(t, fmt.Sprint("request ", i), w.isDenied(w.spend(fmt.Sprint(i), c.caller, 0, budget(c.caller, mostGas, time.Hour), shared)), c.denied)
	}
}

func TestAHigherCeilingOfTheChainDoesNotRaiseWhatWasHeld(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.answer(w.spend("pay", "a", 0, budget("a", mostGas, time.Hour)))
	w.config.MaxFeePerGas, w.chain.baseFee = big.NewInt(1e6), 5000
	w.restart()
	for range 10 {
		w.mine()
		w.wait(time.Minute)
		w.settle()
	}
	attempts := w.stored("pay").Attempts
	expect(t, "the last offer", attempts[len(attempts)-1].Fees.Cap.Int64(), 1000)
}
