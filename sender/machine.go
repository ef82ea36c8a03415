// Package sender holds the rules for one (chain, sender), as a state machine with no I/O,
// goroutines, clocks or randomness.
//
// A driver feeds it with Step, and then runs this cycle:
//
//	change, mustCommit := m.Ready(now)
//	// if mustCommit: store change under the shard's claim; Step may be called meanwhile
//	effects := m.Committed()
//
// Replies, signed bytes and events exist only in what Committed returns, so none can leave
// before the change behind it is stored. If a commit fails, the machine must be discarded
// and a new one made from what the store holds.
//
// Each effect is answered by an event. Work is derived from state, so an answer that is
// lost, repeated or late costs a delay and nothing else.
package sender

import (
	"cmp"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/storage"
)

// Terms are the risks that a configured sender's operator has accepted.
type Terms struct {
	// SharedKey lets the sender go on past nonces that others have used.
	SharedKey bool
	// QueueUnfunded admits more than the balance covers.
	QueueUnfunded bool
}

// Config is what a machine knows about its chain and its sender.
type Config struct {
	Key storage.Key
	// Coin names amounts in messages.
	Coin amount.Coin
	// HoldsKey is true for a configured sender, and false for a wallet.
	HoldsKey bool
	Terms
	// Envelopes is true for Hedera: no mempool, no replacement, and a count that lags consensus.
	Envelopes bool
	// NoMempool is true for an EVM chain that runs a transaction as it arrives, and refuses an early nonce.
	NoMempool bool
	// Window is the most nonces in flight: broadcast, and not yet included.
	Window int
	// MaxBacklog is the most entries that may wait for inclusion.
	MaxBacklog int
	// MaxFeePerGas is the chain's ceiling.
	MaxFeePerGas *big.Int
	// MaxCancelFeePerGas is the only ceiling of a no-op.
	MaxCancelFeePerGas *big.Int
	// MaxFee, when set, bounds gas times the fee cap. Nodes refuse a transaction above theirs for good.
	MaxFee           *big.Int
	RebroadcastAfter time.Duration
	BumpAfter        time.Duration
	// BumpPercent is how far a replacement raises the fees, until a node refuses that as too little.
	BumpPercent int
	// GapFillAfter is how long a skipped nonce stays unused before a no-op fills it.
	GapFillAfter time.Duration
	// MaxAge is how long a wallet transaction stays pending.
	MaxAge time.Duration
	// ReplyHold is the least time between a pending count and the reply to a wallet's send.
	ReplyHold time.Duration
	// ReorderWindow is how long a request with too high a nonce waits for those before it.
	ReorderWindow time.Duration
}

func (c Config) hasMempool() bool { return !c.Envelopes && !c.NoMempool }

// With fills in what the chain has shown.
func (c Config) With(learned Learned) Config {
	c.NoMempool = c.NoMempool || learned.NoMempool
	c.BumpAfter = cmp.Or(learned.BumpAfter, c.BumpAfter)
	c.RebroadcastAfter = cmp.Or(learned.RebroadcastAfter, c.RebroadcastAfter)
	c.MaxFee = cmp.Or(learned.MaxFee, c.MaxFee)
	if learned.MaxFeePerGas != nil {
		c.MaxFeePerGas = learned.MaxFeePerGas
		c.MaxCancelFeePerGas = new(big.Int).Lsh(learned.MaxFeePerGas, 1)
	}
	return c
}

// Machine is one sender's state. It is not safe for concurrent use.
type Machine struct {
	// config is given, with what the head has learned.
	given, config Config
	now           time.Time
	// head has the market as the node has shown it in refusals too: see floor.
	head  Head
	floor floor
	// headMovedAt is when the head's number last changed.
	headMovedAt time.Time
	table
	record storage.Sender
	counts
	run
	gap
	countedGap countedGap
	inquiry    inquiry
	solvency   solvency
	recents    recents
	lastNeeded *big.Int
	// strangers holds the intents that have taken operations' nonces, while any operation is open.
	strangers map[uint64]intentDigest

	tickets    Ticket
	admissions map[string]*admission
	// waiting holds, in arrival order, the requests that need a read of the account.
	waiting []waiter
	// stalled holds the admissions that wait for a balance, or for the end of an inquiry.
	stalled []*admission
	// hurried holds the operations that were given a signBy, oldest first.
	hurried []*slot
	// early is in nonce order.
	early []early
	// relays holds the wallets that wait for the node's verdict on a transaction.
	relays map[common.Hash][]Request
	// parked holds replacements that wait for the verdict on the attempt before them.
	parked        []Relay
	lastPendingAt time.Time

	// askers wait to be shown the attempt that they asked for.
	askers []asker
	room   room
	// escalation is that of the last replacement that a node took.
	escalation int
	// batch is the last broadcast, whose answer may end early.
	batch   []common.Hash
	batchAt time.Time

	estimating, signing, broadcasting, peeking, searching, tracing, checking, publishing call
	signerError, searchFault, traceFault, checkFault                                     string
	// recheck is set when any included block may have been orphaned.
	recheck bool
	// doubtedBlock, when it is Doubted, joins the next check.
	doubtedBlock Block
	// These spare a scan of the window until the next tick.
	nothingToSearch, nothingToTrace bool

	// What the next Ready will hold.
	dirty       map[uint64]struct{}
	finished    []*storage.Entry
	recordDirty bool
	fence       bool
	effects     Effects
	// held are the effects of the change that is being committed.
	held       Effects
	committing bool
}

