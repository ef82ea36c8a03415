package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func codeBlocks(t *testing.T, path, language string) (blocks []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(readProjectFile(t, path), -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("%s has no block of %s", path, language)
	}
	return blocks
}

// guideShell is the reader's terminal. It takes the guide's commands in their order.
type guideShell struct {
	t        *testing.T
	folder   string
	env      []string
	commands []string
	// group is the test's own view of the guide's.
	group client.Sender
}

func openGuide(t *testing.T) *guideShell {
	cmd := h.Command(t)
	g := &guideShell{t: t, folder: t.TempDir(), env: cmd.Env}
	h.Check(t, os.Symlink(cmd.Path, filepath.Join(g.folder, "dispatcher")))
	h.Check(t, os.WriteFile(filepath.Join(g.folder, "withdrawals.py"), []byte(readProjectFile(t, "examples/withdrawals.py")), 0o600))
	g.env = append(g.env, "PATH="+g.folder+":"+filepath.Dir(pythonFromAClone(t))+":"+os.Getenv("PATH"))
	g.commands = regexp.MustCompile(`(?m)^(dispatcher|python) [^&\n]*`).FindAllString(strings.Join(codeBlocks(t, "docs/guide.md", "sh"), ""), -1)
	return g
}

func (g *guideShell) spawn(command string) *h.Process {
	cmd := exec.CommandContext(g.t.Context(), "sh", "-c", "exec "+command)
	cmd.Dir, cmd.Env = g.folder, g.env
	return h.Spawn(g.t, cmd)
}

func (g *guideShell) run(command string, words ...string) string {
	g.t.Helper()
	return expectExit(g.t, g.spawn(command), 0, words...)
}

// next returns the guide's next command.
func (g *guideShell) next(about string) (command string) {
	g.t.Helper()
	command, g.commands = g.commands[0], g.commands[1:]
	expectWords(g.t, command, about)
	return command
}

func (g *guideShell) sql(statement string) string {
	return g.run(fmt.Sprintf(`python -S -c "import sqlite3; print(sqlite3.connect('withdrawals.db', isolation_level=None).execute(\"%s\").fetchall())"`, statement))
}

func (g *guideShell) await(command, words string) {
	g.t.Helper()
	h.Eventually(g.t, command+" shows "+words, func() bool { return strings.Contains(g.run(command), words) })
}

// awaitPaid reads the database itself, since the service's own list takes a second to load the client.
func (g *guideShell) awaitPaid(rows int) {
	g.t.Helper()
	h.Eventually(g.t, "the rows are paid", func() bool {
		return strings.Contains(g.sql("SELECT count(*) FROM withdrawals WHERE status = 'paid'"), fmt.Sprintf("(%d,)", rows))
	})
}

func (g *guideShell) serve() *h.Process {
	serve := g.spawn(g.next("dispatcher serve"))
	h.Eventually(g.t, "the dispatcher is ready", func() bool { return strings.Contains(serve.Output(), "msg=ready") })
	return serve
}

// start takes the first section, on free ports.
func (g *guideShell) start(payee common.Address) (*h.Chain, *h.Process) {
	t := g.t
	guide, address := readProjectFile(t, "docs/guide.md"), regexp.MustCompile(`0x\w{40}`)
	g.env = append(g.env, regexp.MustCompile(`DISPATCHER_KEY_PASSWORD=\w+`).FindString(guide))
	g.env = append(g.env, "HOT="+address.FindString(g.run(g.next("init"))), "SPARE="+address.FindString(g.run(g.next("keys new"))))
	g.run(regexp.MustCompile(`(?s)cat >>.*?\nEND\n`).FindString(guide))
	path, node, rpc, nats := filepath.Join(g.folder, "dispatcher.toml"), h.FreeAddress(t), h.FreeAddress(t), h.FreeAddress(t)
	ports := strings.NewReplacer("127.0.0.1:8546", node, "127.0.0.1:8545", rpc, "127.0.0.1:4222", nats, "127.0.0.1:9545", h.FreeAddress(t))
	h.Check(t, os.WriteFile(path, []byte(ports.Replace(string(h.Must(os.ReadFile(path))(t)))), 0o600))
	token := strings.TrimSpace(string(h.Must(os.ReadFile(filepath.Join(g.folder, "app.token")))(t)))
	g.env = append(g.env, regexp.MustCompile(`FROM=\w+`).FindString(guide), "PAYEE="+payee.Hex(), regexp.MustCompile(`ERC20=\w+`).FindString(guide),
		"DISPATCHER_CALLER=app", "DISPATCHER_TOKEN="+token, "DISPATCHER_NATS="+nats, "DISPATCHER_RPC=http://"+rpc)
	g.spawn(fmt.Sprintf("%s --block-time 200ms --evm %s --mirror %s --consensus %s", g.next("devnet"), node, h.FreeAddress(t), h.FreeAddress(t)))
	chain, dispatcher := h.Dial(t, "http://"+node), g.serve()
	c := h.Must(client.Connect(nats, "app", token))(t)
	t.Cleanup(c.Close)
	g.group = c.SenderNamed(chain.ID, "payouts")
	return chain, dispatcher
}

