package book

import (
	"cmp"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// slotless is a host that gives no operation a nonce.
type slotless struct {
	turn       Turn
	book       *Book
	admissions *Admissions
}

func (*slotless) AtNonce(Order) (*storage.Entry, bool)      { return nil, false }
func (*slotless) CheckNonce(Order, *storage.Entry) *Refusal { return nil }
func (*slotless) CheckPause() *Refusal                      { return nil }
func (*slotless) Answered(*Live, Order)                     {}

func newSlotless() *slotless {
	h := &slotless{}
	h.turn.Begin(time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC))
	h.book = New(&h.turn, Config{}, storage.Live{})
	h.admissions = NewAdmissions(h.book, h)
	return h
}

// submit offers a payment under a budget of 100, with gas for free.
func (h *slotless) submit(id string, value int64) Reply {
	h.admissions.Submit(Submit{Order: Order{
		ID: id, Intent: storage.Intent{To: &common.Address{1}, Value: big.NewInt(value)}, Deadline: h.turn.Now().Add(time.Minute),
		Budgets: []Budget{{Limit: big.NewInt(100), Per: time.Hour}},
	}})
	for _, vet := range h.admissions.PlanVets() {
		a, _ := h.admissions.Vetted(Vetted{Ticket: vet.Ticket, ID: id, Gas: TransferGas})
		if op := h.admissions.Draft(a, storage.Slot{State: storage.Waiting, CreatedAt: h.turn.Stamp()}, func(*storage.Entry) *big.Int { return new(big.Int) }); op != nil {
			h.book.Add(op)
			h.admissions.Admit(a, op)
		}
	}
	replies, _ := h.turn.End()
	return replies[0]
}

func TestOperationsWithoutNoncesKeepTheirIDsAndBudgets(t *testing.T) {
	h := newSlotless()
	for _, c := range []struct {
		id    string
		value int64
		want  Code
	}{{"a", 60, ""}, {"a", 60, ""}, {"a", 61, IntentMismatch}, {"b", 41, PolicyDenied}, {"b", 40, ""}} {
		if refusal := cmp.Or(h.submit(c.id, c.value).Refusal, &Refusal{}); refusal.Code != c.want || strings.Contains(refusal.Message, "nonce") {
			t.Fatalf("%+v got %+v", c, refusal)
		}
	}
	if needed := h.book.Balances().Needed(new(big.Int)); needed.Sign() != 0 {
		t.Fatalf("operations that wait keep %s from those that could run", needed)
	}
}

func TestOperationsWithoutNoncesExpireAndLeaveOncePublished(t *testing.T) {
	h := newSlotless()
	shown := h.submit("a", 60).Entry
	h.submit("b", 40)
	h.turn.Begin(h.turn.Now().Add(time.Minute))
	for op := h.book.Overdue(); op != nil; op = h.book.Overdue() {
		h.book.Cancel(op, op.Lateness())
	}
	h.book.EndCancelled()
	if shown.Cancellation != nil || shown.Slotless.State == storage.Cancelled {
		t.Fatal("an entry changed after it was handed out")
	}
	publish := h.book.PlanPublish()[0]
	events := publish.Events
	if stored := events[0].Operation; stored.HasSlot() || stored.AsEntry().State != storage.Cancelled || !stored.AsEntry().CreatedAt.Equal(shown.CreatedAt) {
		t.Fatalf("it would be stored as %+v", stored)
	}
	if h.book.Published(Published{Publish: publish, Fault: "away"}); len(events) != 2 || h.book.Len() != 2 {
		t.Fatalf("%d events, and %d operations stay unpublished", len(events), h.book.Len())
	}
	var change storage.Change
	h.book.Published(Published{Publish: publish})
	if h.book.TakeChanges(&change); len(change.FinishSlotless) != 2 || len(change.PutSlotless)+h.book.Len() != 0 {
		t.Fatalf("the change is %+v, and %d stay", change, h.book.Len())
	}
	if refusal := h.submit("c", 100).Refusal; refusal != nil {
		t.Fatalf("what was never paid still counts: %v", refusal)
	}
}

// finished is a cancelled operation from the store. A negative nonce makes it slotless.
func finished(id string, nonce int) *storage.Entry {
	operation := storage.Operation{ID: id, Intent: storage.Intent{To: &common.Address{1}, Value: big.NewInt(1)}}
	if nonce < 0 {
		operation.Slotless = &storage.Slotless{State: storage.Cancelled}
		return operation.AsEntry()
	}
	return &storage.Entry{Operation: operation, Slot: storage.Slot{Nonce: uint64(nonce), State: storage.Cancelled}}
}

// refusalOf has the store answer an order's Vet with what it has found.
func refusalOf(order Order, found Vetted) *Refusal {
	h := newSlotless()
	order.Intent = storage.Intent{To: &common.Address{1}, Value: big.NewInt(2)}
	h.admissions.Submit(Submit{Order: order})
	found.Ticket = h.admissions.PlanVets()[0].Ticket
	found.ID = order.ID
	h.admissions.Vetted(found)
	if replies, _ := h.turn.End(); len(replies) > 0 {
		return replies[0].Refusal
	}
	return nil
}

func TestAFinishedRetryCountsUnlessItsNonceShowsThatItCameFirst(t *testing.T) {
	for _, c := range []struct {
		original, retry int
		refused         bool
	}{{3, 4, true}, {3, 2, false}, {3, -1, true}, {-1, -1, true}, {-1, 0, true}} {
		refusal := refusalOf(Order{ID: "second", RetryOf: "pay"}, Vetted{Original: finished("pay", c.original), Retry: finished("first", c.retry)})
		if (refusal != nil) != c.refused || (c.refused && !strings.Contains(refusal.Message, `already has the retry "first"`)) {
			t.Errorf("%+v got %v", c, refusal)
		}
	}
}

func TestAMismatchNamesOnlyANonceThatThereIs(t *testing.T) {
	for nonce, want := range map[int]string{0: `value: differs from operation "pay", which has nonce 0`, -1: `value: differs from operation "pay"`} {
		if refusal := refusalOf(Order{ID: "pay"}, Vetted{Finished: finished("pay", nonce)}); refusal == nil || refusal.Message != want {
			t.Errorf("nonce %d got %v", nonce, refusal)
		}
	}
}
