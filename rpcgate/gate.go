// Package rpcgate is the entrance for wallets: Ethereum's JSON-RPC, for each chain, over HTTP and WebSocket.
//
// Whatever concerns a sender, the pool or a transaction's hash is decoded here, decided by internal/service, and
// worded here as wallet libraries expect it. Other reads go straight to the chain's node. The gate's own work is what
// only this protocol has: batches, filters and subscriptions, limits for a public endpoint, and the timing of replies.
// In this package a call is one JSON-RPC request, and a client with no caller's token is anonymous.
//
// The laws:
//  1. Only methods that are named here reach the node, and none of those sends a transaction.
//  2. Anonymous clients and callers have separate room, so neither can use up the other's.
//  3. The result of a send is never withheld for lack of room.
//  4. A filter or a subscription that would miss an event is ended, and never left short.
package rpcgate

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/gorilla/websocket"
	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/internal/cors"
	"github.com/dispatcher/dispatcher/internal/service"
	"github.com/dispatcher/dispatcher/internal/throttle"
	"github.com/dispatcher/dispatcher/storage"
)

// Node is a chain's node, for the reads that need nothing of the service.
type Node interface {
	// Read makes a call. An error that implements go-ethereum's rpc.Error is the node's own.
	Read(ctx context.Context, method string, params []json.RawMessage) (json.RawMessage, error)
}

// Chain is one chain that the gate serves.
type Chain struct {
	ID       uint64
	Upstream Node
	// ListsLate is set where blocks are final, and a replica that lacks one lists no logs for it and no error.
	ListsLate bool
}

// Config is what the gate runs with.
type Config struct {
	// Chains are served at /<id>, and the first also at / and /api.
	Chains  []Chain
	Service *service.Service
	Origins cors.Origins
	// Proxies are the networks whose X-Forwarded-For is believed.
	Proxies []netip.Prefix
	// RateLimit is the calls a second, after RateBurst, of each address that has no caller's token. 0 is no limit.
	RateLimit, RateBurst int
	// Debug passes debug_trace* on to the node.
	Debug bool
	// Ready answers /health/readiness.
	Ready func() bool
	// ReplyHold is the least time between a pending count and the reply to an unrecorded send.
	ReplyHold time.Duration
	// Cluster leads to the gates of the other members, and is nil without any. Callers must have no access to its account.
	Cluster *nats.Conn
	Logger  *slog.Logger
}

// gate is one member's endpoint. What it keeps is in memory, and may be lost without harm to a payment.
type gate struct {
	Config
	anonymousRoom, callerRoom room
	rates                     *throttle.Rates
	wallets                   *walletMemory
	feeds                     map[uint64]*feed
	filters                   *filters
	peers                     *peers
	// draining ends when WebSockets should take no more calls.
	draining context.Context
	drain    context.CancelFunc
	sockets  atomic.Int64
}

// Handler is the endpoint.
type Handler interface {
	http.Handler
	// Drain closes each WebSocket once its calls are answered, which an http.Server does not wait for.
	Drain(ctx context.Context)
	// NoteAttempt tells pending-transaction filters of an operation's attempt, once that is stored.
	NoteAttempt(key storage.Key, hash common.Hash, raw []byte)
}

// New returns the JSON-RPC endpoint.
func New(config Config) (Handler, error) {
	g := &gate{Config: config, wallets: newWalletMemory(), feeds: map[uint64]*feed{}}
	g.anonymousRoom = room{
		newShare(maxAnonymousCalls, maxCallsPerClient), newShare(maxHeldBytes, maxHeldPerClient),
		newShare(maxAnonymousFilters, maxFiltersPerClient), newShare(maxFilterBytes, maxBytesPerFilter),
	}
	g.callerRoom = room{
		newShare(maxCallerCalls, maxCallerCalls), newShare(maxHeldBytes, maxHeldBytes),
		newShare(maxCallerFilters, maxCallerFilters), newShare(maxFilterBytes, maxFilterBytes),
	}
	g.rates = throttle.NewRates(config.RateLimit, config.RateBurst)
	g.draining, g.drain = context.WithCancel(context.Background())
	for _, chain := range config.Chains {
		g.feeds[chain.ID] = newFeed(chain)
	}
	g.filters = newFilters(g.feeds)
	g.peers = newPeers(config.Cluster, g.filters, g.hear)
	return g, g.peers.join()
}

// session is what the calls of one HTTP request share.
type session struct {
	*gate
	chain          Chain
	caller         service.Caller
	token          service.Token
	client         netip.Prefix
	held           *holding
	idempotencyKey string
	inBatch        bool
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !g.Origins.Allow(r) {
		http.Error(w, cors.Refusal, http.StatusForbidden)
		return
	}
	switch cors.Grant(w, r, http.MethodPost); {
	case websocket.IsWebSocketUpgrade(r):
		if s, err := g.newSession(r); err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
		} else {
			s.serveSocket(w, r)
		}
	case isHealthCheck(r):
		g.serveHealth(w, r)
	case r.Method == http.MethodOptions:
		w.WriteHeader(http.StatusNoContent)
	case r.Method == http.MethodPost:
		g.servePost(w, r)
	default:
		w.Header().Set("Allow", "POST, OPTIONS")
		http.Error(w, "this is a JSON-RPC endpoint: send a POST, or open a WebSocket", http.StatusMethodNotAllowed)
	}
}

func (g *gate) servePost(w http.ResponseWriter, r *http.Request) {
	s, noChain := g.newSession(r)
	s.held = s.newHolding()
	defer s.held.release()
	var reply []byte
	switch body, err := s.readBody(r.Body, r.ContentLength); {
	case err != nil:
		w.Header().Set("Connection", "close") // or the server would read on before it answers
		reply = failure(nil, asRPCError(err))
	case noChain != nil:
		reply = s.serve(r.Context(), body, func(context.Context, string, params) (json.RawMessage, error) { return nil, noChain })
	default:
		reply = s.serve(r.Context(), body, s.dispatch)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(reply)))
	// A write fails only when the wallet has gone.
	_, _ = w.Write(reply)
}

// newSession returns one even for a path that has no chain, so that the error can be an answer.
func (g *gate) newSession(r *http.Request) (_ *session, err error) {
	s := &session{gate: g, client: throttle.Proxies(g.Proxies).Client(r), idempotencyKey: r.Header.Get("Idempotency-Key")}
	s.token = service.BearerToken(r.Header.Get("Authorization"))
	if _, password, ok := r.BasicAuth(); ok {
		s.token = service.NewToken(password)
	}
	s.authenticate()
	s.chain, err = g.chainAt(r.URL.Path)
	return s, err
}

func (s *session) authenticate() { s.caller = s.Service.Authenticate(s.token) }

func (g *gate) chainAt(path string) (Chain, error) {
	name := strings.Trim(path, "/")
	paths := make([]string, len(g.Chains))
	for i, chain := range g.Chains {
		id := strconv.FormatUint(chain.ID, 10)
		if name == "" || name == relayPath || name == id {
			return chain, nil
		}
		paths[i] = "/" + id
	}
	return Chain{}, fmt.Errorf("chain id: no chain is served at this path; use %s", strings.Join(paths, " or "))
}
