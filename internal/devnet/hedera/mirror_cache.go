package hedera

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

// cacheTimes are the real mirror's, by route. Any other has usualCacheTime.
var cacheTimes = map[string]time.Duration{
	"accounts/{id}":          2 * time.Second,
	"blocks/{id}":            10 * time.Minute,
	"contracts/results":      10 * time.Second,
	"contracts/results/logs": 10 * time.Second,
	"contracts/results/{id}": 10 * time.Minute,
	"network/fees":           time.Minute,
	"network/nodes":          time.Minute,
	"tokens/{id}":            5 * time.Second,
	"transactions/{id}":      10 * time.Minute,
}

const usualCacheTime = time.Second

// responseCache keeps every successful reply under its exact URL, for all clients. No header gets past it.
type responseCache struct {
	mu      sync.Mutex
	replies map[string]cachedReply
	sweptAt time.Time
}

type cachedReply struct {
	*httptest.ResponseRecorder
	until time.Time
}

func (n *Network) cached(route string, handler http.Handler) http.Handler {
	if n.config.NoMirrorCache {
		return handler
	}
	life, listed := cacheTimes[route]
	if !listed {
		life = usualCacheTime
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply, hit := n.cache.find(r.RequestURI)
		if !hit {
			reply = cachedReply{httptest.NewRecorder(), time.Now().Add(life)}
			if handler.ServeHTTP(reply, r); reply.Code < http.StatusMultipleChoices {
				n.cache.keep(r.RequestURI, reply)
			}
		}
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = w.Write(reply.Body.Bytes())
	})
}

func (c *responseCache) find(url string) (cachedReply, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	reply := c.replies[url]
	return reply, time.Now().Before(reply.until)
}

func (c *responseCache) keep(url string, reply cachedReply) {
	const sweepInterval = 10 * time.Second
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := time.Now(); now.Sub(c.sweptAt) > sweepInterval {
		maps.DeleteFunc(c.replies, func(_ string, old cachedReply) bool { return now.After(old.until) })
		c.sweptAt = now
	}
	c.replies[url] = reply
}
