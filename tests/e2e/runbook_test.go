package e2e

import (
	"bytes"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// Most reasons show only after half of rebroadcast_after.
const impatient = `rebroadcast_after = "300ms"`

// runbook has the remedies that are followed for each heading of docs/runbook.md.
var runbook = map[string]map[string]func(*testing.T){
	"Old backlog":        {"raise max_in_flight": widenTheWindow},
	"insufficient_funds": {"top up": topUpTheSender},
	"fee_ceiling":        {"bump": bumpPastTheCeiling, "cancel": cancelAtTheCeiling, "raise the chain's": raiseTheChainsCeiling},
	"provider":           {"add another": addAProvider},
	"payer_funds":        {"top up": topUpThePayer},
	"throttled":          {"wait": waitOutAFullPool, "add a provider": addAProviderWithRoom},
	"signer":             {"put the key back": putTheKeyBack, "bring the signer back": bringTheSignerBack},
	"storage":            {"bring the store back": bringTheStoreBack},
	"foreign_pending":    {"cancel the nonce": cancelAStrangersNonce, "bump": outbidAStranger},
	"nonce_gap":          {"cancel each nonce": fillAWideGap},
	"nonce_unexplained":  {"add an archive node": addAnArchiveNode},
	"paused":             {"resume": resumeAfterAPause, "check a restore": resumeAfterARestore},
	"members":            {"mend a member": mendTheLastMember},
	"Few members":        {"mend a member": resumeAMember},
	"Lost operations":    {"look and cancel": cancelALostOperation},
	"Held work":          {"supply what it lacks": fundHeldWork},
	"Top-up failing":     {"raise the budget": raiseTheFundersBudget},
	"Unknown nonces":     {"resume": resumeAKeyWithAHistory},
	"Balance low":        {"top up": topUpALowBalance},
	"Late finality":      {"replace the provider": replaceAProviderThatDoesNotFinalize},
	"Key used elsewhere": {"pause and move the funds": abandonAStolenKey},
	"Webhook lagging":    {"change the url": moveTheWebhook},
	"Stream lagging":     {"give it room": giveTheStreamRoom},
	"Member down":        {"start it": startAMemberAgain},
	"Members differ":     {"correct it": correctAMember},
	"Reload failed":      {"correct it": correctAReload},
	"Store nearly full":  {"raise the limit": raiseMaxRetained, "shorten retention": shortenRetention},
}

func TestTheRunbook(t *testing.T) {
	t.Parallel()
	holdBrowser(t)
	headings := regexp.MustCompile(`(?m)^## (.+)$`).FindAllStringSubmatch(readProjectFile(t, "docs/runbook.md"), -1)
	for _, heading := range headings {
		if len(runbook[heading[1]]) == 0 {
			t.Errorf("no test follows the entry %q", heading[1])
		}
		for remedy, follow := range runbook[heading[1]] {
			t.Run(heading[1]+"/"+remedy, func(t *testing.T) {
				t.Parallel()
				follow(t)
			})
		}
	}
	expectEqual(t, "the number of entries", len(headings), len(runbook))
}

func widenTheWindow(t *testing.T) {
	i, age := startIncident(t, "max_in_flight = 1"), senderSeries("oldest_pending_age_seconds")
	sender := i.d.Sender()
	for n := range 5 {
		submit(t, sender, payment(fmt.Sprint(n), i.to, 1))
	}
	i.chain.AwaitPending(h.Sender, 1)
	i.chain.Mine(1)
	h.Eventually(t, "the backlog ages", func() bool { return i.d.Metric(age) >= 1 })
	i.awaitStatus(` 4 +\w+ +nonce 1, id 1 +-\n`)

	i.d.Chains[0] = h.On(i.chain, "max_in_flight = 4")
	i.reload()
	i.chain.AwaitPending(h.Sender, 5)
	i.chain.Mine(1)
	i.chain.Expect(h.Sender, 5, i.to, 5)
	i.awaitMetric(age, 0)
}

func topUpTheSender(t *testing.T) {
	i := prepareIncident(t)
	i.d.Keys[0], i.d.SenderSettings = h.Must(crypto.GenerateKey())(t), queueUnfunded
	i.d.Start()
	i.pay("stuck")
	i.sees("insufficient_funds", "id stuck", "needs 0.0", "has 0 ether")
	b := i.console("insufficient_funds")
	b.shows(".jam", " ether to "+h.Address(i.d.Keys[0]).Hex())
	expectExit(t, b.runs(" status "), 0, "insufficient_funds")
	i.chain.Send(walletKey, 0, h.Address(i.d.Keys[0]), params.Ether)
	i.recovers("insufficient_funds", "stuck", 1, 1)
}

func topUpALowBalance(t *testing.T) {
	i := prepareIncident(t)
	i.d.Keys[0] = h.Must(crypto.GenerateKey())(t)
	labels := fmt.Sprintf(`{chain="1337",sender="%s"}`, h.Address(i.d.Keys[0]))
	balance, needed := "dispatcher_balance_wei"+labels, "dispatcher_needed_wei"+labels
	i.d.Start()
	expectCode(t, refusalOf(t, i.d.Sender(), payment("pay", i.to, 1)), client.InsufficientFunds, "has 0 ether")
	expectEqual(t, "the balance beside the backlog", i.d.Metric(balance)-i.d.Metric(needed), 0)
	i.chain.Send(walletKey, 0, h.Address(i.d.Keys[0]), params.Ether)
	i.chain.MineUntil("the top-up is mined", func() bool { return i.chain.Nonce(wallet) == 1 })
	i.pay("pay")
	i.awaitMetric(balance, params.Ether)
	i.recovers("insufficient_funds", "pay", 1, 1)
}

func resumeAKeyWithAHistory(t *testing.T) {
	i := prepareIncident(t)
	i.chain.Send(senderKey, 0, i.to, 1000)
	i.chain.MineUntil("the key has a history", func() bool { return i.chain.Nonce(h.Sender) == 1 })
	expectExit(t, i.d.Spawn("check"), 0, "will start paused", "nonce 0 in use")
	i.d.Start()
	i.sees("paused", "nonce 0 in use")
	i.awaitMetric(senderSeries("unknown_nonces"), 1)
	b := i.console("paused")
	b.shows(".jam", "First look up nonce 0")
	i.keepsItsTime("paused")
	expectExit(t, b.runs(" resume "), 0)
	i.pay("pay")
	i.recovers("paused", "pay", 2, 1001)
}

func pricedOut(t *testing.T) incident {
	i := startIncident(t)
	i.pay("stuck", "--max-fee-per-gas", "5wei", "--deadline", "1h")
	i.pay("behind")
	i.sees("fee_ceiling", "id stuck", "the chain asks")
	return i
}

func bumpPastTheCeiling(t *testing.T) {
	i := pricedOut(t)
	i.keepsItsTime("fee_ceiling")
	i.follows("fee_ceiling", " bump ")
	i.recovers("fee_ceiling", "behind", 2, 2)
	expectEqual(t, "whether the time is gone", status(t, i.d.Sender()).BlockedSince.IsZero(), true)
}

// keepsItsTime checks that kill -9 does not make a block look new.
func (o onCall) keepsItsTime(reason string) {
	o.t.Helper()
	before := awaitBlocked(o.t, o.d.Sender(), reason).BlockedSince
	o.d.Crash()
	if after := awaitBlocked(o.t, o.d.Sender(), reason).BlockedSince; before.IsZero() || !after.Equal(before) {
		o.t.Fatalf("it was blocked since %s, and after a restart since %s", before, after)
	}
}

func cancelAtTheCeiling(t *testing.T) {
	i := pricedOut(t)
	i.follows("fee_ceiling", " cancel ")
	cancelling := command(t, i.d, "cancel", "stuck", "--wait", "final")
	// Empty blocks lower the base fee, and would let the payment in.
	sender := i.d.Sender()
	h.Eventually(t, "the no-op is signed", func() bool { return newest(get(t, sender, "stuck")).Kind == "cancel" })
	awaitPooled(t, i.chain, newest(get(t, sender, "stuck")).Hash)
	i.chain.MineUntil("the cancel ends", cancelling.Exited)
	expectExit(t, cancelling, 0, "cancelled")
	i.recovers("fee_ceiling", "behind", 2, 1)
}

func raiseTheChainsCeiling(t *testing.T) {
	i := startIncident(t, `max_fee_per_gas = "5wei"`)
	i.pay("stuck", "--deadline", "1h")
	i.sees("fee_ceiling", "id stuck")
	expectExit(t, command(t, i.d, "bump", "stuck", "--max-fee-per-gas", "80gwei"), 3, "above the chain's ceiling")
	i.d.Chains[0] = h.On(i.chain, `max_fee_per_gas = "80gwei"`, eager)
	i.follows("fee_ceiling", " reload ")
	// A bump waits for a new block. Many empty ones would lower the base fee, and prove nothing.
	i.awaitStatus(`id stuck +-\n`)
	sender := i.d.Sender()
	i.chain.Mine(1)
	h.Eventually(t, "it offers more", func() bool { return newest(get(t, sender, "stuck")).MaxFeePerGas.Int().Cmp(big.NewInt(5)) > 0 })
	i.recovers("fee_ceiling", "stuck", 1, 1)
}

func addAProvider(t *testing.T) {
	i, proxy := startBehindProxy(t, nil)
	i.pay("before")
	i.recovers("provider", "before", 1, 1)
	proxy.SetDown(true)
	i.pay("meanwhile")
	i.sees("provider", "id meanwhile")
	b := i.console("provider")
	expectExit(t, b.runs(" check "), 1, "FAIL  chain 1337")
	i.addProviderFrom(b)
	i.recovers("provider", "meanwhile", 2, 2)
}

func (i incident) addProviderFrom(b tab) {
	i.t.Helper()
	i.d.Chains[0].URLs = append(i.d.Chains[0].URLs, i.chain.URL)
	expectExit(i.t, b.runs(" reload "), 0)
	b.close()
}

func topUpThePayer(t *testing.T) {
	network, to := h.Hedera(t, quick), devnet.Address(19)
	network.SetBalance(to, 0)
	o := onCall{t, h.Start(t, network.Setup())}
	network.SetPayerBalance(0)
	o.run("send", "--from", h.Sender.Hex(), "--id", "stuck", "--to", to.Hex(), "--value", "1tinybar", "--gas", fmt.Sprint(transferGas), "--wait", "none")
	o.sees("payer_funds", "id stuck", "0.0.2")
	expectExit(t, o.console("payer_funds").runs(" check "), 1, "0.0.2")
	network.SetPayerBalance(1e12)
	network.Await(h.Sender, 1, to, 1)
	o.seesCleared("payer_funds")
}

func atAFullPool(t *testing.T) (incident, *h.Proxy) {
	i, proxy := startBehindProxy(t, func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if call.Sent() != nil {
			return h.Refusal("txpool is full")
		}
		return node(call)
	})
	i.pay("stuck")
	i.sees("throttled", "id stuck", "txpool is full")
	return i, proxy
}

