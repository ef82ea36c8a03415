package envelope

import (
	"cmp"
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/fees"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// maxEnvelopes is the most that one effect carries.
	maxEnvelopes = 32
	// followInterval spaces the questions about envelopes in flight.
	followInterval = 200 * time.Millisecond
	// obstacleGrace is how long a throttle may be merely busy.
	obstacleGrace = 3 * time.Second
	// envelopeLife is the longest that Hedera lets an envelope stay valid.
	envelopeLife = 3 * time.Minute
)

// run is the state of sending.
type run struct {
	in    Rooms
	notes slots.Notes[note]

	// node takes the run's envelopes. It is empty when the chain may choose.
	node string
	// leaving lets the next envelopes go to another node, without waiting for those in flight.
	leaving                           bool
	wrapping, broadcasting, following book.Gate
	wrapTicket                        book.Ticket
	followAt                          time.Time
	// broadcastEnd is one past the highest nonce of the last broadcast.
	broadcastEnd uint64
	// obstacle is the node's refusal that has stopped the run before consensus, and obstacleSince when such refusals began.
	obstacle      msg.Response
	obstacleSince time.Time

	// broken stops sending until what is in flight has ended and the true nonce has been read.
	broken bool
	// breaks counts those since an envelope last ran.
	breaks   int
	resumeAt time.Time
	// ran counts the envelopes that have run since the last break.
	ran int
	// restartSize is how many may be in flight right after a break, and 0 before the first.
	// Each one that runs adds one. It starts small because each envelope behind a failure costs the payer.
	restartSize int
	// failedMends counts the reads in a row that did not let a broken run go on. The next waits for mendAt.
	failedMends int
	mendAt      time.Time
}

func (r *run) windowEnd() uint64 {
	_, end := r.in.Counts.Window(r.in.Env.Config.Window)
	return end
}

func (r *run) isInFlight(s *slots.Slot) bool {
	return len(s.Attempts) > 0 && !r.notes.Of(s).admittedAt.IsZero()
}

// inFlight yields the slots whose envelope is in flight.
func (r *run) inFlight(yield func(*slots.Slot) bool) {
	end := r.windowEnd()
	for s := range r.in.Slots.Open.All {
		if s.Nonce >= end || (r.isInFlight(s) && !yield(s)) {
			return
		}
	}
}

func (r *run) hasInFlight() bool {
	for range r.inFlight {
		return true
	}
	return false
}

// next returns the slots that can follow what is in flight without leaving a gap.
func (r *run) next() (next []*slots.Slot) {
	start, end := r.in.Counts.Chain(), r.windowEnd()
	if r.restartSize > 0 {
		end = min(end, start+uint64(r.restartSize+r.ran))
	}
	for nonce := start; nonce < end && len(next) < maxEnvelopes; nonce++ {
		s := r.in.Slots.At(nonce)
		if s == nil || s.State != storage.Sent || s.Executed {
			break
		}
		if !r.isInFlight(s) {
			if !r.in.Pause.MaySend(s) || r.isDoomed(s) || r.isGivingWay(s) {
				break
			}
			next = append(next, s)
		}
	}
	return next
}

// isGivingWay reports whether a no-op or a replacement is being signed, which would be sent as well.
func (r *run) isGivingWay(s *slots.Slot) bool {
	return s.AwaitsSuccessor() && r.in.Slots.ToSign.Has(s) && r.in.Env.Config.HoldsKey
}

// isDoomed reports whether an operation would fail at consensus, at the payer's cost.
func (r *run) isDoomed(s *slots.Slot) bool {
	return s.IsOperation() && (fees.BelowMarket(s.Newest().Fees, r.in.Env.Head.Market) || r.lacksFunds(s))
}

// lacksFunds reports whether an operation has failed for a lack of funds that still lasts.
func (r *run) lacksFunds(s *slots.Slot) bool {
	return r.notes.Of(s).failure.Outcome == msg.InsufficientFunds && r.in.Account.Lacks(r.cost(s))
}

// cost is the balance that consensus demands: it asks for the going price, not for the fee cap.
func (r *run) cost(s *slots.Slot) *big.Int {
	offered := s.Newest().Fees.Cap
	return s.CostAt(fees.Lesser(offered, cmp.Or(r.in.Env.Head.Market.BaseFee, offered)))
}

