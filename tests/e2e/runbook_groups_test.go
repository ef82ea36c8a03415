package e2e

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"github.com/fxamacker/cbor/v2"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/storage"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func hotSeries(name string) string {
	return fmt.Sprintf(`dispatcher_group_%s{chain="1337",group="hot"}`, name)
}

// hotTable makes a group of all the dispatcher's Keys.
func hotTable(d *h.Dispatcher) string {
	var members []string
	for _, key := range d.Keys {
		members = append(members, fmt.Sprintf("%q", h.Address(key)))
	}
	return fmt.Sprintf("[[groups]]\nname = \"hot\"\nsenders = [%s]", strings.Join(members, ", "))
}

func (i incident) startHot() client.Sender {
	return i.d.With(hotTable(i.d)).Start().Connect().SenderNamed(1337, "hot")
}

// refilledTables add the sender "needy", which has no coin, and its funder "treasury" with that daily budget.
func refilledTables(d *h.Dispatcher, needyKey, budget string) string {
	return fmt.Sprintf(`[[senders]]
name = "needy"
key = %q
chains = [1337]
top_up = { from = "treasury", below = "0.5ether", to = "1ether" }
[[senders]]
name = "treasury"
key = %q
chains = [1337]
policy.budgets = [{ asset = "native", amount = %q, per = "24h" }]
`, d.Secret("needy", needyKey), d.Secret("treasury", h.KeyText(devnet.Key(h.SenderIndex+2))), budget)
}

func waitingFor(predecessor string, request client.SubmitRequest) client.SubmitRequest {
	request.After = []string{predecessor}
	return request
}

func mendTheLastMember(t *testing.T) {
	const blocked = `dispatcher_group_blocked{chain="1337",group="hot",reason="members"}`
	i := prepareIncident(t)
	hot := i.startHot()
	submit(t, hot, pricedOutAt(5, payment("stuck", i.to, 1)))
	i.awaitMetric(blocked, 1)
	submit(t, hot, payment("behind", i.to, 1))
	i.awaitMetric(hotSeries("waiting_operations"), 1)
	_, exposition := i.d.Get("/metrics")
	expectEqual(t, "whether a sender has no address", strings.Contains(exposition, common.Address{}.Hex()), false)
	expectEqual(t, "the member's backlog", i.d.Metric(senderSeries("backlog")), 1)

	b := i.console("members")
	b.shows("#view", "1 group and 1 sender need attention", "1 group · 1 sender · 1 queued · 1 waiting", "cancel --id=stuck --chain 1337 --from hot", "fee of a no-op")
	expectExit(t, b.runs(" bump --id=stuck "), 0)
	mineUntil(t, i.chain, hot, "behind", client.StateSucceeded)
	i.awaitMetric(blocked, 0)
	i.chain.Expect(h.Sender, 2, i.to, 2)
}

func resumeAMember(t *testing.T) {
	i := prepareIncident(t)
	i.d.Keys = append(i.d.Keys, devnet.Key(h.SenderIndex+1))
	hot := i.startHot()
	i.awaitMetric(hotSeries("usable_members"), 2)
	i.run("pause", "--from", h.Sender.Hex())
	i.awaitMetric(hotSeries("usable_members"), 1)
	expectEqual(t, "who takes the work", submit(t, hot, payment("pay", i.to, 1)).From, client.Address(h.Address(i.d.Keys[1])))
	i.run("resume", "--from", h.Sender.Hex())
	i.awaitMetric(hotSeries("usable_members"), 2)
}

// dropSenders leaves a backup as it would be had its senders been read before they had any work, and its groups after.
func dropSenders(t *testing.T, path string) string {
	from, to := h.Must(os.Open(path))(t), h.Must(os.Create(path+".older"))(t)
	in, out := cbor.NewDecoder(h.Must(gzip.NewReader(from))(t)), gzip.NewWriter(to)
	for isHeader := true; ; isHeader = false {
		var item cbor.RawMessage
		err := in.Decode(&item)
		if errors.Is(err, io.EOF) {
			break
		}
		h.Check(t, err)
		var record struct {
			Key storage.Key `cbor:"1,keyasint"`
		}
		if !isHeader {
			h.Check(t, cbor.Unmarshal(item, &record))
		}
		if record.Key.Address == (common.Address{}) {
			h.Must(out.Write(item))(t)
		}
	}
	h.Check(t, errors.Join(out.Close(), to.Close(), from.Close()))
	return to.Name()
}

