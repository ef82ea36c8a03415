package budget_test

import (
	"context"
	"errors"
	"math/big"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/chain/hedera/budget"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const shards = 4

// flatPrice charges 1 for a failure, and at most 10. It counts the envelopes that the payer signs.
type flatPrice struct {
	budget.Chain
	sent int
}

func (*flatPrice) Price(context.Context, storage.Attempt) (budget.Price, error) {
	return budget.Price{Fee: big.NewInt(1), Allowance: new(big.Int), Query: new(big.Int), Most: big.NewInt(10)}, nil
}

func (c *flatPrice) Broadcast(_ context.Context, attempts []storage.Attempt) (responses []sender.Response) {
	for range attempts {
		c.sent++
		responses = append(responses, sender.Response{Outcome: sender.Accepted})
	}
	return responses
}

func withShareOf(amount int64, chain budget.Chain) budget.Budget {
	return budget.Budget{Chain: chain, Limits: budget.Limits{Total: big.NewInt(amount * shards), Per: time.Hour}}
}

func broadcast(t *testing.T, share actors.PayerShare, envelopes ...string) []sender.Response {
	var attempts []storage.Attempt
	for _, id := range envelopes {
		attempts = append(attempts, storage.Attempt{Envelope: &storage.Envelope{ID: id}})
	}
	return share.ChainFor(common.Address{1}).Broadcast(t.Context(), attempts)
}

func TestWhatAnOwnerHadEarmarkedIsSpentForItsSuccessor(t *testing.T) {
	chain := &flatPrice{}
	payer := withShareOf(25, chain)
	stored := storage.Live{Key: storage.PayerKey(295, 3)}
	var share actors.PayerShare
	commit := func() error {
		change, _ := share.Change()
		if chain.sent > 0 || change.Key != stored.Key {
			t.Errorf("%s was stored after %d envelopes were sent", change.Key, chain.sent)
		}
		stored.Payer = change.Payer
		return storage.CheckChanges(change)
	}
	share = payer.Open(stored, shards, commit)
	if broadcast(t, share, "a", "b", "c"); chain.sent != 2 {
		t.Fatalf("a share of 25 sent %d envelopes of 10", chain.sent)
	}

	share = payer.Open(stored, shards, commit)
	if responses := broadcast(t, share, "d"); chain.sent != 2 || responses[0].Outcome != sender.PayerFunds || share.Used() != 0.8 {
		t.Fatalf("the successor has used %v, and answered %+v", share.Used(), responses)
	}
}

func TestNothingIsSentUnlessItsEarmarkIsStored(t *testing.T) {
	chain := &flatPrice{}
	share := withShareOf(25, chain).Open(storage.Live{}, shards, func() error { return errors.New("the store is away") })
	if broadcast(t, share, "a"); chain.sent > 0 {
		t.Fatal("the envelope was sent")
	}
}

func TestAReloadKeepsTheSpareUnlessTheLimitsChange(t *testing.T) {
	spare, _ := withShareOf(10, &flatPrice{}).Spare(shards, nil)
	if err := spare.Earmark(t.Context(), "a", common.Address{1}, nil); err != nil {
		t.Fatal(err)
	}
	spare.Settle("a", sender.BillFee)
	spare.Settle("a", sender.BillMost)
	if kept, same := withShareOf(10, &flatPrice{}).Spare(shards, spare); !same || kept.Used() != 0.1 {
		t.Errorf("with the same limits: %t, and %v is used", same, kept.Used())
	}
	if fresh, same := withShareOf(20, &flatPrice{}).Spare(shards, spare); same || fresh.Used() != 0 {
		t.Errorf("with other limits: %t, and %v is used", same, fresh.Used())
	}
}
