package natsd

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/mod/semver"
)

// oldestVersion is a floor, not a promise: the tests run only the version in go.mod.
const oldestVersion = "v2.12.0"

// Login is a way into one account of the operator's own servers.
type Login struct {
	// URL may list several servers, and contain a user and password or a token.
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

// Warnings names the settings of the server under which some requests fail.
func Warnings(conn *nats.Conn) []string {
	if conn.MaxPayload() >= maxPayload {
		return nil
	}
	return []string{fmt.Sprintf("the NATS server's max_payload is %d bytes, which the largest operations and pools can exceed: set max_payload: 8MB", conn.MaxPayload())}
}

// VerifyAccounts says why callers may be in the account of storage and forwarding. Two logins can lead to one account,
// so it sends a message with one and listens with the other. The subject is an inbox, which both must be allowed anyway.
func (e *External) VerifyAccounts(log *slog.Logger) error {
	storage, err := e.Connect(e.Login, log)
	if err != nil {
		return err
	}
	defer storage.Close()
	api, err := e.Connect(e.API, log)
	if err != nil {
		return fmt.Errorf("nats.api: %w", err)
	}
	defer api.Close()
	switch heard, err := hears(api, storage); {
	case heard:
		return errors.New("callers share the account of storage and forwarding, so unless their permissions forbid it " +
			"they can read signed bytes and act for any sender: give them another account in [nats.api]")
	case err != nil:
		return fmt.Errorf("it cannot be told whether callers share the account of storage and forwarding (%w): let both logins use the subjects %s.>", err, ownInbox)
	}
	return nil
}

// hears reports whether what the speaker publishes reaches the listener.
func hears(listener, speaker *nats.Conn) (bool, error) {
	// One server has delivered a message by the time it answers a flush. Another must first learn of the subscription.
	const triesAcrossServers, pause = 10, 100 * time.Millisecond
	tries := triesAcrossServers
	if listener.ConnectedServerId() == speaker.ConnectedServerId() {
		tries = 1
	}
	inbox, err := listener.SubscribeSync(listener.NewInbox())
	if err == nil {
		err = listener.Flush()
	}
	for ; err == nil && tries > 0; tries-- {
		// A refusal for want of permission arrives before the flush's answer, as the connection's last error.
		if err = cmp.Or(speaker.Publish(inbox.Subject, nil), speaker.Flush(), listener.Flush(), speaker.LastError(), listener.LastError()); err != nil {
			break
		}
		if _, err := inbox.NextMsg(pause); !errors.Is(err, nats.ErrTimeout) {
			return err == nil, err
		}
	}
	return false, err
}
