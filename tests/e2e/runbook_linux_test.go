package e2e

import (
	"testing"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestTheRunbookAfterAFullDisk(t *testing.T) {
	t.Parallel()
	i := startIncident(t)
	i.pay("stuck")
	i.chain.AwaitPending(h.Sender, 1)
	free := fillDisk(t, i.d)
	i.chain.Mine(1)
	i.sees("storage")
	free()
	awaitResumed(t, i.d)
	i.pay("next")
	i.recovers("storage", "next", 2, 2)
}
