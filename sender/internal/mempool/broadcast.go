package mempool

import (
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// The most that one broadcast carries.
const (
	maxBroadcasts     = 160
	maxBroadcastBytes = 1 << 20
)

// passes reports whether a sequencer can take the next nonce after that response.
func passes(v msg.Response) bool { return v.Pooled() || v.Outcome == msg.NonceUsed }

// Plan sends what is due.
func (d *Delivery) Plan() {
	e, table := d.in.Env, d.in.Slots
	if len(e.Out.CheckPool) > 0 {
		d.peeking.Start(e.Now())
	}
	// A wallet that waits gets the response, whatever it is.
	if table.ToSend.Len() == 0 || !d.in.Counts.Known() || !d.broadcasting.IsOpen(e.Now()) || (!e.Head.Up && !d.in.Wallets.AwaitsResponses()) {
		return
	}
	d.batch = nil
	d.batchAt = e.Now()
	for _, s := range d.due() {
		table.ToSend.Remove(s)
		n := d.notes.Of(s)
		// What a search finds in a block need not be sent.
		mayBeMined := s.IsOperation() && s.Nonce < d.in.Counts.Chain() && !d.in.Lookups.IsUnexplained(s)
		if mayBeMined || !d.in.Pause.MaySend(s) {
			n.sendAt = time.Time{}
			continue
		}
		n.resent = n.response.Pooled()
		n.sentWith = d.in.Account.Balance()
		n.sendAt = e.Now().Add(book.AnswerTimeout)
		if n.sentAt.IsZero() {
			n.startWaiting(e)
		}
		if before := fallback(s, n.response.Outcome); before != nil && e.Traits.Pools {
			d.send(before)
		}
		d.send(s.Newest())
	}
}

// startWaiting begins the attempt's wait to be mined.
func (n *note) startWaiting(e *env.Env) {
	n.sentAt = e.Now()
	n.sentAtBlock = e.Head.Number
}

func (d *Delivery) send(attempt *storage.Attempt) {
	e := d.in.Env
	e.Out.Broadcast = append(e.Out.Broadcast, *attempt)
	d.batch = append(d.batch, attempt.Hash)
	d.broadcasting.Start(e.Now())
}

// fallback is the attempt before a bump that the node refuses, since the node may still take that one.
func fallback(s *slots.Slot, refused msg.Outcome) *storage.Attempt {
	if len(s.Attempts) < 2 || (refused != msg.InsufficientFunds && refused != msg.Rejected && refused != msg.Unrecognised) {
		return nil
	}
	if before := &s.Attempts[len(s.Attempts)-2]; before.For == "" && (before.Kind == storage.Cancel) == (s.Cancellation != nil) {
		return before
	}
	return nil
}

func (d *Delivery) due() (due []*slots.Slot) {
	table, pools, walletsWait := d.in.Slots, d.in.Env.Traits.Pools, d.in.Wallets.AwaitsResponses()
	candidates := table.ToSend.Queue
	if !pools {
		candidates = table.Open // a nonce waits for those before it
	}
	end, size := d.window.sendEnd(), 0
	for s := range candidates.All {
		beyond := s.IsOperation() && s.Nonce >= end
		if (beyond && !walletsWait) || len(due) == d.window.broadcastSize() || size > maxBroadcastBytes {
			break
		}
		// Its replacement is about to take its place.
		if table.ToSign.Has(s) && d.in.Signer.IsSigning() && !walletsWait {
			break
		}
		if !pools && (!table.ToSend.Has(s) || !d.in.Pause.MaySend(s)) {
			if passes(d.notes.Of(s).response) || s.Nonce < d.in.Counts.Chain() {
				continue
			}
			break
		}
		if !beyond {
			due = append(due, s)
			size += len(s.Newest().Raw)
		}
	}
	return due
}

func (d *Delivery) broadcasted(responses []msg.Response) {
	e, table := d.in.Env, d.in.Slots
	d.broadcasting.Finish(e.Now(), false)
	price := e.Head.Market.Price()
	for _, response := range responses {
		if s := table.Awaiting(response.Hash); s != nil {
			d.judge(s, response)
		}
	}
	if d.prices.floor.raise(e.Suggested).Price().Cmp(price) > 0 {
		d.prices.applyFloor()
		d.review()
	}
	// A large broadcast may have lost its end, unless a rate limit has spread it out: those sends do not overtake each other.
	if len(responses) > maxGapped && e.Since(d.batchAt) < 2*book.RetryPause && e.Traits.Pools && e.Config.HoldsKey {
		d.in.Account.Recount()
	}
	if sent := len(responses); sent > 0 && sent < len(d.batch) && d.batch[0] == responses[0].Hash {
		for _, hash := range d.batch[sent:] {
			if s := table.Awaiting(hash); s != nil {
				table.ToSend.Add(s)
			}
		}
	}
}

func (d *Delivery) judge(s *slots.Slot, response msg.Response) {
	if !s.IsOperation() {
		if d.in.Wallets.Judge(s, response) {
			d.scheduleResend(s, response)
		}
		return
	}
	response = d.prices.withoutFalseMinimum(s, response)
	d.scheduleResend(s, response)
	if d.in.Gas.Judge(s, response, d.notes.Of(s).refusals) {
		d.in.Slots.Cancel(s, storage.CancelInvalid, response.Message)
		d.QueueSuccessor(s)
	}
	d.prices.learn(s, response)
	if response.Pooled() && d.prices.wantsReplacement(s) {
		d.in.Slots.ToSign.Add(s)
	}
}

func (d *Delivery) scheduleResend(s *slots.Slot, response msg.Response) {
	e, n := d.in.Env, d.notes.Of(s)
	recovered := response.Pooled() && n.refusals > 0
	// A node that takes as new what it had taken before has lost it meanwhile.
	evicted := response.Outcome == msg.Accepted && n.response.Pooled() && s.IsOperation()
	outbid := response.Outcome == msg.ReplacementUnderpriced
	n.response = response
	if !outbid {
		n.occupant = unknownOccupant
	}
	wasObstruction := d.window.obstruction == s
	if wasObstruction && (passes(response) || outbid) {
		d.window.obstruction = nil
	}
	if response.Outcome == msg.PoolFull && n.refusals == 0 {
		d.in.Account.DoubtCode() // a delegated account has room for one
	}
	wait := e.Config.RebroadcastAfter
	switch {
	case response.Pooled():
		d.notePooled(s, recovered, evicted)
	case response.Outcome == msg.NonceUsed:
		// This is also the answer to our own mined transaction.
		d.in.Account.ReadSoon()
	case !statesMinimum(response) && d.window.shrink(s, response.Outcome):
		d.sendAfresh(s)
	default:
		if n.refusals == 0 && response.Outcome != msg.Busy {
			d.in.Account.ReadSoon()
		}
		n.refusals++
		wait = retry.Schedule{First: book.RetryPause, Longest: wait}.After(n.refusals)
		if !outbid {
			d.window.noteRefusal(s)
		}
	}
	n.sendAt = e.Now().Add(wait)
	switch {
	case outbid:
		d.findOccupant(s)
	case response.Outcome == msg.NonceGap && !e.Traits.Pools:
		// An earlier one that seemed accepted was lost.
		for _, earlier := range d.in.Slots.Open.Below(s.Nonce) {
			d.notes.Of(earlier).sendAt = time.Time{}
		}
	case (wasObstruction && response.Pooled()) || (recovered && (s == d.in.Counts.Front() || !e.Traits.Pools)):
		d.resendRefused()
	}
}

func (d *Delivery) notePooled(s *slots.Slot, recovered, evicted bool) {
	e, n := d.in.Env, d.notes.Of(s)
	isNew := n.response.Outcome == msg.Accepted
	// Its wait to be mined begins when a node first has it.
	if recovered && isNew && n.pooledHash != n.response.Hash {
		n.startWaiting(e)
	}
	n.pooledHash = n.response.Hash
	n.refusals = 0
	if !d.in.Slots.ToSign.Has(s) {
		s.EndBump()
	}
	d.prices.learnEscalation(n)
	if evicted {
		d.window.noteEviction(n.depth)
		// Pools drop a sender's highest nonces first, so those behind it are gone too.
		for behind := range d.in.Slots.Open.All {
			if behind.Nonce > s.Nonce && len(behind.Attempts) > 0 && d.notes.Of(behind).response.Pooled() {
				d.sendAfresh(behind)
			}
		}
	}
	if isNew {
		n.depth = d.window.depthOf(s)
		d.window.deepest = max(d.window.deepest, n.depth+1)
	}
	// Geth also says that it took a probe for which it had no room, so the pool is asked.
	if d.in.Gaps.IsProbe(s) && d.peeking.IsOpen(e.Now()) {
		e.Out.CheckPool = append(e.Out.CheckPool, s.Newest().Hash)
	}
}

// sendAfresh is for an attempt that no pool has. It leaves when the window reaches it, and its wait to be mined begins then.
func (d *Delivery) sendAfresh(s *slots.Slot) {
	n := d.notes.Of(s)
	n.response = msg.Response{}
	n.sendAt = time.Time{}
	n.sentAt = time.Time{}
	d.in.Slots.ToSend.Add(s)
}

// resendRefused lets the whole window follow at the next tick, once what held it up is gone.
func (d *Delivery) resendRefused() {
	for _, s := range d.in.Slots.Open.Below(d.window.end()) {
		if n := d.notes.Of(s); n.refusals > 0 {
			n.sendAt = time.Time{}
		}
	}
}
