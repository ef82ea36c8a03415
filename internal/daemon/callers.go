package daemon

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/internal/access"
	natsapi "github.com/dispatcher/dispatcher/internal/api/nats"
	"github.com/dispatcher/dispatcher/internal/config"
)

// callerAccounts are the NATS accounts that callers use. Each has an event stream, and the API.
type callerAccounts struct {
	*node
	events *natsapi.Events
	// conns is keyed by the caller's name. A caller that is removed keeps its own, which nobody can then reach.
	conns    map[string]*nats.Conn
	unserved []*nats.Conn
}

func newCallerAccounts(n *node) *callerAccounts {
	store := n.settings.Storage
	// An operation has two events unless a reorg adds more.
	events := &natsapi.Events{Retention: store.Retention, MaxEvents: 3 * int64(store.MaxRetained), InMemory: store.Backend == config.Memory, Replicas: n.replicas()}
	return &callerAccounts{node: n, events: events, conns: map[string]*nats.Conn{}}
}

// owners returns whose accounts these callers use. On the operator's own NATS they all share one.
func (a *callerAccounts) owners(callers []*access.Caller) []*access.Caller {
	if a.settings.External != nil {
		return []*access.Caller{{Name: "*", AllSenders: true}}
	}
	return callers
}

// open gives each new caller its account and its stream. Nothing is published or served there yet.
func (a *callerAccounts) open(ctx context.Context, callers []*access.Caller) error {
	if a.settings.Cluster != nil {
		if err := a.server.ShareAccounts(a.conn, callers); err != nil {
			return err
		}
	}
	for _, owner := range a.owners(callers) {
		if a.conns[owner.Name] != nil {
			continue
		}
		conn, err := a.connect(owner.Name)
		if err != nil {
			return err
		}
		if err := a.events.Open(ctx, owner.Name, conn); err != nil {
			conn.Close()
			return err
		}
		a.conns[owner.Name], a.unserved = conn, append(a.unserved, conn)
	}
	return nil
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

func (a *callerAccounts) publishTo(callers []*access.Caller) { a.events.PublishTo(a.owners(callers)) }

// serve adds the API to the accounts that lack it. Its requests end with ctx.
func (a *callerAccounts) serve(ctx context.Context, api *natsapi.API) error {
	for ; len(a.unserved) > 0; a.unserved = a.unserved[1:] {
		if err := api.Serve(ctx, a.unserved[0]); err != nil {
			return err
		}
	}
	return nil
}
