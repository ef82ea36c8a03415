// Package throttle bounds what one client address, and all of them together, can ask of a listener.
package throttle

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common/lru"
	"golang.org/x/time/rate"
)

// maxClients is how many are remembered. The one that has been quiet longest starts afresh.
const maxClients = 100_000

// Proxies are the networks whose X-Forwarded-For is believed.
type Proxies []netip.Prefix

func (p Proxies) trusts(address netip.Addr) bool {
	return slices.ContainsFunc(p, func(network netip.Prefix) bool { return network.Contains(address) })
}

// parseAddress takes one with or without a port, and returns the zero address for anything else.
func parseAddress(text string) netip.Addr {
	address, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		address = withPort.Addr()
	}
	return address.Unmap().WithZone("")
}

// client stands for an IPv6 address by its /64, since one subscriber has all of that.
func client(address netip.Addr) netip.Prefix {
	network, _ := address.Prefix(min(address.BitLen(), 64))
	return network
}

// Client reads X-Forwarded-For from its end, for only as long as proxies wrote it. What comes before is the client's own text.
func (p Proxies) Client(r *http.Request) netip.Prefix {
	address := parseAddress(r.RemoteAddr)
	for hops := strings.Join(r.Header.Values("X-Forwarded-For"), ","); p.trusts(address); {
		comma := strings.LastIndexByte(hops, ',')
		earlier := parseAddress(strings.TrimSpace(hops[comma+1:]))
		if !earlier.IsValid() {
			break
		}
		address, hops = earlier, hops[:max(comma, 0)]
	}
	return client(address)
}

// Rates is a token bucket for each client.
type Rates struct {
	perSecond, burst int

	mu      sync.Mutex
	buckets lru.BasicLRU[netip.Prefix, *rate.Limiter]
}

// NewRates allows everything if perSecond is 0.
func NewRates(perSecond, burst int) *Rates {
	return &Rates{perSecond: perSecond, burst: burst, buckets: lru.NewBasicLRU[netip.Prefix, *rate.Limiter](maxClients)}
}

// Allow takes that many tokens, or at most a full bucket, if the client has them.
func (r *Rates) Allow(client netip.Prefix, tokens int) bool {
	if r.perSecond == 0 {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	bucket, known := r.buckets.Get(client)
	if !known {
		bucket = rate.NewLimiter(rate.Limit(r.perSecond), r.burst)
		r.buckets.Add(client, bucket)
	}
	return bucket.AllowN(time.Now(), min(tokens, r.burst))
}
