package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// The senders beside the default one, by the index of their keys.
const firstMember, secondMember, funderIndex, needyIndex, unpayableIndex = 11, 12, 13, 14, 15

// The parts take turns, since the network's faults concern all senders.
func TestGroupsWaitingReplacementsAndTopUpsOnHedera(t *testing.T) {
	o := prepareHedera(t, quick)
	senderTable := func(index int, name, settings string) string {
		key := o.d.Secret(name, h.KeyText(devnet.Key(index)))
		return fmt.Sprintf("[[senders]]\nname = %q\nkey = %q\nchains = [%d]\n%s\n", name, key, hedera.ChainID, settings)
	}
	const topUp = `top_up = { from = "funder", below = "5hbar", to = "10hbar" }`
	o.setHbar(devnet.Address(needyIndex), 6)
	o.setHbar(devnet.Address(unpayableIndex), 6)
	o.start(senderTable(firstMember, "hot-1", "") + senderTable(secondMember, "hot-2", "") +
		senderTable(funderIndex, "funder", `policy = { budgets = [{ asset = "native", amount = "1000hbar", per = "24h" }] }`) +
		senderTable(needyIndex, "needy", topUp) + senderTable(unpayableIndex, "unpayable", topUp) +
		"[[groups]]\nname = \"hot\"\nsenders = [\"hot-1\", \"hot-2\"]")
	for _, part := range []struct {
		name string
		run  func(*testing.T, *onHedera)
	}{
		{"a group", aGroupPaysEachIDOnce},
		{"after", aTransferFollowsItsApproval},
		{"replaces", aReplacementRunsOnlyIfTheOlderDidNot},
		{"free cancels", whatWasNeverSignedEndsWithNoEnvelope},
		{"top-ups", aStaleReplicaCausesNoSecondTopUp},
		{"a top-up that reverts", aTopUpThatRevertsIsTriedAgain},
	} {
		if !t.Run(part.name, func(t *testing.T) { part.run(t, o) }) {
			return
		}
	}
}

func (o *onHedera) named(name string) client.Sender {
	return o.d.Connect().SenderNamed(hedera.ChainID, name)
}

// setHbar returns once the mirror shows the balance.
func (o *onHedera) setHbar(address common.Address, hbar int64) {
	o.SetBalance(address, hbar*tinybarPerHbar)
	asked := 0
	h.Eventually(o.t, "the mirror has the balance", func() bool {
		asked++ // a new URL gets past the cache
		_, body := fetch(o.t, fmt.Sprintf("%s/api/v1/accounts/%s?transactions=false&limit=%d", o.MirrorURL(), address, asked))
		return strings.Contains(body, fmt.Sprintf(`"balance":%d,`, hbar*tinybarPerHbar))
	})
}

// payTinybar is an operation of that amount.
func (o *onHedera) payTinybar(id string, tinybar int64) client.SubmitRequest {
	request := o.pay(id)
	request.Value = client.NewWei(h.Tinybar(tinybar))
	return request
}

func aGroupPaysEachIDOnce(t *testing.T, o *onHedera) {
	const payments = 9
	group, before := o.named("hot"), o.Balance(o.to)
	o.PauseConsensus()
	for i := range 2 * payments {
		request := o.pay(fmt.Sprint(i % payments))
		request.Speed = []client.Speed{client.SpeedSlow, client.SpeedNormal, client.SpeedFast}[i%3]
		submit(t, group, request)
	}
	o.ResumeConsensus()
	for i := range payments {
		paid := await(t, group, fmt.Sprint(i), client.StateSucceeded)
		expectEqual(t, "the tip at any speed", paid.Attempts[0].MaxPriorityFeePerGas.Int().Sign(), 0)
	}
	first, second := o.Nonce(devnet.Address(firstMember)), o.Nonce(devnet.Address(secondMember))
	if paid := o.Balance(o.to) - before; paid != payments || first+second != payments || first == 0 || second == 0 {
		t.Fatalf("the members have used %d and %d nonces, and paid %d", first, second, paid)
	}
}

