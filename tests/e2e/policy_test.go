package e2e

import (
	"encoding/csv"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/params"
	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func tokenCall(id string, token common.Address, selector string, to common.Address, units int64) client.SubmitRequest {
	request := payment(id, token, 0)
	request.Data = slices.Concat(hexutil.MustDecode(selector), common.BytesToHash(to[:]).Bytes(), common.BigToHash(big.NewInt(units)).Bytes())
	return request
}

func expectDenied(t *testing.T, sender client.Sender, request client.SubmitRequest, words string) {
	t.Helper()
	_, err := sender.Submit(patient(t), request)
	expectCode(t, err, client.PolicyDenied, words)
}

func TestPolicyComesAfterTheIDAndBeforeTheNonce(t *testing.T) {
	t.Parallel()
	const transfer, approve = "0xa9059cbb", "0x095ea7b3"
	chain, friend, foe := h.Geth(t, fastBlocks), h.NewAddress(), h.NewAddress()
	d := h.Start(t, h.On(chain))
	sender := d.Sender()
	token := deploy(t, sender, "token", tokenCode(t, reverts))
	submit(t, sender, payment("early", foe, 1))
	d.Policy = fmt.Sprintf("recipients = [\"%s\"]\nbudgets = [{ asset = \"%s\", amount = \"100\", per = \"1h\" }, { asset = \"native\", amount = \"unlimited\" }]", friend, token)
	d.SenderSettings = fmt.Sprintf("[senders.policy]\nmax_value = \"1gwei\"\nrequire_id = true\nbudgets = [{ asset = \"%s\", amount = \"unlimited\" }]", token)
	expectWords(t, d.Reload(), reloaded)

	expectEqual(t, "a known id's nonce", *submit(t, sender, payment("early", foe, 1)).Nonce, 1)
	expectDenied(t, sender, payment("x", foe, 1), `recipients: `+foe.Hex()+` is not among those allowed (the policy of caller "worker")`)
	expectDenied(t, sender, payment("x", friend, params.GWei+1), "max_value: 1000000001 wei is above the limit of 1000000000 wei (the sender's policy)")
	expectDenied(t, sender, client.SubmitRequest{ID: "x", Data: announcer}, "deploy:")
	expectDenied(t, sender, tokenCall("x", token, approve, foe, 2), "who would get the tokens")
	expectDenied(t, sender, tokenCall("x", token, "0x39509351", friend, 2), "budgets: under a token's budget")
	bearer := []string{"Authorization", "Bearer " + h.Token}
	expectWords(t, post(t, d.URL(), sendBody(foe, `,"id":"x"`), bearer...), `"policy_denied"`, "recipients:")
	expectWords(t, post(t, d.URL(), sendBody(friend, ""), bearer...), "require_id")

	for range 2 {
		submit(t, sender, tokenCall("sixty", token, transfer, friend, 60))
	}
	await(t, sender, "sixty", client.StateSucceeded)
	d.Crash()
	expectDenied(t, sender, tokenCall("x", token, approve, friend, 42), "has 40 units of "+token.Hex()+" left")
	expectEqual(t, "the next nonce", *submit(t, sender, tokenCall("x", token, approve, friend, 40)).Nonce, 3)
}

func TestAHundredRequestsThroughATakeoverFillABudgetExactly(t *testing.T) {
	t.Parallel()
	// Each holds its value, and its gas at the ceiling.
	const requests, fitting, value, most = 100, 40, int64(params.Ether / 100), int64(params.Ether/100) + 21_000*100*params.GWei
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	c := h.ConfigureCluster(t, nil, false, h.On(chain, `max_fee_per_gas = "100gwei"`, "max_in_flight = 64"))
	for _, d := range c.Members {
		d.Policy = fmt.Sprintf(`budgets = [{ asset = "native", amount = "%dwei", per = "1h" }]`, fitting*most)
	}
	before, sender := chain.Balance(h.Sender), c.Start().Connect().Sender(chain.ID, client.Address(h.Sender))
	owner, _ := ownerOf(t, c, sender)
	var entrances []client.Sender
	for _, d := range c.Members {
		urls := d.NATS + "," + c.Members[0].NATS + "," + c.Members[1].NATS
		connected := h.Must(client.Connect(urls, h.Caller, h.Token, nats.DontRandomize()))(t)
		defer connected.Close()
		entrances = append(entrances, connected.Sender(chain.ID, client.Address(h.Sender)))
	}
	var admitted, answered atomic.Int64
	var workers sync.WaitGroup
	killed := make(chan struct{})
	for i := range requests {
		workers.Go(func() {
			if i >= fitting*3/4 {
				<-killed // or the budget could be full before the takeover
			}
			_, err := entrances[i%3].Submit(patient(t), payment(fmt.Sprint(i), to, value))
			if err == nil {
				admitted.Add(1)
			} else if !errors.Is(err, client.PolicyDenied) {
				t.Error(err)
			}
			if answered.Add(1) == 10 {
				owner.Kill()
				close(killed)
			}
		})
	}
	workers.Wait()
	expectEqual(t, "requests admitted", admitted.Load(), fitting)
	chain.MineUntil("all are final", func() bool {
		return len(h.Must(sender.List(patient(t), client.ListRequest{State: client.StateSucceeded}))(t).Operations) == fitting
	})
	chain.Expect(h.Sender, fitting, to, fitting*value)

	// What was held and not spent is free again, to the wei.
	left := fitting*most - new(big.Int).Sub(before, chain.Balance(h.Sender)).Int64() - (most - value)
	expectDenied(t, sender, payment("last", to, left+1), "the caller's budget of 0.484 ether per 1h0m0s")
	submit(t, sender, payment("last", to, left))
	mineUntil(t, chain, sender, "last", client.StateSucceeded)
	if spent := before.Sub(before, chain.Balance(h.Sender)); spent.Int64() > fitting*most {
		t.Fatalf("%d wei were spent", spent)
	}
}

func TestABumpObeysTheBudgetACancelIsOnlyChargedAndBothAreAudited(t *testing.T) {
	t.Parallel()
	chain, to := h.Anvil(t, "--no-mining"), h.NewAddress()
	d := h.Configure(t, h.On(chain)).WithCaller("oncall", `role = "operate"`, `senders = ["*"]`)
	d.Policy = fmt.Sprintf(`budgets = [{ asset = "native", amount = "%dgwei", per = "1h" }]`, 21_000*20)
	sender := d.Start().Sender()
	oncall := func(code int, words string, args ...string) string {
		t.Helper()
		return expectExit(t, h.Spawn(t, h.Command(t, append(args, "--nats", d.NATS, "--caller", "oncall", "--token", h.TokenOf("oncall"))...)), code, words)
	}
	request := payment("=pay", to, 0)
	request.MaxFeePerGas = client.NewWei(gwei(10))
	pooled(t, chain, sender, request)
	oncall(3, "policy_denied: budgets: the caller's budget", "bump", "=pay", "--max-fee-per-gas", "21gwei")
	oncall(0, "bump", "bump", "=pay", "--max-fee-per-gas", "20gwei")
	h.Eventually(t, "the bump is signed", func() bool { return len(get(t, sender, "=pay").Attempts) == 2 })
	chain.MineAt(100)
	awaitBlocked(t, sender, "fee_ceiling")
	oncall(0, "paused", "pause")
	oncall(0, "a cancel, by oncall", "cancel", "=pay")
	h.Eventually(t, "the no-op is signed", func() bool { return newest(get(t, sender, "=pay")).Kind == "cancel" })
	oncall(3, "policy_denied", "bump", "=pay")
	awaitPooled(t, chain, newest(get(t, sender, "=pay")).Hash)
	mineUntil(t, chain, sender, "=pay", client.StateCancelled)
	oncall(0, "", "resume")
	d.Crash()
	request.ID, request.Deadline = "next", time.Now().Add(time.Hour) // its ceiling is below the price by now
	expectDenied(t, sender, request, "has 0 ether left")

	var trail []string
	for _, row := range h.Must(csv.NewReader(strings.NewReader(oncall(0, "", "audit"))).ReadAll())(t)[1:] {
		trail = append(trail, strings.TrimSpace(row[1]+" "+row[2]+" "+row[5]))
	}
	// The dispatcher may have bumped by itself, with no caller.
	trail = slices.DeleteFunc(trail, func(line string) bool { return strings.HasPrefix(line, "sign_") })
	expectEqual(t, "the trail", strings.Join(trail, "; "), "oncall pause; oncall resume; worker submit '=pay; worker sign_original '=pay; "+
		"oncall bump '=pay; oncall sign_bump '=pay; oncall cancel '=pay; oncall sign_cancel '=pay")
	expectEqual(t, "the trail of the future", oncall(0, "", "audit", "--json", "--since", "2999-01-01"), "")
}
