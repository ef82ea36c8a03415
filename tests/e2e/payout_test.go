package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// payoutFile is saved anew for each run.
type payoutFile struct {
	*testing.T
	d    *h.Dispatcher
	path string
	// flags go with every run.
	flags []string
}

func newPayoutFile(t *testing.T, d *h.Dispatcher, flags ...string) payoutFile {
	h.Eventually(t, "the balance is read", func() bool { return status(t, d.Sender()).Balance != nil })
	return payoutFile{t, d, filepath.Join(t.TempDir(), "payouts.csv"), flags}
}

func (f payoutFile) send(text string, args ...string) *h.Process {
	h.Check(f, os.WriteFile(f.path, []byte(text), 0o600))
	return command(f.T, f.d, slices.Concat([]string{"send", "--file", f.path, "--from", h.Sender.Hex()}, f.flags, args)...)
}

func (f payoutFile) resultsPath() string { return strings.TrimSuffix(f.path, "csv") + "results.csv" }

func (f payoutFile) results() string { return string(h.Must(os.ReadFile(f.resultsPath()))(f)) }

func TestAPayoutThatIsKilledAndRunAgainPaysEachRowOnce(t *testing.T) {
	t.Parallel()
	const rows = 200
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Configure(t, h.On(chain, fmt.Sprint("max_backlog = ", rows/2), "max_in_flight = 100"))
	d.Keys = append(d.Keys, devnet.Key(11))
	f, sender := newPayoutFile(t, d.Start(), "--batch", "may", "--unit", "wei"), d.Sender()
	var lines []string
	for wei := range rows {
		lines = append(lines, fmt.Sprintf("%s,%d\n", to, wei+1))
	}
	text := "to,amount\n" + strings.Join(lines, "")
	expectExit(t, f.send(text, "--dry-run"), 0, "200 rows, 0.0000000000000201 ether", "Fees      about")
	expectExit(t, f.send(text), 1, "nothing was sent")
	expectExit(t, f.send(text+to.Hex()+",1000000ether\n", "--yes"), 1, "the sender needs")
	expectEqual(t, "nonces taken", status(t, sender).NextNonce, 0)

	run := f.send(text, "--yes")
	h.Eventually(t, "half is submitted", func() bool { return status(t, sender).NextNonce == rows/2 })
	other := append([]string{"send", "--file", f.path, "--yes", "--from", devnet.Address(11).Hex()}, f.flags...)
	expectExit(t, command(t, d, other...), 1, "another run is using")
	run.Kill()
	expectExit(t, command(t, d, other...), 1, "from another sender")
	expectExit(t, f.send(strings.Replace(text, ",7\n", ",777\n", 1), "--yes"), 1, "line 8", "that row is gone")

	slices.Reverse(lines)
	run = f.send("to,amount\n"+to.Hex()+",1000000\n"+strings.Join(lines, ""), "--yes")
	chain.MineUntil("the payout ends", run.Exited)
	expectExit(t, run, 0, "101 rows are paid by this run, and 100 by an earlier one")
	expectExit(t, command(t, d, other...), 0, "To pay    0 rows")
	h.Check(t, os.Remove(f.resultsPath()))
	expectExit(t, f.send(text, "--yes"), 0, "Earlier   200 rows paid")
	chain.Expect(h.Sender, rows+1, to, rows*(rows+1)/2+1_000_000)
	expectEqual(t, "exported lines", strings.Count(expectExit(t, command(t, d, "list", "--csv"), 0, "succeeded"), "\n"), rows+2)
}

func TestAPayoutIsNotPaidAgainAfterRetention(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	f := newPayoutFile(t, h.Configure(t, h.On(chain)).With("[storage]\nretention = \"3s\"").Start())
	paid, open := fmt.Sprintf("id,to,amount\n=1+1,%s,1wei\n", to), fmt.Sprintf("open,%s,10wei\n", to)
	expectExit(t, f.send(paid, "--yes"), 0)
	expectWords(t, f.results(), "'=1+1,paid")
	expectExit(t, f.send(strings.Replace(paid, "=1+1", "2", 1), "--yes"), 1, "that row is gone")
	expectExit(t, f.send(paid+open, "--yes", "--wait", "none"), 0, "1 under way")
	h.Eventually(t, "the operations have expired", func() bool { return get(t, f.d.Sender(), "open").Expired })
	expectExit(t, f.send(paid+open, "--yes"), 0, "0 rows are paid by this run, and 2 by an earlier one")
	changed := strings.Replace(paid, ",1wei", ",2wei", 1) + open
	expectExit(t, f.send(changed, "--yes"), 1, `line 2: id "=1+1" was used for`)
	h.Check(t, os.Remove(f.resultsPath()))
	expectExit(t, f.send(changed, "--yes"), 1, `line 2: id "=1+1" belongs to an operation with another`)
	expectExit(t, f.send(paid+open, "--yes"), 0, "2 by an earlier one")
	expectExit(t, command(t, f.d, "get", "open", "--wait", "final"), 0, "paid", "short record")
	chain.Expect(h.Sender, 2, to, 11)
}

func TestAPayoutOnHedera(t *testing.T) {
	o := prepareHedera(t, quick)
	f := newPayoutFile(t, o.d.Start(), "--batch", "may")
	expectExit(t, f.send(fmt.Sprintf("to,amount\n%s,2\n%[1]s,2\n", o.to), "--yes", "--unit", "tinybar"), 0, "0.00000004 hbar", "2 rows are paid")
	o.Await(h.Sender, 2, o.to, 4)
}

func TestAPayoutGoesOnPastRefusalsAndCountsWhatIsUnderWay(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	f := newPayoutFile(t, h.Start(t, h.On(chain)))
	sender, refusing := f.d.Sender(), common.BytesToAddress([]byte{9}) // a precompile that fails without input
	text := fmt.Sprintf("id,to,amount\na,%s,1wei\nb,%s,6000ether\n", refusing, to)
	expectExit(t, f.send(text, "--dry-run"), 5, "line 2, a: would_revert", "1 rows would fail")
	h.Must(sender.Pause(patient(t)))(t)
	expectExit(t, f.send(text, "--yes"), 4, "paused", "2 not sent")
	h.Must(sender.Resume(patient(t)))(t)
	expectExit(t, f.send(text, "--yes", "--wait", "none"), 5, "1 under way", "1 not sent")
	expectWords(t, f.results(), "refused", "would_revert")
	expectExit(t, f.send(text+"c,"+to.Hex()+",6000ether\n", "--yes"), 1, "the sender needs 12000")
}
