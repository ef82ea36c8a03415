package e2e

import (
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// groupShell runs commands as the default caller, or as "app", which has access only to the group hot.
type groupShell struct {
	*testing.T
	d *h.Dispatcher
}

func (s groupShell) start(caller, token, line string, stdin io.Reader) *h.Process {
	cmd := h.Command(s, append(strings.Fields(line), "--nats", s.d.NATS, "--caller", caller, "--token", token)...)
	cmd.Stdin = stdin
	return h.Spawn(s, cmd)
}

func (s groupShell) run(line string, code int, words ...string) string {
	s.Helper()
	return expectExit(s.T, s.start(h.Caller, h.Token, line, nil), code, words...)
}

func (s groupShell) asApp(line string, code int, words ...string) {
	s.Helper()
	expectExit(s.T, s.start("app", h.TokenOf("app"), line, nil), code, words...)
}

// file returns the start of a command that pays it, and the path of its results.
func (s groupShell) file(text string) (send, results string) {
	path := filepath.Join(s.TempDir(), "rows")
	h.Check(s, os.WriteFile(path+".csv", []byte(text), 0o600))
	return "send --yes --file " + path + ".csv", path + ".results.csv"
}

// cells has those columns of each row of a CSV text, with spaces between them.
func (s groupShell) cells(text string, columns ...string) (rows []string) {
	s.Helper()
	table := h.Must(csv.NewReader(strings.NewReader(text)).ReadAll())(s)
	for _, row := range table[1:] {
		var cells []string
		for _, column := range columns {
			cells = append(cells, row[slices.Index(table[0], column)])
		}
		rows = append(rows, strings.Join(cells, " "))
	}
	return rows
}

func (s groupShell) expectRows(rows []string, part string, want int) {
	s.Helper()
	if got := len(slices.DeleteFunc(slices.Clone(rows), func(row string) bool { return !strings.Contains(row, part) })); got != want {
		s.Fatalf("%d rows have %q, want %d:\n%s", got, part, want, strings.Join(rows, "\n"))
	}
}

func awaitGroup(t *testing.T, group client.Sender, what string, holds func(client.Status) bool) {
	t.Helper()
	h.Eventually(t, what, func() bool { return holds(status(t, group)) })
}

func TestCommandsSendThroughAGroupAndCancelFromTheTop(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	first, second := h.Sender.Hex(), devnet.Address(11).Hex()
	d := h.Configure(t, h.On(chain, "max_in_flight = 2")).With(fmt.Sprintf("[[groups]]\nname = \"hot\"\nsenders = [%q, %q]", first, second))
	d.Keys = append(d.Keys, devnet.Key(11))
	s := groupShell{t, d.WithCaller("app", `senders = ["hot"]`).Start()}
	group := d.Connect().SenderNamed(chain.ID, "hot")
	awaitGroup(t, group, "both members are usable", func(g client.Status) bool { return g.Group.Usable == 2 })

	send := "send --from HOT --to " + to.Hex() + " --wait none --value "
	s.asApp(send+"1wei --id old --wait sent --speed fast", 0, "group     hot", "speed     fast")
	s.asApp(send+"10wei --id new --wait sent --replaces old", 0, "replaces  old")
	s.asApp(send+"100wei --id then --after new --after-state included", 0, "waiting for  new", "from         -")
	s.asApp(send+"1000wei --id loser --after new --after old", 0, "waiting")
	s.asApp(send+"1wei --id orphan --after nothing", 3, "not_found")
	s.asApp(send+"1wei --id blank --replaces=", 80, "one is empty")
	s.asApp("bump new", 0, "bump")
	s.asApp("status", 0, "2 of 2", "WAITING")
	s.expectRows(s.cells(s.run("list --csv", 0), "id", "state", "from", "nonce", "group"), "then waiting   hot", 1)
	chain.MineUntil("the dependent is final", func() bool { return get(t, group, "then").Final && get(t, group, "loser").Final })
	s.run("get "+get(t, group, "new").Receipt.Hash.Hex(), 0, " new\n")
	s.run("get old --wait final", 5, `"new" may have been paid in its place`, "superseded")
	s.run("cancel old --wait final", 5, `"new" ran in its place`)
	s.run("get loser --wait final", 5, "dependency")
	books := s.cells(s.run("list --csv", 0), "id", "reason", "amount_paid", "fee_paid")
	expectEqual(t, "exported rows", len(books), 4)
	s.expectRows(books, "old replaced 0 0", 1)
	trail := s.cells(s.run("audit", 0), "id", "event", "caller", "group")
	s.expectRows(trail, " submit app hot", 4)
	s.expectRows(trail, "sign_original", 3)
	s.expectRows(trail, "new bump app", 1)
	s.expectRows(s.cells(s.run("audit --from "+get(t, group, "new").From.String(), 0), "id", "event"), "dispatcher/group/hot/new submit", 1)

	cancelAPayout(t, s, d, chain, to)
	expectEqual(t, "nonces used", chain.Nonce(h.Sender)+chain.Nonce(devnet.Address(11)), 2+4)
	expectEqual(t, "wei received", chain.Balance(to).Int64(), 110)
}

func cancelAPayout(t *testing.T, s groupShell, d *h.Dispatcher, chain *h.Chain, to common.Address) {
	group, first, second := d.Connect().SenderNamed(chain.ID, "hot"), h.Sender.Hex(), devnet.Address(11).Hex()
	// Each member signs two rows of twelve. With both paused, three more wait.
	rows := "to,amount\n"
	for range 12 {
		rows += to.Hex() + ",10000wei\n"
	}
	pay, results := s.file(rows)
	s.asApp(pay+" --from hot --batch may --wait none", 0, "not checked", "12 under way")
	for _, member := range []string{first, second} {
		sender := d.Connect().SenderNamed(chain.ID, member)
		h.Eventually(t, "the member's window is full", func() bool {
			return len(h.Must(sender.List(patient(t), client.ListRequest{State: client.StateSent}))(t).Operations) == 2
		})
		s.run("pause --from "+member, 0)
	}
	awaitGroup(t, group, "no member is usable", func(g client.Status) bool { return g.Group.Usable == 0 })
	more, _ := s.file(rows + strings.Repeat(to.Hex()+",20000wei\n", 3))
	more += " --batch may --results " + results
	s.run(more+" --from hot --wait none", 0, "3 of those under way are waiting")
	s.expectRows(s.cells(string(h.Must(os.ReadFile(results))(t)), "state", "from", "nonce", "group"), "open  none hot", 3)
	s.run(more+" --from "+first, 1, "with --from hot")

	s.run("cancel --all", 1, "nothing was cancelled")
	s.run("cancel --batch= --yes", 1, "is empty")
	s.run("cancel --batch ma --yes", 3, "check its name")
	answers, typing, err := os.Pipe()
	h.Check(t, err)
	asking := s.start("app", h.TokenOf("app"), "cancel --all", answers)
	h.Eventually(t, "it asks", func() bool { return strings.Contains(asking.Output(), "Type yes") })
	submit(t, group, payment("unseen", to, 1))
	h.Must(typing.WriteString("yes\n"))(t)
	h.Check(t, typing.Close())
	expectExit(t, asking, 1, "1 more have come since", "nothing was cancelled")
	h.Check(t, answers.Close())

	s.asApp("pause", 0, "pause each member")
	s.run("cancel --batch may --yes", 0, "hot   11    4", "11 were free, 4 need a no-op, and 0 were too late")
	s.asApp("cancel --all --yes", 0, "1 were free, 4 need a no-op")
	ending := s.start(h.Caller, h.Token, "cancel --all --wait final", nil)
	chain.MineUntil("the no-ops are final", ending.Exited)
	expectExit(t, ending, 0)
	awaitGroup(t, group, "nothing is open", func(g client.Status) bool { return g.Backlog+g.Waiting == 0 })
	s.run("resume --all", 0)
	s.run(more+" --from hot", 5, "15 failed")
}

func TestAPayoutThroughAGroupWhoseMembersAreToppedUp(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	d := h.Configure(t, h.On(chain))
	d.SenderSettings = "name = \"treasury\"\n[senders.policy]\nbudgets = [{ asset = \"native\", amount = \"10ether\", per = \"24h\" }]"
	// Only the first member has tokens. The others have nothing until they are topped up.
	d.With(fmt.Sprintf("[[senders]]\nname = \"m0\"\nkey = %q\nchains = [1337]", d.Secret("m0", h.KeyText(devnet.Key(11)))))
	for _, name := range []string{"m1", "m2", "m3", "m4"} {
		d.With(fmt.Sprintf("[[senders]]\nname = %q\nkey = %q\nchains = [1337]\ntop_up = { from = \"treasury\", below = \"0.5ether\", to = \"1ether\" }",
			name, d.Secret(name, h.KeyText(h.Must(crypto.GenerateKey())(t)))))
	}
	d.With("[[groups]]\nname = \"hot\"\nsenders = [\"m0\", \"m1\", \"m2\", \"m3\", \"m4\"]")
	s := groupShell{t, d.WithCaller("app", `senders = ["hot"]`).Start()}
	h.Eventually(t, "the members are topped up", func() bool {
		return !slices.ContainsFunc(h.Must(d.Connect().Senders(patient(t)))(t), func(m client.Status) bool {
			return m.Balance == nil || m.Balance.Int().Sign() == 0 || m.TopUp != nil && m.TopUp.ID != ""
		})
	})
	s.run("status", 0, "TOP-UP OF", "m4         treasury")

	tokens, results := s.file("id,to,amount\n" + fmt.Sprintf("a,%s,1\nb,%[1]s,2\nc,%[1]s,3\nd,%[1]s,4\ne,%[1]s,5\nf,%[1]s,6\n", to))
	tokens += " --erc20 " + devnet.TokenAddress.Hex()
	s.asApp(tokens+" --from hot --dry-run", 0, "its members have 10000 tokens")
	s.asApp(tokens+" --from hot", 0, "6 rows are paid by this run")
	s.expectRows(s.cells(string(h.Must(os.ReadFile(results))(t)), "state", "from", "group"), "paid "+devnet.Address(11).Hex()+" hot", 6)
	s.run(tokens+" --from m0", 0, "6 by an earlier one")
	expectEqual(t, "tokens received", tokensOf(t, chain, devnet.TokenAddress, to), 21_000_000)

	whole, _ := s.file(fmt.Sprintf("id,to,amount\nwhole,%s,10001ether\n", to))
	s.run(whole+" --from hot", 1, "one member pays a whole row")
	coins, _ := s.file(fmt.Sprintf("id,to,amount\ncoin,%s,0.25ether\n", to))
	s.run(coins+" --from m1", 0, "1 rows are paid by this run")
	s.run(coins+" --from hot", 0, "1 by an earlier one")

	books := s.cells(s.run("list --csv", 0), "asset", "amount_paid", "topped_up")
	s.expectRows(books, "ether 0 1", 4)
	expectEqual(t, "exported rows", len(books), 4+6+1)
	s.expectRows(s.cells(s.run("audit", 0), "event", "caller", "id"), "submit  dispatcher/top-up/", 4)

	// Someone else uses a member's key, so the group may have paid ids that it does not know.
	chain.Send(devnet.Key(11), 6, to, 1)
	h.Eventually(t, "the outsider's transaction is mined", func() bool { return chain.Nonce(devnet.Address(11)) == 7 })
	s.run("send --from m0 --id probe --value 0 --to "+to.Hex(), 3, "paused")
	awaitBlocked(t, d.Connect().SenderNamed(chain.ID, "hot"), "paused")
	s.asApp("list --csv", 1, "may be short")
	s.asApp(whole+" --from hot", 3, "may have paid rows of this file")
	s.asApp("resume", 5, "still paused")
	s.run("resume --all", 0)
}
