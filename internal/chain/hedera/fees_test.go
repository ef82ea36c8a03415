package hedera

import (
	"cmp"
	"math/big"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	hiero "github.com/hiero-ledger/hiero-sdk-go/v2/sdk"
	"google.golang.org/protobuf/proto"

	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/storage"
)

func payerNamed(account string) *Payer {
	return must(NewPayer(account, strings.Repeat("5a", 32), FormatECDSA))
}

func TestThePriceAndTheCeilingCoverHederasFeeAtAnyPriceOfHbar(t *testing.T) {
	c := &Chain{config: Config{Payer: payerNamed("0.0.12345678")}}
	for _, dollars := range []float64{0.002, 0.03, 0.12, 0.57, 0.85} {
		inTinybar := func(cost float64) int64 { return int64(cost / dollars * 1e8) }
		c.gasPrice.Store(wei(inTinybar(0.0000000852)))
		for _, size := range []int{110, 900, 1100, 50_000, maxTransactionBytes} {
			raw := make([]byte, size)
			envelope := must(c.newEnvelope(t.Context(), "0.0.3", raw))
			signed := must(c.config.Payer.envelope(t.Context(), must(hiero.TransactionIdFromString(envelope.ID)), hiero.AccountID{Account: 3}, raw, termsOf(envelope)))
			fee := inTinybar(0.0001 + 0.00001*float64(max(0, proto.Size(signed)-1024)))
			counted, ceiling := tinybar(must(c.Price(t.Context(), storage.Attempt{Raw: raw})).Fee), cmp.Or(envelope.MaxFee, usualMaxFeeTinybar)
			if counted < fee || ceiling < fee {
				t.Errorf("at $%g, %d bytes cost %d tinybar, count as %d, and offer %d", dollars, size, fee, counted, ceiling)
			}
		}
	}
}

func TestAnAllowanceIsForWalletsAndEndsWithItsPaymaster(t *testing.T) {
	to := common.Address{7}
	c := &Chain{config: Config{Payer: payerNamed("0.0.2"), Paymasters: []Paymaster{{Payer: payerNamed("0.0.7"), Recipients: []common.Address{to}, MaxAllowance: wei(1e8)}}}}
	c.gasPrice.Store(wei(100))
	raw := must(types.NewTx(&types.LegacyTx{To: &to, Gas: 100_000, GasPrice: new(big.Int).Add(wei(30), big.NewInt(1))}).MarshalBinary())
	if own := must(c.newEnvelope(t.Context(), "0.0.3", raw)); own.Allowance != 0 || !strings.HasPrefix(own.ID, "0.0.2@") {
		t.Errorf("an operation got %+v", own)
	}
	attempt := storage.Attempt{Raw: raw, Envelope: new(must(c.newEnvelope(anonymous.Mark(t.Context()), "0.0.3", raw)))}
	if attempt.Envelope.Allowance != (110-30)*100_000 || !strings.HasPrefix(attempt.Envelope.ID, "0.0.7@") || c.payerOf(attempt) != c.config.Paymasters[0].Payer {
		t.Errorf("a wallet got %+v", attempt.Envelope)
	}
	c.gasPrice.Store(wei(50))
	if held := must(c.Price(t.Context(), attempt)).Allowance; tinybar(held) != attempt.Envelope.Allowance {
		t.Errorf("after the price fell, %s wei is held for %+v", held, attempt.Envelope)
	}
	if c.config.Paymasters[0].MaxAllowance = wei(1); c.payerOf(attempt) != nil {
		t.Error("an envelope would be signed with more than its paymaster now gives")
	}
}
