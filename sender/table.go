package sender

import (
	"cmp"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/google/btree"

	"github.com/dispatcher/dispatcher/storage"
)

// slot is an entry, with what is known about it that need not survive a restart.
type slot struct {
	*storage.Entry
	// shared is set once the entry has been handed out, and so may no longer be modified.
	shared bool
	// weighed is what it has added to the table's heldBytes.
	weighed int

	// verdict is the node's last answer on the newest attempt. Its Hash is zero before the first.
	verdict Verdict
	// refusals counts the broadcasts in a row that the node did not accept.
	refusals int
	sendAt   time.Time
	// invalid counts the verdicts in a row that called it invalid.
	invalid int
	// sentAt is the newest attempt's first broadcast. sentAtBlock tells a stuck attempt from a halted chain.
	sentAt      time.Time
	sentAtBlock uint64
	// sentWith is the balance as it was known at the last broadcast.
	sentWith *big.Int
	// depth is how many nonces were in flight before it when a node last took it. probed is set once it was sent again early.
	depth  int
	probed bool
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
	// gapIsReal is set for a filler whose nonce is known to be nobody else's.
	gapIsReal bool
	reestimate
	// rival is what keeps the newest attempt out of the pool, while the verdict says that something does.
	rival rival
	// escalation counts the replacements that were refused as too small.
	escalation      int
	outbidsStranger bool
	// asked is set from a bump that someone asked for until a node takes it.
	asked bool

	// admittedAt is set while an envelope is in flight.
	admittedAt time.Time
	// mayRunUntil is when the last envelope that seemed lost expires.
	mayRunUntil time.Time
	// failure is why the last envelope did not use the nonce. failures counts those that were not another's fault.
	failure  Verdict
	failures int

	// signBy is set while only the request that created it knows of it, and needs its hash.
	signBy     time.Time
	replayedAt time.Time

	// searchAt is set while the nonce seems used though no receipt is known.
	searchAt time.Time
	searches int
	// unexplained is set once a search has found no receipt either.
	unexplained bool
	trace
}

func (s *slot) share() *storage.Entry {
	s.shared = true
	return s.Entry
}

func (s *slot) own() {
	if s.shared {
		s.Entry, s.shared = s.Clone(), false
	}
}

func (s *slot) newest() *storage.Attempt { return &s.Attempts[len(s.Attempts)-1] }

func (s *slot) isOpen() bool { return s.State == storage.Reserved || s.State == storage.Sent }

// hashes lists the attempts' hashes, oldest first.
func (s *slot) hashes() []common.Hash {
	hashes := make([]common.Hash, len(s.Attempts))
	for i := range s.Attempts {
		hashes[i] = s.Attempts[i].Hash
	}
	return hashes
}

// weight is the memory that grows with the slot's data: its call data, the signed copy in each attempt, and its receipt's logs.
func (s *slot) weight() int {
	size := len(s.Intent.Data) * (1 + max(1, len(s.Attempts)))
	if !s.IsOperation() {
		for _, attempt := range s.Attempts {
			size += len(attempt.Raw)
		}
	}
	if s.Receipt != nil {
		for _, log := range s.Receipt.Logs {
			size += len(log.Data) + len(log.Topics)*common.HashLength
		}
	}
	return size
}

// queue is a set of slots in nonce order.
type queue struct{ tree *btree.BTreeG[*slot] }

func newQueue() queue {
	return queue{btree.NewG(16, func(a, b *slot) bool { return a.Nonce < b.Nonce })}
}

// newDeadlineQueue is in the order of deadlines instead.
func newDeadlineQueue() queue {
	return queue{btree.NewG(16, func(a, b *slot) bool {
		return cmp.Or(a.Deadline.Compare(b.Deadline), cmp.Compare(a.Nonce, b.Nonce)) < 0
	})}
}

func (q queue) set(s *slot, member bool) {
	if member {
		q.tree.ReplaceOrInsert(s)
	} else {
		q.tree.Delete(s)
	}
}

func (q queue) len() int { return q.tree.Len() }

// first and last return nil for an empty queue.
func (q queue) first() *slot {
	s, _ := q.tree.Min()
	return s
}

func (q queue) last() *slot {
	s, _ := q.tree.Max()
	return s
}

