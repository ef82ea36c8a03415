package hedera

import (
	"context"
	"math"
	"math/big"

	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/internal/chain/hedera/budget"
	"github.com/dispatcher/dispatcher/storage"
)

// Hedera fixes its fees and its gas in dollars, so a fee is the same amount of gas at any price of hbar.
const (
	// baseFeeGas is the $0.0001 of a failed envelope or of a query, and byteFeeGas the $0.00001 of each byte beyond freeBytes.
	baseFeeGas, byteFeeGas = 1174, 118
	freeBytes              = 1024
	// envelopeBytes is more than an envelope and its signature add to the transaction.
	envelopeBytes = 256
	// marginPercent allows for the exchange rate, which changes each hour, and which the mirror shows late.
	marginPercent = 10
	// maxThrottledTinybar is the most that the payer is charged for gas when consensus throttles an envelope.
	maxThrottledTinybar = 100_000_000
)

// terms are an envelope's, in tinybar. They are stored with its id, so that it always has the same body.
type terms struct{ maxFee, allowance int64 }

func termsOf(envelope storage.Envelope) terms { return terms{envelope.MaxFee, envelope.Allowance} }

func gasAt(gas uint64, price *big.Int) *big.Int {
	return new(big.Int).Mul(new(big.Int).SetUint64(gas), price)
}

func withMargin(price *big.Int) *big.Int {
	raised := new(big.Int).Mul(price, big.NewInt(100+marginPercent))
	return raised.Div(raised, big.NewInt(100))
}

// tinybar rounds down, and stops at the most that Hedera can count.
func tinybar(wei *big.Int) int64 {
	if whole := new(big.Int).Div(wei, big.NewInt(amount.WeiPerTinybar)); whole.IsInt64() {
		return whole.Int64()
	}
	return math.MaxInt64
}

func chargedBytes(raw []byte) uint64 { return uint64(max(0, len(raw)+envelopeBytes-freeBytes)) }

// failureFee is the most that an envelope of those bytes costs when it does not succeed.
func failureFee(raw []byte, price *big.Int) *big.Int {
	return gasAt(baseFeeGas+byteFeeGas*chargedBytes(raw), withMargin(price))
}

// lastPrice is the one that was last read, so it outlasts an outage of the mirror.
func (c *Chain) lastPrice(ctx context.Context) (*big.Int, error) {
	if price := c.gasPrice.Load(); price != nil {
		return price, nil
	}
	return c.reader.GasPrice(ctx, priceInterval)
}

func (c *Chain) newEnvelope(ctx context.Context, node string, raw []byte) (storage.Envelope, error) {
	envelope, payer := storage.Envelope{Node: node}, c.config.Payer
	// An operation is never subsidised: it is signed again at the going price, and is outside the budget.
	maySubsidise := len(c.config.Paymasters) > 0 && anonymous.Is(ctx)
	if maySubsidise || chargedBytes(raw) > 0 {
		price, err := c.lastPrice(ctx)
		if err != nil {
			return envelope, err
		}
		// A node wants the whole fee to be offered, although a success is refunded.
		if twice := tinybar(new(big.Int).Lsh(failureFee(raw, price), 1)); twice > usualMaxFeeTinybar {
			envelope.MaxFee = twice
		}
		if maySubsidise {
			payer, envelope.Allowance = c.subsidy(decoded(raw), price)
		}
	}
	envelope.ID = payer.newID().String()
	return envelope, nil
}

// Price implements budget.Chain.
func (c *Chain) Price(ctx context.Context, attempt storage.Attempt) (budget.Price, error) {
	price, err := c.lastPrice(ctx)
	if err != nil {
		return budget.Price{}, err
	}
	tx := decoded(attempt.Raw)
	_, allowance := c.subsidy(tx, price)
	if attempt.Envelope != nil {
		allowance = attempt.Envelope.Allowance
	}
	// Counting all the signed bytes as call data overstates the intrinsic gas a little.
	intrinsic := params.TxGas + params.TxDataNonZeroGasEIP2028*uint64(len(attempt.Raw))
	if tx != nil {
		intrinsic += accessListGas(tx)
	}
	// An envelope is throttled or it runs, so it never costs both.
	gas := max(allowance, min(tinybar(gasAt(intrinsic, withMargin(price))), maxThrottledTinybar))
	fee := failureFee(attempt.Raw, price)
	return budget.Price{Fee: fee, Allowance: wei(allowance), Query: failureFee(nil, price), Most: new(big.Int).Add(fee, wei(gas))}, nil
}
