package chaos

import (
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// longestFault is well past the time after which a member is taken for dead.
const longestFault = 4500 * time.Millisecond

// fault does its harm to a member, and returns what ends it. Members that it has stopped are started again afterwards.
type fault struct {
	name   string
	strike func(t *testing.T, c *h.Cluster, member int) (end func())
}

var cleanStop = fault{"stop", func(t *testing.T, c *h.Cluster, member int) func() {
	if code := c.Members[member].Stop(syscall.SIGTERM); code != 0 {
		t.Fatalf("a clean stop exited with %d", code)
	}
	return func() {}
}}

func faultsOf(c *h.Cluster) []fault {
	faults := []fault{
		{"kill", func(_ *testing.T, c *h.Cluster, member int) func() {
			c.Members[member].Kill()
			return func() {}
		}},
		{"freeze", func(t *testing.T, c *h.Cluster, member int) func() {
			h.Check(t, c.Members[member].Signal(syscall.SIGSTOP))
			return func() { h.Check(t, c.Members[member].Signal(syscall.SIGCONT)) }
		}},
		{"partition from peers", func(_ *testing.T, c *h.Cluster, member int) func() {
			c.Isolate(member, true)
			return func() { c.Isolate(member, false) }
		}},
		{"restart of the store", func(_ *testing.T, c *h.Cluster, _ int) func() {
			if c.Store != nil {
				c.Store.Crash()
				return func() { c.Store.Start() }
			}
			for _, d := range c.Members {
				d.Kill()
			}
			return func() {}
		}},
		cleanStop,
	}
	if c.Store != nil {
		faults = append(faults, fault{"partition from the store", func(_ *testing.T, c *h.Cluster, member int) func() {
			c.CutStore(member, true)
			return func() { c.CutStore(member, false) }
		}})
	}
	return faults
}

// plan goes through every kind before it repeats one.
func plan(random *rand.Rand, kinds []fault, count int) (faults []fault) {
	for len(faults) < count {
		for _, i := range random.Perm(len(kinds)) {
			faults = append(faults, kinds[i])
		}
	}
	return faults[:count]
}

// removeFences has the binary built from sources without their fences, so that the product needs no switch for it.
func removeFences(t *testing.T) {
	h.Overlay = h.WriteOverlay(t, []h.Edit{
		{File: "storage/jetstream/journal.go", Old: ", natsjs.WithExpectLastSequencePerSubject(j.last)"},
		{File: "storage/redis/claim.go", Old: "shard[1] ~= ARGV[1] or shard[2] ~= ARGV[2]", New: "false"},
		{File: "storage/postgres/claim.go", Old: "owner = $2 AND commits = $3", New: "(owner = $2 OR commits = $3 OR true)"},
		{File: "storage/postgres/migrations/1.sql", Old: " AND owner = claimant AND commits = counted"},
	})
}
