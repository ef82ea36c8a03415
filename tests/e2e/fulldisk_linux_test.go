package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/dispatcher/dispatcher/client"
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

func awaitWriteFailure(t *testing.T, d *h.Dispatcher) {
	t.Helper()
	awaitLog(t, d, "a write to the data folder has failed")
}

// awaitResumed waits until the same process serves again.
func awaitResumed(t *testing.T, d *h.Dispatcher) {
	t.Helper()
	awaitLog(t, d, "the service starts again")
	d.AwaitReady()
}

func awaitFinalEvent(t *testing.T, c *client.Client, id string) {
	t.Helper()
	readEvents(t, c, "audit", func(event client.Operation) bool { return event.ID == id && event.Final })
}

func TestAFullDiskThatIsFreedLosesNothing(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, h.Manual)
	to := h.NewAddress()
	d := h.Configure(t, h.On(chain)).With(poolOn + "\non_restart = \"clear\"").Start()
	sender := d.Sender()
	submit(t, sender, payment("finished", to, 1))
	finished := mineUntil(t, chain, sender, "finished", client.StateSucceeded)
	open := submit(t, sender, payment("open", to, 10))
	chain.AwaitPending(h.Sender, 2)
	h.Dial(t, d.URL()).Send(walletKey, 1, to, 1000) // beyond a gap, so only the store has it
	expectWords(t, d.With(callerTable("late", d.Secret("late", h.TokenOf("late")))).Reload(), reloaded)

	free := fillDisk(t, d)
	chain.Mine(1)
	awaitWriteFailure(t, d)
	awaitBlocked(t, sender, "storage")
	free()
	awaitResumed(t, d)

	expectEqual(t, "paused", status(t, sender).Paused, false)
	expectKept(t, finished, submit(t, sender, payment("finished", to, 1)))
	expectKept(t, open, await(t, sender, "open", client.StateSucceeded))
	submit(t, sender, payment("next", to, 100))
	mineUntil(t, chain, sender, "next", client.StateSucceeded)
	chain.Expect(h.Sender, 3, to, 111)
	gate := h.Dial(t, d.URL())
	gate.Send(walletKey, 0, to, 1000)
	expectEqual(t, "the wallet's pending nonce", pendingNonce(t, gate), 2)
	late := h.Must(client.Connect(d.NATS, "late", h.TokenOf("late")))(t)
	defer late.Close()
	awaitFinalEvent(t, late, "open")
}

func TestEventsResumeAfterAFullDiskBesideAnotherStore(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, h.Manual)
	to := h.NewAddress()
	d := configureOn(t, h.Redis(t), chain).Start()
	pooled(t, chain, d.Sender(), payment("pay", to, 1))
	free := fillDisk(t, d)
	chain.Mine(1)
	awaitWriteFailure(t, d)
	free()
	awaitResumed(t, d)
	awaitFinalEvent(t, d.Connect(), "pay")
	expectEqual(t, "paused", status(t, d.Sender()).Paused, false)
	chain.Expect(h.Sender, 1, to, 1)
}

func TestAMemberRejoinsAfterAFullDisk(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, fastBlocks)
	to := h.NewAddress()
	c := h.ConfigureCluster(t, nil, false, h.On(chain)).Start()
	owner, other := ownerOf(t, c, c.Members[0].Sender())
	free := fillDisk(t, owner)
	during := submit(t, other.Sender(), payment("during", to, 1))
	awaitWriteFailure(t, owner)
	free()
	awaitResumed(t, owner)
	c.AwaitSettled()

	// Without this member, no commit has a majority unless the one that was full stores it.
	other.Kill()
	sender := owner.Sender()
	submit(t, sender, payment("after", to, 10))
	expectKept(t, during, await(t, sender, "during", client.StateSucceeded))
	await(t, sender, "after", client.StateSucceeded)
	awaitFinalEvent(t, owner.Connect(), "after")
	chain.Expect(h.Sender, 2, to, 11)
}

func TestAServiceThatCannotResumeExits(t *testing.T) {
	t.Parallel()
	i := startIncident(t)
	i.pay("stuck")
	i.chain.AwaitPending(h.Sender, 1)
	free := fillDisk(t, i.d)
	i.chain.Mine(1)
	awaitWriteFailure(t, i.d)
	h.Check(t, os.WriteFile(filepath.Join(i.d.Folder, "data", "member"), []byte("another"), 0o600))
	free()
	expectExit(t, i.d.Process, 1, "the service starts again", `belongs to member "another"`)
}

func TestAStopDoesNotWaitForAFullDisk(t *testing.T) {
	t.Parallel()
	i := startIncident(t)
	i.pay("finished")
	i.recovers("storage", "finished", 1, 1)
	fillDisk(t, i.d)
	h.Check(t, i.d.Signal(syscall.SIGTERM))
	expectExit(t, i.d.Process, 1, "writing the index")
	i.d.Start()
	i.pay("finished")
	i.pay("next")
	i.recovers("storage", "next", 2, 2)
}
