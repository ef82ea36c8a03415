package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func namedSender(d *h.Dispatcher, name string, account int) string {
	return fmt.Sprintf("[[senders]]\nname = %q\nkey = %q\nchains = [1337]\n", name, d.Secret(fmt.Sprint("named-", account), h.KeyText(devnet.Key(account))))
}

func TestANameStandsForItsAddress(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Configure(t, h.On(chain)).WithCaller("narrow", `senders = ["HOT"]`, `role = "operate"`)
	d.SenderSettings = `name = "hot"`
	d.With(namedSender(d, "cold", 11)).Start()
	narrow := func(args ...string) *h.Process {
		return h.Spawn(t, h.Command(t, append(args, "--nats", d.NATS, "--caller", "narrow", "--token", h.TokenOf("narrow"))...))
	}

	pay := []string{"send", "--id", "pay", "--to", to.Hex(), "--value", "1wei", "--wait", "sent"}
	expectExit(t, command(t, d, pay...), 80, "give --from")
	expectExit(t, command(t, d, "send", "--new-id", "--to", to.Hex()), 1, "--from hot", "--from cold")
	for _, from := range [][]string{{"--from", "hot"}, {"--from", "Hot", "--chain", "1337"}, {"--from", h.Sender.Hex()}} {
		expectExit(t, command(t, d, slices.Concat(pay, from)...), 0, h.Sender.Hex())
	}
	for _, args := range [][]string{{"get", "pay"}, {"list"}, {"audit"}, {"bump", "pay"}, {"pause"}, {"resume"}, {"status"}} {
		expectExit(t, narrow(append(args, "--from", "HOT")...), 0, h.Sender.Hex())
	}
	expectExit(t, command(t, d, "get", "pay", "--from", "cold"), 3, "not_found")
	expectExit(t, command(t, d, "status"), 0, "NAME", h.Sender.Hex()+"  hot ", devnet.Address(11).Hex()+"  cold ")
	mineUntil(t, chain, d.Connect().SenderNamed(chain.ID, "hot"), "pay", client.StateSucceeded)
	expectExit(t, narrow("cancel", "pay", "--from", "hot"), 5, "too late")
	chain.Expect(h.Sender, 1, to, 1)

	expectExit(t, narrow("status", "--from", "cold"), 3, "unknown_sender", "has no sender cold")
	expectExit(t, narrow("status", "--from", "cold", "--chain", "1337"), 3, "unauthorized")
	expectExit(t, narrow("status", "--from", "warm", "--chain", "1337"), 3, "unknown_sender", `"warm"`)
	expectExit(t, narrow("status", "--from", "hot.*"), 80, "name or its address")
	_, err := d.Connect().SenderNamed(chain.ID, "hot.>").Status(patient(t))
	expectCode(t, err, client.InvalidRequest, "is no name")

	d.With(namedSender(d, "Cold", 12)+namedSender(d, "a.b", 13)+namedSender(d, strings.Repeat("a", 40), 14)).WithCaller("lost", `senders = ["warm"]`)
	output := expectExit(t, d.Spawn("check"), 1, `"Cold" is already the name of`, "entry 1 is not the name of any")
	expectEqual(t, "malformed names", strings.Count(output, "senders.name: must be"), 2)
}

