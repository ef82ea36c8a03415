// Package status describes a sender, and names the true reason when it cannot move. It changes nothing in other rooms.
//
// Several reasons often hold at once. They are tried in the order in which they would have to be mended, and the first is shown.
package status

import (
	"fmt"
	"math/big"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/account"
	"github.com/dispatcher/dispatcher/sender/internal/count"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/fees"
	"github.com/dispatcher/dispatcher/sender/internal/gaps"
	"github.com/dispatcher/dispatcher/sender/internal/lookup"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/pause"
	"github.com/dispatcher/dispatcher/sender/internal/settle"
	"github.com/dispatcher/dispatcher/sender/internal/signing"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/sender/internal/topup"
	"github.com/dispatcher/dispatcher/storage"
)

// Delivery is what the status needs to know of sending.
type Delivery interface {
	// WhyStopped explains what keeps every nonce from being sent.
	WhyStopped() (msg.Reason, string)
	// WhyReceiptLags reports whether the slot has run and only its receipt is awaited. detail is set once that takes too long.
	WhyReceiptLags(s *slots.Slot) (detail string, lags bool)
	// WhyNotMined explains why a sent slot does not move although nothing before it is missing.
	WhyNotMined(s *slots.Slot) (msg.Reason, string)
}

// Rooms are the parts of a sender that the status reads.
type Rooms struct {
	Env      *env.Env
	Book     *book.Book
	Slots    *slots.Table
	Counts   *count.Counts
	Account  *account.Reader
	Pause    *pause.Pause
	Lookups  *lookup.Finder
	Gaps     *gaps.Filler
	Signer   *signing.Signer
	Settler  *settle.Settler
	TopUps   *topup.Refiller
	Delivery Delivery
}

// Reporter is one sender's status.
type Reporter struct {
	in Rooms
	// needed and suggested keep their pointers while the amounts stay, so that statuses compare equal.
	needed, suggested *big.Int
	onset             onset
}

// New goes on from the stored record.
func New(in Rooms, record storage.Sender) *Reporter {
	return &Reporter{in: in, onset: onset{blockage: record.Blockage, stored: record.Blockage, holding: holdingOf(in.Slots.Open.First())}}
}

// Update is Status for the end of a turn. It dates a new blockage, and writes that into the record.
func (r *Reporter) Update(record *storage.Sender) msg.Status {
	shown := r.Status()
	if r.onset.note(&shown, r.in.Slots.Open.First(), r.in.Env.Stamp()) {
		r.in.Env.NeedCommit()
	}
	record.Blockage = r.onset.stored
	return shown
}

// Status describes the sender as it stands.
func (r *Reporter) Status() msg.Status {
	e, table, counts := r.in.Env, r.in.Slots, r.in.Counts
	if e.Config.HoldsKey {
		if needed := r.in.Book.Balances().Needed(e.Head.Market.Price()); r.needed == nil || needed.Cmp(r.needed) != 0 {
			r.needed = needed
		}
	}
	shown := msg.Status{
		Key: e.Config.Key, HoldsKey: e.Config.HoldsKey, ChainNonce: counts.Chain(), NextNonce: counts.Usable(),
		Balance: r.in.Account.Balance(), Needed: r.needed, Backlog: table.Open.Len(), OutsideNonces: counts.View().Outside,
		Unfinished: r.in.Book.Len(), Waiting: r.in.Book.Waiting(), TopUp: r.in.TopUps.Status(),
	}
	first := table.Open.First()
	if first != nil {
		shown.FirstUnresolved = first.Nonce
		shown.BlockingID = first.ID
		shown.PendingSince = first.NonceSince()
		shown.UnfinalizedSince = first.NonceSince()
		if first.State == storage.Sent {
			shown.BlockingHash = first.Newest().Hash
		}
	}
	if s := table.Included.First(); s != nil && (first == nil || s.NonceSince().Before(first.NonceSince())) {
		shown.UnfinalizedSince = s.NonceSince()
	}
	r.in.Pause.Describe(&shown)
	if !shown.Paused {
		shown.Blocked, shown.BlockedDetail = r.whyBlocked(first)
		shown.Obstacle = r.obstacle(shown.Blocked, first)
	}
	if shown.BlockedSince.IsZero() && string(shown.Blocked) == r.onset.blockage.Reason {
		shown.BlockedSince = r.onset.blockage.Since
	}
	return shown
}

func (r *Reporter) whyBlocked(first *slots.Slot) (msg.Reason, string) {
	head, known := &r.in.Env.Head, r.in.Counts.Known()
	readFault, readFailures := r.in.Account.Fault()
	switch {
	case head.Fault != "":
		return msg.BlockedByProvider, head.Fault
	case !known && readFault != "":
		return msg.BlockedByProvider, readFault
	case first != nil && known:
		if reason, detail := r.whyBacklogIsStuck(first); reason != "" {
			return reason, detail
		}
	}
	switch s, checkFault := r.in.Slots.Included.First(), r.in.Settler.Fault(); {
	case s != nil && checkFault != "" && s.Receipt.BlockNumber < head.FinalBelow:
		return msg.BlockedByProvider, "a block cannot be checked: " + checkFault
	case readFailures > 1:
		return msg.BlockedByProvider, readFault
	case head.Trouble != "":
		return msg.BlockedByProvider, head.Trouble
	}
	return "", ""
}

