package e2e

import (
	"context"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// breakDisk makes every later write of the process to a file fail.
func breakDisk(t *testing.T, d *h.Dispatcher) {
	t.Helper()
	h.Check(t, unix.Prlimit(d.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{}, nil))
}

func TestE1KilledBetweenChoosingANonceAndStoringIt(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	d := h.Start(t, h.On(chain))
	sender := d.Sender()

	breakDisk(t, d)
	ctx, giveUp := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		_, err := sender.Submit(ctx, payment("lost", to, 1))
		result <- err
	}()
	// The only commit that can be stuck is the reservation's.
	expectEqual(t, "the next nonce shown", awaitBlocked(t, sender, "storage").NextNonce, 0)
	giveUp()
	expectError(t, <-result)
	d.Crash()

	_, err := sender.Get(patient(t), client.GetRequest{ID: "lost"})
	expectCode(t, err, client.NotFound, "lost")
	expectEqual(t, "the nonce", *submit(t, sender, payment("next", to, 10)).Nonce, 0)
	await(t, sender, "next", client.StateSucceeded)
	chain.Expect(h.Sender, 1, to, 10)
}

func TestWalletsGoOnUnrecordedWithoutStorage(t *testing.T) {
	t.Parallel()
	chain, to, key := h.Geth(t, h.Manual), h.NewAddress(), devnet.Key(0)
	d := h.Configure(t, h.On(chain)).With("[pool]\nenabled = true\nfallback_after = \"1s\"").Start()
	wallet := h.Dial(t, d.URL())

	breakDisk(t, d)
	_, err := wallet.PendingNonceAt(t.Context(), h.Address(key))
	expectError(t, err, "the pending nonce is not known")
	wallet.Send(key, 0, to, 5)
	expectEqual(t, "fallbacks", d.Metric(`dispatcher_pool_fallbacks_total{chain="1337"}`), 1)
	awaitLog(t, d, "relayed unrecorded")
	chain.Mine(1)
	wallet.Expect(h.Address(key), 1, to, 5)
}
