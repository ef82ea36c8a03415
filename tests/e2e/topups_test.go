package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const fundersPolicy = "[senders.policy]\nbudgets = [{ asset = \"native\", amount = \"5ether\", per = \"24h\" }]"

func TestATopUpIsPaidOnceThroughCrashesAndALaggingProvider(t *testing.T) {
	t.Parallel()
	const most = params.Ether / 10 * 9
	chain, key, to := promptGeth(t), h.Must(crypto.GenerateKey())(t), h.NewAddress()
	chain.Mine(3)
	provider, address := h.Host(t, chain, h.Plan{}), h.Address(key)
	d := h.Configure(t, h.OnDefaults(chain.ID, provider.URL))
	d.SenderSettings = "name = \"treasury\"\n" + fundersPolicy
	d.With(fmt.Sprintf("[[senders]]\nkey = %q\nchains = [1337]\n", d.Secret("needy", h.KeyText(key))) + `top_up = { from = "treasury", below = "0.2ether", to = "1ether" }`)
	funder, needy := d.Start().Sender(), d.Connect().Sender(chain.ID, client.Address(address))
	topUp := func(number int) string { return fmt.Sprintf("dispatcher/top-up/%s/%d", address, number) }

	chain.AwaitPending(h.Sender, 1)
	d.Crash()
	expectEqual(t, "the top-up on its way", status(t, needy).TopUp.ID, topUp(1))
	chain.Mine(1)
	await(t, funder, topUp(1), client.StateSucceeded)
	h.Eventually(t, "the top-up is over", func() bool { return status(t, needy).TopUp.ID == "" })

	// The provider goes back to before the top-up, and a new process has seen nothing later.
	d.Kill()
	var reads atomic.Int64
	provider.Change(func(plan *h.Plan) {
		plan.LagShare, plan.LagBlocks = 1, 2
		plan.Tamper = func(call h.Call, node func(h.Call) h.Answer) h.Answer {
			if call.Method == "eth_getBalance" && strings.EqualFold(call.Param(0), address.Hex()) {
				reads.Add(1)
			}
			return node(call)
		}
	})
	d.Start()
	h.Eventually(t, "the old balance has been read again and again", func() bool { return reads.Load() >= 3 })
	fooled := status(t, needy)
	expectEqual(t, "the balance that the provider shows", fooled.Balance.String(), "0")
	expectEqual(t, "the state of its top-ups", *fooled.TopUp, client.TopUp{From: client.Address(h.Sender)})
	expectEqual(t, "the funder's next nonce", status(t, funder).NextNonce, 1)
	provider.Change(func(plan *h.Plan) { plan.LagShare = 0 })
	chain.Expect(h.Sender, 1, address, params.Ether)

	h.Eventually(t, "the coin is seen", func() bool { return refusalOf(t, needy, payment("drain", to, most)) == nil })
	chain.AwaitPending(address, 1)
	chain.Mine(1)
	chain.AwaitPending(h.Sender, 2)
	expectWaiting(t, submit(t, needy, payment("covered", to, most/2)))
	expectCode(t, refusalOf(t, needy, payment("beyond", to, most)), client.InsufficientFunds, "ether")
	chain.Mine(1)
	chain.AwaitPending(address, 2)
	chain.Mine(1)
	await(t, needy, "covered", client.StateSucceeded)
	await(t, funder, topUp(2), client.StateSucceeded)
	chain.Expect(address, 2, to, most+most/2)
	expectEqual(t, "the funder's next nonce", status(t, funder).NextNonce, 2)
}
