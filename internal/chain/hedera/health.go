package hedera

import (
	"context"
	"math/big"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/internal/chain"
)

const payerInterval = 30 * time.Second

// readings are what the watcher last saw.
type readings struct {
	mu           sync.Mutex
	mirrorUp     bool
	mirrorAt     time.Time
	payerBalance *big.Int
}

func (r *readings) update(change func(*readings)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(r)
}

// readPayer leaves the last balance standing when it fails, which the mirror's health shows.
func (w *watcher) readPayer(ctx context.Context) {
	if w.config.Payer == nil || time.Since(w.payerAt) < payerInterval {
		return
	}
	w.payerAt = time.Now()
	if account, err := w.mirror.Account(ctx, w.config.Payer.account.String()); err == nil {
		w.readings.update(func(r *readings) { r.payerBalance = wei(account.Balance) })
	}
}

// Health makes no call. A consensus node counts as up until calls to it fail.
func (c *Chain) Health() (health chain.Health) {
	c.readings.update(func(r *readings) {
		health = chain.Health{ID: c.config.ID, Providers: []chain.Provider{{Name: c.mirror.Host(), Up: r.mirrorUp}}, MirrorAt: r.mirrorAt, PayerBalance: r.payerBalance}
	})
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for _, n := range c.network.nodes {
		health.Providers = append(health.Providers, chain.Provider{Name: n.account, Up: n.healthy()})
	}
	return health
}
