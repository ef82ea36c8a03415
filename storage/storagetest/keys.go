package storagetest

import (
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

func spent(amount int64) storage.PayerShare {
	return storage.PayerShare{Spent: storage.Spending{Per: time.Hour, Slices: []storage.Slice{{From: 1, Until: 2, Amount: big.NewInt(amount)}}}}
}

func eachKindOfKeyHasItsRecord(f *fixture) {
	// The address of this sender is as zero as that of the other kinds.
	nobody, payer, otherPayer := storage.Key{Chain: 1}, storage.PayerKey(1, 1), storage.PayerKey(2, 1)
	claim, _ := f.claim(1)
	f.commit(claim, storage.Change{Key: payer, Payer: spent(5)}, storage.Change{Key: otherPayer, Payer: spent(6)})
	f.commit(claim,
		storage.Change{Key: nobody, Sender: storage.Sender{Mark: 1}},
		storage.Change{Key: group, Sender: storage.Sender{Paused: true}},
		storage.Change{Key: payer, Payer: spent(7)})
	want := []storage.Live{
		{Key: nobody, Sender: storage.Sender{Mark: 1}},
		{Key: group, Sender: storage.Sender{Paused: true}},
		{Key: payer, Payer: spent(7)},
		{Key: otherPayer, Payer: spent(6)},
	}
	f.reopen()
	claim, live := f.claim(1)
	expectSame(f, live, want)
	_, live = f.claim(0)
	expectSame(f, len(live), 0)

	f.commit(claim, storage.Change{Key: group}, storage.Change{Key: payer}, storage.Change{Key: otherPayer})
	_, live = f.claim(1)
	expectSame(f, live, want[:1])
}

func unlawfulChangesAreRefused(f *fixture) {
	open, done := slotless(1, unfinished), slotless(1, storage.Cancelled)
	signed := slotless(2, storage.Succeeded)
	signed.Slotless.Run = &operation(2).Slot
	for name, change := range map[string]storage.Change{
		"an unknown kind":               {Key: storage.Key{Kind: 9}, Sender: storage.Sender{Mark: 1}},
		"a sender with a name":          {Key: storage.Key{Name: "a"}, Sender: storage.Sender{Mark: 1}},
		"a group with a slot":           {Key: group, Put: []*storage.Entry{operation(0)}},
		"a sender with a share":         {Key: aliceElsewhere, Payer: spent(1)},
		"an entry with no slot":         {Key: aliceElsewhere, Sender: hadSlotless, Put: []*storage.Entry{open.AsEntry()}},
		"a key that may be forgotten":   {Key: group, FinishSlotless: []*storage.Operation{done}},
		"a finish that is not final":    {Key: group, Sender: hadSlotless, FinishSlotless: []*storage.Operation{open}},
		"a success with no slot":        {Key: group, Sender: hadSlotless, PutSlotless: []*storage.Operation{slotless(1, storage.Succeeded)}},
		"an id with a slot and without": {Key: aliceElsewhere, Sender: hadSlotless, Put: []*storage.Entry{open.InSlot(0)}, FinishSlotless: []*storage.Operation{done}},
		"signed bytes with no slot":     {Key: group, Sender: hadSlotless, PutSlotless: []*storage.Operation{signed}},
		"a payer with nonces":           {Key: storage.PayerKey(1, 0), Sender: storage.Sender{NextNonce: 1}},
	} {
		claim, _ := f.claim(0)
		if claim.Commit(f.Context(), []storage.Change{{Key: alice, Sender: storage.Sender{Mark: 1}}, change}) == nil {
			f.Fatalf("%s was committed", name)
		}
	}
	_, live := f.claim(0)
	expectSame(f, len(live), 0)
}
