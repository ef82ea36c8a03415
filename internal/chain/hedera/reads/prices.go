package reads

import (
	"context"
	"errors"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/mirror"
)

const (
	// maxFeeBlocks is small because each block costs a request.
	maxFeeBlocks   = 10
	maxPercentiles = 100
)

func wei(tinybar int64) *big.Int {
	return new(big.Int).Mul(big.NewInt(tinybar), big.NewInt(amount.WeiPerTinybar))
}

// quote is the price at a moment.
type quote struct {
	tinybar int64
	at      time.Time
}

func (q quote) sameHour(t time.Time) bool {
	return q.at.Truncate(time.Hour).Equal(t.Truncate(time.Hour))
}

// GasPrice returns the network's price in wei. It reuses one read within maxAge, unless
// the clock has since passed the hour, which is when the price changes.
func (r *Reader) GasPrice(ctx context.Context, maxAge time.Duration) (*big.Int, error) {
	now := r.now()
	r.mu.Lock()
	last := r.current
	r.mu.Unlock()
	if maxAge > 0 && now.Sub(last.at) <= maxAge && last.sameHour(now) {
		return wei(last.tinybar), nil
	}
	tinybar, err := merged(ctx, &r.flights, "price "+now.Truncate(time.Hour).String(), func(ctx context.Context) (int64, error) {
		tinybar, err := r.client.GasPrice(ctx)
		r.mu.Lock()
		defer r.mu.Unlock()
		if err == nil && !now.Before(r.current.at) {
			r.current = quote{tinybar, now}
		}
		return tinybar, err
	})
	if err != nil {
		return nil, err
	}
	return wei(tinybar), nil
}

// priceCharged is the price at a moment of the block. One that was the same before that moment and at the
// block's end held in between, so a block costs one request, and only a change costs one a transaction.
func (r *Reader) priceCharged(ctx context.Context, header mirror.Block, moment mirror.Timestamp) (*big.Int, error) {
	end, err := r.priceAt(ctx, header.To)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	known := r.blockStart
	r.mu.Unlock()
	if known.tinybar == end && !known.at.After(moment.Time()) && known.sameHour(header.To.Time()) {
		return wei(end), nil
	}
	start, err := r.priceAt(ctx, header.From)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	r.blockStart = quote{start, header.From.Time()}
	r.mu.Unlock()
	if start == end {
		return wei(end), nil
	}
	exact, err := r.priceAt(ctx, moment)
	if err != nil {
		return nil, err
	}
	return wei(exact), nil
}

func (r *Reader) priceAt(ctx context.Context, at mirror.Timestamp) (int64, error) {
	return r.prices.load(ctx, at, func(ctx context.Context) (int64, bool, error) {
		tinybar, err := r.client.GasPriceAt(ctx, at)
		return tinybar, true, err
	})
}

// baseFee is zero for a network's first blocks, which come before its fee schedule.
func (r *Reader) baseFee(ctx context.Context, header mirror.Block) (*big.Int, error) {
	price, err := r.priceCharged(ctx, header, header.From)
	if errors.Is(err, mirror.ErrNotFound) {
		return new(big.Int), nil
	}
	return price, err
}

type feeHistory struct {
	OldestBlock  hexutil.Uint64     `json:"oldestBlock"`
	BaseFees     []*hexutil.Big     `json:"baseFeePerGas,omitempty"`
	GasUsedRatio []float64          `json:"gasUsedRatio"`
	Rewards      [][]hexutil.Uint64 `json:"reward,omitempty"`
}

func (r *Reader) feeHistory(ctx context.Context, args arguments) (*feeHistory, error) {
	asked, err := required[quantity](args, 0, "block count")
	if err != nil {
		return nil, err
	}
	name, err := required[rpc.BlockNumberOrHash](args, 1, "newest block")
	if err != nil {
		return nil, err
	}
	percentiles, err := optional[[]float64](args, 2, "reward percentiles", nil)
	if err != nil {
		return nil, err
	}
	if n := len(percentiles); n > maxPercentiles || !slices.IsSorted(percentiles) || n > 0 && (percentiles[0] < 0 || percentiles[n-1] > 100) {
		return nil, invalid(2, "reward percentiles", errors.New("expected at most 100 rising numbers from 0 to 100"))
	}
	history := &feeHistory{GasUsedRatio: []float64{}}
	if asked.IsZero() {
		return history, nil
	}
	newest, err := r.existingHeader(ctx, name)
	if err != nil {
		return nil, err
	}
	count := min(maxFeeBlocks, newest.Number+1)
	if asked.LtUint64(count) {
		count = asked.Uint64()
	}
	history.OldestBlock = hexutil.Uint64(newest.Number + 1 - count)
	headers := make([]mirror.Block, count)
	for i := range headers {
		if headers[i], err = r.headerByNumber(ctx, uint64(history.OldestBlock)+uint64(i)); err != nil {
			return nil, err
		}
		history.GasUsedRatio = append(history.GasUsedRatio, min(1, float64(headers[i].GasUsed)/float64(gasLimit(headers[i]))))
		if len(percentiles) > 0 {
			history.Rewards = append(history.Rewards, make([]hexutil.Uint64, len(percentiles)))
		}
	}
	if history.BaseFees, err = r.baseFees(ctx, headers); err != nil {
		return nil, err
	}
	next, err := r.nextBaseFee(ctx, newest, isHead(name))
	history.BaseFees = append(history.BaseFees, hexBig(next))
	return history, err
}

// baseFees reads no more prices once one equals the newest: it does not change and change back within a few blocks.
func (r *Reader) baseFees(ctx context.Context, headers []mirror.Block) ([]*hexutil.Big, error) {
	newest, err := r.baseFee(ctx, headers[len(headers)-1])
	if err != nil {
		return nil, err
	}
	fees := make([]*hexutil.Big, len(headers))
	var fee *big.Int
	for i, header := range headers {
		if fee == nil || fee.Cmp(newest) != 0 {
			if fee, err = r.baseFee(ctx, header); err != nil {
				return nil, err
			}
		}
		fees[i] = hexBig(fee)
	}
	return fees, nil
}

func (r *Reader) nextBaseFee(ctx context.Context, header mirror.Block, isHead bool) (*big.Int, error) {
	if !isHead {
		next, err := r.headerByNumber(ctx, header.Number+1)
		if err == nil {
			return r.baseFee(ctx, next)
		}
		if !errors.Is(err, mirror.ErrNotFound) {
			return nil, err
		}
	}
	return r.GasPrice(ctx, 0)
}
