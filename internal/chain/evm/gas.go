package evm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"golang.org/x/sync/singleflight"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/storage"
)

// sharedTimeout bounds a read that several callers wait on.
const sharedTimeout = 18 * time.Second

// What a storage slot costs when it is new. A token's recipient has one after the estimate if it is emptied before the block.
const (
	newSlotGas          = params.SstoreSetGasEIP2200 + params.ColdSloadCostEIP2929
	newSlotGasAmsterdam = 115_000
	// maxInitCodeAmsterdam is in bytes.
	maxInitCodeAmsterdam = 131_072
)

// Gas implements actors.Chain. An operation that no node accepts would hold up every later
// nonce, so whatever can be known to be invalid is refused here.
func (c *Chain) Gas(ctx context.Context, from common.Address, order book.Order) (uint64, error) {
	// The first head brings the block gas limit. If it fails, so does an estimate.
	_, _ = c.usable(ctx)
	if order.Speed != storage.Normal {
		defer c.wantTips(ctx)()
	}
	intent, limits := order.Intent, c.gasLimits()
	if most := c.profile.MaxDataBytes; most > 0 && len(intent.Data) > most {
		return 0, chain.Invalid("data: oversized data: %d bytes, limit %d", len(intent.Data), most)
	}
	if err := cmp.Or(chain.CheckRecipient(intent), limits.Check(intent, order.Gas)); err != nil || order.Gas > 0 {
		return order.Gas, err
	}
	estimate, err := c.estimate(ctx, from, intent)
	if err != nil {
		return 0, err
	}
	return limits.WithMargin(intent, estimate)
}

func (c *Chain) gasLimits() chain.GasLimits {
	limits := chain.GasLimits{MaxGas: c.maxGas(), Spare: newSlotGas}
	if c.isAmsterdam() {
		limits.Spare, limits.MaxInitCode = newSlotGasAmsterdam, maxInitCodeAmsterdam
	}
	if c.profile.ChargesGasLimit {
		limits.Spare = 0
	}
	return limits
}

// estimate also reads the balance, since anvil estimates a transfer without looking at that.
func (c *Chain) estimate(ctx context.Context, from common.Address, intent storage.Intent) (uint64, error) {
	var balanceRead <-chan singleflight.Result
	if intent.Value.Sign() > 0 {
		balanceRead = share(ctx, c, "balance "+from.Hex(), func(ctx context.Context, p *provider) (*big.Int, error) {
			var balance hexutil.Big
			return balance.ToInt(), p.cannot("eth_getBalance", p.One(ctx, link.Read, link.NewCall(&balance, "eth_getBalance", from, "latest")))
		})
	}
	key := fmt.Sprint("estimate ", from, intent.To, intent.Value, crypto.Keccak256Hash(intent.Data))
	result, err := await[estimated](ctx, share(ctx, c, key, func(ctx context.Context, p *provider) (estimated, error) { return askEstimate(ctx, p, from, intent) }))
	c.noteEstimate(err)
	balance := intent.Value
	if err == nil && result.failure == nil && balanceRead != nil {
		balance, err = await[*big.Int](ctx, balanceRead)
	}
	switch {
	case err != nil:
		return 0, fmt.Errorf("gas could not be estimated: %w", err)
	case result.failure != nil:
		return 0, result.failure
	case balance.Cmp(intent.Value) < 0:
		return 0, chain.Unaffordable(c.profile.Coin, intent.Value, balance)
	}
	return result.gas, nil
}

// noteEstimate lets the status show a refusal of the method itself, until an estimate is answered.
func (c *Chain) noteEstimate(err error) {
	switch {
	case err == nil:
		c.traits.change(func() { c.traits.estimateTrouble = "" })
	case link.Is(err, link.NoMethod) || link.Is(err, link.Denied):
		c.traits.change(func() { c.traits.estimateTrouble = err.Error() })
	}
}

// estimated is a node's answer: the gas, or how the call failed when it ran.
type estimated struct {
	gas     uint64
	failure error
}

func askEstimate(ctx context.Context, p *provider, from common.Address, intent storage.Intent) (estimated, error) {
	var gas hexutil.Uint64
	err := p.One(ctx, link.Read, link.NewCall(&gas, "eth_estimateGas", messageOf(from, intent)))
	if failure := failureOf(err); failure != nil {
		return estimated{failure: failure}, nil //nolint:nilerr // The node has answered.
	}
	return estimated{gas: uint64(gas)}, p.cannot("eth_estimateGas", err)
}

// share makes a read with failover, unless an equal one is under way. A burst then reads its balance once,
// and a request that is repeated while its estimate waits for a rate limit keeps its place.
func share[T any](ctx context.Context, c *Chain, key string, read func(context.Context, *provider) (T, error)) <-chan singleflight.Result {
	return c.shared.DoChan(key, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sharedTimeout)
		defer cancel()
		var value T
		err := c.withFailover(ctx, func(ctx context.Context, p *provider) (err error) {
			value, err = read(ctx, p)
			return err
		})
		return value, err
	})
}

func await[T any](ctx context.Context, shared <-chan singleflight.Result) (value T, err error) {
	select {
	case result := <-shared:
		return result.Val.(T), result.Err
	case <-ctx.Done():
		return value, errors.New("the provider did not answer in time")
	}
}