// all must not be used while the queue is modified.
func (q queue) all(yield func(*slot) bool) { q.tree.Ascend(yield) }

// from returns the first slot at or after that nonce, or nil.
func (q queue) from(nonce uint64) (found *slot) {
	q.tree.AscendGreaterOrEqual(&slot{Entry: &storage.Entry{Slot: storage.Slot{Nonce: nonce}}}, func(s *slot) bool {
		found = s
		return false
	})
	return found
}

// table holds the slots and their indexes, so that no step has to scan the backlog.
type table struct {
	slots  map[uint64]*slot
	byID   map[string]*slot
	byHash map[common.Hash]*slot
	// retries is keyed by the id that an operation retries.
	retries map[string]*slot

	// These follow from an entry's state.
	open, unsigned, included queue
	heldBytes                int
	owed                     owed
	// signedBelow is one past the highest nonce of an operation that has had an attempt.
	signedBelow uint64
	// holds sums what the operations that are not final keep from budgets.
	holds map[storage.Pot]*big.Int
	// expiring holds the open operations that a deadline may yet cancel, and taken those with a Taker.
	expiring, taken queue
	// unpublished holds the operations with events in their outbox.
	unpublished queue
	// toSign holds the operations that are signed whatever the window: replacements, SignNow, and what someone asked for.
	toSign queue
	// toSend holds the slots whose newest attempt is due for a broadcast.
	toSend queue
	// toEstimate holds the operations whose gas is to be estimated again.
	toEstimate queue
}

func newTable(self common.Address) table {
	return table{
		owed:  newOwed(self),
		slots: map[uint64]*slot{}, byID: map[string]*slot{}, byHash: map[common.Hash]*slot{},
		holds: map[storage.Pot]*big.Int{}, retries: map[string]*slot{}, expiring: newDeadlineQueue(), taken: newQueue(),
		open: newQueue(), unsigned: newQueue(), included: newQueue(),
		unpublished: newQueue(), toSign: newQueue(), toSend: newQueue(), toEstimate: newQueue(),
	}
}

func (t *table) insert(s *slot) {
	t.slots[s.Nonce] = s
	if s.IsOperation() {
		t.byID[s.ID] = s
	}
	if s.RetryOf != "" {
		t.retries[s.RetryOf] = s
	}
	for _, attempt := range s.Attempts {
		t.byHash[attempt.Hash] = s
	}
	t.unpublished.set(s, len(s.Outbox) > 0)
	t.file(s, true)
}

func (t *table) remove(s *slot) {
	t.file(s, false)
	t.unpublished.set(s, false)
	delete(t.slots, s.Nonce)
	delete(t.byID, s.ID)
	delete(t.retries, s.RetryOf)
	for _, attempt := range s.Attempts {
		delete(t.byHash, attempt.Hash)
	}
}

// openAttempt returns the slot that waits for that transaction to be included, or nil.
func (t *table) openAttempt(hash common.Hash) *slot {
	if s := t.byHash[hash]; s != nil && s.State == storage.Sent && s.newest().Hash == hash {
		return s
	}
	return nil
}

// update runs a change to the slot's entry, and keeps the queues true.
func (t *table) update(s *slot, change func()) {
	t.file(s, false)
	change()
	t.file(s, true)
}

// file adds the slot to the queues of its state, or takes it out of them.
func (t *table) file(s *slot, member bool) {
	t.countHold(s.Entry, member)
	t.heldBytes -= s.weighed
	if s.weighed = 0; member {
		s.weighed = s.weight()
	}
	t.heldBytes += s.weighed
	switch s.State {
	case storage.Reserved:
		t.unsigned.set(s, member)
	case storage.Sent:
		t.toSend.set(s, member)
	case storage.Included:
		t.included.set(s, member)
	default:
	}
	if s.IsOperation() && len(s.Attempts) > 0 {
		t.signedBelow = max(t.signedBelow, s.Nonce+1)
	}
	if !s.isOpen() {
		return
	}
	t.open.set(s, member)
	t.owed.count(s.Entry, member)
	if !s.Deadline.IsZero() && s.Cancellation == nil {
		t.expiring.set(s, member)
	}
	if s.Taker != nil {
		t.taken.set(s, member)
	}
	if !member {
		t.toSign.set(s, false)
		t.toEstimate.set(s, false)
	}
}