func (r *run) plan() {
	e := r.in.Env
	r.broken = r.broken && r.in.Slots.Open.Len() > 0
	if r.following.IsOpen(e.Now()) && e.Reached(r.followAt) {
		for s := range r.inFlight {
			r.following.Start(e.Now())
			e.Out.AskConsensus = append(e.Out.AskConsensus, storage.Attempt{Hash: s.Newest().Hash, Envelope: s.Newest().Envelope})
		}
	}
	if r.broken || !e.Reached(r.resumeAt) {
		return
	}
	next := r.next()
	if len(next) == 0 {
		r.obstacle = msg.Response{} // nothing will be sent that could find it gone
	}
	wrapped := 0
	for wrapped < len(next) && next[wrapped].Newest().Envelope != nil {
		wrapped++
	}
	if wrapped > 0 && r.broadcasting.IsOpen(e.Now()) {
		r.broadcasting.Start(e.Now())
		r.node = next[0].Newest().Envelope.Node
		r.broadcastEnd = next[wrapped-1].Nonce + 1
		for _, s := range next[:wrapped] {
			e.Out.Broadcast = append(e.Out.Broadcast, *s.Newest())
		}
	}
	if wrapped == 0 && r.broadcasting.IsOpen(e.Now()) && !r.hasInFlight() {
		r.node = "" // nothing ties the sender to its node
	}
	// There is no order between nodes, so a change of node waits for what is in flight, unless the throttle makes that too slow.
	if wrapped < len(next) && r.wrapping.IsOpen(e.Now()) && (r.node != "" || (wrapped == 0 && (r.leaving || !r.hasInFlight()))) {
		r.wrap(next[wrapped:])
	}
}

func (r *run) wrap(bare []*slots.Slot) {
	e := r.in.Env
	r.wrapping.Start(e.Now())
	r.wrapTicket = e.NewTicket()
	r.leaving = false
	wrap := &msg.Wrap{Ticket: r.wrapTicket, Node: r.node}
	if r.node == "" {
		for s := range r.inFlight {
			wrap.After = s.Newest().Envelope
		}
	}
	for _, s := range bare {
		wrap.Hashes = append(wrap.Hashes, s.Newest().Hash)
		wrap.Raws = append(wrap.Raws, s.Newest().Raw)
	}
	e.Out.Wrap = wrap
}

func (r *run) wrapped(wrapped msg.Wrapped) {
	if wrapped.Ticket != r.wrapTicket {
		return
	}
	r.wrapTicket = 0
	r.wrapping.Finish(r.in.Env.Now(), wrapped.Fault != "")
	if wrapped.Fault != "" {
		r.noteObstacle(msg.Response{Outcome: msg.Unknown, Message: wrapped.Fault})
	}
	for i, envelope := range wrapped.Envelopes {
		if s := r.in.Slots.Awaiting(wrapped.Hashes[i]); s != nil && !r.isInFlight(s) && !s.Executed {
			r.in.Slots.SetEnvelope(s, &envelope)
		}
	}
}

// unwrap forgets the envelopes that are not in flight, and the node that they name.
func (r *run) unwrap() {
	r.node = ""
	r.leaving = false
	r.wrapTicket = 0
	r.wrapping.Finish(r.in.Env.Now(), false)
	for s := range r.in.Slots.Open.All {
		if s.State == storage.Sent && !s.Executed && !r.isInFlight(s) && s.Newest().Envelope != nil {
			r.in.Slots.SetEnvelope(s, nil)
		}
	}
}

// enveloped returns the slot that a response is about, unless it has moved on to another envelope.
func (r *run) enveloped(response msg.Response) *slots.Slot {
	s := r.in.Slots.Awaiting(response.Hash)
	if s == nil || s.Executed || s.Newest().Envelope == nil || s.Newest().Envelope.ID != response.Envelope {
		return nil
	}
	return s
}

func (r *run) broadcasted(responses []msg.Response) {
	r.broadcasting.Finish(r.in.Env.Now(), false)
	for _, response := range responses {
		if s := r.enveloped(response); s != nil && !r.isInFlight(s) {
			r.judgePrecheck(s, response)
		}
	}
}

