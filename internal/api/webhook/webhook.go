// Package webhook posts callers' events to their endpoints, signed as Standard Webhooks.
//
// Each endpoint has a courier, which is a worker of the event log: one member at a time runs it, and it shares nothing
// with payments or with another endpoint. The log keeps the events. A courier stores only a ledger of how far it has
// read and which events up to there it still owes, so it can go on past one that is refused.
//
// The laws:
//
//  1. An event is owed until the endpoint has answered 2xx, or the log has dropped it, which is logged as an error.
//  2. A ledger is stored whole, with a check of its version. What it says is owed is never too little, so a kill or a
//     takeover repeats posts and loses none.
//  3. A ledger is bounded. Past the bound it names pages in place of events, which again only repeats posts.
//  4. An event goes only to a caller in its audience.
//  5. No error has any text from a URL, a secret or a reply.
package webhook

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/events"
	"github.com/dispatcher/dispatcher/internal/service"
)

// clockSlack is how far a client's clock may be ahead, and how long the time in a refusal stays good to use.
const clockSlack = time.Minute

// Endpoints are those of all callers. They implement service.Webhooks. Only one goroutine may call Open and Serve.
type Endpoints struct {
	log    *events.Log
	logger *slog.Logger
	// opened is keyed by endpoint.key, and keeps those that were removed.
	opened map[string]*endpoint
	served atomic.Pointer[[]*endpoint]
}

// endpoint outlives reloads, which replace its target.
type endpoint struct {
	caller, name string
	target       atomic.Pointer[target]
	// delivered and failed count this process's posts.
	delivered, failed atomic.Uint64
}

func keyOf(caller, name string) string { return "webhook." + caller + "." + name }

// key names the endpoint's worker and its ledger.
func (e *endpoint) key() string { return keyOf(e.caller, e.name) }

func (e *endpoint) replayKey() string { return e.key() + ".replay" }

func (e *endpoint) isInAudience(event events.Event) bool {
	return slices.Contains(event.Audience, e.caller)
}

// wanted returns nil for an event that is not for this endpoint.
func (e *endpoint) wanted(event events.Event) *message {
	if !e.isInAudience(event) {
		return nil
	}
	if m := newMessage(event); e.target.Load().takes(m) {
		return m
	}
	return nil
}

// New returns no endpoints yet.
func New(log *events.Log, logger *slog.Logger) *Endpoints {
	all := &Endpoints{log: log, logger: logger, opened: map[string]*endpoint{}}
	all.served.Store(&[]*endpoint{})
	return all
}

// Open gives each new endpoint a ledger at the end of the log. Nothing is posted there yet.
func (all *Endpoints) Open(ctx context.Context, callers []*access.Caller) error {
	for _, caller := range callers {
		for _, w := range caller.Webhooks {
			key := keyOf(caller.Name, w.Name)
			if all.opened[key] != nil {
				continue
			}
			added := time.Now()
			err := events.EnsureRecord(ctx, all.log, key, func(end events.Position) ledger { return ledger{AddedAt: stampOf(added), Read: end} })
			if err != nil {
				return err
			}
			all.opened[key] = &endpoint{caller: caller.Name, name: w.Name}
		}
	}
	return nil
}

// Serve posts to the endpoints of these callers from now on, and to no others. They must be open.
func (all *Endpoints) Serve(callers []*access.Caller) {
	var served []*endpoint
	workers := map[string]events.Worker{}
	for _, caller := range callers {
		for _, w := range caller.Webhooks {
			e := all.opened[keyOf(caller.Name, w.Name)]
			if old := e.target.Swap(newTarget(w)); old != nil {
				old.transport.CloseIdleConnections()
			}
			served = append(served, e)
			workers[e.key()] = func(ctx context.Context, turn *events.Turn) error {
				c := &courier{endpoint: e, log: all.log, turn: turn, logger: all.logger.With("caller", e.caller, "webhook", e.name)}
				return c.run(ctx)
			}
		}
	}
	for _, e := range *all.served.Swap(&served) {
		if workers[e.key()] == nil {
			all.logger.Warn("a webhook was removed; its events wait, for as long as they are kept, for one of the same name", "caller", e.caller, "webhook", e.name)
		}
	}
	all.log.SetWorkers(workers)
}