func waitOutAFullPool(t *testing.T) {
	i, proxy := atAFullPool(t)
	expectWords(t, i.follows("throttled", " status "), "txpool is full")
	proxy.SetTamper(nil)
	i.recovers("throttled", "stuck", 1, 1)
}

func addAProviderWithRoom(t *testing.T) {
	i, _ := atAFullPool(t)
	i.addProvider()
	i.recovers("throttled", "stuck", 1, 1)
}

func putTheKeyBack(t *testing.T) {
	i := startIncident(t, "max_in_flight = 1")
	i.pay("signed")
	i.pay("unsigned")
	i.chain.AwaitPending(h.Sender, 1)
	signed := get(t, i.d.Sender(), "signed").Attempts[0].Hash
	i.d.Keys[0] = devnet.Key(h.SenderIndex + 1)
	i.reload()
	expectWords(t, post(t, i.d.URL(), rpcBody("eth_getTransactionByHash", fmt.Sprintf("%q", signed))), `"result":null`)
	i.chain.Mine(1)
	i.awaitStatus(h.Sender.Hex() + ".*id unsigned +signer: ")

	i.d.Keys[0] = senderKey
	i.follows("signer", " reload ")
	i.recovers("signer", "unsigned", 2, 2)
}

func bringTheStoreBack(t *testing.T) {
	i, store := prepareIncident(t), h.Redis(t)
	i.d.With(store.Table(store.Address)).Start()
	i.pay("stuck")
	i.chain.AwaitPending(h.Sender, 1)
	store.Crash()
	i.chain.Mine(1)
	i.sees("storage")
	h.Eventually(t, "the log has the store's error", func() bool { return strings.Contains(i.d.Output(), store.Address+": connect: connection refused") })
	expectExit(t, i.console("storage").runs(" check "), 1, "connection refused")
	store.Start()
	i.recovers("storage", "stuck", 1, 1)
}