func (g *guideShell) awaitUsable(members int) {
	g.t.Helper()
	h.Eventually(g.t, fmt.Sprint(members, " members are usable"), func() bool { return status(g.t, g.group).Group.Usable == members })
}

func TestTheGuide(t *testing.T) {
	t.Parallel()
	const list, burst = "python withdrawals.py list", 40
	g, payee := openGuide(t), h.NewAddress()
	chain, dispatcher := g.start(payee)
	received := func() int64 { return tokensOf(t, chain, devnet.TokenAddress, payee) }
	first := g.next("--erc20")
	g.run(first, "12.5 DEV")
	g.run(first, "succeeded")
	g.run(g.next("request w-1"))
	service := g.spawn(g.next("withdrawals.py serve"))
	g.awaitPaid(1)
	g.run(g.next(list), "w-1 5000000 paid 0x")
	expectEqual(t, "tokens received", received(), 17_500_000)

	// The kill comes amid a burst, so that it finds rows at every stage.
	g.run(g.next("request w-2"))
	g.sql(fmt.Sprintf("WITH n(i) AS (SELECT 1 UNION SELECT i+1 FROM n WHERE i < %d) INSERT INTO withdrawals (id, payee, units) SELECT 'b-'||i, '$PAYEE', 1 FROM n", burst))
	h.Eventually(t, "the burst is under way", func() bool { return received() > 24_500_000 })
	dispatcher.Kill()
	service.Kill()
	g.serve()
	restart := g.next("withdrawals.py serve")
	service = g.spawn(restart)
	g.awaitPaid(2 + burst)
	g.run(g.next(list), "w-2 7000000 paid")

	g.run(g.next("sweep-1"))
	g.await(g.next("status"), "fee_ceiling")
	g.awaitUsable(1)
	g.run(g.next("request w-3"))
	g.awaitPaid(3 + burst)

	// The jam of both ends while the service is dead, so only its cursor can tell it.
	g.run(g.next("sweep-2"))
	g.awaitUsable(0)
	g.run(g.next("request w-4"))
	g.await(g.next(list), "w-4 3000000 submitted waiting")
	service.Kill()
	// Under another name it would pay the open row again.
	g.sql("UPDATE account SET payer = 'other'")
	expectExit(t, g.spawn(restart), 1, "w-4 may be paid by other")
	g.sql("UPDATE account SET payer = 'payouts'")
	g.run(g.next("bump sweep-1"))
	await(t, g.group, "w-4", client.StateSucceeded)
	g.run(g.next("bump sweep-2"))
	g.awaitUsable(2)
	g.sql("INSERT INTO withdrawals (id, payee, units, status) VALUES ('typo', '0x12', 1, 'requested'), ('unsure', '0x12', 1, 'sending'), " +
		"('first', '$PAYEE', 1, 'requested'), ('huge', '$PAYEE', '20000000000', 'requested')")
	g.spawn(restart)
	g.awaitPaid(4 + burst)
	g.run(g.next(list), "w-3 9000000 paid", "w-4 3000000 paid", "typo 1 failed invalid_request", "unsure 1 review invalid_request", "first 1 review intent_mismatch",
		"huge 20000000000 requested insufficient_funds")

	expectEqual(t, "tokens received", received(), 36_500_000+burst)
	expectEqual(t, "the guide's commands that were not run", len(g.commands), 0)
}

func TestTheManualQuotesItsExamples(t *testing.T) {
	t.Parallel()
	flat := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	for _, excerpt := range codeBlocks(t, "docs/guide.md", "python") {
		expectWords(t, flat(readProjectFile(t, "examples/withdrawals.py")), flat(excerpt))
	}
	for _, excerpt := range codeBlocks(t, "docs/keepers.md", "python") {
		expectWords(t, flat(readProjectFile(t, "examples/keeper.py")), flat(excerpt))
	}
	expectWords(t, flat(readProjectFile(t, "examples/pay.py")), flat(codeBlocks(t, "docs/clients.md", "python")[0]))
	expectWords(t, flat(readProjectFile(t, "examples/pay.mts")), flat(codeBlocks(t, "docs/clients.md", "ts")[0]))
	_, curl, _ := strings.Cut(readProjectFile(t, "examples/curl.sh"), "\ncurl")
	expectWords(t, readProjectFile(t, "README.md"), "curl"+curl)
}

func TestTheLocalTokenIsItsSourceCompiled(t *testing.T) {
	t.Parallel()
	solc := exec.CommandContext(t.Context(), filepath.Join(h.Clients(t), "solc.mjs"))
	solc.Stdin = strings.NewReader(fmt.Sprintf(`{"language": "Solidity", "sources": {"file": {"content": %s}}, "settings": {"evmVersion": "cancun",
		"optimizer": {"enabled": true}, "metadata": {"appendCBOR": false}, "outputSelection": {"*": {"*": ["evm.deployedBytecode.object"]}}}}`,
		h.Must(json.Marshal(readProjectFile(t, "internal/devnet/Token.sol")))(t)))
	expectWords(t, string(h.Must(solc.Output())(t)), fmt.Sprintf(`"object":%q`, strings.TrimSpace(devnet.TokenCode)))
}
