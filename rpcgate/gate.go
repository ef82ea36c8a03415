// Package rpcgate is the entrance for wallets: Ethereum's JSON-RPC, for each chain.
package rpcgate

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/big"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/gorilla/websocket"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/throttle"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// Upstream is a chain's node.
type Upstream interface {
	// Read makes a call. An error that implements go-ethereum's rpc.Error is the node's own.
	Read(ctx context.Context, method string, params []json.RawMessage) (json.RawMessage, error)
	// Precheck refuses a wallet's transaction that would fail at the dispatcher's cost.
	Precheck(ctx context.Context, from common.Address, tx *types.Transaction) error
	// Relay sends a wallet's transaction that is not recorded.
	Relay(ctx context.Context, from common.Address, tx sender.Transaction) sender.Verdict
}

// Chain is one chain that the gate serves.
type Chain struct {
	ID       uint64
	Upstream Upstream
	// HasPayer is set where the dispatcher pays for a wallet's failures.
	HasPayer bool
}

// Config is what the gate runs with.
type Config struct {
	// Chains are served at /<id>, and the first also at / and /api.
	Chains    []Chain
	Router    *actors.Router
	Directory *access.Directory
	// Origins are the web pages that may call, or "*" for all.
	Origins []string
	// Proxies are the networks whose X-Forwarded-For is believed.
	Proxies []netip.Prefix
	// RateLimit is the calls a second, after RateBurst, of each address that has no caller's token. 0 is no limit.
	RateLimit, RateBurst int
	// RepeatWindow is how long an eth_sendTransaction with neither id nor nonce is refused after one of the same intent.
	RepeatWindow time.Duration
	// Debug passes debug_trace* on to the node.
	Debug bool
	// Ready answers /health/readiness.
	Ready func() bool
	// Pool records wallet transactions, and counts them in the pending nonce.
	Pool bool
	// ReplyHold is the least time between a pending count and the reply to an unrecorded send.
	ReplyHold time.Duration
	// FallbackAfter is how long a send waits for the pool before it is relayed unrecorded.
	FallbackAfter time.Duration
	// OnFallback is called each time that happens.
	OnFallback func(chain uint64)
	Logger     *slog.Logger
}

type gate struct {
	Config
	strangers, callers room
	rates              *throttle.Rates
	// countedAt holds when the node's own pending count was last passed on for an address.
	countedAt *lru.Cache[storage.Key, time.Time]
	// offers holds the hashes that this member has lately answered bumps with, and the fee that each was asked for at.
	offers *lru.Cache[common.Hash, *big.Int]
	feeds  map[uint64]*feed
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
}

// New returns the JSON-RPC endpoint.
func New(config Config) Handler {
	g := &gate{Config: config, countedAt: lru.NewCache[storage.Key, time.Time](maxCallerCalls), feeds: map[uint64]*feed{}}
	g.offers = lru.NewCache[common.Hash, *big.Int](maxCallerCalls)
	g.strangers = room{newShare(maxStrangerCalls, maxCallsPerClient), newShare(maxHeldBytes, maxHeldPerClient)}
	g.callers = room{newShare(maxCallerCalls, maxCallerCalls), newShare(maxHeldBytes, maxHeldBytes)}
	g.rates = throttle.NewRates(config.RateLimit, config.RateBurst)
	g.draining, g.drain = context.WithCancel(context.Background())
	for _, chain := range config.Chains {
		g.feeds[chain.ID] = &feed{upstream: chain.Upstream, sockets: map[*socket][]*subscription{}}
	}
	return g
}

// session is what the calls of one HTTP request share.
type session struct {
	*gate
	chain Chain
	// caller is nil without a valid token, and token is nil without any.
	caller         *access.Caller
	token          *access.Digest
	client         netip.Prefix
	held           *holding
	idempotencyKey string
	inBatch        bool
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !g.allowsOrigin(r) {
		http.Error(w, "this page's origin is not in rpc.cors_origins", http.StatusForbidden)
		return
	}
	switch allowCORS(w, r); {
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
	token := access.BearerToken(r.Header.Get("Authorization"))
	if _, password, ok := r.BasicAuth(); ok {
		token = password
	}
	if token != "" {
		s.token = new(access.Hash(token))
	}
	s.authenticate()
	s.chain, err = g.chainAt(r.URL.Path)
	return s, err
}

func (s *session) authenticate() {
	if s.token != nil {
		s.caller = s.Directory.Holder(*s.token)
	}
}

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
