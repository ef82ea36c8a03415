package e2e

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestABacklogIsBoundedWhileFinalityStandsStill(t *testing.T) {
	t.Parallel()
	// A sender may hold 128 MiB that is not final, and an operation's data counts again in its signed copy.
	const dataBytes = 130_000
	limitBytes := 128 << 20
	chain := h.Geth(t, h.Manual)
	to := h.NewAddress()
	// The local chain finalizes every 32nd block, so the whole backlog is mined before that one.
	const perBlock, finalBlock = 24, 32
	d := h.Configure(t, h.On(chain, `confirmations = "finalized"`, "max_in_flight = 64"))
	if h.Raced() {
		// The detector would take minutes over the JSON of that much data.
		limitBytes = 8 << 20
		overlay := h.WriteOverlay(t, []h.Edit{{File: "sender/internal/slots/table.go", Old: "maxHeldBytes = 128 << 20", New: fmt.Sprint("maxHeldBytes = ", limitBytes)}})
		d.Program = filepath.Join(t.TempDir(), "dispatcher")
		runGo(t, h.Root(), "build", "-race", "-overlay", overlay, "-ldflags=-w", "-o", d.Program, "./cmd/dispatcher")
	}
	fitting := limitBytes / (2 * dataBytes)
	sender := d.Start().Sender()
	large := func(i int) client.SubmitRequest {
		request := payment(fmt.Sprint(i), to, 1)
		request.Data = make([]byte, dataBytes)
		request.Gas = 1_400_000
		return request
	}

	admitted := 0
	for ; ; admitted++ {
		_, err := sender.Submit(patient(t), large(admitted))
		if errors.Is(err, client.BacklogFull) {
			break
		}
		h.Check(t, err)
		if admitted > fitting+fitting/10 {
			t.Fatalf("%d operations were admitted, and %d fit", admitted, fitting)
		}
		// Mining keeps pace, so that it is included operations that fill the backlog.
		if (admitted+1)%perBlock == 0 {
			chain.AwaitPending(h.Sender, uint64(admitted+1))
			chain.Mine(1)
		}
	}
	if admitted < fitting-fitting/10 {
		t.Fatalf("%d operations were admitted, and %d fit", admitted, fitting)
	}
	last := fmt.Sprint(admitted - 1)
	chain.AwaitPending(h.Sender, uint64(admitted))
	chain.Mine(1)
	await(t, sender, last, client.StateIncluded)

	d.Crash()
	_, err := sender.Submit(patient(t), large(admitted))
	expectCode(t, err, client.BacklogFull, "limit")
	chain.Mine(finalBlock - int(h.Must(chain.BlockNumber(t.Context()))(t)))
	await(t, sender, last, client.StateSucceeded)
	onCall{t, d}.awaitMetric(senderSeries("oldest_unfinalized_age_seconds"), 0)
	expectEqual(t, "the nonce of a repeat", *submit(t, sender, large(0)).Nonce, 0)
	chain.Expect(h.Sender, uint64(admitted), to, int64(admitted))
	// An operation holds its room until its last event is stored.
	h.Eventually(t, "there is room again", func() bool {
		_, err = sender.Submit(patient(t), large(admitted))
		return !errors.Is(err, client.BacklogFull)
	})
	expectEqual(t, "the nonce of the one that was refused", *get(t, sender, fmt.Sprint(admitted)).Nonce, uint64(admitted))
}