// whyBacklogIsStuck explains why the first open slot does not move, if it is known not to. One whose
// nonce is used holds up nothing, so it must not hide what stops the others.
func (r *Reporter) whyBacklogIsStuck(first *slots.Slot) (msg.Reason, string) {
	if front := r.frontBehind(first); front != nil {
		if reason, detail := r.whyStuck(front); reason != "" {
			return reason, fmt.Sprintf("nonce %d is used but not settled, and nonce %d is stuck: %s", first.Nonce, front.Nonce, detail)
		}
	}
	return r.whyStuck(first)
}

// frontBehind is the slot that the chain waits for, if the first open one has a nonce that is used and unexplained.
func (r *Reporter) frontBehind(first *slots.Slot) *slots.Slot {
	if front := r.in.Counts.Front(); r.in.Lookups.IsUnexplained(first) && front != first {
		return front
	}
	return nil
}

type why func(*Reporter, *slots.Slot) (msg.Reason, string)

var (
	whysOfReserved = []why{(*Reporter).whyNotSettled, (*Reporter).whyNotSigned, (*Reporter).whyNotNext}
	whysOfSent     = []why{(*Reporter).whyNotSigned, (*Reporter).whyNotSent, (*Reporter).whyNotSettled, (*Reporter).whyNotNext, (*Reporter).whyNotMined}
)

func (r *Reporter) whyStuck(s *slots.Slot) (msg.Reason, string) {
	whys := whysOfSent
	if s.State == storage.Reserved {
		whys = whysOfReserved
	}
	for _, why := range whys {
		if reason, detail := why(r, s); reason != "" {
			return reason, detail
		}
	}
	return "", ""
}

func (r *Reporter) whyNotSigned(s *slots.Slot) (msg.Reason, string) {
	e, signerFault := r.in.Env, r.in.Signer.Fault()
	readFault, _ := r.in.Account.Fault()
	switch signed := s.State == storage.Sent && !s.AwaitsSuccessor(); {
	// No signature would move a nonce that is used. A node's refusal alone does not show that, and only a new attempt would test it.
	case s.Taker != nil || (r.in.Lookups.IsUnexplained(s) && s.Nonce < r.in.Counts.Chain()):
	// Without the key, nothing that would mend a low price can be signed.
	case !e.Config.HoldsKey && (!signed || (s.IsOperation() && fees.BelowMarket(s.Newest().Fees, e.Head.Market))):
		return msg.BlockedBySigner, "the sender's key is not in the configuration"
	case signed && (signerFault == "" || !r.in.Slots.ToSign.Has(s)):
	case r.in.Account.AwaitsNoOpGas() && readFault != "":
		return msg.BlockedByProvider, readFault
	case signerFault != "":
		return msg.BlockedBySigner, signerFault
	}
	return "", ""
}

func (r *Reporter) whyNotSent(*slots.Slot) (msg.Reason, string) { return r.in.Delivery.WhyStopped() }

// whyNotSettled is for a nonce that seems used.
func (r *Reporter) whyNotSettled(s *slots.Slot) (msg.Reason, string) {
	searchFault, traceFault := r.in.Lookups.Faults()
	switch lag, lags := r.in.Delivery.WhyReceiptLags(s); {
	case s.Taker != nil && r.in.Settler.Fault() != "":
		return msg.BlockedByProvider, "a block cannot be checked: " + r.in.Settler.Fault()
	case s.Taker != nil:
		return msg.BlockedByForeignPending, fmt.Sprintf("nonce %d was taken by transaction %s, whose block %d is not final yet", s.Nonce, s.Taker.Hash, s.Taker.BlockNumber)
	case searchFault != "" && r.in.Lookups.SeemsUsed(s):
		return msg.BlockedByProvider, "a receipt cannot be read: " + searchFault
	case lag != "":
		return msg.BlockedByProvider, lag
	case !lags && r.in.Lookups.IsUnexplained(s):
		detail := fmt.Sprintf("the chain counts nonce %d as used, but shows neither a receipt for any attempt nor what else took it", s.Nonce)
		if traceFault != "" {
			detail += ": " + traceFault
		}
		return msg.BlockedByUnexplainedNonce, detail
	}
	return "", ""
}

func (r *Reporter) whyNotNext(s *slots.Slot) (msg.Reason, string) {
	return r.in.Gaps.WhyEarlierNonceIsMissing(s)
}

func (r *Reporter) whyNotMined(s *slots.Slot) (msg.Reason, string) {
	return r.in.Delivery.WhyNotMined(s)
}
