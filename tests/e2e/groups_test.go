package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// jam gives the senders a payment of nothing, under a ceiling that no block takes.
func (f *fleet) jam(senders ...int) {
	f.t.Helper()
	for _, i := range senders {
		f.pool(f.senders[i], pricedOutAt(5, payment("jam", f.to, 0)))
	}
	for _, i := range senders {
		awaitBlocked(f.t, f.senders[i], "fee_ceiling")
	}
}

func TestAGroupGoesOnAroundItsJammedMembers(t *testing.T) {
	t.Parallel()
	f := startFleet(t, promptGeth(t), 4, 4)
	f.jam(0)
	f.awaitUsable(3)
	var ids []string
	var shares [4]int
	for i := range 9 {
		taken := submit(t, f.hot, payment(fmt.Sprint(i), f.to, 1))
		ids = append(ids, taken.ID)
		shares[f.senderOf(taken)]++
	}
	expectEqual(t, "the members' shares", shares, [4]int{0, 3, 3, 3})
	expectEqual(t, "the group", f.settle(f.hot, ids...).Group, "hot")
	f.expectUsed(9, 9)

	f.jam(1, 2, 3)
	awaitBlocked(t, f.hot, "members")
	for _, id := range []string{"first", "unwanted", "second"} {
		expectWaiting(t, submit(t, f.hot, payment(id, f.to, 100)))
	}
	f.d.Crash()
	cancel(t, f.hot, "unwanted")
	expectEndedFree(t, await(t, f.hot, "unwanted", client.StateCancelled), "requested")
	expectEqual(t, "how many wait", status(t, f.hot).Waiting, 2)
	h.Must(f.senders[2].Bump(patient(t), client.BumpRequest{ID: "jam", MaxFeePerGas: client.NewWei(gwei(20))}))(t)
	f.settle(f.hot, "first", "second")
	for _, id := range []string{"first", "second"} {
		expectEqual(t, "the sender of "+id, f.senderOf(submit(t, f.hot, payment(id, f.to, 100))), 2)
	}
	f.expectUsed(12, 209)

	// A member's event for a group's payment would come before this one of its own.
	f.settle(f.senders[2], submit(t, f.senders[2], payment("last", f.to, 0)).ID)
	var finals []string
	readEvents(t, f.client, "books", func(event client.Operation) bool {
		if event.Final {
			finals = append(finals, event.Group+"/"+event.ID)
		}
		return event.Final && event.ID == "last"
	})
	slices.Sort(finals)
	expectEqual(t, "the final events", strings.Join(finals, " "), "/jam /last hot/"+strings.Join(ids, " hot/")+" hot/first hot/second hot/unwanted")
}

func TestAGroupKeepsItsIDsThroughReloadsAndDoubts(t *testing.T) {
	t.Parallel()
	f := startFleet(t, promptGeth(t), 3, 1)
	keys, done, open := f.d.Keys, payment("done", f.to, 1), payment("open", f.to, 10)
	f.settle(f.hot, submit(t, f.hot, done).ID)
	f.pool(f.hot, open)

	expectWords(t, f.reconfigure(h.GroupTable("hot", keys[1:]...)), reloaded)
	f.awaitUsable(2)
	for _, old := range []client.SubmitRequest{done, open} {
		expectEqual(t, "the sender of "+old.ID, f.senderOf(submit(t, f.hot, old)), 0)
	}
	expectCode(t, refusalOf(t, f.hot, payment("done", f.to, 2)), client.IntentMismatch, "done")
	expectCode(t, refusalOf(t, f.hot, following(payment("orphan", f.to, 1), "done")), client.Conflict, "no longer a member")
	var shares [3]int
	for _, id := range []string{"a", "b"} {
		shares[f.senderOf(submit(t, f.hot, payment(id, f.to, 100)))]++
	}
	expectEqual(t, "the members' shares", shares, [3]int{0, 1, 1})
	f.settle(f.hot, "open", "a", "b")

	f.refusesMistakenFiles()

	// A member reads its nonces at a start, although it is idle.
	f.chain.Send(keys[1], 1, h.NewAddress(), 1)
	f.chain.Mine(1)
	f.d.Crash()
	expectWords(t, *awaitBlocked(t, f.hot, "paused").BlockedDetail, f.address(1).Hex())
	expectCode(t, refusalOf(t, f.hot, payment("new", f.to, 1000)), client.Paused, f.address(1).Hex())
	expectEqual(t, "a known id's verdict", submit(t, f.hot, done).Verdict, client.VerdictPaid)
	h.Must(f.senders[1].Resume(patient(t)))(t)
	awaitBlocked(t, f.hot, "")
	f.settle(f.hot, submit(t, f.hot, payment("new", f.to, 1000)).ID)
	f.expectUsed(6, 1211)
}

