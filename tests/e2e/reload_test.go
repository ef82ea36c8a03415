package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const reloaded = "the configuration was reloaded"

func callerTable(name, token string, settings ...string) string {
	return fmt.Sprintf("[[callers]]\nname = %q\ntoken = %q\nsenders = [\"*\"]\n%s\n", name, token, strings.Join(settings, "\n"))
}

func TestAReloadAddsAndRemovesCallersAndSenders(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	d := h.Start(t, h.On(chain))
	d.Keys, d.Tables = append(d.Keys, devnet.Key(11)), callerTable("late", d.Secret("late", h.TokenOf("first")))
	expectWords(t, d.Reload(), reloaded)

	conn := connect(t, d, "late", h.TokenOf("first"), nats.NoReconnect())
	late := client.New(conn, h.TokenOf("first"))
	defer late.Close()
	submit(t, late.Sender(chain.ID, client.Address(devnet.Address(11))), payment("pay", to, 1))
	readEvents(t, late, "mine", func(event client.Operation) bool { return event.Final })
	chain.Expect(devnet.Address(11), 1, to, 1)
	socket := h.Dial(t, "ws://late:"+h.TokenOf("first")+"@"+d.RPC)
	expectEqual(t, "the accounts on a WebSocket", len(call[[]common.Address](t, socket, "eth_accounts")), 2)

	d.Secret("late", h.TokenOf("second"))
	d.Keys = d.Keys[:1]
	expectWords(t, d.Reload(), reloaded)
	h.Eventually(t, "the revoked token's connection is closed", conn.IsClosed)
	expectError(t, socket.Client.Client().CallContext(patient(t), nil, "eth_accounts"), "unauthorized")
	rotated := connect(t, d, "late", h.TokenOf("second"))
	expectEqual(t, "the error", rawRequest(t, rotated, subject("status"), h.TokenOf("second"), "").Code, "")
	expectEqual(t, "the error for the removed sender",
		rawRequest(t, rotated, fmt.Sprintf("dispatcher.v1.1337.%s.status", devnet.Address(11)), h.TokenOf("second"), "").Code, client.UnknownSender)
}

func TestAReloadFreesASenderAtItsCeilingAndOneWithADeadProvider(t *testing.T) {
	t.Parallel()
	chain, to := h.Anvil(t, "--no-mining"), h.NewAddress()
	proxy := h.NewProxy(t, chain)
	d := h.Start(t, h.On(chain, eager, `max_fee_per_gas = "50gwei"`).Through(proxy))
	sender := d.Sender()
	pooled(t, chain, sender, payment("pay", to, 1))
	chain.MineAt(100)
	awaitBlocked(t, sender, "fee_ceiling")
	proxy.SetDown(true)
	awaitBlocked(t, sender, "provider")

	d.Chains[0] = h.On(chain, eager, `max_fee_per_gas = "50gwei"`)
	expectWords(t, d.Reload(), reloaded)
	awaitBlocked(t, sender, "fee_ceiling")
	expectWords(t, post(t, d.URL(), rpcBody("eth_blockNumber", "")), `"result"`)
	d.Chains[0] = h.On(chain, eager, `max_fee_per_gas = "300gwei"`)
	expectWords(t, d.Reload(), reloaded)
	h.Eventually(t, "it is bumped past the old ceiling", func() bool {
		chain.MineAt(100)
		return get(t, sender, "pay").Final
	})
	chain.Expect(h.Sender, 1, to, 1)
}

func TestAReloadThatIsRefusedChangesNothing(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, h.Manual)
	d := h.Start(t, h.On(chain))
	late := callerTable("late", d.Secret("late", h.TokenOf("late")))
	for words, chains := range map[string][]h.ChainSetup{
		"unknown key chains.bump": {h.On(chain, "bump = 1")},
		"wrong chain":             {h.On(h.Geth(t, h.Manual))},
		"takes a restart":         {h.On(chain), {ID: 5, URLs: []string{chain.URL}}},
	} {
		d.Chains, d.Tables = chains, late
		expectWords(t, d.Reload(), "nothing has changed", words)
		expectEqual(t, "the gauge", d.Metric("dispatcher_reload_failed"), 1)
		_, err := client.Connect(d.NATS, "late", h.TokenOf("late"))
		expectError(t, err, "Authorization")
	}
	d.Chains, d.Tables = []h.ChainSetup{h.On(chain)}, late+"[pool]\nenabled = true"
	expectWords(t, d.Reload(), reloaded, "only at a restart", "parts=pool")
	expectEqual(t, "the gauge", d.Metric("dispatcher_reload_failed"), 0)
	connect(t, d, "late", h.TokenOf("late"))
}

