package book

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// An order is tied to the operations that its After and Replaces name. They must exist when it comes, which rules out
// cycles. They are in the same book, so what becomes of a predecessor reaches those that wait for it in the same commit.

// isOurs reports whether the operation is the dispatcher's own, to which no caller can tie one.
func isOurs(entry *storage.Entry) bool {
	return entry.Link != nil || entry.Message != nil || strings.HasPrefix(entry.ID, FillerPrefix) || (entry.Expired != nil && strings.HasPrefix(entry.ID, storage.OwnPrefix))
}

// noteTied runs when an admission begins, and again with what the store has. One that finishes in between is caught the first time.
func (d *Admissions) noteTied(a *Admission, finished []*storage.Entry) {
	for _, id := range a.Order().Ties() {
		if a.tied == nil {
			a.tied = map[string]*Live{}
		}
		if op := d.book.byID[id]; op != nil {
			a.tied[id] = op
		} else if i := slices.IndexFunc(finished, func(e *storage.Entry) bool { return e.ID == id }); i >= 0 {
			a.tied[id] = NewLive(finished[i])
		}
	}
}

// Replaced is the operation that the order replaces, or nil.
func (a *Admission) Replaced() *Live { return a.tied[a.Order().Replaces] }

// CheckTies refuses an order whose predecessors, or the operation that it replaces, will not do.
func (a *Admission) CheckTies() *Refusal {
	order, field := a.Order(), "after"
	if order.Replaces != "" {
		field = "replaces"
	}
	for _, id := range order.Ties() {
		if op := a.tied[id]; op == nil || (order.Link == nil && isOurs(op.Entry)) {
			return Refusef(NotFound, "%s: no operation %q is known for this sender or group; it must be submitted first, and to the same one", field, id)
		}
	}
	if order.Replaces != "" {
		return checkReplaceable(a.Replaced())
	}
	_, refusal := a.Home()
	return refusal
}

// Home is the member of a group that has the order's predecessors, or zero while none has.
func (a *Admission) Home() (home common.Address, _ *Refusal) {
	var first string
	for _, id := range a.Order().After {
		switch other := homeOf(a.tied[id].Entry); {
		case other == common.Address{}:
		case first == "":
			home = other
			first = id
		case other != home:
			return home, Refusef(Conflict, "after: %q is on %s and %q on %s, but an operation follows its predecessors to one sender", first, home, id, other)
		}
	}
	return home, nil
}

func homeOf(entry *storage.Entry) common.Address {
	if entry.Assignment != nil && entry.HasNonce() {
		return entry.Assignment.Sender
	}
	return entry.Home
}

// tie copies into a new operation what is known of its predecessors, and marks the one that it replaces.
func (b *Book) tie(op *Live, a *Admission) {
	if replaced := a.Replaced(); replaced != nil {
		b.replace(replaced, op)
	}
	if len(op.After) == 0 {
		return
	}
	b.update(op, func() {
		op.Awaited = op.After
		op.Home, _ = a.Home()
	})
	for _, id := range op.After {
		b.hear(op, a.tied[id].Entry)
	}
}

func (b *Book) tellDependents(op *Live) {
	dependents := b.waiting.dependents[op.ID]
	if len(dependents) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(dependents)) {
		b.hear(dependents[id], op.Entry)
	}
}

// hear takes a predecessor's state. Only a success counts as one: an outcome in doubt cancels the operation, as a failure does.
func (b *Book) hear(op *Live, predecessor *storage.Entry) {
	home := homeOf(predecessor)
	switch succeeded := predecessor.Verdict() == storage.Paid || (op.AfterIncluded && seemsToSucceed(predecessor)); {
	case op.Cancellation != nil:
	case succeeded && op.Home != common.Address{} && op.Home != home:
		b.Cancel(op, storage.Cancellation{Reason: storage.CancelDependency, Detail: fmt.Sprintf("its predecessors went to two senders, %s and %s", op.Home, home)})
	case succeeded:
		b.update(op, func() {
			op.Awaited = slices.DeleteFunc(slices.Clone(op.Awaited), func(id string) bool { return id == predecessor.ID })
			op.Home = home
			op.Revision++
		})
	case predecessor.State.Final():
		b.Cancel(op, storage.Cancellation{Reason: storage.CancelDependency, Detail: fmt.Sprintf("operation %q is %s", predecessor.ID, predecessor.State)})
	}
}

// seemsToSucceed reports whether the operation will have succeeded if its block becomes final.
func seemsToSucceed(e *storage.Entry) bool {
	return e.State == storage.Included && e.Attempt(e.Receipt.Hash).Kind != storage.Cancel && e.Intent.OutcomeOf(e.Receipt) == storage.Succeeded
}
