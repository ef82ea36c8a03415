package e2e

import (
	"testing"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestTheConsoleShowsAGroup(t *testing.T) {
	t.Parallel()
	const odd = `<img src=x> a/b&id=c`
	i := prepareIncident(t)
	i.d.Keys = append(i.d.Keys, devnet.Key(h.SenderIndex+1))
	i.d.WithCaller("shop", `senders = ["hot"]`)
	i.d.SenderSettings += "\n" + signsNotesAndPermits
	hot := i.startHot()
	member := submit(t, hot, payment(odd, i.to, 1)).From.String()
	submit(t, hot, waitingFor(odd, payment("deposit", i.to, 2)))
	submit(t, hot, waitingFor(odd, payment("regretted", i.to, 4)))

	b := openConsole(t, i.d, "")
	b.shows("#view", "1 group · 2 senders · 1 queued · 2 waiting", "2 of 2")
	b.fits("groups")
	b.opens("hot")
	b.shows("[data-key='Waiting for a nonce']", "deposit", "regretted")
	b.shows("[data-key=Members]", member, " ether")
	b.fits("group")
	expectExit(t, b.runs(" pause "), 0)
	b.shows(".jam", "Paused for", "2 waiting for a nonce")
	expectExit(t, b.runs(" resume "), 0)
	b.shows("#view", "Last resumed")

	b.finds("regretted", "Waiting. It gets a nonce once its predecessors", "No member yet", "Awaited", "a cancel is free")
	b.fits("waiting")
	expectExit(t, b.runs(" cancel "), 0)
	b.shows("#view", "It used no nonce, and cost nothing")
	b.opens(odd)
	b.shows("#view h1", odd)
	b.opens("dispatcher/group/hot/" + odd)
	b.shows("#view", "This is the same operation", "fee of a no-op", "--from hot")
	b.fits("at-member")
	b.opens(odd)
	b.shows("#view", "At its member")
	expectEqual(t, "the markup that got in", evaluate[int](b, `document.querySelectorAll("img").length`), 0)
	mineUntil(t, i.chain, hot, "deposit", client.StateSucceeded)

	submit(t, hot, payment("price-1", i.to, 8))
	newer := payment("price-2", i.to, 16)
	newer.Replaces = "price-1"
	submit(t, hot, newer)
	b.finds("price-1", "Being replaced. It or its replacement")
	h.Eventually(t, "the replacement is signed", func() bool { return len(get(t, hot, "price-2").Attempts) > 0 })
	hash := newest(get(t, hot, "price-2")).Hash
	awaitPooled(t, i.chain, hash)
	mineUntil(t, i.chain, hot, "price-2", client.StateSucceeded)
	b.shows("#view", "Superseded. This operation never ran")
	b.fits("replaced")
	b.opens("price-2")
	b.shows("[data-key=Replaces]", "price-1")
	b.findsSignedMessages()

	// A caller of the group alone finds its operations, and gets no link that would be refused.
	b = openTab(t, i.d, "")
	b.enter(h.TokenOf("shop"))
	b.finds(hash.Hex(), "price-2", "Paid.")
	expectEqual(t, "the links to members", evaluate[int](b, `document.querySelectorAll("a[href*='sender=0x']").length`), 0)
	b.finds("HO", "1 group", "2 of 2")
	b.opens("hot")
	b.shows("[data-key=Members]", "no access", member)
	b.fits("group-alone")
}
