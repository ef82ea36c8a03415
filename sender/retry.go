package sender

import (
	"cmp"
	"strings"

	"github.com/dispatcher/dispatcher/storage"
)

// An operation has at most one retry. A rival is live when an admission begins, becomes live
// during it, or has finished before it, in which case the store finds it.

func (m *Machine) noteLiveRetry(a *admission) {
	id := a.requests[0].Order.RetryOf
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
		if a.requests[0].Order.RetryOf == s.RetryOf {
			a.rival = s.ID
		}
	}
}

func (a *admission) checkRetry(vetted Vetted) *Refusal {
	id, original := a.requests[0].Order.RetryOf, cmp.Or(a.original, vetted.Original)
	switch {
	case id == "":
		return nil
	case original == nil || strings.HasPrefix(id, fillerPrefix):
		return refusalf(NotFound, "retry_of: no operation %q is known for this sender", id)
	case !original.State.Final():
		return refusalf(Conflict, "retry_of: operation %q is %s, not final, and may still run", id, original.State)
	case original.State == storage.Succeeded:
		return refusalf(Conflict, "retry_of: operation %q has succeeded", id)
	// An older retry was of an operation that had the same id, and has been forgotten.
	case vetted.Retry != nil && vetted.Retry.Nonce > original.Nonce:
		a.rival = vetted.Retry.ID
	}
	return a.checkRival()
}

func (a *admission) checkRival() *Refusal {
	if a.rival == "" {
		return nil
	}
	return refusalf(Conflict, "retry_of: operation %q already has the retry %q", a.requests[0].Order.RetryOf, a.rival)
}
