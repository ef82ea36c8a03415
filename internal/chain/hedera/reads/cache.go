package reads

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common/lru"
	"golang.org/x/sync/singleflight"

	"github.com/dispatcher/dispatcher/internal/anonymous"
)

// sharedTimeout bounds a read that goes on after the caller who began it has left.
const sharedTimeout = 30 * time.Second

// cache forgets the least recently used values once their sizes exceed its limit.
type cache[K comparable, V any] struct {
	limit   int
	size    func(V) int
	flights singleflight.Group

	mu     sync.Mutex
	used   int
	values lru.BasicLRU[K, V]
}

// newCache counts entries if size is nil.
func newCache[K comparable, V any](limit int, size func(V) int) *cache[K, V] {
	if size == nil {
		size = func(V) int { return 1 }
	}
	return &cache[K, V]{limit: limit, size: size, values: lru.NewBasicLRU[K, V](math.MaxInt)}
}

func (c *cache[K, V]) get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.values.Get(key)
}

func (c *cache[K, V]) add(key K, value V) {
	size := c.size(value)
	c.mu.Lock()
	defer c.mu.Unlock()
	if size > c.limit || c.values.Contains(key) {
		return
	}
	c.values.Add(key, value)
	for c.used += size; c.used > c.limit; {
		_, oldest, _ := c.values.RemoveOldest()
		c.used -= c.size(oldest)
	}
}

// load reads a missing value once for all who want it. The read says whether its value may be kept.
func (c *cache[K, V]) load(ctx context.Context, key K, read func(context.Context) (V, bool, error)) (V, error) {
	if value, ok := c.get(key); ok {
		return value, nil
	}
	return merged(ctx, &c.flights, fmt.Sprint(key), func(ctx context.Context) (V, error) {
		if value, ok := c.get(key); ok {
			return value, nil
		}
		value, keep, err := read(ctx)
		if keep && err == nil {
			c.add(key, value)
		}
		return value, err
	})
}

// merged shares one read among concurrent callers. One who gives up does not fail the others.
// Anonymous clients share only with each other, since their reads wait longer.
func merged[V any](ctx context.Context, flights *singleflight.Group, key string, read func(context.Context) (V, error)) (V, error) {
	var none V
	if err := ctx.Err(); err != nil {
		return none, err
	}
	done := flights.DoChan(fmt.Sprint(anonymous.Is(ctx), key), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sharedTimeout)
		defer cancel()
		return read(ctx)
	})
	select {
	case result := <-done:
		return result.Val.(V), result.Err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
