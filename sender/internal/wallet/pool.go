// Package wallet is the pending pool: transactions that a wallet has signed itself, which we store and send until they are mined.
//
// Such a transaction has a slot and no operation: no id, no events, and nothing that we could sign again. The laws:
//   - A wallet gets the node's first response. What the node refuses at once, we refuse and forget.
//   - Once a wallet has its hash, the transaction goes only for a reason that cannot change, or for its age.
//   - Wallets wait only on the newest attempt of a sent slot, so a replacement waits for the response to the attempt before it.
package wallet

import (
	"maps"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/account"
	"github.com/dispatcher/dispatcher/sender/internal/count"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/lookup"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/reorder"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// Delivery is what the pool needs to know of sending.
type Delivery interface {
	// Attempted is for a slot that has a new attempt.
	Attempted(s *slots.Slot)
	// CheckRelay refuses any transaction while none can be sent.
	CheckRelay() *book.Refusal
	// IsReplaceable reports whether another attempt could take the place of the slot's newest.
	IsReplaceable(s *slots.Slot) bool
	// IsQueued reports whether the slot has waited so long for its turn that its wallet should get the hash without a response.
	IsQueued(s *slots.Slot) bool
	// Expiring is for a slot that is about to be dropped for its age.
	Expiring(s *slots.Slot)
	// DoubtsCount reports whether the provider's count may be wrong, and a better one is on its way.
	DoubtsCount() bool
}

// Pool is one sender's wallet transactions.
type Pool struct {
	env      *env.Env
	slots    *slots.Table
	counts   *count.Counts
	account  *account.Reader
	lookups  *lookup.Finder
	early    *reorder.Queue
	delivery Delivery

	// dropped is stored.
	dropped []storage.Drop
	// relays holds the requests that wait for the node's response to a transaction.
	relays map[common.Hash][]book.Request
	// parked holds replacements that wait for the response to the attempt before them.
	parked []msg.Relay
	// countedAt is when a wallet was last told the pending count.
	countedAt time.Time
}

// New goes on from the stored drops. SetDelivery must follow.
func New(e *env.Env, table *slots.Table, counts *count.Counts, reader *account.Reader, lookups *lookup.Finder, early *reorder.Queue, dropped []storage.Drop) *Pool {
	return &Pool{
		env: e, slots: table, counts: counts, account: reader, lookups: lookups, early: early,
		dropped: dropped, relays: map[common.Hash][]book.Request{},
	}
}

// SetDelivery is apart from New because the delivery needs the pool too.
func (p *Pool) SetDelivery(d Delivery) { p.delivery = d }

// Save writes the drops into the record.
func (p *Pool) Save(record *storage.Sender) { record.Dropped = p.dropped }

// AwaitsResponses reports whether any wallet waits for a node's response.
func (p *Pool) AwaitsResponses() bool { return len(p.relays) > 0 }

// Awaits reports whether a wallet waits for the response to that transaction.
func (p *Pool) Awaits(hash common.Hash) bool { return p.relays[hash] != nil }

// HasRequests reports whether any relay is unanswered here.
func (p *Pool) HasRequests() bool { return len(p.relays)+len(p.parked) > 0 }

// ReplyDelay is how much longer a wallet may reuse its last pending count. The reply to a send waits that long.
func (p *Pool) ReplyDelay() time.Duration {
	return max(0, p.countedAt.Add(p.env.Config.ReplyHold).Sub(p.env.Now()))
}

// CountPending answers with the next usable nonce.
func (p *Pool) CountPending(request book.Request) {
	answer := func(refusal *book.Refusal) {
		if refusal != nil {
			p.env.Refuse(request.Request, refusal)
			return
		}
		// The commit proves that no other owner has handed out nonces since.
		p.env.NeedCommit()
		p.countedAt = p.env.Now()
		p.env.Reply(book.Reply{Request: request.Request, Nonce: p.counts.Usable()})
	}
	// A configured sender's next nonce is ours to know, with or without a provider.
	if p.env.Config.HoldsKey && p.counts.Known() && (p.slots.Open.Len() > 0 || !p.env.Head.Up) {
		answer(nil)
		return
	}
	p.account.Await(account.Waiter{Expires: request.Expires, Fresh: true, Resume: answer})
}

// Relay takes a wallet's transaction.
func (p *Pool) Relay(relay msg.Relay) {
	if !p.answerResend(relay) {
		p.account.Await(account.Waiter{Expires: relay.Expires, Resume: p.resumer(relay)})
	}
}

func (p *Pool) resumer(relay msg.Relay) func(*book.Refusal) {
	return func(refusal *book.Refusal) {
		if refusal != nil {
			p.env.Refuse(relay.Request.Request, refusal)
		} else {
			p.admit(relay)
		}
	}
}

// answerResend gives bytes that are already stored the answer that they got, or will get.
func (p *Pool) answerResend(relay msg.Relay) bool {
	hash := relay.Transaction.Hash
	switch {
	case p.slots.WithHash(hash) == nil:
		return false
	case p.Awaits(hash):
		p.relays[hash] = append(p.relays[hash], relay.Request)
	default:
		p.accept(relay.Request.Request)
	}
	return true
}

// admit records a wallet transaction, in a new slot or as a replacement.
func (p *Pool) admit(relay msg.Relay) {
	if p.answerResend(relay) {
		return
	}
	tx := relay.Transaction
	s := p.slots.At(tx.Nonce)
	if refusal := p.check(relay, s); refusal != nil {
		p.env.Refuse(relay.Request.Request, refusal)
		return
	}
	if !p.env.Traits.Pools && tx.Nonce > p.counts.Usable() {
		p.early.Add(reorder.Early{Nonce: tx.Nonce, Expires: relay.Expires, Resume: p.resumer(relay)})
		p.account.ReadSoon() // the nonces before it may have been used elsewhere
		return
	}
	attempt := storage.Attempt{Hash: tx.Hash, Kind: storage.Original, CreatedAt: p.env.Stamp(), Fees: tx.Fees, Raw: tx.Raw}
	switch {
	case s == nil:
		slot := storage.Slot{Nonce: tx.Nonce, State: storage.Sent, CreatedAt: p.env.Stamp(), Attempts: []storage.Attempt{attempt}}
		p.slots.Insert(book.NewLive(&storage.Entry{Slot: slot}))
	case p.Awaits(s.Newest().Hash):
		p.parked = append(p.parked, relay)
		return
	default:
		attempt.Kind = storage.Bump
		p.slots.AddAttempt(s, attempt)
		p.delivery.Attempted(s)
	}
	p.relays[tx.Hash] = []book.Request{relay.Request}
	p.forgetDrops(func(drop storage.Drop) bool { return drop.Hash == tx.Hash })
	p.early.Release()
}

func (p *Pool) check(relay msg.Relay, s *slots.Slot) *book.Refusal {
	tx := relay.Transaction
	switch stopped := p.delivery.CheckRelay(); {
	case p.env.Config.HoldsKey:
		return book.Refusef(book.Conflict, "the dispatcher holds this sender's key and owns its nonces")
	case p.env.Reached(relay.Expires):
		return book.Expired()
	case tx.Nonce < p.counts.Chain(), s != nil && (s.IsOperation() || !p.delivery.IsReplaceable(s)):
		return msg.WrongNonce(max(p.counts.Usable(), tx.Nonce+1), tx.Nonce)
	case stopped != nil:
		return stopped
	case s == nil:
		return p.slots.CheckRoom(len(tx.Raw))
	case len(s.Attempts) >= slots.MaxAttempts || !p.slots.HasBytes(len(tx.Raw)):
		return book.Refusef(book.BacklogFull, "nonce %d is at its limit of replacements", tx.Nonce)
	}
	return nil
}

// AdmitParked gives another turn to the replacements that wait.
func (p *Pool) AdmitParked() {
	parked := p.parked
	p.parked = nil
	for _, relay := range parked {
		p.admit(relay)
	}
}

func (p *Pool) accept(request book.RequestID) {
	p.env.Reply(book.Reply{Request: request, Hold: p.ReplyDelay()})
}

// Answer answers those who wait on a transaction, with its hash when refusal is nil.
func (p *Pool) Answer(hash common.Hash, refusal *book.Refusal) {
	for _, request := range p.relays[hash] {
		if refusal == nil {
			p.accept(request.Request)
		} else {
			p.env.Refuse(request.Request, refusal)
		}
	}
	delete(p.relays, hash)
}

// Judge acts on a pool's response to a wallet's newest attempt, and reports whether that is kept.
func (p *Pool) Judge(s *slots.Slot, response msg.Response) (kept bool) {
	switch waiting := p.Awaits(response.Hash); {
	case response.Outcome == msg.Invalid && !waiting && !response.Unsure:
		p.noteDrop(s.Nonce, response.Hash, droppedInvalid, response.Message)
	case !waiting || response.Pooled() || response.Outcome == msg.Unknown || response.Unsure:
		p.Answer(response.Hash, nil)
		return true
	case response.Outcome == msg.Busy:
		p.Answer(response.Hash, &book.Refusal{Code: book.Unavailable, Outcome: msg.Busy, Message: response.Message})
	default:
		p.Answer(response.Hash, &book.Refusal{Code: book.Conflict, Outcome: response.Outcome, Message: response.Message})
	}
	p.slots.Withdraw(s)
	return false
}

// Mined answers those who still wait when one of a slot's attempts is mined.
func (p *Pool) Mined(s *slots.Slot, mined common.Hash) {
	p.Answer(mined, nil)
	p.Answer(s.Newest().Hash, msg.WrongNonce(s.Nonce+1, s.Nonce))
}

// Tick ends what has waited too long.
func (p *Pool) Tick() {
	p.expire()
	if len(p.relays)+len(p.parked) == 0 {
		return // as on most ticks of most senders
	}
	// A response that is late counts as one that is unknown: the transaction is stored, and will be sent.
	for _, hash := range slices.SortedFunc(maps.Keys(p.relays), common.Hash.Cmp) {
		if p.delivery.IsQueued(p.slots.WithHash(hash)) || p.env.Reached(p.relays[hash][0].Expires) {
			p.Answer(hash, nil)
		}
	}
	p.AdmitParked()
}
