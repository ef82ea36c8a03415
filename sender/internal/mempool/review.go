package mempool

import (
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/lookup"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// review queues what is due to be sent again or replaced.
func (d *Delivery) review() {
	end, front, place := d.window.end(), d.in.Counts.Front(), 0
	for s := range d.in.Slots.Open.All {
		if s.Nonce >= end {
			break
		}
		place++
		d.QueueSuccessor(s)
		if s.State != storage.Sent {
			continue
		}
		if d.isDueAgain(s, s == front, place) {
			d.in.Slots.ToSend.Add(s)
		}
		if s.IsOperation() && d.prices.wantsReplacement(s) {
			d.planReplacement(s)
		}
	}
}

// isDueAgain reports whether the newest attempt should be sent once more. Eviction is silent, and each
// repeat is a request, so of those that the node took only two are tried: the next to be mined,
// and the first that the node does not count. place is the slot's among the open ones, from 1.
func (d *Delivery) isDueAgain(s *slots.Slot, isFront bool, place int) bool {
	e, n, counts := d.in.Env, d.notes.Of(s), d.in.Counts
	due := e.Reached(n.sendAt)
	switch {
	case !s.IsOperation():
		return due && (s.Nonce >= counts.View().Latest || !d.in.Lookups.AwaitsWatcher(s))
	// A count that says the nonce is used may be wrong.
	case s.Nonce < counts.Chain():
		return due && d.in.Lookups.IsUnexplained(s) && (n.sendAt.IsZero() || place <= guaranteedWindow)
	case !n.response.Pooled() || n.sendAt.IsZero():
		return due
	case isFront:
		passedBy := e.Head.Number >= n.sentAtBlock+2 && e.Since(n.sentAt) >= max(2*e.Head.Learned.BlockTime, 2*time.Second)
		return due || (passedBy && !n.resent)
	}
	return s.Nonce == counts.View().Pending && (due || (n.depth >= maxGapped && !n.resent && counts.ReadAt().After(n.sentAt.Add(book.RetryPause))))
}

// planReplacement has an attempt that the node took sent once more first, and its answer brings the bump.
// An outsider's transaction may have replaced it since, and the bump would outbid that.
func (d *Delivery) planReplacement(s *slots.Slot) {
	e, n, table := d.in.Env, d.notes.Of(s), d.in.Slots
	if !e.Traits.Pools || !n.response.Pooled() {
		table.ToSign.Add(s)
		return
	}
	if _, helps := d.prices.next(s); helps && !table.ToSign.Has(s) && e.Since(n.doubtedAt) >= e.Config.RebroadcastAfter {
		n.doubtedAt = e.Now()
		table.ToSend.Add(s)
	}
}

// findOccupant follows a refusal of the newest attempt as a replacement. Only the pool can tell whose transaction it would replace.
func (d *Delivery) findOccupant(s *slots.Slot) {
	switch e := d.in.Env; {
	case !s.IsOperation():
	case len(s.Attempts) == 1:
		d.prices.faceOccupant(s, outsideOccupant)
	case d.peeking.IsOpen(e.Now()) && len(e.Out.CheckPool) < lookup.MaxHashes:
		e.Out.CheckPool = append(e.Out.CheckPool, s.Hashes()[:len(s.Attempts)-1]...)
	}
}

func (d *Delivery) peeked(peeked msg.PoolChecked) {
	d.peeking.Finish(d.in.Env.Now(), peeked.Fault != "")
	if peeked.Fault != "" {
		return
	}
	isPooled := func(a storage.Attempt) bool { return slices.Contains(peeked.Pooled, a.Hash) }
	for _, hash := range peeked.Hashes {
		s := d.in.Slots.WithHash(hash)
		if s == nil {
			continue
		}
		if s.IsFiller() && slices.Contains(peeked.Pooled, hash) {
			d.in.Gaps.Pooled(s)
		}
		// A slot is judged once, at the attempt before its newest, and only if the question was about that one.
		if s.State != storage.Sent || d.notes.Of(s).response.Outcome != msg.ReplacementUnderpriced ||
			len(s.Attempts) < 2 || s.Attempts[len(s.Attempts)-2].Hash != hash {
			continue
		}
		found := outsideOccupant
		if slices.ContainsFunc(s.Attempts, isPooled) {
			found = ownOccupant
		}
		d.prices.faceOccupant(s, found)
	}
}