// refusesMistakenFiles reloads files that would also have changed the group's members.
func (f *fleet) refusesMistakenFiles() {
	t, sound, members := f.t, f.d.Tables, fmt.Sprint(status(f.t, f.hot).Group.Senders)
	spare, changed := fleetKeys(5)[3:], h.GroupTable("hot", f.d.Keys[0])
	sender := func(i int, name string, chain uint64, settings string) string {
		return fmt.Sprintf("[[senders]]\nname = %q\nkey = %q\nchains = [%d]\n%s\n", name, f.d.Secret(name, h.KeyText(spare[i])), chain, settings)
	}
	refilledBy := func(funder string) string {
		return fmt.Sprintf("top_up = { from = %q, below = \"1ether\", to = \"2ether\" }\n%s", funder, fundersPolicy)
	}
	for words, tables := range map[string]string{
		"already the name of a group": h.GroupTable("HOT", f.d.Keys[1]),
		"is already the name of 0x":   sender(0, "hot", f.chain.ID, ""),
		"cycle":                       sender(0, "hen", f.chain.ID, refilledBy("egg")) + sender(1, "egg", f.chain.ID, refilledBy("hen")),
		"no chain in common": fmt.Sprintf("[[chains]]\nid = 5\nkind = \"evm\"\nurls = [%q]\n", f.chain.URL) +
			sender(0, "abroad", 5, "") + h.GroupTable("apart", f.d.Keys[0], spare[0]),
	} {
		expectWords(t, f.reconfigure(changed, tables), words)
		expectEqual(t, "the members", fmt.Sprint(status(t, f.hot).Group.Senders), members)
	}
	f.d.Tables = sound
}

func TestAGroupGoesByAssetsAndByItsOwnPolicy(t *testing.T) {
	t.Parallel()
	f := startFleet(t, promptGeth(t), 3, 3)
	const holder = 1
	submit(t, f.senders[holder], client.SubmitRequest{ID: "token", Data: tokenCode(t, reverts)})
	token := common.Address(*f.settle(f.senders[holder], "token").Receipt.ContractAddress)
	for _, id := range []string{"x", "y", "z"} {
		expectEqual(t, "the sender of "+id, f.senderOf(submit(t, f.hot, tokenTransfer(id, token, f.to, 300, estimated))), holder)
	}
	expectCode(t, refusalOf(t, f.hot, tokenTransfer("over", token, f.to, 101, estimated)), client.InsufficientFunds, "units")

	// This waits while the policy that forbids it comes into force.
	submit(t, f.hot, following(payment("overtaken", h.NewAddress(), 1), "x"))
	policy := fmt.Sprintf("[groups.policy]\nrecipients = [%q]\nbudgets = [{ asset = \"native\", amount = \"2.5ether\", per = \"1h\" }]", f.to)
	expectWords(t, f.reconfigure(h.GroupTable("hot", f.d.Keys...), policy), reloaded)
	expectDenied(t, f.hot, payment("stranger", h.NewAddress(), 1), "recipients:")
	first, second := submit(t, f.hot, payment("a", f.to, params.Ether)), submit(t, f.hot, payment("b", f.to, params.Ether))
	expectEqual(t, "whether one member has both", first.From == second.From, false)
	third := payment("c", f.to, params.Ether)
	expectDenied(t, f.hot, third, "the group's budget")
	expectDenied(t, f.hot, following(third, "a"), "the group's budget")
	expectDenied(t, f.hot, replacing(third, "b"), "the group's budget")
	f.settle(f.hot, "x", "y", "z", "a", "b")
	h.Eventually(t, "the waiting payment is held by the policy", func() bool {
		held := status(t, f.hot).Held
		return held != nil && strings.Contains(held.Detail, "recipients:")
	})
	f.d.Crash()
	expectDenied(t, f.hot, third, "the group's budget")
	// The group's policy is not its members'.
	f.settle(f.senders[0], submit(t, f.senders[0], third).ID)
	f.expectUsed(7, 3*params.Ether)
	expectEqual(t, "the recipient's tokens", tokensOf(t, f.chain, token, f.to), 900)
}

func TestAGroupOfEightConfirmsSevenTimesWhatOneSenderDoes(t *testing.T) {
	t.Parallel()
	const members, nodeLimit, blocks = 8, 16, 3
	model := modelChain(unlistedChain, h.Manual, h.Rules{SenderLimit: nodeLimit})
	f := startFleet(t, model.Dial(t), members+1, members)
	alone := f.senders[members]
	// Each is offered a block's worth more than it can get through.
	var submits errgroup.Group
	submits.SetLimit(32)
	for i := range (members + 1) * nodeLimit * (blocks + 1) {
		sender := f.hot
		if i%(members+1) == 0 {
			sender = alone
		}
		submits.Go(func() error {
			_, err := sender.Submit(patient(t), payment(fmt.Sprint(i), f.to, 1))
			return err
		})
	}
	h.Check(t, submits.Wait())

	confirmed := func(sender client.Sender) int {
		page := h.Must(sender.List(patient(t), client.ListRequest{Limit: 1000}))(t)
		return len(slices.DeleteFunc(page.Operations, func(o client.Operation) bool { return o.Receipt == nil }))
	}
	for block := range blocks {
		for i, sender := range f.senders {
			h.Eventually(t, "the node has all that it takes of a sender", func() bool {
				s := status(t, sender)
				return model.Pooled(f.address(i)) == min(nodeLimit, int(s.NextNonce-model.Nonce(f.address(i))))
			})
		}
		model.Mine(1)
		byOne := int(model.Nonce(f.address(members)))
		byGroup := len(model.Mined()) - byOne
		if byOne != (block+1)*nodeLimit || byGroup < 7*byOne {
			t.Fatalf("%d blocks have %d of the group's payments, and %d of one sender's", block+1, byGroup, byOne)
		}
		if block == blocks-1 {
			h.Eventually(t, "they all have their receipts", func() bool { return confirmed(f.hot) == byGroup && confirmed(alone) == byOne })
			t.Logf("in %d blocks the group confirmed %d, and one sender %d", blocks, byGroup, byOne)
		}
	}
}
