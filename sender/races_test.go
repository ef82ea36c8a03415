package sender

import (
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// These are orders of events that the simulation meets only once in thousands of seeds.

func TestAFillerDuringAPauseExplainsNoNonceBeforeIt(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.answer(w.submit("pay", 2))
	w.heal()
	w.chain.accept(w.chain.sign(1, 8, 11))
	w.loseStore()
	w.settle()
	w.noOpGas = 21000
	request := w.request()
	expect(t, "the filler's code", w.codeOf(w.ask(request, Fill{Request: request, Nonce: 1})), "")
	w.run(5 * time.Minute)
	expect(t, "the filler's state", w.stored(book.FillerPrefix+"1").State, storage.Cancelled)
	expect(t, "the repeat's code", w.codeOf(w.submit("pay", 2)), book.Paused)
}

func TestAResumeAcceptsNoNonceThatTheStatusHasNotNamed(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.answer(w.submit("first", 2))
	w.answer(w.submit("second", 4))
	clear(w.chain.pool)
	trace := func(nonce uint64) {
		w.step(TakerFound{Nonce: nonce, Uses: []Use{{Nonce: nonce, Intent: slots.NoOp(w.config.Key.Address)}}})
		w.commit()
		w.work = nil // the taker is in no block that the model could check
	}
	w.chain.accept(w.chain.sign(0, 8, 11))
	w.chain.accept(w.chain.sign(1, 8, 11))
	w.run(time.Minute)
	trace(0)
	w.resume()
	trace(1)
	expect(t, "the unknown nonces", [2]uint64{w.status.UnknownFrom, w.status.UnknownBelow}, [2]uint64{1, 2})
}

func TestARepeatedNonceIsKnownThoughItsOperationLeftMeanwhile(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.settle()
	first, second := unnamed("first", "a", 2), unnamed("second", "a", 2)
	first.RepeatWindow, first.Nonce, second.RepeatWindow, second.Nonce = 0, new(uint64), 0, new(uint64)
	repeat := w.order(second)
	slowVet := take(&w.work, 0)()
	w.answer(w.order(first))
	w.mine()
	w.settle()
	w.step(slowVet)
	vetted := take(&w.work, 0)().(book.Vetted)
	vetted.AtNonce = w.finished["first"]
	w.step(vetted)
	expect(t, "what it repeats", w.answer(repeat).Refusal.Repeats, "first")
}
