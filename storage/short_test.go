package storage

import (
	"errors"
	"math"
	"math/big"
	"reflect"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// finals has every final state, with each thing that its verdict can rest on.
func finals() []*Entry {
	mined := common.Hash{7}
	entries := []*Entry{
		{Slot: Slot{State: Succeeded, Receipt: &Receipt{Hash: mined, Status: 1}}},
		{
			Operation: Operation{Cancellation: &Cancellation{Reason: CancelUnsigned}},
			Slot:      Slot{State: Succeeded, Receipt: &Receipt{Hash: mined, Status: 1}, Taker: &Taker{Hash: common.Hash{9}}},
		},
		{Slot: Slot{State: Reverted, Receipt: &Receipt{Hash: mined}}},
		{Slot: Slot{State: NoTransfer, Receipt: &Receipt{Hash: mined, Status: 1}}},
		{Slot: Slot{State: NoTransfer, Receipt: &Receipt{Hash: mined, Status: 1, ReturnedFalse: true}}},
		{Slot: Slot{State: Displaced, Taker: &Taker{Hash: mined}}},
		{
			Operation: Operation{Cancellation: &Cancellation{Reason: CancelDeadline}},
			Slot:      Slot{State: Displaced, Taker: &Taker{Hash: mined, Authorization: true}},
		},
	}
	for _, reason := range []CancelReason{CancelRequested, CancelDeadline, CancelInvalid, CancelUnsigned, CancelGap, "a later reason"} {
		entries = append(entries, &Entry{Operation: Operation{Cancellation: &Cancellation{Reason: reason}}, Slot: Slot{State: Cancelled, Receipt: &Receipt{Hash: mined, Status: 1}}})
	}
	for _, outcome := range []State{"", Succeeded, Reverted, NoTransfer} {
		entries = append(entries, &Entry{Slot: Slot{State: Displaced, Taker: &Taker{Hash: mined, SameIntent: true, Outcome: outcome}}})
	}
	return entries
}

func shrunk(t *testing.T, whole *Entry) *Entry {
	t.Helper()
	short, err := ExpiredEntry(whole.ID, Shrink(Key{}, whole).Outcome)
	if err != nil {
		t.Fatal(err)
	}
	return short
}

func TestAShortRecordGivesTheSameOutcome(t *testing.T) {
	for i, whole := range finals() {
		whole.ID, whole.Nonce, whole.FinalAt = "pay", math.MaxUint64>>(4*i), time.UnixMicro(1_800_000_000_123_456).UTC()
		short, want := shrunk(t, whole), whole.Clone()
		if want.Expired = short.Expired; whole.State != Displaced {
			want.Taker = nil
		}
		if !reflect.DeepEqual(short, want) || short.Verdict() != whole.Verdict() || !reflect.DeepEqual(short.PaidBy(), whole.PaidBy()) {
			t.Errorf("%+v has become %+v", whole, short)
		}
		outcome := Shrink(Key{}, whole).Outcome
		for size := range outcome {
			if _, err := ExpiredEntry("pay", outcome[:size]); !errors.Is(err, ErrDamaged) {
				t.Errorf("%d of %d bytes gave %v", size, len(outcome), err)
			}
		}
	}
}

func TestAShortRecordNamesTheSameField(t *testing.T) {
	var intents []Intent
	for _, to := range []*common.Address{nil, {}, {1}} {
		for _, value := range []int64{0, 1, 256} {
			for _, data := range [][]byte{nil, {}, {0}, {0, 0}} {
				intents = append(intents, Intent{To: to, Value: big.NewInt(value), Data: data})
			}
		}
	}
	for _, first := range intents {
		short := shrunk(t, &Entry{Operation: Operation{Intent: first}, Slot: Slot{State: Succeeded}})
		for _, second := range intents {
			if got, want := short.DifferingField(second), first.DifferingField(second); got != want {
				t.Errorf("%v and %v differ in %q, want %q", first, second, got, want)
			}
		}
	}
}

func TestACensusNotesOnlyWhatMayBeMissing(t *testing.T) {
	start := time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)
	now, afterFirst := start.Add(time.Hour), func(nonce int) time.Time { return start.Add(time.Duration(nonce)*time.Minute + time.Second) }
	for name, test := range map[string]struct {
		record Sender
		nonces []uint64
		want   time.Time
	}{
		"a wallet":              {Sender{Mark: 9}, nil, time.Time{}},
		"all are there":         {Sender{NextNonce: 3}, []uint64{2, 1, 0}, time.Time{}},
		"others took some":      {Sender{NextNonce: 3, CountedBelow: 5, OutsideNonces: 3}, []uint64{2, 0}, time.Time{}},
		"the oldest are gone":   {Sender{NextNonce: 4}, []uint64{3, 2}, afterFirst(2)},
		"a later one is gone":   {Sender{NextNonce: 3, CountedBelow: 5, OutsideNonces: 2}, []uint64{2, 0}, afterFirst(0)},
		"a displaced one, gone": {Sender{NextNonce: 2, OutsideNonces: 1}, []uint64{1}, afterFirst(1)},
		"all are gone":          {Sender{NextNonce: 4}, nil, now.Add(time.Second)},
	} {
		var finished []*Entry
		for _, nonce := range test.nonces {
			finished = append(finished, &Entry{Operation: Operation{ID: "pay", FinalAt: start.Add(time.Duration(nonce) * time.Minute)}, Slot: Slot{Nonce: nonce, State: Succeeded}})
		}
		var census Census
		var m Manifest
		census.Add(Key{}, test.record, nil, finished)
		if census.Note(&m, now); !m.WholeFrom.Equal(test.want) {
			t.Errorf("%s: history is whole from %s, want %s", name, m.WholeFrom, test.want)
		}
	}
}
