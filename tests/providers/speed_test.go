package providers

import (
	"fmt"
	"math/big"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/storage"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const (
	feeHistory = "eth_feeHistory"
	// These tips are in thousandths of a gwei. The model's base fee is 1,000 of them.
	mwei                       = params.GWei / 1000
	lowTip, normalTip, highTip = 10, 100, 900
	// bumpAfter is that of a chain with blocks of 2 seconds.
	bumpAfter = 10 * time.Second
)

// historyOf has ten half-full blocks, of which so many have those rewards. The others are empty.
func historyOf(blocks int, low, high int64) h.Answer {
	rewards := strings.Repeat(fmt.Sprintf(`["%#x","%#x"],`, low*mwei, high*mwei), blocks) + strings.Repeat(`["0x0","0x0"],`, 10-blocks)
	ratios := strings.Repeat("0.5,", blocks) + strings.Repeat("0,", 10-blocks)
	return h.Result(`{"oldestBlock":"0x1","reward":[%s],"gasUsedRatio":[%s]}`, strings.TrimSuffix(rewards, ","), strings.TrimSuffix(ratios, ","))
}

var busyHistory = historyOf(10, lowTip, highTip)

func serveHistory(provider *h.Hosted, history h.Answer) *h.Hosted {
	provider.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
		if call.Method == feeHistory {
			return history
		}
		return node(call)
	})
	return provider
}

func at(speed storage.Speed) func(*book.Order) {
	return func(order *book.Order) { order.Speed = speed }
}

// tipsOf lists the tips of the payment's attempts, once it has one.
func (d *driver) tipsOf(payment int) (tips []int64) {
	d.await("it is signed", time.Minute, func() bool {
		entry := d.finished[fmt.Sprint(payment)]
		if entry == nil {
			entry = d.live[uint64(payment)]
		}
		for _, attempt := range entry.Attempts {
			tips = append(tips, attempt.Fees.Tip.Int64()/mwei)
		}
		return len(tips) > 0
	})
	return tips
}

func TestTheTipOfEachSpeed(t *testing.T) {
	same := [3]int64{normalTip, normalTip, normalTip}
	for _, c := range []struct {
		name    string
		history h.Answer
		edit    func(*config.Chain)
		want    [3]int64
	}{
		{"a busy chain", busyHistory, nil, [3]int64{lowTip, normalTip, highTip}},
		{"a history below the node's tip", historyOf(10, 1, 2), nil, [3]int64{1, normalTip, normalTip}},
		{"an absurd history", historyOf(10, 1e9, 1e9), nil, [3]int64{normalTip, normalTip, 10_000}},
		{"a least tip", busyHistory, func(c *config.Chain) { c.MinPriorityFeePerGas = big.NewInt(50 * mwei) }, [3]int64{50, normalTip, highTip}},
		{"a ceiling", historyOf(10, lowTip, 5000), func(c *config.Chain) { c.MaxFeePerGas, c.Learns.MaxFeePerGas = big.NewInt(3000*mwei), false }, [3]int64{lowTip, normalTip, 3000}},
		{"no mempool", busyHistory, func(c *config.Chain) { c.NoMempool = true }, same},
		{"half of the blocks empty", historyOf(5, lowTip, highTip), nil, same},
		{"tips of 0", historyOf(10, 0, 0), nil, same},
		{"null", h.Result("null"), nil, same},
		{"no rewards", h.Result(`{"oldestBlock":"0x1","gasUsedRatio":[0.5]}`), nil, same},
		{"null rewards", h.Result(`{"oldestBlock":"0x1","reward":[null,[null,null],[]],"gasUsedRatio":[0.5,0.5,0.5]}`), nil, same},
		{"too few ratios", h.Result(`{"oldestBlock":"0x1","reward":[["0x1","0x2"]],"gasUsedRatio":[]}`), nil, same},
		{"another shape", h.Result(`[1]`), nil, same},
		{"no such method", h.Failure(-32601, "the method eth_feeHistory does not exist"), nil, same},
		{"a limit on the method", h.Failure(-32009, "method rate limited"), nil, same},
		{"a key that may not", h.Refusal("unauthorized"), nil, same},
	} {
		inBubble(t, c.name, func(t *testing.T) {
			model := newModel(2*time.Second, 4*time.Second)
			provider := serveHistory(h.NewHosted(model, 1, h.Distant()), c.history)
			d := drive(t, model, hosts{provider}, func(chain *config.Chain) {
				if c.edit != nil {
					c.edit(chain)
				}
			})
			d.awaitReady()
			began := time.Now()
			for payment, speed := range []storage.Speed{storage.Slow, storage.Normal, storage.Fast} {
				d.pay(payment, params.TxGas, at(speed))
			}
			d.awaitIncluded(3, time.Minute)
			if got := [3]int64{d.tipsOf(0)[0], d.tipsOf(1)[0], d.tipsOf(2)[0]}; got != c.want || time.Since(began) > 5*time.Second {
				t.Errorf("they offered %v and took %s, want %v", got, time.Since(began), c.want)
			}
			if calls := provider.Calls(feeHistory); calls > 1 {
				t.Errorf("the history was read %d times", calls)
			}
		})
	}
}