func nativeCall(id, signature string, args ...any) client.SubmitRequest {
	call := &client.Call{Signature: signature}
	for _, arg := range args {
		call.Args = append(call.Args, json.RawMessage(fmt.Sprintf(`"%v"`, arg)))
	}
	return client.SubmitRequest{ID: id, To: new(client.Address(hedera.TokenAddress)), Call: call}
}

// The member allows itself, which gives one sender two calls of which the second needs the first.
func aTransferFollowsItsApproval(t *testing.T, o *onHedera) {
	group, before := o.named("hot"), o.TokenBalance(o.to)
	o.PauseMirror()
	member := common.Address(submit(t, group, o.pay("choose")).From)
	approve, spend := nativeCall("approve", "approve(address,uint256)", member, 7), nativeCall("spend", "transferFrom(address,address,uint256)", member, o.to, 7)
	expectCode(t, refusalOf(t, group, spend), client.WouldRevert, "ALLOWANCE")
	approve.After, spend.After = []string{"choose"}, []string{"approve"}
	submit(t, group, approve)
	expectEqual(t, "the state", submit(t, group, spend).State, client.StateWaiting)
	o.ResumeMirror()
	expectEqual(t, "the sender", common.Address(await(t, group, "spend", client.StateSucceeded).From), member)
	expectEqual(t, "the tokens that moved", o.TokenBalance(o.to)-before, 7)

	failing, orphan := tokenTransfer("fails", hedera.TokenAddress, unassociated, 5, tokenGas), o.pay("orphan")
	orphan.After = []string{"fails"}
	submit(t, group, failing)
	submit(t, group, orphan)
	expectFreeCancel(t, await(t, group, "orphan", client.StateCancelled), "dependency")
}

func expectFreeCancel(t *testing.T, ended client.Operation, reason string) {
	t.Helper()
	if ended.Reason != reason || ended.Verdict != client.VerdictNever || ended.Nonce != nil || len(ended.Attempts) > 0 {
		t.Fatalf("want no nonce, no attempt and the reason %s: %+v", reason, ended)
	}
}

func aReplacementRunsOnlyIfTheOlderDidNot(t *testing.T, o *onHedera) {
	const olderPays, newerPays, insufficientPayerBalance = 1, 100, 10
	sender := o.named("hot")
	replacement := func(older string) client.SubmitRequest {
		request := o.payTinybar(older+", replaced", newerPays)
		request.Replaces = older
		return request
	}
	// race has the replacement arrive while the older one's envelope waits for consensus.
	race := func(older string, fault func()) (paid, envelopes int64) {
		before, admitted := o.Balance(o.to), o.Stats().Accepted
		o.PauseConsensus()
		fault()
		submit(t, sender, o.payTinybar(older, olderPays))
		o.awaitAdmitted(admitted + 1)
		submit(t, sender, replacement(older))
		o.ResumeConsensus()
		for _, id := range []string{older, older + ", replaced"} {
			h.Must(sender.Outcome(patient(t), id))(t)
		}
		return o.Balance(o.to) - before, int64(o.Stats().Accepted - admitted)
	}

	paid, envelopes := race("runs", func() {})
	expectEqual(t, "what was paid, and the envelopes", [2]int64{paid, envelopes}, [2]int64{olderPays, 1})
	await(t, sender, "runs", client.StateSucceeded)
	expectEqual(t, "the reason", await(t, sender, "runs, replaced", client.StateCancelled).Reason, "too_late")

	paid, envelopes = race("fails at consensus", func() { o.FailNext(insufficientPayerBalance) })
	expectEqual(t, "what was paid, and the envelopes", [2]int64{paid, envelopes}, [2]int64{newerPays, 2})
	await(t, sender, "fails at consensus, replaced", client.StateSucceeded)
	expectEqual(t, "the reason", await(t, sender, "fails at consensus", client.StateCancelled).Reason, "replaced")

	// Consensus has run this one, and the mirror does not show it.
	sender = o.d.Sender()
	used := o.Nonce(h.Sender)
	o.PauseMirror()
	submit(t, sender, o.pay("ran"))
	h.Eventually(t, "consensus has run it", func() bool { return o.Nonce(h.Sender) > used })
	late := o.pay("late")
	late.Replaces = "ran"
	// A ceiling that no block takes keeps the tries out until the sender has heard from consensus.
	late.MaxFeePerGas = client.NewWei(h.Tinybar(1))
	h.Eventually(t, "the ceiling is no longer the cause", func() bool { return !strings.Contains(refusalOf(t, sender, late).Error(), "max_fee_per_gas") })
	expectCode(t, refusalOf(t, sender, late), client.Conflict, "consensus has already run")
	o.ResumeMirror()
	await(t, sender, "ran", client.StateSucceeded)
}

