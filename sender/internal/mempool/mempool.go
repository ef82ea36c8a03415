// Package mempool delivers transactions to an EVM node: to its pool, or to a sequencer that runs each as it arrives.
//
// A node's response settles nothing, and an eviction is silent. So attempts are sent again until a block has one,
// and replaced when their price may be why none does. The laws:
//   - A replacement changes fees only, and stays under the slot's ceiling.
//   - An outsider's transaction is outbid only when someone asks for that.
//   - Nothing is sent beyond the window, nor behind a nonce that the node refuses. Wallets choose their own window.
package mempool

import (
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/account"
	"github.com/dispatcher/dispatcher/sender/internal/count"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/gaps"
	"github.com/dispatcher/dispatcher/sender/internal/gas"
	"github.com/dispatcher/dispatcher/sender/internal/lookup"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/pause"
	"github.com/dispatcher/dispatcher/sender/internal/signing"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/sender/internal/wallet"
	"github.com/dispatcher/dispatcher/storage"
)

// maxSignedAhead is how far signing may run ahead of sending, so that fees are current when they leave.
const maxSignedAhead = 512

// Rooms are the parts of a sender that this delivery works with.
type Rooms struct {
	Env     *env.Env
	Slots   *slots.Table
	Counts  *count.Counts
	Account *account.Reader
	Pause   *pause.Pause
	Lookups *lookup.Finder
	Gas     *gas.Estimator
	Gaps    *gaps.Filler
	Signer  *signing.Signer
	Wallets *wallet.Pool
}

// occupant is whose pooled transaction a node prefers to a slot's newest attempt.
type occupant uint8

const (
	unknownOccupant occupant = iota
	ownOccupant
	outsideOccupant
)

// note is how a slot has fared with the node.
type note struct {
	// response is the node's last answer on the newest attempt. Its Hash is zero before the first.
	response msg.Response
	// refusals counts the broadcasts in a row that the node did not accept.
	refusals int
	sendAt   time.Time
	// sentAt is the newest attempt's first broadcast. sentAtBlock tells a stuck attempt from a halted chain.
	sentAt      time.Time
	sentAtBlock uint64
	// sentWith is the balance as it was known at the last broadcast.
	sentWith *big.Int
	// depth is how many nonces were in flight before it when a node last took it. resent is set once it was sent again after that.
	depth  int
	resent bool
	// doubtedAt is when the attempt was last sent again before a bump.
	doubtedAt time.Time
	// lastRefusal is the node's words while it refuses one attempt after another for what may be their price, as it has since refusedSince.
	// refusedHash is the last of those attempts.
	lastRefusal  string
	refusedHash  common.Hash
	refusedSince time.Time
	// pooledHash is the last attempt that a node has taken.
	pooledHash common.Hash
	// wasPassedBy is set once an attempt that paid the going price has stayed unmined.
	wasPassedBy bool
	// occupant is what keeps the newest attempt out of the pool, while the response says that something does.
	occupant occupant
	// escalation counts the replacements that were refused as too small.
	escalation      int
	outbidsOutsider bool
}

// Delivery sends one sender's attempts.
type Delivery struct {
	in     Rooms
	notes  slots.Notes[note]
	window *window
	prices *pricer

	broadcasting, peeking book.Gate
	// batch is the last broadcast, whose answer may end early.
	batch   []common.Hash
	batchAt time.Time
}

// New returns a delivery that has sent nothing.
func New(in Rooms) *Delivery {
	notes, w := slots.NewNotes[note](in.Slots), &window{in: in}
	return &Delivery{in: in, notes: notes, window: w, prices: &pricer{in: in, notes: notes, window: w}}
}

// Traits depend on the head, since a chain can turn out to have a sequencer.
func (d *Delivery) Traits() env.Traits { return env.Traits{Pools: !d.in.Env.Config.NoMempool} }

// WindowEnd is the first nonce that has to wait for earlier ones to be included.
func (d *Delivery) WindowEnd() uint64 { return d.window.end() }

// SignEnd is the first nonce that is not signed yet, unless someone waits for it.
func (d *Delivery) SignEnd() uint64 {
	if next := d.in.Slots.ToSend.First(); next != nil {
		return min(d.window.end(), next.Nonce+maxSignedAhead)
	}
	return d.window.end()
}

// Answer takes the answer to one of this delivery's effects.
func (d *Delivery) Answer(event book.Event) {
	switch event := event.(type) {
	case msg.Broadcasted:
		d.broadcasted(event.Responses)
	case msg.PoolChecked:
		d.peeked(event)
	}
}

// HeadChanged follows each head.
func (d *Delivery) HeadChanged(previous msg.Head) {
	d.prices.applyFloor()
	if d.in.Env.Head.Up && !previous.Up {
		d.resendRefused()
	}
}

// Tick forgets what the node no longer shows, and queues what is due to be sent again or replaced.
func (d *Delivery) Tick() {
	d.prices.forget()
	d.prices.noteHurry()
	d.review()
}

// Attempted is for a slot that has a new attempt.
func (d *Delivery) Attempted(s *slots.Slot) {
	n := d.notes.Of(s)
	n.forgetResponse()
	n.resent = false
	n.doubtedAt = time.Time{}
}

// Mined is for an open slot whose attempt is in a block.
func (d *Delivery) Mined(s *slots.Slot, mined *storage.Attempt) {
	d.window.noteInclusion()
	// Blocks took this offer after they had passed by the going price.
	if d.notes.Of(s).wasPassedBy {
		d.prices.inferFloor(s, mined)
		d.prices.applyFloor()
	}
}

// Moved is for a slot that a block has moved.
func (d *Delivery) Moved(s *slots.Slot) {
	n := d.notes.Of(s)
	n.forgetResponse()
	n.lastRefusal = ""
}

func (n *note) forgetResponse() {
	n.response = msg.Response{}
	n.refusals = 0
	n.occupant = unknownOccupant
	n.sentAt = time.Time{}
}

// LastResponse is the node's last answer on the slot's newest attempt, or zero.
func (d *Delivery) LastResponse(s *slots.Slot) msg.Response { return d.notes.Of(s).response }

// FacesOutsider reports whether the pool has an outsider's transaction at the slot's nonce.
func (d *Delivery) FacesOutsider(s *slots.Slot) bool {
	return d.notes.Of(s).occupant == outsideOccupant
}

// NextFees prices the slot's next attempt, and reports whether there is a use for one.
func (d *Delivery) NextFees(s *slots.Slot) (storage.Fees, bool) { return d.prices.next(s) }

// IsPricedOut reports whether the newest attempt offers less than the chain takes.
func (d *Delivery) IsPricedOut(s *slots.Slot) bool { return d.prices.isPricedOut(s) }

// MayReprice reports whether a bump that someone asks for can be signed now.
func (d *Delivery) MayReprice(s *slots.Slot) bool {
	return d.in.Env.Traits.Pools || d.prices.wantsRepricing(s)
}

// HasFloor reports whether the market's tip is one that the node demands, and not only its advice.
func (d *Delivery) HasFloor() bool { return !d.prices.floor.until.IsZero() }

// IsReplaceable lets a wallet mend what a sequencer has refused, since that lies nowhere.
func (d *Delivery) IsReplaceable(s *slots.Slot) bool {
	n := d.notes.Of(s)
	return d.in.Env.Traits.Pools || (n.refusals > 0 && n.response.Outcome != msg.Unknown && !n.response.Unsure)
}