func cancelAStrangersNonce(t *testing.T) {
	i := startIncident(t)
	strangers := i.chain.Send(senderKey, 0, i.to, 1000)
	i.chain.AwaitPending(h.Sender, 1)
	acceptStrangers(t, i.d.Sender())
	i.pay("behind")
	i.sees("foreign_pending", "id behind", "counts nonce 0 as pending")
	i.follows("foreign_pending", " cancel --nonce 0 ")
	i.awaitOutbid(strangers.Hash())
	i.recovers("foreign_pending", "behind", 2, 1)
}

func outbidAStranger(t *testing.T) {
	i := startIncident(t)
	i.pay("stuck")
	i.chain.AwaitPending(h.Sender, 1)
	strangers := i.chain.Send(senderKey, 0, i.to, 1000)
	i.sees("foreign_pending", "id stuck", "nonce 0 is held")
	i.follows("foreign_pending", " bump ")
	i.awaitOutbid(strangers.Hash())
	i.recovers("foreign_pending", "stuck", 1, 1)
}

func (i incident) awaitOutbid(hash common.Hash) {
	i.t.Helper()
	h.Eventually(i.t, "the node has dropped the stranger's transaction", func() bool {
		tx, _, _ := i.chain.TransactionByHash(i.t.Context(), hash)
		return tx == nil
	})
}

