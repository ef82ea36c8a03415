package storage

import (
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/erc20"
)

func TestATransferThatSucceededInFormat1IsPaidOnlyWithItsLog(t *testing.T) {
	token := common.Address{1}
	intent := Intent{To: &token, Value: new(big.Int), Data: erc20.Transfer.Call(common.Hash{31: 2}, common.Hash{31: 5})}
	for want, logs := range map[Verdict][]Log{Open: nil, Paid: {{Address: token, Topics: []common.Hash{erc20.TransferTopic}}}} {
		whole := &Entry{Operation: Operation{ID: "pay", Intent: intent}, Slot: Slot{State: Succeeded, Receipt: &Receipt{Status: 1, Logs: logs}}}
		short, err := ExpiredEntry(whole.ID, Shrink(Key{}, whole).Outcome)
		if err != nil || whole.Verdict() != want || short.Verdict() != want {
			t.Fatalf("the verdict is %s, and of the short record %+v (%v), want %s", whole.Verdict(), short, err, want)
		}
	}
}

func TestATransferOfNothingIsNoTransfer(t *testing.T) {
	token := common.Address{1}
	receipt := &Receipt{Status: 1, Logs: []Log{{Address: token, Topics: []common.Hash{erc20.TransferTopic}, Data: make([]byte, 32)}}}
	for units, want := range map[byte]State{0: Succeeded, 5: NoTransfer} {
		intent := Intent{To: &token, Data: erc20.Transfer.Call(common.Hash{31: 2}, common.Hash{31: units})}
		if got := intent.OutcomeOf(receipt); got != want {
			t.Errorf("a transfer of %d is %s, want %s", units, got, want)
		}
	}
}

func TestADoubtOutlastsTheWholeRecord(t *testing.T) {
	whole := &Entry{Operation: Operation{ID: "pay", Intent: Intent{Value: new(big.Int)}}, Slot: Slot{State: Displaced, Taker: &Taker{Doubted: true}}}
	short, err := ExpiredEntry(whole.ID, Shrink(Key{}, whole).Outcome)
	if err != nil || short.Verdict() != Open || short.PaidBy() != nil {
		t.Fatalf("the short record is %+v (%v)", short, err)
	}
}