// judgePrecheck acts on a node's answer before consensus. A batch ends with the first refusal.
func (r *run) judgePrecheck(s *slots.Slot, response msg.Response) {
	e := r.in.Env
	switch response.Outcome {
	case msg.Accepted, msg.AlreadyKnown:
		r.notes.Of(s).admittedAt = e.Now()
		r.obstacle = msg.Response{}
		s.EndBump()
		r.in.Wallets.Answer(response.Hash, nil)
		return
	case msg.Stale:
		r.unwrap()
		r.resumeAt = e.Now().Add(followInterval)
	case msg.PoolFull, msg.Unknown:
		if response.Elsewhere {
			r.unwrap()
			r.leaving = true
			break
		}
		// The same envelope goes again. If it was admitted after all, it is a duplicate.
		r.resumeAt = e.Now().Add(followInterval)
		if response.Outcome == msg.PoolFull && r.obstacle.Outcome == msg.PoolFull && e.Since(r.obstacleSince) >= obstacleGrace && !r.hasInFlight() {
			r.unwrap() // another node has a throttle of its own
		}
	default:
		r.resumeAt = e.Now().Add(book.RetryPause)
		r.cancelIfHopeless(s, response)
		if !s.IsOperation() && (r.in.Wallets.Awaits(response.Hash) || response.Outcome == msg.Invalid) {
			r.abandonWallet(s.Nonce, response.Message)
			return
		}
	}
	r.noteObstacle(response)
}

func (r *run) cancelIfHopeless(s *slots.Slot, response msg.Response) {
	if r.in.Gas.Judge(s, response, 0) {
		r.in.Slots.Cancel(s, storage.CancelInvalid, response.Message)
		r.queueSuccessor(s)
	}
}

// queueSuccessor also waits for a broadcast that is away, since a node may have admitted it.
func (r *run) queueSuccessor(s *slots.Slot) {
	isAway := s.Nonce < r.broadcastEnd && !r.broadcasting.IsOpen(r.in.Env.Now())
	if !isAway && !r.isInFlight(s) {
		r.in.Slots.QueueSuccessor(s)
	}
}

// abandonWallet drops a wallet's transactions from that nonce on, and with them what had stopped the run.
func (r *run) abandonWallet(from uint64, cause string) {
	if r.in.Wallets.Abandon(from, cause) {
		r.breaks = 0
		r.obstacle = msg.Response{}
	}
}

func (r *run) noteObstacle(response msg.Response) {
	if r.obstacle == (msg.Response{}) {
		r.obstacleSince = r.in.Env.Now()
	}
	r.obstacle = response
}

func (r *run) followed(responses []msg.Response) {
	e := r.in.Env
	r.following.Finish(e.Now(), false)
	r.followAt = e.Now().Add(followInterval)
	for _, response := range responses {
		s := r.enveloped(response)
		if s == nil || !r.isInFlight(s) {
			continue
		}
		switch n := r.notes.Of(s); {
		case response.Outcome == msg.Executed:
			r.in.Slots.SetExecuted(s)
			r.in.Counts.MarkUsed(s.Nonce)
			n.admittedAt = time.Time{}
			r.breaks = 0
			r.ran++
		case response.Outcome != msg.Accepted:
			r.breakAt(n, response)
		case e.Since(n.admittedAt) >= e.Config.RebroadcastAfter:
			r.giveUpOnOverdue()
		}
	}
}

// breakAt is for an envelope in flight that has not used its nonce.
func (r *run) breakAt(n *note, failure msg.Response) {
	n.admittedAt = time.Time{}
	n.failure = failure
	r.broken = true
}

// giveUpOnOverdue treats envelopes as lost. If one was only slow, its bytes still run once at most.
func (r *run) giveUpOnOverdue() {
	patience := r.in.Env.Config.RebroadcastAfter
	for s := range r.inFlight {
		if n := r.notes.Of(s); r.in.Env.Since(n.admittedAt) >= patience {
			n.mayRunUntil = n.admittedAt.Add(envelopeLife)
			r.breakAt(n, msg.Response{Outcome: msg.Unknown, Message: "consensus did not handle it within " + patience.String()})
		}
	}
}
