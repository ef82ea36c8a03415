package sender

import (
	"cmp"
	"strings"

	"github.com/dispatcher/dispatcher/storage"
)

// An operation has at most one retry. A rival is live when an admission begins, becomes live
// during it, or has finished before it, in which case the store finds it.

func (m *Machine) noteLiveRetry(a *admission) {
	id := a.order().RetryOf
	if id == "" {
		return
	}
	if s := m.byID[id]; s != nil {
		a.original = s.share()
	}
	if s := m.retries[id]; s != nil {
		a.rival = s.ID
	}
}

func (m *Machine) noteNewRetry(s *slot) {
	if s.RetryOf == "" {
		return
	}
	for _, a := range m.admissions {
		if a.order().RetryOf == s.RetryOf {
			a.rival = s.ID
		}
	}
}

func (a *admission) checkRetry(vetted Vetted) *Refusal {
	id, original := a.order().RetryOf, cmp.Or(a.original, vetted.Original)
	switch {
	case id == "":
		return nil
	case original == nil || strings.HasPrefix(id, fillerPrefix):
		return refusalf(NotFound, "retry_of: no operation %q is known for this sender", id)
	case !original.State.Final():
		return refusalf(Conflict, "retry_of: operation %q is %s, not final, and may still run", id, original.State)
	case original.State == storage.Succeeded:
		return refusalf(Conflict, "retry_of: operation %q has succeeded", id)
	case original.PaidBy() != nil:
		return refusalf(Conflict, "retry_of: operation %q was paid by transaction %s, which took its nonce with its intent", id, original.PaidBy())
	case original.State == storage.Displaced && original.Verdict() != storage.Never:
		return refusalf(Conflict, "retry_of: operation %q may have been paid by a transaction at another nonce, which this store did not sign", id)
	case original.Verdict() != storage.Never:
		return refusalf(Conflict, "retry_of: operation %q ran, and although its token logged no Transfer, it may have moved money", id)
	// Format 1 let an id be used again after its retention, so an older retry can be another operation's.
	case vetted.Retry != nil && (vetted.Retry.ID == "" || vetted.Retry.Nonce > original.Nonce):
		return alreadyRetried(id, vetted.Retry.ID)
	}
	return a.checkRival()
}

func (a *admission) checkRival() *Refusal {
	if a.rival == "" {
		return nil
	}
	return alreadyRetried(a.order().RetryOf, a.rival)
}

// alreadyRetried takes no name for a retry of which only a short record is left.
func alreadyRetried(id, retry string) *Refusal {
	if retry == "" {
		return refusalf(Conflict, "retry_of: operation %q already has a retry", id)
	}
	return refusalf(Conflict, "retry_of: operation %q already has the retry %q", id, retry)
}
