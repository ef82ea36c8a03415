package daemon

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/internal/access"
	natsapi "github.com/dispatcher/dispatcher/internal/api/nats"
	"github.com/dispatcher/dispatcher/internal/api/webhook"
	"github.com/dispatcher/dispatcher/internal/events"
)

// callerAccounts are the NATS accounts that callers use. Each has the API, and a stream that is fed from the event log.
type callerAccounts struct {
	*node
	log *events.Log
	// webhooks are fed from the same log, and change with the same callers.
	webhooks *webhook.Endpoints
	// streams is keyed by the account's name. A caller that is removed keeps its account, which nobody can then reach.
	streams map[string]*events.Stream
	// unserved leads to the accounts that lack the API.
	unserved []*nats.Conn
}

// accountNames names the accounts that these callers use. On the operator's own NATS they all share one.
func (a *callerAccounts) accountNames(callers []*access.Caller) (names []string) {
	if a.settings.External != nil {
		return []string{events.AllCallers}
	}
	for _, caller := range callers {
		names = append(names, caller.Name)
	}
	return names
}

// open gives each new caller its account and its stream, and each new webhook its place in the log. Nothing is published or served there yet.
func (a *callerAccounts) open(ctx context.Context, callers []*access.Caller) error {
	if a.settings.Cluster != nil {
		if err := a.server.ShareAccounts(a.conn, callers); err != nil {
			return err
		}
	}
	for _, name := range a.accountNames(callers) {
		if a.streams[name] != nil {
			continue
		}
		conn, err := a.connect(name)
		if err != nil {
			return err
		}
		stream, err := a.log.OpenStream(ctx, name, conn)
		if err != nil {
			conn.Close()
			return err
		}
		a.streams[name] = stream
		a.unserved = append(a.unserved, conn)
	}
	return a.webhooks.Open(ctx, callers)
}

func (a *callerAccounts) connect(caller string) (*nats.Conn, error) {
	if a.server != nil {
		return a.server.ConnectFor(caller)
	}
	conn, err := a.connectExternal(a.settings.External.API)
	if err != nil {
		return nil, fmt.Errorf("nats.api: %w", err)
	}
	return conn, nil
}

// publishTo chooses who gets events from now on. Their accounts must be open.
func (a *callerAccounts) publishTo(callers []*access.Caller) {
	readers := map[string]events.Reader{}
	for _, name := range a.accountNames(callers) {
		readers[a.streams[name].Name()] = a.streams[name]
	}
	a.log.SetCallers(callers)
	a.log.SetReaders(readers)
	a.webhooks.Serve(callers)
}

// serve adds the API to the accounts that lack it. Its requests end with ctx.
func (a *callerAccounts) serve(ctx context.Context, api *natsapi.API) error {
	for ; len(a.unserved) > 0; a.unserved = a.unserved[1:] {
		if err := api.Serve(ctx, a.unserved[0]); err != nil {
			return err
		}
	}
	return nil
}
