// Package settle judges what blocks show: receipts, what else took a nonce, reorgs and finality.
//
// The laws:
//   - Only this package moves a slot into a block or out of one.
//   - A final state rests on a receipt or a taker in a final block, and never on a count or on a node's response.
//   - In doubt, a displaced operation is marked as possibly paid.
package settle

import (
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/account"
	"github.com/dispatcher/dispatcher/sender/internal/count"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/lookup"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/pause"
	"github.com/dispatcher/dispatcher/sender/internal/signing"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/sender/internal/wallet"
	"github.com/dispatcher/dispatcher/storage"
)

// Delivery is what settling needs to know of sending.
type Delivery interface {
	signing.Delivery
	// WindowEnd is the first nonce that has to wait for earlier ones to be included.
	WindowEnd() uint64
	// Mined is for an open slot whose attempt is in a block, and Moved for any slot that a block has moved.
	Mined(s *slots.Slot, mined *storage.Attempt)
	Moved(s *slots.Slot)
	// FacesOutsider reports whether a pool has an outsider's transaction at the slot's nonce.
	FacesOutsider(s *slots.Slot) bool
}

// Rooms are the parts of a sender that settling works with.
type Rooms struct {
	Env      *env.Env
	Book     *book.Book
	Slots    *slots.Table
	Counts   *count.Counts
	Account  *account.Reader
	Pause    *pause.Pause
	Unknown  *pause.Unknown
	Lookups  *lookup.Finder
	Signer   *signing.Signer
	Wallets  *wallet.Pool
	Delivery Delivery
}

type note struct{ replayedAt time.Time }

// Settler is one sender's outcomes.
type Settler struct {
	in    Rooms
	notes slots.Notes[note]

	checking book.Gate
	// fault is why the last check of blocks failed, and failures counts those that have failed in a row.
	fault    string
	failures int
	// recheck is set when any included block may have been orphaned.
	recheck bool
	// doubted, when it is Doubted, joins the next check.
	doubted msg.Block
	// outsiders holds the intents that have taken operations' nonces, while any operation is open.
	outsiders map[uint64]book.Digest
}

// New returns a settler that will check all stored blocks, since a reorg may have passed while nobody watched.
func New(in Rooms) *Settler {
	return &Settler{in: in, notes: slots.NewNotes[note](in.Slots), recheck: true, outsiders: map[uint64]book.Digest{}}
}

// Include takes receipts.
func (t *Settler) Include(inclusions []msg.Inclusion) {
	for _, inclusion := range inclusions {
		if s := t.in.Slots.WithHash(inclusion.Receipt.Hash); s != nil && !s.State.Final() {
			t.include(s, inclusion)
		}
	}
}

func (t *Settler) include(s *slots.Slot, inclusion msg.Inclusion) {
	receipt := inclusion.Receipt
	if s.State == storage.Included && (s.Receipt.BlockHash != receipt.BlockHash || s.Receipt.Hash != receipt.Hash) {
		t.reorgOut(s)
	}
	if s.State == storage.Included {
		receipt = s.Receipt // which has the result of its replay
	} else if t.awaitsReplay(s, inclusion) {
		return
	}
	// A receipt that is late may be from before a reorg whose check it has missed.
	t.recheck = t.recheck || (!inclusion.Final && inclusion.Reorgs < t.in.Env.Head.Reorgs)
	if !s.IsOperation() {
		t.in.Wallets.Mined(s, receipt.Hash)
	} else if s.IsOpen() {
		t.in.Slots.Hand(s, t.in.Slots.OwnerOf(s, receipt.Hash))
		t.in.Book.Balances().Debit(s.Live, receipt)
	}
	if s.IsOpen() {
		t.in.Account.Outdate()
		t.in.Delivery.Mined(s, s.Attempt(receipt.Hash))
	}
	switch {
	case inclusion.Final:
		t.finalize(s, t.outcome(s, receipt), receipt)
	case s.State != storage.Included:
		t.move(s, storage.Included, receipt)
	}
}

// outcome is what a final receipt proves.
func (t *Settler) outcome(s *slots.Slot, receipt *storage.Receipt) storage.State {
	if s.Attempt(receipt.Hash).Kind == storage.Cancel {
		return storage.Cancelled
	}
	return t.in.Slots.OwnerOf(s, receipt.Hash).Intent.OutcomeOf(receipt)
}

// awaitsReplay holds back the receipt of a token's transfer that logged nothing, until a replay has shown
// what it returned. That cannot wait for a retry, since nodes keep the state of few blocks.
func (t *Settler) awaitsReplay(s *slots.Slot, inclusion msg.Inclusion) bool {
	e, receipt := t.in.Env, inclusion.Receipt
	if inclusion.Replayed || len(receipt.Logs) > 0 || receipt.LogsTruncated || t.outcome(s, receipt) != storage.NoTransfer {
		return false
	}
	t.in.Lookups.Postpone(s)
	if n := t.notes.Of(s); e.Since(n.replayedAt) >= lookup.SearchGrace {
		n.replayedAt = e.Now()
		e.Out.Replay = append(e.Out.Replay, msg.Replay{Intent: t.in.Slots.OwnerOf(s, receipt.Hash).Intent, Inclusion: inclusion})
	}
	return true
}

// finalize is the only way to a final state. It takes a receipt, or with nil the slot's Taker, from a final block.
func (t *Settler) finalize(s *slots.Slot, state storage.State, receipt *storage.Receipt) {
	rivals := t.in.Slots.Part(s)
	t.move(s, state, receipt)
	t.in.Counts.MarkUsed(s.Nonce)
	if !s.IsOperation() {
		t.in.Account.Outdate() // a wallet's mark goes once a read has passed it
		t.in.Wallets.Finalized(s)
		return
	}
	t.in.Counts.Settle(s.Nonce)
	if receipt != nil {
		t.in.Pause.NoteRun(s)
	}
	t.in.Counts.CountOutside(s.Nonce + 1)
	t.in.Unknown.Settle(s.Nonce)
	t.in.Book.CloseLine(s.Live, rivals)
}

// displace needs the slot's Taker to be in a final block.
func (t *Settler) displace(s *slots.Slot) {
	t.in.Counts.CountDisplaced()
	t.in.Account.Outdate()
	t.in.Book.Balances().ForgetTokens(0)
	t.finalize(s, storage.Displaced, nil)
}

func (t *Settler) reorgOut(s *slots.Slot) {
	t.move(s, storage.Sent, nil)
	t.in.Slots.HandBack(s)
	t.in.Counts.Unmined(s.Nonce)
	t.in.Account.ReadSoon()
}

// move has every room forget what it knew of the slot's last state.
func (t *Settler) move(s *slots.Slot, state storage.State, receipt *storage.Receipt) {
	t.in.Slots.Move(s, state, receipt)
	t.in.Lookups.Moved(s)
	t.in.Delivery.Moved(s)
}