func TestReloadsAcrossAClusterUnderLoadPayEachOnce(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	c := h.ConfigureCluster(t, nil, false, h.On(chain, "max_in_flight = 64")).Start()
	sender, rolledOut, paid := c.Connect().Sender(chain.ID, client.Address(h.Sender)), make(chan struct{}), 0
	var load errgroup.Group
	load.Go(func() error {
		for {
			request := payment(fmt.Sprint(paid), to, 1)
			request.Wait = client.WaitSent
			if _, err := sender.Submit(patient(t), request); err != nil {
				return err
			}
			paid++
			select {
			case <-rolledOut:
				return nil
			default:
			}
		}
	})
	for i, d := range c.Members {
		d.Chains = []h.ChainSetup{h.On(chain, "max_in_flight = 100").Through(h.NewProxy(t, chain))}
		d.With(callerTable("late", d.Secret("late", h.TokenOf("late"))))
		expectExit(t, d.Spawn("reload"), 0, fmt.Sprintf("member %q", h.Names[i]), "added caller late", "changed chain 1337", "one member only")
	}
	close(rolledOut)
	h.Check(t, load.Wait())
	await(t, sender, fmt.Sprint(paid-1), client.StateSucceeded)
	chain.Expect(h.Sender, uint64(paid), to, int64(paid))

	late := client.New(connect(t, c.Members[2], "late", h.TokenOf("late")), h.TokenOf("late"))
	defer late.Close()
	submit(t, late.Sender(chain.ID, client.Address(h.Sender)), payment("late", to, 1))
	readEvents(t, late, "mine", func(event client.Operation) bool { return event.ID == "late" })
	h.Eventually(t, "the members agree", func() bool { return c.Members[0].Metric("dispatcher_members_differing") == 0 })
}

func TestASenderThatIsRemovedTooEarlyStillShowsItsOperations(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	d := h.Configure(t, h.On(chain))
	d.SenderSettings = `name = "old"`
	pooled(t, chain, d.Start().Sender(), payment("out", to, 1))
	d.Keys[0], d.SenderSettings = devnet.Key(11), `name = "new"`
	expectWords(t, d.Reload(), reloaded)
	for _, submitTo := range []string{subject("submit"), "dispatcher.v1.1337.old.submit"} {
		retry := rawRequest(t, connect(t, d, h.Caller, h.Token), submitTo, h.Token, fmt.Sprintf(`{"id": "out", "to": "%s", "value": "1"}`, to))
		expectCode(t, &retry, client.Unavailable, "can still be paid")
	}
	expectWords(t, post(t, d.URL(), sendBody(to, ""), "Authorization", "Bearer "+h.Token), "unavailable", "can still be paid")
	expectExit(t, command(t, d, "get", "out", "--wait", "final", "--wait-timeout", "0s"), 4, "sent")
}