func whatWasNeverSignedEndsWithNoEnvelope(t *testing.T, o *onHedera) {
	const window = 128
	sender, used, before, admitted := o.d.Sender(), o.Nonce(h.Sender), o.Balance(o.to), o.Stats().Accepted
	cancel := func(id string) client.Operation {
		return h.Must(sender.Cancel(patient(t), client.CancelRequest{ID: id}))(t)
	}
	o.PauseConsensus()
	for i := range window + 2 {
		submit(t, sender, o.pay(fmt.Sprint(i)))
	}
	waiting := o.pay("waiting")
	waiting.After = []string{"0"}
	submit(t, sender, waiting)
	// One that was not sent gives its nonce to its replacement.
	replacement := o.payTinybar("replacement", 100)
	replacement.Replaces = fmt.Sprint(window)
	submit(t, sender, replacement)
	for _, id := range []string{"waiting", fmt.Sprint(window + 1)} {
		cancel(id)
		expectFreeCancel(t, await(t, sender, id, client.StateCancelled), "requested")
	}
	expectEqual(t, "the nonce that was freed", *submit(t, sender, o.pay("next")).Nonce, used+window+1)
	o.ResumeConsensus()
	await(t, sender, "next", client.StateSucceeded)
	expectEqual(t, "the reason", await(t, sender, fmt.Sprint(window), client.StateCancelled).Reason, "replaced")
	o.Await(h.Sender, used+window+2, o.to, before+window+100+1)
	expectEqual(t, "envelopes", o.Stats().Accepted-admitted, window+2)
}

func aStaleReplicaCausesNoSecondTopUp(t *testing.T, o *onHedera) {
	sender, needy, funder := o.named("needy"), devnet.Address(needyIndex), devnet.Address(funderIndex)
	used := o.Nonce(funder)
	o.setHbar(needy, 4)
	catchUp := o.StallAccount(needy)
	expectEqual(t, "the state", submit(t, sender, o.payTinybar("covered", 7*tinybarPerHbar)).State, client.StateWaiting)
	await(t, o.named("funder"), fmt.Sprintf("dispatcher/top-up/%s/1", needy), client.StateSucceeded)
	h.Eventually(t, "the sender knows that", func() bool { return !strings.HasSuffix(status(t, sender).TopUp.ID, "/1") })
	reads := o.Stats().StalledReads
	h.Eventually(t, "it has read the old balance again", func() bool { return o.Stats().StalledReads >= reads+2 })
	expectEqual(t, "the next top-up", status(t, sender).TopUp.ID, "")
	o.Await(funder, used+1, needy, 10*tinybarPerHbar)

	// The payment takes it below its mark again.
	catchUp()
	await(t, sender, "covered", client.StateSucceeded)
	o.Await(funder, used+2, needy, 10*tinybarPerHbar)
}

// The balance does not change, so no read of it reaches the block of the revert.
func aTopUpThatRevertsIsTriedAgain(t *testing.T, o *onHedera) {
	sender, unpayable, admitted := o.named("unpayable"), devnet.Address(unpayableIndex), o.Stats().Accepted
	o.setHbar(unpayable, 4)
	o.PauseConsensus()
	submit(t, sender, o.payTinybar("covered", 7*tinybarPerHbar))
	o.awaitAdmitted(admitted + 1)
	o.SetReceiverSigRequired(unpayable)
	o.ResumeConsensus()
	await(t, o.named("funder"), fmt.Sprintf("dispatcher/top-up/%s/1", unpayable), client.StateReverted)
	h.Eventually(t, "the funder has refused the second", func() bool { return strings.Contains(status(t, sender).TopUp.Error, "has refused") })
}