func fillAWideGap(t *testing.T) {
	const gap = 17
	i := startIncident(t, `gap_fill_after = "10ms"`)
	skip(t, i.chain, i.d.Sender(), gap, i.to)
	i.awaitStatus("nonces 0 to 16")
	i.sees("nonce_gap", "id behind")
	i.follows("nonce_gap", " 0 16 ")
	i.recovers("nonce_gap", "behind", gap+1, 1)
}

// withoutHistory answers as a node that has pruned its receipts and its blocks' transactions.
func withoutHistory(call h.Call, node func(h.Call) h.Answer) h.Answer {
	switch {
	case call.Method == "eth_getTransactionReceipt", call.Method == "eth_getTransactionByHash", call.Method == "eth_getBlockReceipts":
		return h.Result("null")
	case strings.HasPrefix(call.Method, "eth_getBlockBy") && string(call.Params[1]) == "true":
		return h.Refusal("pruned history unavailable")
	}
	return node(call)
}

func addAnArchiveNode(t *testing.T) {
	i, proxy := startBehindProxy(t, nil)
	i.pay("unexplained")
	i.chain.AwaitPending(h.Sender, 1)
	i.d.Kill()
	i.chain.Mine(40)
	proxy.SetTamper(withoutHistory)
	i.d.Start()
	i.sees("nonce_unexplained", "id unexplained")
	i.pay("later")
	i.chain.MineUntil("the later one lands", func() bool { return i.chain.Nonce(h.Sender) == 2 })
	i.addProviderFrom(i.console("nonce_unexplained"))
	i.recovers("nonce_unexplained", "unexplained", 2, 2)
}

func resumeAfterAPause(t *testing.T) {
	i := startIncident(t, "max_in_flight = 1")
	i.pay("first")
	i.pay("held")
	i.run("pause")
	i.sees("paused", "until the sender is resumed")
	paused := status(t, i.d.Sender())
	expectEqual(t, "the time of the pause", paused.BlockedSince, paused.Pauses[0].At)
	i.follows("paused", " resume ")
	i.recovers("paused", "held", 2, 2)
}

func resumeAfterARestore(t *testing.T) {
	i, file := startIncident(t), filepath.Join(t.TempDir(), "backup")
	expectExit(t, i.d.Spawn("backup", file), 0)
	i.pay("forgotten")
	i.recovers("paused", "forgotten", 1, 1)
	i.d.Kill()
	i.d.Folder = t.TempDir()
	expectExit(t, i.d.Spawn("restore", file), 0)
	i.d.Start()
	i.awaitStatus("does not know nonces 0 to 0")
	i.sees("paused")
	i.follows("paused", " resume ")
	i.pay("new")
	i.recovers("paused", "new", 2, 2)
}

func replaceAProviderThatDoesNotFinalize(t *testing.T) {
	i, _ := startBehindProxy(t, func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if len(call.Params) > 0 && bytes.Equal(call.Params[0], []byte(`"finalized"`)) {
			call.Params[0] = []byte(`"0x0"`)
		}
		return node(call)
	}, `confirmations = "finalized"`)
	i.pay("late")
	i.chain.AwaitPending(h.Sender, 1)
	i.chain.Mine(32) // the local chain finalizes every 32nd block
	unfinalized := senderSeries("oldest_unfinalized_age_seconds")
	late := i.d.Metric(unfinalized) + 1
	h.Eventually(t, "the alert's difference grows", func() bool {
		return i.d.Metric(unfinalized)-i.d.Metric(senderSeries("oldest_pending_age_seconds")) > late
	})
	expectWords(t, i.run("get", "late"), "included")

	i.d.Chains[0].URLs = []string{i.chain.URL}
	i.reload()
	expectWords(t, i.run("get", "late", "--wait", "final"), "succeeded")
	i.awaitMetric(unfinalized, 0)
	i.chain.Expect(h.Sender, 1, i.to, 1)
}

