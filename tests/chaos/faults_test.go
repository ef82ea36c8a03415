package chaos

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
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
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	folder := t.TempDir()
	for path, edit := range map[string][2]string{
		"jetstream/journal.go":      {", natsjs.WithExpectLastSequencePerSubject(j.last)", ""},
		"redis/claim.go":            {"shard[1] ~= ARGV[1] or shard[2] ~= ARGV[2]", "false"},
		"postgres/claim.go":         {"owner = $2 AND commits = $3", "(owner = $2 OR commits = $3 OR true)"},
		"postgres/migrations/1.sql": {" AND owner = claimant AND commits = counted", ""},
	} {
		source, altered := filepath.Join(h.Root(), "storage", path), filepath.Join(folder, strings.ReplaceAll(path, "/", "-"))
		text := string(h.Must(os.ReadFile(source))(t))
		if !strings.Contains(text, edit[0]) {
			t.Fatalf("the fence in %s has changed", path)
		}
		h.Check(t, os.WriteFile(altered, []byte(strings.Replace(text, edit[0], edit[1], 1)), 0o600))
		overlay.Replace[source] = altered
	}
	h.Overlay = filepath.Join(folder, "overlay.json")
	h.Check(t, os.WriteFile(h.Overlay, h.Must(json.Marshal(overlay))(t), 0o600))
}
