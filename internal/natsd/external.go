package natsd

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/mod/semver"
)

// oldestVersion is a floor, not a promise: the tests run only the version in go.mod.
const oldestVersion = "v2.12.0"

// Login is a way into one account of the operator's own servers.
type Login struct {
	// URL may list several servers, and hold a user and password or a token.
	URL string
	// Credentials is the path of a .creds file.
	Credentials string
}

// External is the operator's own NATS.
type External struct {
	// Login is for storage and forwarding, and API for callers' requests and events.
	Login
	API Login
	// CA, Cert and Key are paths.
	CA, Cert, Key string
	// MonitorURLs are the servers' HTTP ports, which alone show whether they sync.
	MonitorURLs []string
}

// connectOptions are those of every connection that the dispatcher makes.
func connectOptions(log *slog.Logger) []nats.Option {
	return []nats.Option{
		nats.Name("dispatcher"), nats.CustomInboxPrefix(ownInbox), nats.MaxReconnects(-1), nats.ReconnectWait(100 * time.Millisecond),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			log.Warn("a NATS connection of the dispatcher reported an error", "error", err)
		}),
	}
}

// Connect refuses a server that is too old.
func (e *External) Connect(login Login, log *slog.Logger) (*nats.Conn, error) {
	// With no buffer, a request fails while the server is away, instead of arriving long after.
	options := append(connectOptions(log), nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3), nats.IgnoreAuthErrorAbort(), nats.ReconnectBufSize(-1))
	if login.Credentials != "" {
		options = append(options, nats.UserCredentials(login.Credentials))
	}
	if e.CA != "" {
		options = append(options, nats.RootCAs(e.CA))
	}
	if e.Cert != "" {
		options = append(options, nats.ClientCert(e.Cert, e.Key))
	}
	conn, err := nats.Connect(login.URL, options...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	if version := conn.ConnectedServerVersion(); semver.Compare("v"+version, oldestVersion) < 0 {
		defer conn.Close()
		return nil, fmt.Errorf("the NATS server at %s is too old: it has version %s, so upgrade it to %s or later", conn.ConnectedAddr(), version, oldestVersion[1:])
	}
	return conn, nil
}

// Warnings names what is unsafe in how the servers are set up. With keepsStore, they hold the journal.
func (e *External) Warnings(conn *nats.Conn, keepsStore bool) (warnings []string) {
	if e.API == e.Login {
		warnings = append(warnings, "callers share the account of storage and forwarding, so unless their permissions forbid it "+
			"they can read signed bytes and act for any sender: give them another account in [nats.api]")
	}
	if conn.MaxPayload() < maxPayload {
		warnings = append(warnings, fmt.Sprintf("the NATS server's max_payload is %d bytes, which the largest operations and pools can exceed: set max_payload: 8MB", conn.MaxPayload()))
	}
	if keepsStore && len(e.MonitorURLs) == 0 {
		warnings = append(warnings, fmt.Sprintf("the NATS server %s does not fsync unless it has `sync_interval: always`, and a client cannot see that: "+
			"list the servers' HTTP ports in nats.monitor_urls to have it checked", conn.ConnectedAddr()))
	}
	return warnings
}

// CheckSync asks a server's monitoring port whether it syncs every write. It returns the server's name.
func CheckSync(ctx context.Context, monitorURL string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(monitorURL, "/")+"/varz", nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	var varz struct {
		Name      string `json:"server_name"`
		JetStream struct {
			Config struct {
				SyncAlways bool `json:"sync_always"`
			}
		}
	}
	switch err := json.NewDecoder(response.Body).Decode(&varz); {
	case err != nil || varz.Name == "":
		return "", fmt.Errorf("%s is not a NATS server's monitoring port", request.URL.Host)
	case !varz.JetStream.Config.SyncAlways:
		return varz.Name, fmt.Errorf("the NATS server %s at %s does not fsync, and forgets acknowledged ids when the power fails: set `sync_interval: always`", varz.Name, request.URL.Host)
	}
	return varz.Name, nil
}
