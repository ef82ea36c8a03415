package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// onOwnNATS has the settings that the manual shows, and no others.
func onOwnNATS(t *testing.T, chain *h.Chain, own *h.NATSCluster, name, inner, api string) *h.Dispatcher {
	d := h.Configure(t, h.On(chain))
	d.Cluster = fmt.Sprintf("node = %q", name)
	d.External = fmt.Sprintf("url = %q\ncredentials = %q\nmonitor_urls = [\"%s\"]\n[nats.api]\ncredentials = %q", own.URLs, inner, strings.Join(own.Monitors, `", "`), api)
	return d
}

func TestMembersOutliveAServerOfTheOperatorsOwnCluster(t *testing.T) {
	t.Parallel()
	chain, to, own := h.Geth(t, fastBlocks), h.NewAddress(), h.StartNATSCluster(t)
	inner, api := own.Inner.Credentials(), own.API.Credentials()
	members := map[string]*h.Dispatcher{}
	for _, name := range h.Names {
		members[name] = onOwnNATS(t, chain, own, name, inner, api).Start()
	}
	expectExit(t, members["a"].Spawn("check"), 0, "syncs every write")
	journal := streamsOf(t, own, inner)["DISPATCHER_JOURNAL"]
	expectEqual(t, "whether the callers' account has the events", streamsOf(t, own, api)[client.EventStream] != nil, true)

	c := h.Must(client.Connect(own.URLs, h.Caller, h.Token, nats.UserCredentials(own.API.Credentials())))(t)
	defer c.Close()
	sender := c.Sender(chain.ID, client.Address(h.Sender))
	first := submit(t, sender, payment("first", to, 1))
	leader := own.Servers[slices.Index([]string{"nats-0", "nats-1", "nats-2"}, journal.Cluster.Leader)]
	leader.Crash()
	second := submit(t, sender, payment("second", to, 10))
	members[status(t, sender).Owner].Kill()
	submit(t, sender, payment("third", to, 100))

	leader.Start()
	for _, server := range own.Servers {
		server.Crash()
	}
	for _, server := range own.Servers {
		server.Start()
	}
	expectKept(t, first, submit(t, sender, payment("first", to, 1)))
	expectKept(t, second, await(t, sender, "second", client.StateSucceeded))
	submit(t, sender, payment("fourth", to, 1000))
	paid := map[string]bool{}
	readEvents(t, c, "ledger", func(event client.Operation) bool {
		if event.Final {
			paid[event.ID] = true
		}
		return len(paid) == 4
	})
	chain.Expect(h.Sender, 4, to, 1111)
}

// streamsOf also checks that each stream would outlive a server.
func streamsOf(t *testing.T, own *h.NATSCluster, credentials string) map[string]*jetstream.StreamInfo {
	conn := h.Must(nats.Connect(own.URLs, nats.UserCredentials(credentials)))(t)
	defer conn.Close()
	streams := map[string]*jetstream.StreamInfo{}
	for info := range h.Must(jetstream.New(conn))(t).ListStreams(patient(t)).Info() {
		expectEqual(t, "the replicas of "+info.Config.Name, info.Config.Replicas, 3)
		streams[info.Config.Name] = info
	}
	return streams
}

func TestCredentialsThatDoNotFitAreNamedAndNotShown(t *testing.T) {
	t.Parallel()
	chain, own := h.Geth(t, h.Manual), h.StartNATSCluster(t)
	inner, stranger := own.Inner.Credentials(), h.NewNATSAccount(t).Credentials()
	// A seed has a line to itself. The same letters turn up by chance within a JWT or a public key.
	seeds := regexp.MustCompile(`(?m)^SU\w{56}$`)
	text := h.Must(os.ReadFile(stranger))(t)
	expectEqual(t, "seeds in a credentials file", len(seeds.FindAll(text, -1)), 1)
	truncated := stranger + ".cut"
	h.Check(t, os.WriteFile(truncated, text[:seeds.FindIndex(text)[1]-4], 0o600))
	for _, c := range []struct{ inner, api, words string }{
		{stranger, own.API.Credentials(), "Authorization Violation"},
		{inner, stranger, "nats.api: connecting to NATS"},
		{inner, own.Inner.Credentials(), "callers share the account"},
		{truncated, own.API.Credentials(), "connecting to NATS"},
	} {
		output := expectExit(t, onOwnNATS(t, chain, own, "a", c.inner, c.api).Spawn("serve"), 1, c.words)
		for _, file := range []string{inner, stranger, c.api} {
			seed := string(seeds.Find(h.Must(os.ReadFile(file))(t)))
			expectEqual(t, "a seed is in the output", strings.Contains(output, seed[:20]), false)
		}
	}
}