func TestTheReloadCommandWaitsAndReports(t *testing.T) {
	t.Parallel()
	const providerKey, pasted = "provider-key-5521e7", "pasted-secret-90c4"
	chain := h.Geth(t, h.Manual)
	d := h.Configure(t, h.On(chain))
	expectExit(t, d.Spawn("reload"), 4, "nothing was reloaded", "--data-dir")
	file := filepath.Join(d.Folder, "dispatcher.toml")
	original := "data_dir = 'kept' # not the default\n" + string(h.Must(os.ReadFile(file))(t))
	write := func(text string) { h.Check(t, os.WriteFile(file, []byte(text), 0o600)) }
	serve := func() {
		cmd := h.Command(t, "serve", "--config", "dispatcher.toml")
		cmd.Dir, cmd.Env = d.Folder, append(cmd.Env, "TOKEN="+h.Token, "TMPDIR="+t.TempDir())
		d.Process = h.Spawn(t, cmd)
		d.AwaitReady()
	}
	// The command has another working folder than the service, and none of its variables.
	reload := func(args ...string) *h.Process {
		return h.Spawn(t, h.Command(t, append([]string{"reload", "--config", file}, args...)...))
	}
	expect := func(text string, code int, words ...string) string {
		t.Helper()
		write(text)
		output := expectExit(t, reload(), code, words...)
		for _, secret := range []string{providerKey, pasted, h.Token, h.TokenOf("late")} {
			expectEqual(t, "a secret's presence in "+output, strings.Contains(output, secret), false)
		}
		return output
	}
	write(original)
	serve()
	expectEqual(t, "the socket's mode", h.Must(os.Stat(filepath.Join(d.Folder, "kept", "control.sock")))(t).Mode().Perm(), 0o600)
	expect(original, 0, "Reloaded member", "no caller, sender or chain has changed")

	late := callerTable("late", d.Secret("late", h.TokenOf("late")))
	second := fmt.Sprintf("[[senders]]\nkey = %q\nchains = [1337]\n", d.Secret("second", h.KeyText(devnet.Key(11))))
	expect("token = \""+pasted+"\n"+original+late, 3, "nothing has changed", "line 1")
	expect(original+callerTable("late", pasted), 3, "a secret does not belong in this file")
	expect(strings.Replace(original, chain.URL, h.Geth(t, h.Manual).URL+"/?key="+providerKey, 1)+late, 3, "wrong chain")
	_, err := client.Connect(d.NATS, "late", h.TokenOf("late"))
	expectError(t, err, "Authorization")
	expectEqual(t, "the gauge", d.Metric("dispatcher_reload_failed"), 1)
	output := expect(strings.Replace(original, chain.URL, chain.URL+"/?key="+providerKey, 1)+late+second, 0)
	expectWords(t, output, fmt.Sprintf(".\n  added caller late\n  changed chain 1337\n  added sender %s on chain 1337\n", devnet.Address(11)))
	connect(t, d, "late", h.TokenOf("late"))
	d.Secret("late", h.TokenOf("rotated"))
	expect(original+late+poolOn, 5, "changed caller late", "removed sender", "wait for a restart: pool")

	expect(strings.Replace(original, "kept", "moved", 1), 4, "nothing was reloaded", "--data-dir")
	expectExit(t, reload("--data-dir", filepath.Join(d.Folder, "kept")), 5, "removed caller late", "wait for a restart: data_dir")
	h.Check(t, os.Remove(file))
	expectExit(t, reload("--data-dir", filepath.Join(d.Folder, "kept")), 3, "no such file")
	write(original)
	h.Check(t, os.WriteFile(file+".copy", []byte(original+late), 0o600))
	expectExit(t, reload("--config", file+".copy"), 3, "runs on "+file+", not on")
	h.Check(t, os.Symlink(file, file+".link"))
	expectExit(t, reload("--config", file+".link"), 0)

	// Commands and hangups pile up behind a frozen process. Only the first of them finds the change.
	write(original + late)
	logged := len(d.Output())
	h.Check(t, d.Signal(syscall.SIGSTOP))
	racing := []*h.Process{reload(), reload(), reload()}
	expectExit(t, reload("--wait-timeout", "1s"), 4, "may or may not be in use")
	h.Check(t, errors.Join(d.Signal(syscall.SIGHUP), d.Signal(syscall.SIGCONT)))
	for _, command := range racing {
		expectExit(t, command, 0)
	}
	h.Eventually(t, "all have ended", func() bool { return strings.Count(d.Output()[logged:], reloaded) >= len(racing)+1 })
	expectEqual(t, "reloads that added the caller", strings.Count(d.Output()[logged:], "added caller late"), 1)

	d.Kill()
	expect(original, 4, "nothing was reloaded")
	inMemory := original + "[storage]\nbackend = \"memory\"\n[unsafe]\nvolatile_store = true\n"
	write(inMemory)
	serve()
	expect(inMemory+late, 0, "added caller late")
}
