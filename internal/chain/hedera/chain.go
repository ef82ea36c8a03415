// Package hedera connects the dispatcher to Hedera: it sends through consensus nodes, and reads from a mirror.
package hedera

import (
	"context"
	"encoding/json"
	"log/slog"
	"math/big"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/lru"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/chain/hedera/reads"
	"github.com/dispatcher/dispatcher/mirror"
	"github.com/dispatcher/dispatcher/sender"
)

const (
	idleInterval = 2 * time.Second
	// priceInterval is how old the price at which operations are signed may be.
	priceInterval       = 2 * time.Second
	addressBookInterval = time.Hour
	// failuresUntilDown lets one lost request pass without an outage.
	failuresUntilDown = 2
	maxReceiptReads   = 8
)

// Config describes one network.
type Config struct {
	ID     uint64
	Mirror mirror.Options
	// Nodes maps addresses to node accounts. When it is empty, they come from the mirror's address book.
	Nodes map[string]string
	// TLS is for every node, whatever its port.
	TLS bool
	// Payer is nil for a chain that is only read.
	Payer        *Payer
	Paymasters   []Paymaster
	MaxGas       uint64
	PollInterval time.Duration
	Bind         chain.Binder
	Logger       *slog.Logger
}

// Chain implements actors.Chain, actors.Enveloping and service.Node.
type Chain struct {
	config   Config
	mirror   *mirror.Client
	reader   *reads.Reader
	network  network
	readings readings
	// identified is set while the mirror is known to serve the network that the store was written for.
	identified atomic.Bool
	// mirrorTooOld is set while the mirror could not show what became of a transaction.
	mirrorTooOld atomic.Bool

	accounts     *lru.Cache[common.Address, cachedAccount]
	accountReads singleflight.Group
	gasPrice     atomic.Pointer[big.Int]
	relays       singleflight.Group
	lines        *lines
	executed     *lru.Cache[common.Hash, struct{}]
}

// New prepares the connections. It makes no call.
func New(config Config) (*Chain, error) {
	client, err := mirror.New(config.Mirror)
	if err != nil {
		return nil, err
	}
	client.YieldFor(anonymous.Is)
	return &Chain{
		config: config, mirror: client, reader: reads.New(client, config.MaxGas), lines: newLines(),
		accounts: lru.NewCache[common.Address, cachedAccount](maxCachedAccounts), executed: lru.NewCache[common.Hash, struct{}](maxRememberedSends),
	}, nil
}

// Close drops the connections.
func (c *Chain) Close() {
	c.mirror.Close()
	if err := c.network.update(nil); err != nil {
		c.config.Logger.Warn("a node's connection did not close cleanly", "error", err)
	}
}

// Read implements service.Node.
func (c *Chain) Read(ctx context.Context, method string, params []json.RawMessage) (json.RawMessage, error) {
	return c.reader.Read(ctx, method, params)
}

// GasPrice is the network's fixed price.
func (c *Chain) GasPrice(ctx context.Context) (*big.Int, error) { return c.reader.GasPrice(ctx, 0) }

// Receipts implements actors.Chain. Hedera has no reorgs, so every receipt is final.
func (c *Chain) Receipts(ctx context.Context, hashes []common.Hash) ([]sender.Inclusion, error) {
	var mu sync.Mutex
	var inclusions []sender.Inclusion
	var group errgroup.Group
	group.SetLimit(maxReceiptReads)
	for _, hash := range hashes {
		group.Go(func() error {
			receipt, err := c.reader.Receipt(ctx, hash)
			if receipt != nil {
				mu.Lock()
				defer mu.Unlock()
				inclusions = append(inclusions, sender.Inclusion{Receipt: receipt, Final: true})
			}
			return err
		})
	}
	err := group.Wait()
	return inclusions, err
}

// watcher follows the mirror's head and the price. It reads no transactions: a sender knows
// from consensus which of its own have run, and the network's others are far more.
type watcher struct {
	*Chain
	head            sender.Head
	failures        int
	bookAt, payerAt time.Time
}

// Watch implements actors.Chain.
func (c *Chain) Watch(ctx context.Context, observer actors.Observer) {
	w := &watcher{Chain: c}
	for polledAt := (time.Time{}); ; {
		if !observer.Watching().IsEmpty() || w.failures > 0 || time.Since(polledAt) >= idleInterval {
			polledAt = time.Now()
			if err := w.poll(ctx); ctx.Err() == nil {
				w.note(err)
				observer.Observe(w.head, nil)
				c.readings.update(func(r *readings) { r.mirrorUp = w.head.Up })
				w.readPayer(ctx)
			}
		}
		if !pause(ctx, c.config.PollInterval) {
			return
		}
	}
}

func (w *watcher) note(err error) {
	if err == nil {
		if w.head.Fault != "" {
			w.config.Logger.Info("the mirror is answering", "chain", w.config.ID)
		}
		w.head.Up, w.head.Fault, w.failures = true, "", 0
		return
	}
	if w.failures++; w.head.Up && w.failures < failuresUntilDown {
		return
	}
	if w.head.Fault == "" {
		w.config.Logger.Warn("the mirror is failing", "chain", w.config.ID, "error", err)
	}
	w.head.Up, w.head.Fault = false, err.Error()
}

func (w *watcher) poll(ctx context.Context) error {
	latest, err := w.mirror.LatestBlock(ctx)
	if err != nil {
		return err
	}
	w.readings.update(func(r *readings) { r.mirrorAt = latest.To.Time() })
	// A head that falls back is a lagging replica, or a network that was reset.
	if !w.head.Up || w.failures > 0 || latest.Number < w.head.Number {
		if err := w.identify(ctx); err != nil {
			return err
		}
	}
	if time.Since(w.bookAt) >= addressBookInterval {
		if err := w.loadNodes(ctx); err == nil {
			w.bookAt = time.Now()
		} else if w.bookAt.IsZero() {
			return err
		}
	}
	price, err := w.reader.GasPrice(ctx, priceInterval)
	if err != nil {
		return err
	}
	w.gasPrice.Store(price)
	// A tip buys nothing, and only the network's price is charged whatever is offered.
	w.head.Number, w.head.FinalBelow, w.head.Market = latest.Number, latest.Number+1, sender.Market{BaseFee: price, Tip: new(big.Int)}
	return nil
}

func (c *Chain) loadNodes(ctx context.Context) error {
	endpoints, err := c.endpoints(ctx)
	if err != nil {
		return err
	}
	return c.network.update(endpoints)
}