func TestANameNeverGoesToAnotherAddress(t *testing.T) {
	t.Parallel()
	for _, backend := range h.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			chain, to, file := h.Geth(t, fastBlocks), h.NewAddress(), filepath.Join(t.TempDir(), "backup")
			store := h.Store(t, backend)
			d := configureOn(t, store, chain)
			base := d.Tables
			// name gives the first name to the default sender's key, and the second to another.
			name := func(first, second string) {
				d.Keys, d.Tables = nil, base+namedSender(d, first, h.SenderIndex)+namedSender(d, second, 11)
			}
			refusal := []string{"belongs to " + h.Sender.Hex(), "choose a new name for " + devnet.Address(11).Hex()}

			name("hot", "cold")
			c := d.Start().Connect()
			submit(t, c.SenderNamed(chain.ID, "hot"), payment("pay", to, 1))
			paid := await(t, c.SenderNamed(chain.ID, "hot"), "pay", client.StateSucceeded)
			name("spare", "HOT")
			expectExit(t, d.Spawn("check"), 1, refusal...)
			expectExit(t, d.Spawn("reload"), 3, refusal...)
			expectKept(t, paid, submit(t, c.SenderNamed(chain.ID, "hot"), payment("pay", to, 1)))

			// The refusal recorded nothing, and an address can take a new name.
			name("renamed", "spare")
			expectExit(t, d.Spawn("check"), 0)
			expectExit(t, d.Spawn("reload"), 0, "changed sender "+h.Sender.Hex())
			for _, either := range []string{"renamed", "hot"} {
				expectKept(t, paid, submit(t, c.SenderNamed(chain.ID, either), payment("pay", to, 1)))
			}
			expectExit(t, d.Spawn("backup", file), 0)

			if store != nil { // only a new name needs the store
				store.Crash()
				d.With(callerTable("late", d.Secret("late", h.TokenOf("late"))))
				expectExit(t, d.Spawn("reload"), 0, "added caller late")
			}
			d.Kill()
			if store != nil {
				store.Start()
			}
			name("new", "hot")
			expectExit(t, d.Spawn("check"), 1, refusal...)
			expectExit(t, d.Spawn("serve"), 1, refusal...)

			d = configureOn(t, nil, chain)
			base = d.Tables
			name("new", "renamed")
			expectExit(t, d.Spawn("restore", file), 0)
			expectExit(t, d.Spawn("serve"), 1, refusal...)
			d.Tables = base + "[[senders]]\nkey = \"file:named-10\"\nchains = [1337]"
			expectKept(t, paid, submit(t, d.Start().Connect().SenderNamed(chain.ID, "hot"), payment("pay", to, 1)))
			chain.Expect(h.Sender, 1, to, 1)
		})
	}
}

func TestAMemberRefusesANameThatAnotherHasRecorded(t *testing.T) {
	t.Parallel()
	c := h.ConfigureCluster(t, nil, false, h.On(h.Geth(t, h.Manual))).Start()
	first, second := c.Members[0], c.Members[1]
	first.SenderSettings = `name = "hot"`
	expectExit(t, first.Spawn("reload"), 0)
	second.With(namedSender(second, "hot", 11))
	expectExit(t, second.Spawn("check"), 1, "choose a new name")
	expectExit(t, second.Spawn("reload"), 3, "choose a new name")
	second.Kill()
	expectExit(t, second.Spawn("check"), 0, "warn  names", "not compared")
	expectExit(t, second.Spawn("serve"), 1, "choose a new name")
}

func TestTheCurlThatInitPrintsPaysOnce(t *testing.T) {
	t.Parallel()
	chain, folder := h.Geth(t, fastBlocks), t.TempDir()
	ports := strings.NewReplacer("http://127.0.0.1:8546", chain.URL, "127.0.0.1:8545", h.FreeAddress(t), "127.0.0.1:4222", h.FreeAddress(t), "127.0.0.1:9545", h.FreeAddress(t))
	printed, path := ports.Replace(expectExit(t, h.Spawn(t, h.Command(t, "init", folder)), 0)), filepath.Join(folder, "dispatcher.toml")
	h.Check(t, os.WriteFile(path, []byte(ports.Replace(string(h.Must(os.ReadFile(path))(t)))), 0o600))
	from := common.HexToAddress(regexp.MustCompile(`0x\w{40}`).FindString(printed))
	chain.Send(walletKey, 0, from, params.Ether)
	h.Eventually(t, "it is funded", func() bool { return chain.Balance(from).Sign() > 0 })
	serve := h.Spawn(t, h.Command(t, "serve", "--config", path))
	h.Eventually(t, "it is ready", func() bool { return strings.Contains(serve.Output(), "msg=ready") })
	script := regexp.MustCompile(`export .*\n`).FindString(printed) + regexp.MustCompile(`(?s)curl .*`).FindString(printed)
	for range 2 {
		expectExit(t, h.Spawn(t, exec.CommandContext(t.Context(), "sh", "-c", script)), 0, `"id":"hello"`, `"receipt":{`)
	}
	expectEqual(t, "the sender's nonce", chain.Nonce(from), 1)
}
