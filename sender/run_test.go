package sender

import (
	"fmt"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// idle lets time pass while consensus and the mirror stand still.
func (l *modelLedger) idle(d time.Duration) {
	for range d / time.Second {
		l.wait(time.Second)
		l.settle()
	}
}

func TestH12ARewrapThatGetsWrongNonceIsNoFailure(t *testing.T) {
	l := newLedgerWorld(t, true, 4)
	l.on(Terms{SharedKey: true}) // or the start would ask a consensus node first
	l.answer(l.submit("pay", 2))
	l.handle(Unknown)
	clear(l.receipts)
	l.restart()
	l.settle()
	l.handle(Unknown)
	expect(t, "envelopes that failed", l.fees, 1)
	l.idle(10 * time.Second)
	expect(t, "the state before the mirror shows it", l.stored("pay").State, storage.Sent)
	expect(t, "the reason", l.status.Blocked, "")
	l.run(time.Minute)
	expect(t, "the state", l.stored("pay").State, storage.Succeeded)
	expect(t, "envelopes that failed in all", l.fees, 1)
}

func TestEnvelopesThatKeepFailingCostLittle(t *testing.T) {
	l := newLedgerWorld(t, true, 128)
	for i := range 50 {
		l.answer(l.submit(fmt.Sprint(i), 2))
	}
	for range time.Hour / time.Second {
		l.handle(Rejected)
		for len(l.queue) > 0 {
			l.handle(Unknown)
		}
		l.wait(time.Second)
		l.settle()
	}
	// One whole run, and then one envelope for each back-off.
	const longestPause = 30 * time.Second
	if most := 50 + 10 + int(time.Hour/longestPause); l.fees > most {
		t.Fatalf("%d envelopes failed in an hour, want at most %d", l.fees, most)
	}
	expect(t, "the reason", l.status.Blocked, BlockedByProvider)
	l.heal()
	expect(t, "the chain's nonce", l.chain.nonce(), 50)
}

func TestEnvelopesThatFailNowAndThenCostLittle(t *testing.T) {
	const payments = 100
	l := newLedgerWorld(t, true, 128)
	for i := range payments {
		l.answer(l.submit(fmt.Sprint(i), 2))
	}
	for turns := 0; l.chain.nonce() < payments; l.idle(time.Second) {
		for len(l.queue) > 0 {
			failure := Unknown
			if l.queue[0].tx.nonce == l.chain.nonce() {
				if turns++; turns%5 == 0 {
					failure = PoolFull
				}
			}
			l.handle(failure)
		}
	}
	if l.fees > 3*payments {
		t.Fatalf("%d envelopes failed for %d payments", l.fees, payments)
	}
}

func TestALaggingNodesCountJamsNothing(t *testing.T) {
	for _, mirrored := range []bool{true, false} {
		l := newLedgerWorld(t, true, 4)
		l.answer(l.submit("first", 2))
		l.handle(Unknown)
		if l.idle(time.Second); mirrored {
			l.run(time.Minute)
		}
		l.answer(l.submit("second", 4))
		l.handle(PoolFull)
		l.nodeLag = 1
		l.idle(2 * time.Second)
		l.nodeLag = 0
		l.run(2 * time.Minute)
		expect(t, "the state", l.stored("second").State, storage.Succeeded)
	}
}

func TestAWalletsTransactionIsNotDroppedWhileAnEnvelopeMayRun(t *testing.T) {
	l := newLedgerWorld(t, false, 4)
	l.answer(l.relay(0, 20))
	l.idle(5 * time.Minute)
	expect(t, "drops", len(l.record.Dropped), 0)
	l.heal()
	expect(t, "the chain's nonce", l.chain.nonce(), 1)
}

func TestAnEmptyPayerIsForgottenWithTheWalletsLastEntry(t *testing.T) {
	l := newLedgerWorld(t, false, 4)
	l.refusal = PoolFull
	l.relay(0, 20)
	l.idle(2 * time.Second)
	l.refusal = PayerFunds
	l.idle(2 * time.Second)
	expect(t, "the refusal", l.answer(l.relay(1, 20)).Refusal.Code, book.Unavailable)
	l.wait(2 * l.config.MaxAge)
	l.refusal = Unknown
	expect(t, "the refusal after a top-up", l.answer(l.relay(0, 21)).Refusal, nil)
}

func TestANodeThatStaysBusyIsLeft(t *testing.T) {
	l := newLedgerWorld(t, true, 4)
	l.refusal = PoolFull
	l.answer(l.submit("pay", 2))
	l.idle(3*time.Second - time.Second)
	expect(t, "choices of a node at first", l.unpinned, 1)
	l.idle(2 * time.Second)
	expect(t, "choices of a node", l.unpinned, 2)
}

func TestARepricingNeedsNoMarginOverTheLastOffer(t *testing.T) {
	l := newLedgerWorld(t, true, 4)
	l.chain.baseFee = 475
	l.step(l.head())
	l.answer(l.submit("pay", 2))
	l.chain.baseFee = 990
	l.run(time.Minute)
	expect(t, "the state", l.stored("pay").State, storage.Succeeded)
}
