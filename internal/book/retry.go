package book

import (
	"cmp"

	"github.com/dispatcher/dispatcher/storage"
)

// An operation has at most one retry, and so has a line, whose operations stand for one action. Another retry is live when an admission begins, becomes live
// during it, or has finished before it, in which case the store finds it.

func (d *Admissions) noteLiveRetry(a *Admission) {
	id := a.Order().RetryOf
	if id == "" {
		return
	}
	if op := d.book.byID[id]; op != nil {
		a.original = op.Share()
	}
	if op := d.book.retries[id]; op != nil {
		a.otherRetry = op.ID
	}
}

// vetsAgainForLine is for a retry of a replacement, which counts as one of the first of its line.
func (d *Admissions) vetsAgainForLine(a *Admission, vetted Vetted) bool {
	original := cmp.Or(a.original, vetted.Original)
	if a.retryNamed != "" || original == nil || original.Origin == "" {
		return false
	}
	a.retryNamed = original.ID
	a.requests[0].Order.RetryOf = original.Origin
	d.noteLiveRetry(a)
	a.original = original
	d.vet(a)
	return true
}

func (d *Admissions) noteNewRetry(op *Live) {
	if op.RetryOf == "" {
		return
	}
	for _, a := range d.byID {
		if a.Order().RetryOf == op.RetryOf {
			a.otherRetry = op.ID
		}
	}
}

func (a *Admission) checkRetry(vetted Vetted) *Refusal {
	id, original := a.Order().RetryOf, cmp.Or(a.original, vetted.Original)
	switch {
	case id == "":
		return nil
	case original == nil || isOurs(original):
		return Refusef(NotFound, "retry_of: no operation %q is known for this sender", id)
	case !original.State.Final():
		return Refusef(Conflict, "retry_of: operation %q is %s, not final, and may still run", id, original.State)
	case original.State == storage.Succeeded:
		return Refusef(Conflict, "retry_of: operation %q has succeeded", id)
	case original.PaidBy() != nil:
		return Refusef(Conflict, "retry_of: operation %q was paid by transaction %s, which took its nonce with its intent", id, original.PaidBy())
	case original.Superseded:
		return Refusef(Conflict, "retry_of: operation %q lost to one that it replaced or was replaced by, which has succeeded or may have", id)
	case original.Doubted:
		return Refusef(Conflict, "retry_of: operation %q may have been paid by a transaction that this store has forgotten", id)
	case original.State == storage.Displaced && original.Verdict() != storage.Never:
		return Refusef(Conflict, "retry_of: operation %q may have been paid by a transaction at another nonce, which this store did not sign", id)
	case original.Verdict() != storage.Never:
		return Refusef(Conflict, "retry_of: operation %q ran, and although its token logged no Transfer, it may have moved money", id)
	case original.Expired != nil && original.Expired.Replaces != storage.FieldDigest{}:
		return Refusef(Conflict, "retry_of: operation %q was a replacement, and has expired: name the first of those that it replaced", id)
	case vetted.Retry != nil && !predates(vetted.Retry, original):
		return alreadyRetried(id, vetted.Retry.ID)
	}
	return a.CheckOtherRetry()
}

// predates reports whether a retry is sure to be older than the operation that has the id it names, and so is another's.
// Format 1 let an id be used again after its retention. Only nonces can prove that order, since members' clocks differ.
func predates(retry, original *storage.Entry) bool {
	return retry.ID != "" && retry.HasSlot() && original.HasSlot() && retry.Nonce <= original.Nonce
}

// CheckOtherRetry refuses a retry of an operation that has got another since the admission began.
func (a *Admission) CheckOtherRetry() *Refusal {
	if a.otherRetry == "" {
		return nil
	}
	return alreadyRetried(a.Order().RetryOf, a.otherRetry)
}

// alreadyRetried takes no name for a retry of which only a short record is left.
func alreadyRetried(id, retry string) *Refusal {
	if retry == "" {
		return Refusef(Conflict, "retry_of: operation %q already has a retry", id)
	}
	return Refusef(Conflict, "retry_of: operation %q already has the retry %q", id, retry)
}
