package sender

import (
	"math/big"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

func unnamed(id, caller string, value int64) book.Order {
	return book.Order{ID: id, Caller: caller, Unnamed: true, SignNow: true, RepeatWindow: 2 * time.Minute, Intent: storage.Intent{To: &common.Address{1}, Value: big.NewInt(value)}}
}

func TestARepeatIsKnownAtOnceAndAfterATakeover(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	first, second := w.order(unnamed("first", "a", 2)), w.order(unnamed("second", "a", 2))
	expect(t, "the first's code", w.codeOf(first), "")
	expect(t, "what the second repeats", w.answer(second).Refusal.Repeats, "first")
	w.run(30 * time.Second)
	expect(t, "operations that have not finished", len(w.live), 0)
	w.restart()
	expect(t, "what the third repeats", w.answer(w.order(unnamed("third", "a", 2))).Refusal.Repeats, "first")
	expect(t, "another caller's code", w.codeOf(w.order(unnamed("other", "b", 2))), "")
	w.run(2 * time.Minute)
	expect(t, "the code after the window", w.codeOf(w.order(unnamed("later", "a", 2))), "")
}

func TestWhatWillNeverBePaidMayBeRepeated(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.answer(w.order(unnamed("reverts", "a", 3)))
	w.run(20 * time.Second)
	expect(t, "the repeat's code", w.codeOf(w.order(unnamed("again", "a", 3))), "")
}

func TestOnlyItsCreatorAloneCancelsWhatIsNotSignedInTime(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*world, book.Order)
		want      storage.Verdict
	}{
		"nothing":        {func(*world, book.Order) {}, storage.Never},
		"another submit": {func(w *world, order book.Order) { w.order(order) }, storage.Open},
		"a takeover":     {func(w *world, _ book.Order) { w.restart() }, storage.Open},
	} {
		w, order := newWorld(t, true, 4, 1), unnamed("pay", "a", 2)
		w.order(order)
		for w.pending == nil {
			w.step(take(&w.work, 0)())
		}
		w.commit()
		c.meanwhile(w, order)
		w.commit()
		w.work = nil // the signer is silent
		w.wait(SignPatience)
		w.commit()
		expect(t, "the verdict after "+name, w.stored("pay").Verdict(), c.want)
	}
}

func TestALaterOneThatIsNeverPaidHidesNoEarlierOne(t *testing.T) {
	w, named := newWorld(t, true, 4, 1), unnamed("named", "a", 2)
	w.answer(w.order(unnamed("first", "a", 2)))
	named.Unnamed, named.RepeatWindow = false, 0
	w.order(named)
	for w.pending == nil {
		w.step(take(&w.work, 0)())
	}
	w.commit()
	w.work = nil // the signer is silent
	w.wait(SignPatience)
	expect(t, "what a repeat names", w.answer(w.order(unnamed("again", "a", 2))).Refusal.Repeats, "first")
	expect(t, "the later one's verdict", w.stored("named").Verdict(), storage.Never)
}
