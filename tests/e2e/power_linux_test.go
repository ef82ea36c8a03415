package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

var powerCuts = flag.Int("power-cuts", 3, "cuts of the power in each set-up")

// site is all that runs on one disk, and loses its power together.
type site struct {
	t       *testing.T
	disk    *h.Disk
	store   *h.Server
	members []*h.Dispatcher
}

func newSite(t *testing.T, disk *h.Disk, store *h.Server, members ...*h.Dispatcher) site {
	if store != nil {
		disk.Take(store)
	}
	for i, d := range members {
		d.Folder = disk.Folder(fmt.Sprint("member-", i))
		if store != nil {
			d.With(store.Table(store.Address))
		}
	}
	s := site{t, disk, store, members}
	s.startMembers()
	return s
}

func (s site) startMembers() {
	for _, d := range s.members {
		d.Process = d.Spawn("serve")
	}
	for _, d := range s.members {
		d.AwaitReady()
	}
}

func (s site) losePower() {
	for _, d := range s.members {
		h.Check(s.t, d.Signal(os.Kill))
	}
	if s.store != nil {
		s.store.Crash()
	}
	for _, d := range s.members {
		d.Wait()
	}
	s.disk.CutPower()
	if s.store != nil {
		s.store.Start()
	}
	s.startMembers()
}

func TestAPowerCutUnderLoadLosesNothingThatWasAcknowledged(t *testing.T) {
	t.Parallel()
	const cluster = "three members"
	for _, setUp := range append(slices.Clone(h.Backends), cluster) {
		t.Run(setUp, func(t *testing.T) {
			t.Parallel()
			disk, chain, service := h.NewDisk(t), h.Geth(t, fastBlocks), randomKMS(t)
			members := []*h.Dispatcher{h.Configure(t, h.On(chain))}
			if setUp == cluster {
				members = h.ConfigureCluster(t, nil, false, h.On(chain)).Members
			}
			for _, d := range members {
				// With signatures that never repeat, a broadcast of one that was lost would be mined as a stranger's.
				d.WithKMS(service)
			}
			payThroughPowerCuts(t, chain, newSite(t, disk, h.Store(t, setUp), members...))
		})
	}
}

func payThroughPowerCuts(t *testing.T, chain *h.Chain, s site) {
	const workers, mostBetweenCuts = 8, 100
	sender, to := s.members[0].Sender(), h.NewAddress()
	var mu sync.Mutex
	var acknowledged []client.Operation
	var next, replies, allowed atomic.Int64
	var load errgroup.Group
	random := rand.New(rand.NewPCG(1, 2))
	for range *powerCuts {
		cutAt := replies.Load() + 1 + random.Int64N(mostBetweenCuts)
		allowed.Store(cutAt + mostBetweenCuts)
		for range workers {
			// No id is submitted again after its reply, which would make up for its loss.
			load.Go(func() error {
				for next.Load() < allowed.Load() {
					i := next.Add(1)
					request := payment(fmt.Sprint("pay-", i), to, 1)
					request.Wait = []client.Wait{"", "", "", client.WaitSent, "", "", client.WaitFinal}[i%7]
					operation, err := sender.Submit(patient(t), request)
					if err != nil {
						return err
					}
					mu.Lock()
					acknowledged = append(acknowledged, operation)
					mu.Unlock()
					replies.Add(1)
				}
				return nil
			})
		}
		h.Eventually(t, "the load reaches the next cut", func() bool { return replies.Load() >= cutAt })
		allowed.Store(0)
		s.losePower()
		h.Check(t, load.Wait())
	}

	for _, before := range acknowledged {
		expectKept(t, before, await(t, sender, before.ID, client.StateSucceeded))
	}
	chain.Expect(h.Sender, uint64(len(acknowledged)), to, int64(len(acknowledged)))
	expectEqual(t, "whether the sender is paused", status(t, sender).Paused, false)
	announced := map[string]bool{}
	readEvents(t, s.members[0].Connect(), "audit", func(event client.Operation) bool {
		if event.Final {
			announced[event.ID] = true
		}
		return len(announced) == len(acknowledged)
	})
	t.Logf("%d payments through %d cuts", len(acknowledged), *powerCuts)
}

// The control shows that the cuts can be felt: a kill alone would lose nothing of this store.
func TestAPowerCutLosesWhatAStoreDidNotSync(t *testing.T) {
	t.Parallel()
	disk := h.NewDisk(t)
	d := h.Configure(t, h.On(h.Geth(t, h.Manual))).With("[unsafe]\nvolatile_store = true")
	s := newSite(t, disk, h.Redis(t, "--appendfsync", "no"), d)
	sender := d.Sender()
	submit(t, sender, payment("lost", h.NewAddress(), 1))
	s.losePower()
	_, err := sender.Get(patient(t), client.GetRequest{ID: "lost"})
	if err == nil {
		t.Fatal("the operation has outlived the cut")
	}
	expectEqual(t, "whether the sender is paused", status(t, sender).Paused, true)
}
