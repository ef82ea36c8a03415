package natsd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
)

const monitorTimeout = 5 * time.Second

// varz and routez are the pages of those names on a server's monitoring port.
type varz struct {
	ID        string `json:"server_id"`
	Name      string `json:"server_name"`
	JetStream struct {
		// Config is nil on a server that stores nothing.
		Config *struct {
			SyncAlways bool `json:"sync_always"`
		}
	}
}

type routez struct {
	ID     string `json:"server_id"`
	Routes []struct {
		ID   string `json:"remote_id"`
		Name string `json:"remote_name"`
	}
}

type monitored struct {
	varz
	host  string
	peers routez
}

// VerifySync returns the names of the servers that sync every write, or why one of them may not.
// MonitorURLs must show the server of conn and each server that is joined to it, since any of those can store the journal.
// One that does not answer is passed over if all of those are shown, so that a start does not need every server to be up.
func (e *External) VerifySync(ctx context.Context, conn *nats.Conn) (syncing []string, err error) {
	if len(e.MonitorURLs) == 0 {
		return nil, fmt.Errorf("the NATS server at %s does not fsync unless it has `sync_interval: always`, and a client cannot see that: "+
			"list every server's HTTP port in nats.monitor_urls", conn.ConnectedAddr())
	}
	// Both are keyed by a server's id, and needed gives its name.
	needed := map[string]string{conn.ConnectedServerId(): conn.ConnectedServerName()}
	shown := map[string]bool{}
	var silences []error
	for _, monitorURL := range e.MonitorURLs {
		server, err := readMonitor(ctx, monitorURL)
		if err != nil {
			silences = append(silences, err)
			continue
		}
		shown[server.ID] = true
		for _, route := range server.peers.Routes {
			needed[route.ID] = route.Name
		}
		if settings := server.JetStream.Config; settings != nil {
			if !settings.SyncAlways {
				return nil, fmt.Errorf("the NATS server %s at %s does not fsync, and forgets acknowledged ids when the power fails: set `sync_interval: always`", server.Name, server.host)
			}
			syncing = append(syncing, server.Name)
		}
	}
	var missing []string
	for id, name := range needed {
		if !shown[id] {
			missing = append(missing, name)
		}
	}
	slices.Sort(missing)
	switch {
	case len(missing) > 0:
		err = fmt.Errorf("nats.monitor_urls does not show whether the NATS servers %q sync: list every server's own HTTP port", missing)
	case len(syncing) == 0:
		err = errors.New("nats.monitor_urls shows no server with JetStream: list the HTTP ports of those that hold the streams")
	default:
		return syncing, nil
	}
	for _, silence := range silences {
		err = fmt.Errorf("%w (%w)", err, silence)
	}
	return nil, err
}

// readMonitor names only the host in its errors, since the URL may contain a password.
func readMonitor(ctx context.Context, monitorURL string) (server monitored, err error) {
	base, err := url.Parse(monitorURL)
	if err != nil {
		return server, errors.New("an entry is not a URL")
	}
	server.host = base.Host
	if server.varz, err = readPage[varz](ctx, base.JoinPath("varz")); err == nil {
		server.peers, err = readPage[routez](ctx, base.JoinPath("routez"))
	}
	if err == nil && (server.ID == "" || server.ID != server.peers.ID) {
		err = fmt.Errorf("%s is not one NATS server's monitoring port", base.Host)
	}
	return server, err
}

func readPage[T varz | routez](ctx context.Context, address *url.URL) (page T, err error) {
	const maxPageBytes = 8 << 20
	ctx, cancel := context.WithTimeout(ctx, monitorTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return page, errors.New("an entry is not a URL")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return page, fmt.Errorf("%s does not answer: %w", address.Host, errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }()
	if json.NewDecoder(io.LimitReader(response.Body, maxPageBytes)).Decode(&page) != nil {
		return page, fmt.Errorf("%s is not a NATS server's monitoring port", address.Host)
	}
	return page, nil
}
