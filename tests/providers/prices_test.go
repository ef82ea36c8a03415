package providers

import (
	"fmt"
	"math/big"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/sender"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// refuseSends has the provider refuse each send for which words gives some.
func refuseSends(provider *h.Hosted, words func(*types.Transaction) string) {
	provider.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if tx := call.Sent(); tx != nil && words(tx) != "" {
			return h.Refusal(words(tx))
		}
		return node(call)
	})
}

// gweiPaid returns the mean price and the highest.
func gweiPaid(model *h.Model) (mean, most float64) {
	mined := model.Mined()
	for _, tx := range mined {
		price := float64(tx.Receipt.EffectiveGasPrice.Int64()) / params.GWei
		mean, most = mean+price/float64(len(mined)), max(most, price)
	}
	return mean, most
}

// The model's going price is 1.1 gwei.
func TestARefusalDoesNotDriveThePriceToTheCeiling(t *testing.T) {
	paying := func(tx *types.Transaction) int64 {
		return min(tx.GasFeeCap().Int64(), params.GWei+tx.GasTipCap().Int64())
	}
	for _, c := range []struct {
		name               string
		least              int64
		lasts              time.Duration
		words              string
		mostMean, mostOnce float64
	}{
		{"a pool that is full for a while", 1 << 60, 30 * time.Second, "transaction underpriced", 3, 10},
		{"a whole fee", 2 * params.GWei, time.Hour, "provided fee < minimum global fee (23100000000000 < 42000000000000). Please increase the gas price.: insufficient fee", 4, 4},
		{"a whole fee that is called a price", 2 * params.GWei, time.Hour, "gas price too low (required: 42000000000000)", 4, 4},
		{"a minimum that is not stated", 25 * params.GWei, time.Hour, "transaction underpriced", 50, 50},
	} {
		inBubble(t, c.name, func(t *testing.T) {
			model := newModel(2*time.Second, 30*time.Second)
			provider := h.NewHosted(model, 1, h.Distant())
			d, until := drive(t, model, hosts{provider}), time.Now().Add(c.lasts)
			refuseSends(provider, func(tx *types.Transaction) string {
				if time.Now().Before(until) && paying(tx) < c.least {
					return c.words
				}
				return ""
			})
			d.burst(0, 20, params.TxGas)
			took := d.awaitIncluded(20, 4*time.Minute)
			mean, most := gweiPaid(model)
			if t.Logf("after %s they paid %.2f gwei, and at most %.2f", took, mean, most); mean > c.mostMean || most > c.mostOnce {
				t.Error("that is too much")
			}
		})
	}
}

func TestABacklogThatBlocksKeepTakingIsNotBumped(t *testing.T) {
	const payments = 600
	for _, blockTime := range []time.Duration{2 * time.Second, 12 * time.Second} {
		inBubble(t, blockTime.String(), func(t *testing.T) {
			model := newModel(blockTime, 30*time.Second)
			model.Change(func(r *h.Rules) { r.Capacity = 4 })
			provider := h.NewHosted(model, 1, h.Distant())
			d := drive(t, model, hosts{provider})
			d.burst(0, payments, params.TxGas)
			d.awaitIncluded(payments, time.Hour)
			_, most := gweiPaid(model)
			if sends := provider.Calls("eth_sendRawTransaction"); sends > 2*payments || most > 1.1 {
				t.Fatalf("they took %d sends, and paid up to %.3f gwei", sends, most)
			}
		})
	}
}

func TestAFillerDoesNotOutbidAStrangerInAnyWords(t *testing.T) {
	for name, tamper := range map[string]h.Tamper{
		"a minimum that is not stated": func(call h.Call, node func(h.Call) h.Answer) h.Answer {
			if tx := call.Sent(); tx != nil && tx.GasTipCap().Int64() < 1_000_000 {
				return h.Refusal("transaction underpriced")
			}
			return node(call)
		},
		"unknown words for a replacement": func(call h.Call, node func(h.Call) h.Answer) h.Answer {
			if answer := node(call); !strings.Contains(string(answer.Error), "replacement") {
				return answer
			}
			return h.Refusal("another tx holds this slot")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				model := newModel(2*time.Second, 20*time.Second)
				theirs := types.MustSignNewTx(key, types.LatestSignerForChainID(big.NewInt(unknownID)), &types.DynamicFeeTx{
					GasTipCap: big.NewInt(params.GWei / 20), GasFeeCap: big.NewInt(params.GWei * 9 / 10), Gas: params.TxGas, To: new(recipient(99)),
				})
				model.Answer(t.Context(), []h.Call{h.NewCall("eth_sendRawTransaction", fmt.Sprintf(`"%#x"`, h.Must(theirs.MarshalBinary())(t)))})
				provider := h.NewHosted(model, 1, h.Distant())
				provider.SetTamper(tamper)
				d := drive(t, model, hosts{provider})
				d.resume()
				d.burst(0, 1, 0)
				time.Sleep(5 * time.Minute)
				d.await("the status names it", time.Second, func() bool { return d.status.Blocked == sender.BlockedByForeignPending })
				model.Change(func(r *h.Rules) { r.BaseFee = params.GWei / 2 })
				d.awaitPaid(1, 5*time.Minute)
				if first := model.Mined()[0]; first.Hash() != theirs.Hash() {
					t.Fatalf("nonce 0 went to %s", first.Hash())
				}
			})
		})
	}
}

func TestWhatNoNodeHasSeenIsNotBumped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model, plan := newModel(2*time.Second, 30*time.Second), h.Distant()
		plan.Missing = []string{"eth_sendRawTransaction"}
		provider := h.NewHosted(model, 1, plan)
		d := drive(t, model, hosts{provider})
		d.burst(0, 3, 0)
		time.Sleep(5 * time.Minute)
		provider.Change(func(plan *h.Plan) { plan.Missing = nil })
		d.awaitPaid(3, 2*time.Minute)
		if _, most := gweiPaid(model); most > 1.1 {
			t.Fatalf("they paid up to %.3f gwei", most)
		}
	})
}

func TestAnEstimatesPriceHasTheLeastTip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := newModel(2*time.Second, 0)
		d := drive(t, model, hosts{h.NewHosted(model, 1, h.Distant())}, func(c *config.Chain) { c.MinPriorityFeePerGas = big.NewInt(25 * params.GWei) })
		if price := h.Must(d.chain.GasPrice(d.ctx))(t); price.Int64() != 26*params.GWei {
			t.Fatalf("it is %s", price)
		}
	})
}
