package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// withStorage gives the dispatcher that store, or with nil its own, and further lines of [storage].
func withStorage(d *h.Dispatcher, store *h.Server, settings string) *h.Dispatcher {
	if d.Tables = "[storage]"; store != nil {
		d.Tables = store.Table(store.Address)
	}
	d.Tables += "\n" + settings + "\n"
	return d
}

func expectFirstOutcome(t *testing.T, sender client.Sender, request client.SubmitRequest, first client.Operation) {
	t.Helper()
	repeat := submit(t, sender, request)
	if !repeat.Expired || repeat.State != first.State || repeat.Verdict != first.Verdict || *repeat.Nonce != *first.Nonce ||
		repeat.Receipt.Hash != first.Receipt.Hash || !repeat.FinalAt.Equal(first.FinalAt) || repeat.To != nil || repeat.Value != nil {
		t.Fatalf("the repeat is %+v, and the first was %+v", repeat, first)
	}
	request.Data = []byte{1}
	_, err := sender.Submit(patient(t), request)
	expectCode(t, err, client.IntentMismatch, "data: differs")
}

// expectShortExportsToFail returns the time from which history is said to be whole.
func expectShortExportsToFail(t *testing.T, d *h.Dispatcher) (wholeFrom string) {
	t.Helper()
	for _, args := range [][]string{{"list", "--csv"}, {"list", "--csv", "--since", "24h"}, {"audit"}} {
		var printed, complaint bytes.Buffer
		export := h.Command(t, append(args, "--nats", d.NATS, "--caller", h.Caller, "--token", h.Token)...)
		export.Stdout, export.Stderr = &printed, &complaint
		err := export.Run()
		said := regexp.MustCompile(`whole only from (\S+),`).FindStringSubmatch(complaint.String())
		if err == nil || printed.Len() > 0 || said == nil {
			t.Fatalf("%s gave %v, printed %q and said %q", args, err, &printed, &complaint)
		}
		wholeFrom = said[1]
	}
	return wholeFrom
}

// Each backend's backup is restored into the next.
func TestAnIDOutlastsItsRetention(t *testing.T) {
	t.Parallel()
	for i, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			chain, store, to, file := h.Geth(t, fastBlocks), h.Store(t, backend), h.NewAddress(), filepath.Join(t.TempDir(), "backup")
			d := h.Configure(t, h.On(chain))
			d.Env = []string{"KEY=" + strings.Repeat("a1", 32)}
			const sealed = "encryption_key = \"env:KEY\"\nmax_retained = 1\n"
			sender, request := withStorage(d, store, sealed+`retention = "2s"`).Start().Sender(), payment(strings.Repeat("x", 128), to, 1)
			request.Wait = client.WaitFinal
			first := submit(t, sender, request)
			h.Eventually(t, "it has expired", func() bool { return get(t, sender, request.ID).Expired })
			expectExit(t, d.Spawn("backup", file), 0, "1 short records, 0 finished")

			// Neither a longer retention nor a new index brings history back, or loses the id.
			d.Kill()
			h.Check(t, os.RemoveAll(filepath.Join(d.Folder, "data", "index")))
			sender = withStorage(d, store, sealed).Start().Sender()
			expectFirstOutcome(t, sender, request, first)
			wholeFrom := expectShortExportsToFail(t, d)
			expectEqual(t, "the start of whole history", wholeFrom, first.FinalAt.Add(time.Second).Format(time.RFC3339))
			submit(t, sender, payment("later", to, 10))
			await(t, sender, "later", client.StateSucceeded)
			expectExit(t, command(t, d, "list", "--csv", "--since", wholeFrom), 0, "later,succeeded")
			expectExit(t, command(t, d, "list", "--csv", "--limit", "1"), 0, "later,succeeded")
			d.Kill()

			d.Folder = t.TempDir()
			expectExit(t, withStorage(d, h.Store(t, h.Backends[(i+1)%len(h.Backends)]), sealed).Spawn("restore", file), 0)
			expectFirstOutcome(t, d.Start().Sender(), request, first)
			awaitUnknown(t, d.Sender(), 1, 1)
			expectExit(t, command(t, d, "list", "--csv"), 1, "does not know nonces 1 to 1")
			expectExit(t, command(t, d, "resume"), 0)
			expectWords(t, expectExit(t, command(t, d, "list", "--csv"), 3), wholeFrom)
			chain.Expect(h.Sender, 2, to, 11)
		})
	}
}