func cancelALostOperation(t *testing.T) {
	i, file := prepareIncident(t), filepath.Join(t.TempDir(), "backup")
	submit(t, i.startHot(), payment("forgotten", i.to, 1))
	i.chain.AwaitPending(h.Sender, 1)
	expectExit(t, i.d.Spawn("backup", file), 0)
	i.d.Kill()
	i.chain.Mine(2)
	i.d.Folder = t.TempDir()
	expectExit(t, i.d.Spawn("restore", dropSenders(t, file)), 0)
	hot := i.d.Start().Connect().SenderNamed(1337, "hot")
	i.awaitMetric(hotSeries("lost_operations"), 1)

	b := i.console("paused")
	b.shows("[data-reason=lost]", "may have been paid")
	expectExit(t, b.runs(" list --json "), 0, "forgotten", "has lost it")
	b.finds("forgotten", "has lost it")
	expectExit(t, b.runs(" cancel "), 4, "may have paid")
	b.shows("#view", "May have paid.", "had lost it")
	i.awaitMetric(hotSeries("lost_operations"), 0)
	i.run("resume", "--from", h.Sender.Hex())
	b.opens("hot")
	expectExit(t, b.runs(" resume --chain 1337 --from hot"), 0)
	submit(t, hot, payment("new", i.to, 1))
	mineUntil(t, i.chain, hot, "new", client.StateSucceeded)
	i.chain.Expect(h.Sender, 2, i.to, 2)
}

func fundHeldWork(t *testing.T) {
	i := prepareIncident(t)
	i.d.Keys[0] = h.Must(crypto.GenerateKey())(t)
	poor := h.Address(i.d.Keys[0])
	series := func(name string) string { return fmt.Sprintf(`dispatcher_%s{chain="1337",sender="%s"}`, name, poor) }
	i.chain.Send(walletKey, 0, poor, params.Ether/2)
	i.chain.MineUntil("the sender has some coin", func() bool { return i.chain.Nonce(wallet) == 1 })
	sender := i.d.Start().Sender()
	submit(t, sender, payment("first", i.to, 1))
	submit(t, sender, waitingFor("first", payment("large", i.to, params.Ether)))
	i.awaitMetric(series("waiting_operations"), 1)
	expectEqual(t, "what is held before its predecessor has run", i.d.Metric(series("held_operations")), 0)
	mineUntil(t, i.chain, sender, "first", client.StateSucceeded)
	h.Eventually(t, "it has been held", func() bool { return i.d.Metric(series("held_age_seconds")) > 0 })
	expectWords(t, i.follows("refused a nonce", " list "), "large")

	i.chain.Send(walletKey, 1, poor, params.Ether)
	mineUntil(t, i.chain, sender, "large", client.StateSucceeded)
	i.awaitMetric(series("held_age_seconds"), 0)
	i.chain.Expect(poor, 2, i.to, params.Ether+1)
}

func raiseTheFundersBudget(t *testing.T) {
	i, key, treasury := prepareIncident(t), h.Must(crypto.GenerateKey())(t), devnet.Address(h.SenderIndex+2)
	series := func(name string) string {
		return fmt.Sprintf(`dispatcher_top_up_%s{chain="1337",funder="%s",sender="%s"}`, name, treasury, h.Address(key))
	}
	i.d.With(refilledTables(i.d, h.KeyText(key), "0.1ether")).Start()
	h.Eventually(t, "it has been failing", func() bool { return i.d.Metric(series("failing_seconds")) > 0 })
	b := i.console("top-up does not come")
	b.shows(".jam .detail", "budget")
	expectExit(t, b.runs(" status "), 0, "treasury")

	i.d.Tables = refilledTables(i.d, h.KeyText(key), "5ether")
	expectExit(t, b.runs(" reload "), 0)
	i.chain.AwaitPending(treasury, 1)
	i.awaitMetric(series("failing_seconds"), 0)
	i.awaitMetric(series("wei"), params.Ether)
	needy := i.d.Connect().SenderNamed(1337, "needy")
	submit(t, needy, payment("early", i.to, 1))
	b.opens("needy")
	b.shows("#view", "Top-up on its way\n1 ether", "1 waiting", "early", "Topped up from")
	b.fits("top-up")
	b.opens("The funder's operation")
	b.shows("[data-key='Top-up of']", "needy")
	mineUntil(t, i.chain, needy, "early", client.StateSucceeded)
	i.awaitMetric(series("wei"), 0)
}
