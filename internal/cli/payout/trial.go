package payout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"

	"github.com/dispatcher/dispatcher/client"
)

// Trial is what estimates say of the unsent rows, each tried alone on the latest block.
type Trial struct {
	Fees    *big.Int
	Refused []Remark
}

// Try estimates every unsent row, or with all unset the first few of each asset, as if the others cost the same. Gas, unless it is 0, is every row's.
func (p *Plan) Try(ctx context.Context, gas uint64, all bool, progress func()) (Trial, error) {
	const samplesOfAsset = 20
	type sample struct {
		*row
		gas     uint64
		refusal error
	}
	var samples []*sample
	unsent := map[*Asset]uint64{}
	for _, r := range p.rows {
		if !r.unsent() {
			continue
		}
		if unsent[r.Asset]++; all || unsent[r.Asset] <= samplesOfAsset {
			samples = append(samples, &sample{row: r})
		}
	}
	err := each(ctx, samples, func(ctx context.Context, s *sample) error {
		defer progress()
		request := s.request()
		estimate, err := p.estimate(ctx, client.EstimateRequest{To: request.To, Value: request.Value, Data: request.Data})
		if s.gas, s.refusal = estimate.Gas, err; err != nil && !isRefusal(err) {
			return fmt.Errorf("line %d cannot be tried: %w", s.Line, err)
		}
		return nil
	})
	// A call with no effect gives the price, even if every row is refused.
	plain, priceErr := p.estimate(ctx, client.EstimateRequest{To: &Payers(p.Status)[0]})
	if err = errors.Join(err, priceErr); err != nil {
		return Trial{}, fmt.Errorf("the fees cannot be estimated: %w", err)
	}
	var trial Trial
	total, most := new(big.Int), map[*Asset]uint64{}
	for _, s := range samples {
		if unsent[s.Asset]--; s.refusal != nil {
			trial.Refused = append(trial.Refused, Remark{s.Line, s.ID, s.refusal.Error()})
		}
		most[s.Asset] = max(most[s.Asset], s.gas)
		total.Add(total, new(big.Int).SetUint64(cmp.Or(gas, s.gas)))
	}
	for asset, untried := range unsent {
		total.Add(total, new(big.Int).Mul(new(big.Int).SetUint64(untried), new(big.Int).SetUint64(cmp.Or(gas, most[asset], plain.Gas))))
	}
	trial.Fees = total.Mul(total, plain.GasPrice.Int())
	return trial, nil
}

func (p *Plan) estimate(ctx context.Context, request client.EstimateRequest) (client.Estimate, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return p.Sender.Estimate(ctx, request)
}
