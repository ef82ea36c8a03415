package e2e

import (
	"fmt"
	"strings"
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
	for _, d := range c.Members {
		d.Chains = []h.ChainSetup{h.On(chain, "max_in_flight = 100").Through(h.NewProxy(t, chain))}
		expectWords(t, d.With(callerTable("late", d.Secret("late", h.TokenOf("late")))).Reload(), reloaded)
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
	d := h.Start(t, h.On(chain))
	sender := d.Sender()
	pooled(t, chain, sender, payment("out", to, 1))
	d.Keys[0] = devnet.Key(11)
	expectWords(t, d.Reload(), reloaded)
	retry := rawRequest(t, connect(t, d, h.Caller, h.Token), subject("submit"), h.Token, fmt.Sprintf(`{"id": "out", "to": "%s", "value": "1"}`, to))
	expectCode(t, &retry, client.Unavailable, "can still be paid")
	expectWords(t, post(t, d.URL(), sendBody(to, ""), "Authorization", "Bearer "+h.Token), "unavailable", "can still be paid")
	expectExit(t, command(t, d, "get", "out", "--wait", "final", "--wait-timeout", "0s"), 4, "sent")
}
