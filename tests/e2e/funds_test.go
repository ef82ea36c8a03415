package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/params"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// pricedOutAt has the request wait under a ceiling of that many wei, which takes a deadline.
func pricedOutAt(wei int64, request client.SubmitRequest) client.SubmitRequest {
	request.MaxFeePerGas, request.Deadline = client.NewWei(big.NewInt(wei)), time.Now().Add(time.Hour)
	return request
}

func TestABurstIsAdmittedAsFarAsTheBalanceCovers(t *testing.T) {
	t.Parallel()
	const payments, covered, each = 40, 9, params.Ether / 10
	chain, to := finalizingAnvil(t, "--no-mining"), h.NewAddress()
	fund := func(wei int64) {
		chain.Control("anvil_setBalance", h.Sender, (*hexutil.Big)(big.NewInt(wei)))
		chain.Mine(1)
	}
	chain.Mine(3)
	fund(params.Ether)
	proxy := h.NewProxy(t, chain)
	d := h.Start(t, h.OnDefaults(chain.ID, proxy.URL))
	sender := d.Sender()

	var submits errgroup.Group
	var admitted atomic.Int64
	for i := range payments {
		submits.Go(func() error {
			request := payment(fmt.Sprint(i), to, each)
			request.Gas = params.TxGas
			_, err := sender.Submit(patient(t), request)
			if refusal, ok := errors.AsType[*client.Error](err); ok && errors.Is(err, client.InsufficientFunds) && refusal.Retryable {
				return nil
			}
			admitted.Add(1)
			return err
		})
	}
	h.Check(t, submits.Wait())
	expectEqual(t, "how many were admitted", admitted.Load(), covered)
	expectEqual(t, "whether the balance was read for each", proxy.Calls("eth_getBalance") >= payments/2, false)
	expectCode(t, refusalOf(t, sender, payment("estimated", to, each)), client.InsufficientFunds, "open operations need 0.9")
	expectCode(t, refusalOf(t, sender, payment("alone", to, 2*params.Ether)), client.InsufficientFunds, "has 1 ether")
	expectEqual(t, "what is needed, in payments", status(t, sender).Needed.Int().Int64()/each, covered)
	expectEqual(t, "its gauge, in payments", int64(d.Metric(senderSeries("needed_wei"))/each), covered)

	chain.AwaitPending(h.Sender, covered)
	chain.Mine(1)
	fund(2*each + each/2)
	submit(t, sender, payment("topped up", to, 2*each))
	mineUntil(t, chain, sender, "topped up", client.StateSucceeded)
	chain.Expect(h.Sender, covered+1, to, (covered+2)*each)
}

func TestWhatWouldBlockTheSenderOrLoseItsMoneyIsRefused(t *testing.T) {
	o := startManual(t)
	cheap := payment("cheap", o.to, 1)
	cheap.MaxFeePerGas = client.NewWei(big.NewInt(1))
	expectCode(t, refusalOf(t, o.sender, cheap), client.InvalidRequest, "give a deadline")
	expectCode(t, refusalOf(t, o.sender, payment("burnt", common.Address{}, 1)), client.InvalidRequest, "zero address")

	pooled(t, o.chain, o.sender, payment("usual", o.to, 1))
	_, err := o.sender.Bump(patient(t), client.BumpRequest{ID: "usual", MaxFeePerGas: client.NewWei(gwei(100))})
	expectCode(t, err, client.InvalidRequest, "cannot lower")
	o.mine("usual", client.StateSucceeded)

	o.chain.MineAt(600)
	o.d.Crash() // or the last price may still count as current
	expectCode(t, refusalOf(t, o.sender, payment("dear", o.to, 1)), client.InvalidRequest, "configured ceiling is 500 gwei")
	o.chain.Expect(h.Sender, 1, o.to, 1)
}

func TestBehindALaggingMirrorOnlyANewBalanceRefuses(t *testing.T) {
	const hbar = 100_000_000
	o := prepareHedera(t, quick)
	o.SetBalance(h.Sender, hbar)
	sender := o.start("").d.Sender()
	pay := func(id string, wei *big.Int) client.SubmitRequest {
		return client.SubmitRequest{ID: id, To: new(client.Address(o.to)), Value: client.NewWei(wei)}
	}
	large := pay("large", h.Tinybar(5*hbar))
	expectCode(t, refusalOf(t, sender, large), client.InsufficientFunds, "has 1 hbar")
	expectCode(t, refusalOf(t, sender, pay("odd", big.NewInt(15e9))), client.InvalidRequest, "whole number of tinybar")

	o.PauseMirror()
	o.SetBalance(h.Sender, 10*hbar)
	impatient, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	if _, err := sender.Submit(impatient, large); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v from a mirror that stands still, want no answer yet", err)
	}
	o.ResumeMirror()
	submit(t, sender, large)
	o.Await(h.Sender, 1, o.to, 5*hbar)
}
