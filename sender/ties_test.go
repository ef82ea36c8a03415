package sender

import (
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

func payment(id string, value int64) book.Order {
	return book.Order{ID: id, Intent: storage.Intent{To: &common.Address{1}, Value: big.NewInt(value)}}
}

func (w *world) replace(old, id string, value int64) book.RequestID {
	order := payment(id, value)
	order.Replaces = old
	return w.order(order)
}

func (w *world) cancel(id string) *storage.Entry {
	request := w.request()
	return w.awaitAnswer(w.ask(request, Cancel{Request: request, ID: id})).Entry
}

func TestOnlyWhatWasSignedCostsANoOp(t *testing.T) {
	w := newWorld(t, true, 1, 1)
	w.noOpGas = 21000
	for i := range 3 {
		w.answer(w.submit(fmt.Sprint(i), 2))
	}
	w.answer(w.replace("2", "newer", 4))
	waiting := payment("waiting", 6)
	waiting.After = []string{"0"}
	w.answer(w.order(waiting))
	w.restart()
	w.settle()
	for _, id := range []string{"waiting", "newer", "1"} {
		ended := w.cancel(id)
		expect(t, "the verdict on "+id, ended.Verdict(), storage.Never)
		expect(t, "whether it has a nonce", ended.HasNonce(), false)
	}
	expect(t, "the verdict on the replaced one", w.stored("2").Verdict(), storage.Never)
	expect(t, "the verdict on the signed one", w.cancel("0").Verdict(), storage.Open)
	w.heal()
	expect(t, "the chain's nonce", w.chain.nonce(), 1)
	expect(t, "the next nonce", w.answer(w.submit("next", 2)).Entry.Nonce, 1)
}

func TestWhatHadItsNonceBeforeAReviewCostsANoOp(t *testing.T) {
	w := newWorld(t, true, 1, 1)
	w.noOpGas = 21000
	for i := range 3 {
		w.answer(w.submit(fmt.Sprint(i), 2))
	}
	// A store with later commits has signed the other two, and only one of them shows.
	w.chain.accept(w.chain.sign(1, 2, 20))
	w.restart()
	w.wait(time.Minute)
	expect(t, "a new id's code", w.codeOf(w.submit("new", 2)), book.Paused)
	w.resume()
	expect(t, "the verdict", w.cancel("2").Verdict(), storage.Open)
}

func TestFundsStayCountedForWhatAReplacementMayNotStop(t *testing.T) {
	const value = 10 * goingGas
	w := newFundedWorld(t, 1, value+3*goingGas)
	w.answer(w.submit("large", value))
	expect(t, "the replacement's code", w.codeOf(w.replace("large", "small", 2)), "")
	expect(t, "the code of another large one", w.codeOf(w.submit("another", value)), book.Unfunded)
	w.heal()
	expect(t, "its code once the small one has run", w.codeOf(w.submit("another", value)), "")
}

func TestUnfundedWorkThatHasWaitedIsNotCancelledAsAFailedCall(t *testing.T) {
	w := newWorld(t, true, 4, 1).on(Terms{QueueUnfunded: true})
	w.answer(w.submit("first", 2))
	second := payment("second", 4)
	second.After = []string{"first"}
	w.answer(w.order(second))
	w.estimateFails = &book.Refusal{Code: book.Unfunded, Message: "insufficient funds"}
	w.run(4 * book.RevertPatience)
	expect(t, "the state", w.stored("second").State, storage.Waiting)
	w.estimateFails = nil
	w.run(time.Minute)
	expect(t, "the state once it is funded", w.stored("second").State, storage.Succeeded)
}
