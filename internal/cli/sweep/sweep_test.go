package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/dispatcher/dispatcher/client"
)

// queue is a sender, for races that a real one gives only by chance. It signs a no-op for any cancel but that of its highest nonce, unsigned.
type queue struct {
	mu         sync.Mutex
	operations map[string]*client.Operation
	next       uint64
	cancelled  []string
	// before runs ahead of each cancel, and may fail it.
	before func(id string) error
}

func newQueue() *queue {
	return &queue{operations: map[string]*client.Operation{}, before: func(string) error { return nil }}
}

func (q *queue) wait(id string, after ...string) {
	q.operations[id] = &client.Operation{ID: id, State: client.StateWaiting, Verdict: client.VerdictOpen, WaitingFor: after}
}

func (q *queue) release(id string) {
	q.operations[id].State, q.operations[id].Nonce = client.StateReserved, new(q.next)
	q.next++
}

func (q *queue) reserve(prefix string, count int) {
	for i := range count {
		q.wait(fmt.Sprint(prefix, i))
		q.release(fmt.Sprint(prefix, i))
	}
}

func (q *queue) sign(id string) {
	q.operations[id].State, q.operations[id].Attempts = client.StateSent, []client.Attempt{{Kind: "original"}}
}

func (q *queue) Get(_ context.Context, r client.GetRequest) (client.Operation, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return *q.operations[r.ID], nil
}

func (q *queue) List(_ context.Context, r client.ListRequest) (page client.Page, _ error) {
	for _, o := range q.operations {
		if o.State == r.State {
			page.Operations = append(page.Operations, *o)
		}
	}
	return page, nil
}

func (q *queue) Cancel(_ context.Context, r client.CancelRequest) (client.Operation, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.before(r.ID); err != nil {
		return client.Operation{}, err
	}
	o := q.operations[r.ID]
	switch q.cancelled = append(q.cancelled, r.ID); {
	case o.Final:
		return client.Operation{}, client.Conflict
	case o.Nonce != nil && (*o.Nonce+1 < q.next || len(o.Attempts) > 0):
		o.State, o.Cancelling, o.Attempts = client.StateSent, "requested", append(slices.Clip(o.Attempts), client.Attempt{Kind: "cancel"})
		return *o, nil
	case o.Nonce != nil:
		q.next--
	}
	o.State, o.Final, o.Verdict, o.Nonce = client.StateCancelled, true, client.VerdictNever, nil
	return *o, nil
}

func (q *queue) plan(t *testing.T, batch string, forecast Count) *Plan {
	t.Helper()
	source := &Source{Sender: q}
	plan, err := Read(t.Context(), []*Source{source}, batch)
	if err != nil || plan.Forecast()[source] != forecast {
		t.Fatalf("the forecast is %+v and %v, want %+v", plan.Forecast()[source], err, forecast)
	}
	return plan
}

func expectRun(t *testing.T, plan *Plan, want Count) {
	t.Helper()
	if err := plan.Run(t.Context(), func() {}); err != nil || plan.Outcome() != want {
		t.Fatalf("the outcome is %+v and %v, want %+v", plan.Outcome(), err, want)
	}
}

func TestOnlySignedRowsCostANoOpThroughAnInterruption(t *testing.T) {
	q := newQueue()
	q.reserve("may/", 10_000)
	q.sign("may/0")
	q.sign("may/1")
	q.before = func(id string) error {
		if id == "may/5000" {
			return client.Unavailable
		}
		return nil
	}
	plan := q.plan(t, "may", Count{Free: 9998, NoOp: 2})
	if err := plan.Run(t.Context(), func() {}); !errors.Is(err, client.Unavailable) || plan.Outcome() != (Count{Free: 4999, Left: 5001}) {
		t.Fatal(err, plan.Outcome())
	}
	q.before = func(string) error { return nil }
	expectRun(t, q.plan(t, "may", Count{Free: 4999, NoOp: 2}), Count{Free: 4999, NoOp: 2})
	if again := q.plan(t, "may", Count{NoOp: 2}); again.ToCancel() != 0 {
		t.Error("a repeat would cancel", again.ToCancel())
	}
}

func TestRowsThatMoveAfterThePlanIsMade(t *testing.T) {
	q := newQueue()
	q.reserve("a", 100)
	for i := range 100 {
		q.wait(fmt.Sprint("w", i))
	}
	plan := q.plan(t, "", Count{Free: 200})
	for i := range 50 {
		q.release(fmt.Sprint("w", i))
	}
	for i := range 10 {
		q.sign(fmt.Sprint("a", i))
	}
	paid := q.operations["a0"]
	paid.State, paid.Final, paid.Verdict = client.StateSucceeded, true, client.VerdictPaid
	expectRun(t, plan, Count{Free: 190, NoOp: 9, TooLate: 1})
}

func TestABatchTakesOnlyItsOwnAndDependentsFirst(t *testing.T) {
	q := newQueue()
	q.reserve("may/low", 2)
	q.reserve("mayor/", 1)
	q.reserve("may/high", 2)
	q.wait("may/c", "may/b")
	q.wait("may/b", "may/a", "may/high0")
	q.wait("may/a", "may/low0")
	q.wait("other", "may/c")
	q.wait("further", "other")
	q.wait("apart", "mayor/0")
	plan := q.plan(t, "may", Count{Free: 5, NoOp: 2})
	if plan.Dependents() != 2 {
		t.Error("dependents:", plan.Dependents())
	}
	expectRun(t, plan, Count{Free: 5, NoOp: 2})
	if got := fmt.Sprint(q.cancelled[:5]); got != "[may/c may/b may/a may/high1 may/high0]" || len(q.cancelled) != 7 {
		t.Error(q.cancelled)
	}
}

func TestTopUpsAndFillersAreLeft(t *testing.T) {
	q := newQueue()
	q.reserve("a", 1)
	q.reserve("dispatcher/top-up/0x01/", 1)
	q.reserve("dispatcher/fill-", 1)
	q.plan(t, "dispatcher", Count{})
	expectRun(t, q.plan(t, "", Count{NoOp: 1}), Count{NoOp: 1})
}

func TestABatchCancelsTheLastReplacementOfARow(t *testing.T) {
	q := newQueue()
	for _, line := range [][]string{{"may/7", "fix-7", "refix-7"}, {"june/7", "other"}} {
		q.wait(line[0])
		for i, id := range line[1:] {
			q.wait(id)
			q.operations[id].Replaces, q.operations[line[i]].ReplacedBy = line[i], id
		}
	}
	plan := q.plan(t, "may", Count{Free: 1, Replaced: 2})
	expectRun(t, plan, Count{Free: 1, Replaced: 2})
	if got := fmt.Sprint(q.cancelled); got != "[refix-7]" {
		t.Error(got)
	}
	row := q.operations["may/7"]
	row.State, row.Final, row.Verdict, row.Superseded = client.StateCancelled, true, client.VerdictNever, true
	if err := plan.Settle(t.Context(), "", 0); err != nil || plan.Outcome().TooLate != 1 {
		t.Error(err, plan.Outcome())
	}
}
