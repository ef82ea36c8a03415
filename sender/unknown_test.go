package sender

import (
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

func (w *world) resume() {
	request := w.request()
	w.awaitAnswer(w.ask(request, SetPaused{Request: request}))
}

func (w *world) loseStore() {
	w.record = storage.Sender{}
	clear(w.live)
	clear(w.slotless)
	clear(w.finished)
	clear(w.nonces)
	w.restart()
}

func TestOneReadOfAnUnknownNonceOutlastsEveryLaggingOne(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.answer(w.submit("pay", 2))
	w.heal()
	w.loseStore()
	w.step(take(&w.work, 0)())
	w.commit()
	// From here on the provider is stuck before the payment, also across a restart.
	blocks := w.chain.blocks
	w.chain.blocks, w.chain.finalBelow = nil, 0
	w.restart()
	w.run(5 * time.Minute)
	expect(t, "the repeat's code", w.codeOf(w.submit("pay", 2)), book.Paused)
	expect(t, "the unknown nonces", [2]uint64{w.status.UnknownFrom, w.status.UnknownBelow}, [2]uint64{0, 1})

	w.chain.blocks = blocks
	w.resume()
	expect(t, "the next nonce", w.answer(w.submit("next", 4)).Entry.Nonce, 1)
	w.heal()
	w.restart()
	w.run(time.Minute)
	expect(t, "whether it is paused again", w.status.Paused, false)
}

func TestAWrongCountIsDismissedOnlyByAFinalBlock(t *testing.T) {
	for depth, code := range map[uint64]book.Code{1: "", 3: book.Paused} {
		w := newWorld(t, true, 4, depth)
		w.heal()
		w.chain.lies = []int64{40}
		expect(t, "the code while no block comes", w.codeOf(w.submit("pay", 2)), code)
		w.run(3 * time.Minute)
		expect(t, "the nonce", w.answer(w.submit("pay", 2)).Entry.Nonce, 0)
	}
}

func TestAPauseForUnknownNoncesLetsOnlySignedWorkGoOn(t *testing.T) {
	w := newWorld(t, true, 1, 1)
	w.answer(w.submit("signed", 2))
	w.answer(w.submit("reserved", 4))
	w.chain.accept(w.chain.sign(1, 8, 11))
	w.wait(time.Minute)
	w.settle()
	clear(w.chain.pool)
	w.chain.accept(w.chain.sign(1, 8, 11))
	w.chain.baseFee = 100 // which keeps the outsider pending, and has ours bumped
	w.run(3 * time.Minute)
	expect(t, "the signed one's state", w.stored("signed").State, storage.Succeeded)
	expect(t, "the other's attempts", len(w.stored("reserved").Attempts), 0)
	expect(t, "a known id's code", w.codeOf(w.submit("reserved", 4)), "")
	expect(t, "another intent's code", w.codeOf(w.submit("reserved", 6)), book.IntentMismatch)
	expect(t, "a new id's code", w.codeOf(w.submit("new", 6)), book.Paused)
}

func TestAResumeAcceptsNoNonceThatNoStatusHasNamed(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.chain.accept(w.chain.sign(0, 8, 20))
	w.mine()
	w.restart()
	request := w.request()
	expect(t, "the code of a resume before the first read", w.codeOf(w.ask(request, SetPaused{Request: request})), book.Conflict)
	expect(t, "whether the status shows the pause", w.status.Paused, true)
	w.resume()
	expect(t, "the nonce", w.answer(w.submit("pay", 2)).Entry.Nonce, 1)
}

func TestAWrongCountThatWasAcceptedHidesNoLaterOutsider(t *testing.T) {
	w := newWorld(t, true, 4, 3)
	w.heal()
	w.chain.lies = []int64{40}
	expect(t, "the code", w.codeOf(w.submit("pay", 2)), book.Paused)
	w.resume()
	w.wait(time.Second)
	w.answer(w.submit("pay", 2))
	w.heal()
	w.chain.accept(w.chain.sign(1, 8, 20))
	expect(t, "the code after an outsider's transaction", w.codeOf(w.submit("next", 4)), book.Paused)
}

func TestNothingIsCalledUnpaidWhileAnotherNodeMayBePayingIt(t *testing.T) {
	w := newWorld(t, true, 4, 1)
	w.order(unnamed("pay", "a", 2))
	for w.pending == nil {
		w.step(take(&w.work, 0)())
	}
	w.commit()
	w.work = nil // the signer is slow
	w.chain.accept(w.chain.sign(0, 2, 20))
	w.machine.account.ReadSoon()
	w.wait(2 * time.Second)
	w.settle()
	w.wait(SignPatience)
	w.settle()
	expect(t, "the verdict", w.stored("pay").Verdict(), storage.Open)
}

func TestConsensusShowsWhatALostStoreSentBeforeTheMirrorDoes(t *testing.T) {
	l := newLedgerWorld(t, true, 4)
	l.answer(l.submit("pay", 2))
	l.handle(Unknown)
	l.loseStore()
	expect(t, "the repeat's code", l.codeOf(l.submit("pay", 2)), book.Paused)
}