func abandonAStolenKey(t *testing.T) {
	i, safe := startIncident(t), h.NewAddress()
	i.pay("lost")
	i.chain.AwaitPending(h.Sender, 1)
	i.chain.Send(senderKey, 0, h.NewAddress(), 1000)
	mineUntil(t, i.chain, i.d.Sender(), "lost", client.StateDisplaced)
	i.awaitMetric(senderSeries("outside_nonces_total"), 1)

	i.run("pause")
	expectWords(t, i.run("list", "--state", "displaced"), "lost")
	// A paused sender takes no new id, so the funds move with the key itself, straight through a node.
	expectExit(t, command(t, i.d, "send", "--new-id", "--to", safe.Hex(), "--value", "1ether"), 3, "paused")
	i.chain.Send(senderKey, 1, safe, params.Ether)
	i.chain.MineUntil("the funds have moved", func() bool { return i.chain.Nonce(h.Sender) == 2 })
	i.chain.Expect(h.Sender, 2, i.to, 0)
	i.sees("paused")
}

func startAMemberAgain(t *testing.T) {
	chain := h.Geth(t, h.Manual)
	c := h.ConfigureCluster(t, nil, false, h.On(chain)).Start()
	down, other := ownerOf(t, c, c.Members[0].Sender())
	i := incident{onCall{t, other}, chain, h.NewAddress()}
	i.pay("before")
	for n, diskIsLost := range []bool{false, true} {
		down.Kill()
		i.awaitMetric("dispatcher_members", 2)
		i.awaitStatus(` silent `)
		submit(t, other.Sender(), payment(fmt.Sprint(n), i.to, 1))
		if diskIsLost {
			h.Check(t, os.RemoveAll(filepath.Join(down.Folder, "data")))
		}
		c.Start()
		i.awaitStatus(`(\w +serving +\d.*\n){3}`)
	}
	mineUntil(t, chain, down.Sender(), "1", client.StateSucceeded)
	chain.Expect(h.Sender, 3, i.to, 3)
}

func correctAMember(t *testing.T) {
	c := h.ConfigureCluster(t, nil, false, h.On(h.Geth(t, h.Manual)))
	o, odd := onCall{t, c.Members[0]}, c.Members[2]
	odd.WithCaller("extra", `senders = ["*"]`)
	c.Start()
	o.awaitMetric("dispatcher_members_differing", 1)
	o.awaitStatus(`\nc +serving .*differs in: callers\n`)
	odd.Tables = ""
	onCall{t, odd}.reload()
	o.awaitStatus(`(\w +serving +\d.* -\n){3}`)
	o.awaitMetric("dispatcher_members_differing", 0)
}

func withAFullStore(t *testing.T) incident {
	i := prepareIncident(t)
	i.d.With("[storage]\nmax_retained = 2").Start()
	for _, id := range []string{"a", "b"} {
		i.pay(id)
	}
	mineUntil(t, i.chain, i.d.Sender(), "b", client.StateSucceeded)
	i.awaitMetric("dispatcher_retained_operations", 2)
	i.awaitMetric("dispatcher_max_retained_operations", 2)
	expectExit(t, command(t, i.d, "send", "--from", h.Sender.Hex(), "--id", "c", "--to", i.to.Hex(), "--value", "1wei"), 3, "backlog_full")
	return i
}

func raiseMaxRetained(t *testing.T) {
	i := withAFullStore(t)
	i.d.Tables = "[storage]\nmax_retained = 10"
	i.restart()
	i.awaitMetric("dispatcher_max_retained_operations", 10)
	i.pay("a")
	i.pay("c")
	i.recovers("storage", "c", 3, 3)
}

func shortenRetention(t *testing.T) {
	i := withAFullStore(t)
	i.d.With(`retention = "1s"`)
	i.restart()
	i.awaitMetric("dispatcher_retained_operations", 0)
	i.pay("a")
	i.pay("new")
	mineUntil(t, i.chain, i.d.Sender(), "new", client.StateSucceeded)
	i.chain.Expect(h.Sender, 3, i.to, 3)
}

func correctAReload(t *testing.T) {
	i := startIncident(t)
	i.d.Tables = "[pool]\nenable = true"
	expectWords(t, i.d.Reload(), "unknown key pool.enable")
	i.awaitMetric("dispatcher_reload_failed", 1)
	expectExit(t, i.d.Spawn("check"), 1, "unknown key pool.enable")
	i.d.Tables = ""
	i.reload()
	i.awaitMetric("dispatcher_reload_failed", 0)
}
