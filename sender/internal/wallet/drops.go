package wallet

import (
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// maxDrops is how many dropped transactions a wallet can still ask about.
const maxDrops = 64

// Why a wallet transaction was dropped.
const (
	droppedExpired   = "expired"
	droppedReplaced  = "replaced"
	droppedNonceUsed = "nonce_used"
	droppedInvalid   = "invalid"
	droppedFailed    = "failed"
	droppedGap       = "nonce_gap"
)

// drop removes a wallet's slot, and notes why for each of its attempts that was not mined.
func (p *Pool) drop(s *slots.Slot, reason, detail string) {
	for _, attempt := range s.Attempts {
		if s.Receipt == nil || s.Receipt.Hash != attempt.Hash {
			p.noteDrop(s.Nonce, attempt.Hash, reason, detail)
		}
		p.Answer(attempt.Hash, book.Refusef(book.Conflict, "the transaction was dropped: %s", detail))
	}
	p.slots.Remove(s)
}

func (p *Pool) noteDrop(nonce uint64, hash common.Hash, reason, detail string) {
	kept := p.dropped[max(0, len(p.dropped)+1-maxDrops):]
	p.dropped = append(slices.Clip(kept), storage.Drop{Hash: hash, Nonce: nonce, Reason: reason, Detail: detail, At: p.env.Stamp()})
	p.env.NeedCommit()
}

func (p *Pool) forgetDrops(forget func(storage.Drop) bool) {
	if slices.ContainsFunc(p.dropped, forget) {
		p.dropped = slices.DeleteFunc(slices.Clone(p.dropped), forget)
		p.env.NeedCommit()
	}
}

// Finalized removes a slot whose receipt is final.
func (p *Pool) Finalized(s *slots.Slot) {
	p.drop(s, droppedReplaced, "transaction "+s.Receipt.Hash.Hex()+" took its nonce")
}

// Abandon drops the wallet's transactions from that nonce on, where none can run without it, and reports whether there were any.
func (p *Pool) Abandon(from uint64, cause string) bool {
	var doomed []*slots.Slot
	for s := range p.slots.Open.All {
		if s.Nonce >= from && !s.IsOperation() && !s.Executed {
			doomed = append(doomed, s)
		}
	}
	// The first is noted last, so that the limit on drops never pushes out the cause.
	for _, s := range slices.Backward(doomed) {
		reason, detail := droppedFailed, cause
		if s.Nonce > from {
			reason = droppedGap
			detail = fmt.Sprintf("nonce %d before it was not used: %s", from, cause)
		}
		if hash := s.Newest().Hash; p.Awaits(hash) {
			// Its wallet never got the hash.
			p.Answer(hash, &book.Refusal{Code: book.Conflict, Outcome: msg.Rejected, Message: detail})
			p.slots.Remove(s)
		} else {
			p.drop(s, reason, detail)
		}
	}
	return len(doomed) > 0
}

// DropUsed runs after a read, so a slot goes only when its nonce has been counted both before and after a search that found no receipt.
func (p *Pool) DropUsed() {
	for _, s := range p.slots.Open.Below(p.counts.Chain()) {
		switch {
		case s.IsOperation():
		case s.Executed && s.Nonce < p.counts.View().Latest:
			p.slots.Remove(s) // it was kept only to answer for its hash until the mirror could
		case p.lookups.IsUnexplained(s) && !p.delivery.DoubtsCount():
			p.drop(s, droppedNonceUsed, "the chain has used its nonce, and had no receipt for it")
		}
	}
	if !p.env.Config.HoldsKey {
		p.counts.ClearPassedMark()
	}
}

func (p *Pool) expire() {
	e, maxAge := p.env, p.env.Config.MaxAge
	if !e.Config.HoldsKey && e.Since(p.counts.MarkedAt()) >= maxAge {
		p.counts.ClearMark()
	}
	p.forgetDrops(func(drop storage.Drop) bool { return e.Since(drop.At) >= maxAge })
	// A slot behind a younger one waits for it: it cannot be mined first.
	for s := p.slots.Open.First(); s != nil && p.counts.Known(); s = p.slots.Open.First() {
		if s.IsOperation() || s.Nonce < p.counts.Chain() || e.Since(s.Newest().CreatedAt) < maxAge {
			return
		}
		p.delivery.Expiring(s)
		p.drop(s, droppedExpired, "it was not mined within "+maxAge.String())
	}
}
