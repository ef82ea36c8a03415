package e2e

import (
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// fillDisk makes the process's writes to files fail until free is called. It lowers only the soft limit, which can be raised again.
func fillDisk(t *testing.T, d *h.Dispatcher) (free func()) {
	t.Helper()
	var limit unix.Rlimit
	h.Check(t, unix.Prlimit(d.PID(), unix.RLIMIT_FSIZE, nil, &limit))
	h.Check(t, unix.Prlimit(d.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Max: limit.Max}, nil))
	return func() { h.Check(t, unix.Prlimit(d.PID(), unix.RLIMIT_FSIZE, &limit, nil)) }
}

func TestTheRunbookAfterAFullDisk(t *testing.T) {
	t.Parallel()
	i := startIncident(t)
	i.pay("stuck")
	i.chain.AwaitPending(h.Sender, 1)
	free := fillDisk(t, i.d)
	i.chain.Mine(1)
	i.sees("storage")
	free()
	i.d.Stop(syscall.SIGTERM)
	i.d.Start()
	i.pay("next")
	i.recovers("storage", "next", 2, 2)
}