// Statuses reads the stored ledgers, so every member gives the same answer, and it is about a second old.
func (all *Endpoints) Statuses(ctx context.Context) (statuses []client.Webhook, err error) {
	for _, e := range *all.served.Load() {
		stored, err := events.LoadRecord[ledger](ctx, all.log, e.key())
		if err != nil {
			return nil, err
		}
		l := stored.Value
		unread, err := all.log.WaitingSince(ctx, l.Read, func(event events.Event) bool { return e.wanted(event) != nil })
		if err != nil {
			return nil, err
		}
		status := client.Webhook{
			Caller: e.caller, Name: e.name, Retrying: l.refused(),
			LastError: l.LastError, LastErrorAt: l.LastErrorAt.time(), DeliveredAt: l.DeliveredAt.time(),
		}
		if since := earlier(l.owedSince(), stampOf(unread)); since != 0 {
			status.LagSeconds = max(0, time.Since(since.time()).Round(time.Millisecond).Seconds())
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}

// Count is how many posts this process has made to one endpoint.
type Count struct {
	Caller, Name      string
	Delivered, Failed uint64
}

// Counts has one for each endpoint.
func (all *Endpoints) Counts() (counts []Count) {
	for _, e := range *all.served.Load() {
		counts = append(counts, Count{Caller: e.caller, Name: e.name, Delivered: e.delivered.Load(), Failed: e.failed.Load()})
	}
	return counts
}

// replay is a request to a courier. It is a record of its own, since any member takes requests and only the courier writes the ledger.
type replay struct {
	Serial uint64 `cbor:"1,keyasint"`
	Since  stamp  `cbor:"2,keyasint"`
	// AskedAt is where the lag of the replayed events is counted from.
	AskedAt stamp `cbor:"3,keyasint"`
}

// Replay returns once the request is stored. It refuses a time from which it could not send every event.
func (all *Endpoints) Replay(ctx context.Context, caller, name string, since time.Time) error {
	served := *all.served.Load()
	i := slices.IndexFunc(served, func(e *endpoint) bool { return e.key() == keyOf(caller, name) })
	if i < 0 {
		return service.Refusef(client.NotFound, "caller %q has no webhook %q", caller, name)
	}
	kept, err := all.log.KeptSince(ctx)
	switch {
	case err != nil:
		return err
	case since.Before(kept):
		usable := kept.Add(min(clockSlack, time.Since(kept)/10))
		return service.Refusef(client.InvalidRequest, "since: events that old are not kept, so nothing was replayed: give %s or later", usable.UTC().Format(time.RFC3339Nano))
	case time.Until(since) > clockSlack:
		return service.Refusef(client.InvalidRequest, "since: is in the future")
	}
	for {
		if err := all.askReplay(ctx, served[i], stampOf(since)); !errors.Is(err, events.ErrOvertaken) {
			return err
		}
	}
}

func (all *Endpoints) askReplay(ctx context.Context, e *endpoint, since stamp) error {
	request, err := events.LoadRecord[replay](ctx, all.log, e.replayKey())
	if err != nil {
		return err
	}
	stored, err := events.LoadRecord[ledger](ctx, all.log, e.key())
	if err != nil {
		return err
	}
	if request.Value.Serial != stored.Value.Replayed { // the courier has yet to take up the last request
		since = earlier(since, request.Value.Since)
	}
	request.Value = replay{Serial: request.Value.Serial + 1, Since: since, AskedAt: stampOf(time.Now())}
	return request.Store(ctx)
}