// New returns a machine that goes on from stored state, and the status that this state shows.
func New(config Config, stored storage.Live) (*Machine, Status) {
	m := &Machine{
		given:      config,
		config:     config,
		table:      newTable(config.Key.Address),
		solvency:   newSolvency(),
		record:     stored.Sender,
		strangers:  map[uint64]intentDigest{},
		admissions: map[string]*admission{},
		relays:     map[common.Hash][]Request{},
		dirty:      map[uint64]struct{}{},
		recheck:    true,
	}
	for _, entry := range stored.Entries {
		m.insert(&slot{Entry: entry, shared: true})
	}
	return m, m.status()
}

// Step applies an event.
func (m *Machine) Step(now time.Time, event Event) {
	m.now = now
	event.apply(m)
}

// Ready closes the current batch of steps and returns what they changed. The change must be
// committed if mustCommit is set, even when it is empty: a reply may rest on the claim still
// standing. Committed must be called before Ready is called again.
func (m *Machine) Ready(now time.Time) (change storage.Change, mustCommit bool) {
	if m.committing {
		panic("sender: Ready was called twice without Committed")
	}
	m.now = now
	m.cancelOverdue()
	m.cancelUnsigned()
	m.planRecall()
	m.planAccountRead()
	m.planFundsRead()
	m.planFinalCount()
	m.planSigning()
	m.planEstimates()
	if m.config.Envelopes {
		m.planRun()
	} else {
		m.planBroadcast()
	}
	m.planSearch()
	m.planTrace()
	m.planBlockCheck()
	m.planPublish()
	m.answerAskers()

	change = storage.Change{Key: m.config.Key, Sender: m.record, Finish: m.finished}
	for _, nonce := range slices.Sorted(maps.Keys(m.dirty)) {
		if s := m.slots[nonce]; s != nil {
			change.Put = append(change.Put, s.share())
		} else {
			change.Delete = append(change.Delete, nonce)
		}
	}
	mustCommit = len(m.dirty) > 0 || len(m.finished) > 0 || m.recordDirty || m.fence

	m.effects.Status = m.status()
	m.held, m.effects, m.committing = m.effects, Effects{}, true
	if len(m.dirty) > 0 {
		m.dirty = map[uint64]struct{}{}
	}
	m.finished, m.recordDirty, m.fence = nil, false, false
	return change, mustCommit
}

// Committed reports that the change from Ready is stored, and returns what may now be done.
func (m *Machine) Committed() Effects {
	if !m.committing {
		panic("sender: Committed was called without Ready")
	}
	effects := m.held
	m.held, m.committing = Effects{}, false
	return effects
}

// Busy reports whether the machine has entries or requests, and so needs frequent ticks and every new head.
func (m *Machine) Busy() bool {
	return len(m.slots) > 0 || len(m.admissions) > 0 || len(m.waiting) > 0 || len(m.early) > 0 || m.readDue() || m.isInquiring()
}

// Waiting reports whether a busy machine can do with a tick every few seconds. That is so for a wallet
// with no request in hand and nothing on its way, of which strangers can make very many.
func (m *Machine) Waiting() bool {
	return !m.config.HoldsKey && m.activated && len(m.waiting)+len(m.early)+len(m.relays)+len(m.parked) == 0 &&
		(!m.config.Envelopes || m.obstacle != Verdict{} && !m.hasInFlight())
}

// Disposable reports whether a new machine with no stored state would behave as this one does.
func (m *Machine) Disposable() bool {
	return !m.config.HoldsKey && !m.Busy() && m.record.IsZero() && !m.committing &&
		m.now.Sub(m.lastPendingAt) >= m.config.ReplyHold
}

// edit makes the slot's entry safe to modify and includes it in the next commit.
func (m *Machine) edit(s *slot) {
	s.own()
	m.dirty[s.Nonce] = struct{}{}
}

// stamp is the current time as it is stored, at a precision that every backend keeps.
func (m *Machine) stamp() time.Time { return m.now.UTC().Truncate(time.Microsecond) }

func (m *Machine) newTicket() Ticket {
	m.tickets++
	return m.tickets
}

func (m *Machine) reply(reply Reply) { m.effects.Replies = append(m.effects.Replies, reply) }

func (m *Machine) refuse(request RequestID, refusal *Refusal) {
	m.reply(Reply{Request: request, Refusal: refusal})
}

// call allows one effect of a kind at a time. It lapses, so a lost answer cannot jam the sender.
type call struct {
	blockedUntil time.Time
	// failures counts those in a row.
	failures int
}

func (c *call) free(now time.Time) bool { return !now.Before(c.blockedUntil) }

func (c *call) start(now time.Time) { c.blockedUntil = now.Add(answerTimeout) }

func (c *call) finish(now time.Time, failed bool) {
	if c.failures++; !failed {
		c.failures = 0
	}
	c.blockedUntil = now.Add(effectPause.After(c.failures))
}

// forgive ends the pause after a failure whose cause is gone.
func (c *call) forgive(now time.Time) {
	if c.failures > 0 && c.blockedUntil.Sub(now) <= effectPause.Longest {
		c.finish(now, false)
	}
}
