package members

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dispatcher/dispatcher/actors"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// stuckAt is a node that goes on giving the block that each of those tags has now.
func stuckAt(w *world, tags ...string) h.Plan {
	blocks := map[string]h.Answer{}
	for _, tag := range tags {
		blocks[tag] = w.chain.Answer(w.ctx, []h.Call{h.NewCall("eth_getBlockByNumber", `"`+tag+`"`, "false")})[0]
	}
	return h.Plan{Tamper: func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if block, stuck := blocks[call.Param(0)]; stuck && call.Method == "eth_getBlockByNumber" {
			return block
		}
		return node(call)
	}}
}

// Each member has the fault in turn, so one case has it at the member that reads for all.
func TestOneMembersNodeHoldsUpNoOtherMembersSenders(t *testing.T) {
	for name, fault := range map[string]func(*world) h.Plan{
		"is stuck":         func(w *world) h.Plan { return stuckAt(w, "latest", "finalized") },
		"has no finality":  func(w *world) h.Plan { return stuckAt(w, "finalized") },
		"is far behind":    func(*world) h.Plan { return h.Plan{LagShare: 1, LagBlocks: 150} },
		"refuses all":      func(*world) h.Plan { return h.Plan{Closed: &h.BadGateway} },
		"takes 30 seconds": func(*world) h.Plan { return h.Plan{MinLatency: 30 * time.Second, MaxLatency: 31 * time.Second} },
	} {
		for victim := range 3 {
			t.Run(fmt.Sprint("the node of member ", victim, " ", name), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) {
					w := hostedWorld(t, 3, mostSenders, 2*time.Second)
					sick := w.nodes[victim]
					sick.provider.Store(h.NewHosted(w.chain, 1, fault(w)))
					var payments []payment
					for i := range mostSenders {
						p := newPayment(i, i)
						if !slices.ContainsFunc(sick.process.Load().member.Statuses(), func(s actors.Status) bool { return s.Key == p.sender }) {
							payments = append(payments, p)
							w.tasks.Go(func() { w.pay(p) })
						}
					}
					w.awaitSettled(payments, 2*time.Minute)
				})
			})
		}
	}
}

func TestSharedReadsFollowReorgs(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := load{blockTime: 2 * time.Second, length: 2 * time.Minute, senders: mostSenders, payments: 120}
		w, plan := hostedWorld(t, 3, l.senders, l.blockTime), newDice(2, 0)
		w.tasks.Go(func() {
			for until := time.Now().Add(l.length); time.Now().Before(until); time.Sleep(plan.upTo(10 * time.Second)) {
				w.chain.Reorg(uint64(1+plan.below(4)), plan.oneIn(2))
			}
		})
		l.run(w)
	})
}
