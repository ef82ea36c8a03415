package e2e

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// expectKept checks that an operation still has the nonce and the attempts that it was once seen with.
func expectKept(t *testing.T, before, after client.Operation) {
	t.Helper()
	expectEqual(t, before.ID+"'s nonce", *after.Nonce, *before.Nonce)
	if len(after.Attempts) < len(before.Attempts) {
		t.Fatalf("%s had %d attempts and has %d", before.ID, len(before.Attempts), len(after.Attempts))
	}
	for i, attempt := range before.Attempts {
		expectEqual(t, before.ID+"'s attempt", after.Attempts[i].Hash, attempt.Hash)
	}
}

func TestKilledAfterTheReservation(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Start(t, h.On(chain, "max_in_flight = 1"))
	sender := d.Sender()
	submit(t, sender, payment("in-flight", to, 1))
	submit(t, sender, payment("reserved", to, 10))
	chain.AwaitPending(h.Sender, 1)
	before := await(t, sender, "reserved", client.StateReserved)
	expectEqual(t, "attempts before the kill", len(before.Attempts), 0)

	d.Kill()
	chain.Mine(1)
	d.Start()
	chain.AwaitPending(h.Sender, 2) // with no request made
	chain.Mine(1)

	expectKept(t, before, await(t, sender, "reserved", client.StateSucceeded))
	expectKept(t, before, submit(t, sender, payment("reserved", to, 10)))
	chain.Expect(h.Sender, 2, to, 11)
}

func TestKilledAroundTheBroadcast(t *testing.T) {
	t.Parallel()
	for name, point := range map[string]struct{ reachedNode, minedWhileDown bool }{
		"after signing":       {},
		"after the broadcast": {reachedNode: true},
		"after the broadcast, and mined in the meantime": {reachedNode: true, minedWhileDown: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			chain, to := h.Geth(t, h.Manual), h.NewAddress()
			proxy := h.NewProxy(t, chain)
			d := h.Configure(t, h.On(chain).Through(proxy)).WithKMS(randomKMS(t)).Start()
			sender := d.Sender()
			held := proxy.Hold("eth_sendRawTransaction", point.reachedNode)
			submit(t, sender, payment("pay", to, 42))
			h.Eventually(t, "the broadcast is held", held)
			before := get(t, sender, "pay")
			expectEqual(t, "stored attempts when the broadcast left", len(before.Attempts), 1)

			d.Kill()
			proxy.Release()
			_, _, err := chain.TransactionByHash(t.Context(), before.Attempts[0].Hash)
			expectEqual(t, "whether the node has it", err == nil, point.reachedNode)
			if point.minedWhileDown {
				chain.Mine(3)
			} else {
				// A lower base fee would change the hash if it were signed again.
				chain.Geth.Evict()
				chain.Mine(3)
			}
			d.Start()
			chain.AwaitPending(h.Sender, 1)
			chain.Mine(1)

			after := await(t, sender, "pay", client.StateSucceeded)
			expectKept(t, before, after)
			expectEqual(t, "the mined hash", after.Receipt.Hash, before.Attempts[0].Hash)
			expectKept(t, before, submit(t, sender, payment("pay", to, 42)))
			chain.Expect(h.Sender, 1, to, 42)
		})
	}
}

func TestKilledAtRandomUnderLoad(t *testing.T) {
	t.Parallel()
	const workers, payments, kills = 8, 400, 8
	chain := h.Geth(t, fastBlocks)
	// With signatures that never repeat, a broadcast of one that was not stored would be mined as a stranger's.
	d := h.Configure(t, h.On(chain, "max_in_flight = 32", `poll_interval = "50ms"`)).WithKMS(randomKMS(t)).Start()
	sender := d.Sender()
	recipients := make([]common.Address, payments)
	for i := range recipients {
		recipients[i] = h.NewAddress()
	}

	var mu sync.Mutex
	var seen []client.Operation
	var replies atomic.Int64
	var group errgroup.Group
	for worker := range workers {
		// Two workers submit each payment, and some replies wait for a later state.
		group.Go(func() error {
			for i := worker / 2; i < payments; i += workers / 2 {
				request := payment(fmt.Sprint("pay-", i), recipients[i], int64(i+1))
				request.Wait = []client.Wait{"", "", "", client.WaitSent, "", "", client.WaitFinal}[(i+worker)%7]
				operation, err := sender.Submit(patient(t), request)
				if err != nil {
					return err
				}
				mu.Lock()
				seen = append(seen, operation)
				mu.Unlock()
				replies.Add(1)
			}
			return nil
		})
	}
	random := rand.New(rand.NewPCG(1, 2))
	const stretch = 2 * payments / (kills + 1)
	for kill := range kills {
		at := int64(kill*stretch + 1 + random.IntN(stretch))
		h.Eventually(t, "the load reaches the next kill", func() bool { return replies.Load() >= at })
		d.Crash()
	}
	h.Check(t, group.Wait())

	for _, before := range seen {
		expectKept(t, before, await(t, sender, before.ID, client.StateSucceeded))
	}
	for i, to := range recipients {
		chain.Expect(h.Sender, payments, to, int64(i+1))
	}
	announced := map[string]bool{}
	readEvents(t, d.Connect(), "audit", func(event client.Operation) bool {
		announced[event.ID] = true
		return len(announced) == payments
	})
}

func TestFinishedOperationsOutliveRestarts(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	d := h.Start(t, h.On(chain))
	sender := d.Sender()
	submit(t, sender, payment("done", to, 3))
	before := await(t, sender, "done", client.StateSucceeded)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if code := d.Stop(signal); signal == syscall.SIGTERM {
			expectEqual(t, "the exit code after SIGTERM", code, 0)
		}
		d.Start()
		expectKept(t, before, submit(t, sender, payment("done", to, 3)))
		expectKept(t, before, h.Must(sender.Get(patient(t), client.GetRequest{Hash: &before.Receipt.Hash}))(t))
	}
	chain.Expect(h.Sender, 1, to, 3)
}

func TestAgesComeFromStoredTimes(t *testing.T) {
	t.Parallel()
	d := h.Start(t, h.On(h.Geth(t, h.Manual)))
	sender := d.Sender()
	submit(t, sender, payment("waiting", h.NewAddress(), 1))
	hash := await(t, sender, "waiting", client.StateSent).Attempts[0].Hash
	var age float64
	h.Eventually(t, "it has waited two seconds", func() bool {
		age = d.Metric(senderSeries("oldest_pending_age_seconds"))
		return age > 2
	})
	d.Crash()
	for _, name := range []string{"oldest_pending_age_seconds", "oldest_unfinalized_age_seconds"} {
		if after := d.Metric(senderSeries(name)); after < age {
			t.Fatalf("%s fell from %v to %v", name, age, after)
		}
	}
	expectEqual(t, "the backlog", d.Metric(senderSeries("backlog")), 1)
	s := status(t, sender)
	if s.OldestPendingSeconds < age || *s.BlockingID != "waiting" || *s.BlockingHash != hash || *s.FirstUnresolvedNonce != 0 || s.NextNonce != 1 {
		t.Fatalf("status is %+v", s)
	}
}
