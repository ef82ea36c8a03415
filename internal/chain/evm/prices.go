package evm

import (
	"context"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/sender"
)

// How old the node's suggestion may be: for a first signature after a rest, and while transactions are on their way.
const (
	quoteLifeForSigning = 5 * time.Second
	quoteLifeInFlight   = 15 * time.Second
)

const (
	getTip   = "eth_maxPriorityFeePerGas"
	getPrice = "eth_gasPrice"
)

// prices keeps the going price of gas. The base fee comes with every head, and the rest is the node's suggestion.
type prices struct {
	market sender.Market
	// method is the one that gave the suggestion, at quotedAt.
	method   string
	quotedAt time.Time
	// suggested is a tip, or where transactions are legacy ones the whole price.
	suggested *big.Int
}

// quote is a suggestion that is asked for together with the head.
type quote struct {
	method string
	price  *hexutil.Big
	// age is that of another member's answer.
	age time.Duration
}

func (s *prices) isOld(forSigning bool) bool { return time.Since(s.quotedAt) >= s.life(forSigning) }

func (s *prices) life(forSigning bool) time.Duration {
	// A legacy price is the whole offer, so it must be fresher than a tip.
	if forSigning || s.market.BaseFee == nil {
		return quoteLifeForSigning
	}
	return quoteLifeInFlight
}

// askIfOld adds the call for a suggestion if one is needed, and the method is known.
func (s *prices) askIfOld(forSigning, inFlight bool, calls *[]link.Call) *quote {
	if s.method == "" || (!forSigning && !inFlight) || !s.isOld(forSigning) {
		return nil
	}
	q := &quote{method: s.method}
	*calls = append(*calls, link.NewCall(&q.price, q.method))
	return q
}

// update fails only if no price is known at all. An old one serves until a bump mends it.
func (s *prices) update(ctx context.Context, c *Chain, p *provider, head *block, isTip bool, q *quote) error {
	if !isTip && s.suggested != nil {
		return nil
	}
	baseFee := head.BaseFee.ToInt()
	legacy := baseFee == nil || c.config.LegacyFees
	changedKind := s.suggested == nil || legacy != (s.market.BaseFee == nil)
	if changedKind || (q != nil && q.price == nil) {
		fresh, err := askPrice(ctx, p, legacy)
		if err != nil && changedKind {
			return err
		}
		q = fresh
	}
	if q != nil && q.price != nil {
		s.method, s.quotedAt, s.suggested = q.method, time.Now().Add(-q.age), q.price.ToInt()
		if q.method == getPrice && !legacy {
			s.suggested = greater(s.suggested.Sub(s.suggested, baseFee), new(big.Int))
		}
	}
	s.market = c.marketAt(baseFee, s.suggested, legacy)
	c.noteUsualPrice(ctx, s.market)
	return nil
}

// askPrice falls back on the gas price, which is the sum of base fee and tip, at a node that suggests no tip.
func askPrice(ctx context.Context, p *provider, legacy bool) (*quote, error) {
	q := &quote{method: getTip}
	if !legacy && p.One(ctx, link.Head, link.NewCall(&q.price, getTip)) == nil && q.price != nil {
		return q, nil
	}
	q = &quote{method: getPrice, price: new(hexutil.Big)}
	if err := p.One(ctx, link.Head, link.NewCall(q.price, getPrice)); err != nil {
		return nil, p.cannot(getPrice, err)
	}
	return q, nil
}

func (c *Chain) marketAt(baseFee, suggested *big.Int, legacy bool) sender.Market {
	least := c.config.LeastTip
	if least == nil {
		least = new(big.Int)
	}
	switch {
	case !legacy:
		return sender.Market{BaseFee: baseFee, Tip: greater(suggested, least)}
	case baseFee != nil:
		return sender.Market{LegacyBaseFee: baseFee, Tip: greater(suggested, new(big.Int).Add(baseFee, least))}
	}
	return sender.Market{Tip: greater(suggested, least)}
}

func greater(a, b *big.Int) *big.Int {
	if a.Cmp(b) >= 0 {
		return a
	}
	return b
}

// GasPrice is what a unit of gas would cost an operation now, with the chain's least tip.
func (c *Chain) GasPrice(ctx context.Context) (price *big.Int, err error) {
	err = c.withFailover(ctx, func(ctx context.Context, p *provider) error {
		head, err := latestBlock(ctx, p)
		if err != nil {
			return err
		}
		var now prices
		err = now.update(ctx, c, p, head, true, nil)
		price = now.market.Price()
		return err
	})
	return price, err
}