func TestOnlySlowOrFastWorkReadsTheHistory(t *testing.T) {
	inBubble(t, "before and after", func(t *testing.T) {
		model := newModel(2*time.Second, 4*time.Second)
		provider := serveHistory(h.NewHosted(model, 1, h.Distant()), busyHistory)
		d := drive(t, model, hosts{provider})
		for payment := range 20 {
			if payment == 5 {
				d.pay(payment, 0, at(storage.Fast))
			} else {
				d.pay(payment, 0)
			}
			time.Sleep(10 * time.Second)
		}
		d.awaitPaid(20, time.Minute)
		if calls, tips := provider.Calls(feeHistory), d.tipsOf(6); calls != 1 || tips[0] != normalTip {
			t.Errorf("the history was read %d times, and a normal payment after the fast one offered %v", calls, tips)
		}
	})
}

// The pool takes the first payment, and blocks then pass by all that tip less than least.
func TestHowSoonEachSpeedIsBumped(t *testing.T) {
	const slow, normal, fast = storage.Slow, storage.Normal, storage.Fast
	for _, c := range []struct {
		name   string
		speeds []storage.Speed
		least  int64
		// after is when the first is bumped for the last time, give or take a few blocks.
		after time.Duration
		tips  string
		// forgets has the provider lose its history meanwhile.
		forgets bool
	}{
		{"normal", []storage.Speed{normal}, normalTip + 1, bumpAfter, "[100 113]", false},
		{"fast", []storage.Speed{fast}, highTip + 1, bumpAfter / 2, "[900 1017]", false},
		{"slow takes a small step", []storage.Speed{slow}, lowTip + 1, 4 * bumpAfter, "[10 11]", false},
		{"also with no history", []storage.Speed{slow}, lowTip + 1, 4 * bumpAfter, "[10 11]", true},
		{"slow becomes normal", []storage.Speed{slow}, normalTip, 8 * bumpAfter, "[10 11 100]", false},
		{"slow before slow", []storage.Speed{slow, slow}, normalTip, 8 * bumpAfter, "[10 11 100]", false},
		{"slow before normal", []storage.Speed{slow, normal}, normalTip, bumpAfter, "[10 100]", false},
		{"slow before fast", []storage.Speed{slow, fast}, highTip, bumpAfter / 2, "[10 900]", false},
		{"normal before fast", []storage.Speed{normal, fast}, highTip, bumpAfter / 2, "[100 900]", false},
	} {
		inBubble(t, c.name, func(t *testing.T) {
			model := newModel(2*time.Second, 4*time.Second)
			provider := serveHistory(h.NewHosted(model, 1, h.Plan{}), busyHistory)
			d := drive(t, model, hosts{provider})
			d.awaitReady()
			for payment, speed := range c.speeds {
				d.pay(payment, params.TxGas, at(speed))
			}
			d.await("all are sent", time.Second, func() bool { return provider.Calls("eth_sendRawTransaction") == len(c.speeds) })
			synctest.Wait() // a call is counted before the pool has it
			model.Change(func(r *h.Rules) { r.LeastTip = c.least * mwei })
			// The pool says nothing of what blocks want.
			provider.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
				if tx := call.Sent(); tx != nil && tx.GasTipCap().Int64() < c.least*mwei {
					return h.Refusal("already known")
				}
				if call.Method == feeHistory && !c.forgets {
					return busyHistory
				}
				return node(call)
			})
			took := d.await("all are included", 5*time.Minute, func() bool {
				if d.status.Blocked != "" {
					t.Fatalf("the sender is blocked by %s: %s", d.status.Blocked, d.status.BlockedDetail)
				}
				return len(d.includedAt) == len(c.speeds)
			})
			if tips := fmt.Sprint(d.tipsOf(0)); tips != c.tips || took < c.after || took > c.after+4500*time.Millisecond {
				t.Errorf("it offered %s and took %s, want %s and %s", tips, took, c.tips, c.after)
			}
		})
	}
}

func TestASlowTipThatTheNodeRefusesIsRaisedAtOnce(t *testing.T) {
	for words, want := range map[string]string{
		"transaction underpriced": "[10 100] [10 100]",
		"transaction gas price below minimum: gas tip cap 10000000, minimum needed 50000000": "[10 100] [50]",
	} {
		inBubble(t, words, func(t *testing.T) {
			model := newModel(2*time.Second, 4*time.Second)
			provider := h.NewHosted(model, 1, h.Distant())
			provider.SetTamper(func(call h.Call, node func(h.Call) h.Answer) h.Answer {
				if tx := call.Sent(); tx != nil && tx.GasTipCap().Int64() < 50*mwei {
					return h.Refusal(words)
				}
				if call.Method == feeHistory {
					return busyHistory
				}
				return node(call)
			})
			d := drive(t, model, hosts{provider})
			for payment := range 2 {
				d.pay(payment, params.TxGas, at(storage.Slow))
				d.awaitIncluded(payment+1, bumpAfter)
			}
			if got := fmt.Sprint(d.tipsOf(0), d.tipsOf(1)); got != want {
				t.Errorf("they offered %s, want %s", got, want)
			}
		})
	}
}
