package providers

import (
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/params"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// A top-up is paid twice if a balance lacks a payment of the block that it claims.
func TestABalanceHasAllOfItsBlockWhenNodesLag(t *testing.T) {
	for name, answer := range map[string]h.Answer{"geth's words": {}, "other words": h.UnknownBlock, "null": h.Result("null")} {
		inBubble(t, name, func(t *testing.T) {
			model, plan := newModel(2*time.Second, 4*time.Second), h.Distant()
			provider := h.NewHosted(model, 1, plan)
			d := drive(t, model, hosts{provider})
			d.pay(0, params.TxGas)
			d.awaitPaid(1, time.Minute)
			provider.Change(func(plan *h.Plan) { plan.LagShare, plan.LagBlocks, plan.LagRefusal = 0.5, 30, answer })
			paidIn, served, failed := model.Mined()[0].Receipt.BlockNumber.Uint64(), 0, 0
			for range 40 {
				switch funds, err := d.chain.Funds(d.ctx, recipient(0), nil); {
				case err != nil:
					failed++
				case funds.Block < paidIn || funds.Coin.Int64() != 1:
					t.Fatalf("block %d has paid it, and the read is %+v", paidIn, funds)
				default:
					served++
				}
			}
			if served == 0 || failed == 0 {
				t.Fatalf("%d reads were served and %d failed, want some of each", served, failed)
			}
		})
	}
}
