package natsd

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// operatorsServer starts a server on free loopback ports, with JetStream unless its block is empty.
func operatorsServer(t *testing.T, name, jetStream, rest string) *server.Server {
	t.Helper()
	if jetStream != "" {
		rest += fmt.Sprintf("\njetstream { store_dir: %q, %s }", t.TempDir(), jetStream)
	}
	options := &server.Options{NoSigs: true, NoLog: true}
	if err := options.ProcessConfigString(fmt.Sprintf("server_name: %s\nlisten: \"127.0.0.1:-1\"\nhttp: \"127.0.0.1:-1\"\n%s\n", name, rest)); err != nil {
		t.Fatal(err)
	}
	s, err := server.NewServer(options)
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	return s
}

// joinedServers starts a server with no JetStream, and then one with that block.
func joinedServers(t *testing.T, jetStream, rest string) (first, second *server.Server) {
	t.Helper()
	const cluster = "%s\ncluster { name: c, listen: \"127.0.0.1:-1\", pool_size: -1, routes: [%s] }"
	first = operatorsServer(t, "first", "", fmt.Sprintf(cluster, rest, ""))
	second = operatorsServer(t, "second", jetStream, fmt.Sprintf(cluster, rest, fmt.Sprintf(`"nats://%s"`, first.ClusterAddr())))
	for deadline := time.Now().Add(time.Minute); first.NumRemotes() == 0 || second.NumRemotes() == 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the servers did not join")
		}
	}
	return first, second
}

func expectCause(t *testing.T, name string, err error, words string) {
	t.Helper()
	if (err == nil) != (words == "") || (err != nil && !strings.Contains(err.Error(), words)) {
		t.Errorf("%s: got %v, want %q", name, err, words)
	}
}

func TestAccountsAreToldApartByWhatTheyHear(t *testing.T) {
	t.Parallel()
	const accounts = `accounts {
		inner { users: [{user: inner, password: p}, {user: twin, password: p},
			{user: deaf, password: p, permissions: {subscribe: {deny: [">"]}}}, {user: mute, password: p, permissions: {publish: {deny: [">"]}}}] }
		api { users: [{user: api, password: p}] }
	}`
	first, second := joinedServers(t, "", accounts)
	unrelated := operatorsServer(t, "unrelated", "", accounts)
	as := func(user string, s *server.Server) Login {
		return Login{URL: fmt.Sprintf("nats://%s:p@%s", user, s.Addr())}
	}
	for name, c := range map[string]struct {
		storage, api Login
		words        string
	}{
		"one login":                        {as("inner", first), as("inner", first), "callers share"},
		"two users of one account":         {as("inner", first), as("twin", first), "callers share"},
		"and on two servers":               {as("inner", first), as("twin", second), "callers share"},
		"a user that may not listen":       {as("inner", first), as("deaf", first), "cannot be told"},
		"a user that may not publish":      {as("mute", first), as("twin", first), "cannot be told"},
		"two accounts":                     {as("inner", first), as("api", first), ""},
		"two accounts on two servers":      {as("inner", first), as("api", second), ""},
		"one name on servers of their own": {as("inner", first), as("inner", unrelated), ""},
	} {
		expectCause(t, name, (&External{Login: c.storage, API: c.api}).VerifyAccounts(slog.New(slog.DiscardHandler)), c.words)
	}
}

func TestSyncingIsVerifiedForEveryServerInUse(t *testing.T) {
	t.Parallel()
	const always = "sync_interval: always"
	first, second := joinedServers(t, always, "")
	careful, careless, gone := operatorsServer(t, "careful", always, ""), operatorsServer(t, "careless", `sync_interval: "2m"`, ""), operatorsServer(t, "gone", "", "")
	monitors := map[*server.Server]string{}
	for _, s := range []*server.Server{first, second, careful, careless, gone} {
		monitors[s] = fmt.Sprintf("http://user:hunter2@%s/", s.MonitorAddr())
	}
	// Its port stays taken, so that no other test's server can answer there.
	monitors[gone] += "absent"
	for name, c := range map[string]struct {
		used   *server.Server
		listed []*server.Server
		words  string
	}{
		"none listed":                {careful, nil, "list every server's HTTP port"},
		"one that syncs":             {careful, []*server.Server{careful}, ""},
		"one that does not":          {careless, []*server.Server{careless}, "does not fsync"},
		"another's port":             {careless, []*server.Server{careful}, `["careless"]`},
		"a port that shows nothing":  {gone, []*server.Server{gone}, "is not a NATS server's monitoring port"},
		"the same, but of no server": {careful, []*server.Server{gone, careful}, ""},
		"a peer left out":            {second, []*server.Server{second, second}, `["first"]`},
		"every peer":                 {first, []*server.Server{first, second}, ""},
	} {
		external := &External{}
		for _, s := range c.listed {
			external.MonitorURLs = append(external.MonitorURLs, monitors[s])
		}
		conn, err := external.Connect(Login{URL: c.used.ClientURL()}, slog.Default())
		if err != nil {
			t.Fatal(err)
		}
		_, err = external.VerifySync(t.Context(), conn)
		conn.Close()
		if expectCause(t, name, err, c.words); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%s: the password is in %v", name, err)
		}
	}
}
