package sender

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/dispatcher/dispatcher/internal/book"
)

// goingGas is a transfer at the world's going price.
const goingGas = 21000 * 11

func newFundedWorld(t failer, depth uint64, endowment int64) *world {
	w := newWorld(t, true, 4, depth)
	w.chain.endowment = endowment
	return w
}

func TestWhatIsMinedAndNotYetSeenIsCountedOnce(t *testing.T) {
	const value = 10 * goingGas
	w := newFundedWorld(t, 3, 2*value+modelFee+goingGas)
	expect(t, "the first's code", w.codeOf(w.submit("first", value)), "")
	expect(t, "what is needed", w.status.Needed.Int64(), value+goingGas)
	expect(t, "the second's code while the first may cost more", w.codeOf(w.submit("second", value)), book.Unfunded)
	w.chain.mine() // and the watcher is late
	expect(t, "the code of two wei too many", w.codeOf(w.submit("second", value+2)), book.Unfunded)
	expect(t, "the code of all that is left", w.codeOf(w.submit("second", value)), "")
}

func TestALaggingBalanceRefusesNothing(t *testing.T) {
	w := newFundedWorld(t, 1, 3*goingGas)
	w.answer(w.submit("first", 2))
	w.mine()
	w.settle()
	w.chain.fundsLag = 1
	expect(t, "the code behind a lagging node", w.codeOf(w.submit("second", 4*goingGas)), book.Unavailable)
	w.chain.fundsLag, w.chain.endowment = 0, 10*goingGas
	expect(t, "the code after a top-up", w.codeOf(w.submit("second", 4*goingGas)), "")
}

func TestABalanceFromBeforeAReorgLeavesOutNoOperation(t *testing.T) {
	const value = 10 * goingGas
	for _, answeredLate := range []bool{false, true} {
		w := newFundedWorld(t, 5, value+3*goingGas)
		w.answer(w.submit("first", value))
		ours := w.chain.pool[0]
		w.chain.accept(w.chain.sign(0, 0, 100))
		w.chain.mine()
		w.step(w.head())
		w.settle()
		tooMuch, read := w.submit("too much", 100*value), w.holdFundsRead()
		w.chain.reorg()
		w.chain.accept(ours)
		events := []Event{read, w.head()}
		if answeredLate {
			slices.Reverse(events)
		}
		for _, event := range events {
			w.step(event)
		}
		w.answer(tooMuch)
		expect(t, fmt.Sprint("the code with a late answer: ", answeredLate), w.codeOf(w.submit("second", value)), book.Unfunded)
	}
}

// holdFundsRead goes on until the funds have been read, and keeps that answer from the machine.
func (w *world) holdFundsRead() Event {
	for {
		w.commit()
		event := take(&w.work, 0)()
		if _, isRead := event.(book.FundsRead); isRead {
			return event
		}
		w.step(event)
	}
}

func TestARichSenderNeverReadsItsFunds(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	for i := range 20 {
		w.answer(w.submit(fmt.Sprint(i), 2))
		expect(t, "whether funds were never read", private(w.machine.book.Balances(), "askedAt").IsZero(), true)
		w.mine()
	}
}

func TestNoFaultAdmitsMoreThanTheBalanceCovers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newFundedWorld(t, rapid.Uint64Range(1, 3).Draw(t, "depth"), 50*goingGas)
		steps := w.faults()
		submit := func(t *rapid.T) {
			id := rapid.Int64Range(0, 19).Draw(t, "id")
			w.submit(fmt.Sprint(id), id*goingGas)
		}
		steps["submit"], steps["a submit"] = submit, submit
		steps["lag"] = func(t *rapid.T) { w.chain.fundsLag = rapid.IntRange(0, 2).Draw(t, "blocks") }
		t.Repeat(steps)
		w.heal()
		if left := w.chain.funds(len(w.chain.blocks)).Coin; left.Sign() < 0 {
			t.Fatalf("the operations overdrew the sender by %s", left)
		}
	})
}
