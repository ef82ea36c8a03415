package groups

import (
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/group"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	groupName = "hot"
	// lowMark covers any one transaction at any ceiling, so that a sender which its funder serves is never short for good.
	lowMark, highMark = 45_000_000, 56_000_000
	// quietTickEvery is for a sender with no work.
	quietTickEvery = 5
)

// cluster is the machines, each on a shard of its own.
type cluster struct {
	group, funder *node
	// senders ends with the funder, and nodes with the group.
	senders, nodes []*node
	// members is the configuration's list.
	members     []*node
	ticks       int
	lastRequest book.RequestID
	slowStore   spell
	// rolledBackAt is the epoch of a manifest that tells of a rollback.
	rolledBackAt time.Time
}

// node is a sender or the group, through all its owners.
type node struct {
	key   storage.Key
	index int
	rule  *sender.TopUpRule
	store *store
	// claim rises whenever an owner ends.
	claim int
	owner
	ledger
	topUps []*topUp
	// unsigned is while the signer is away, and held while the operator wants a pause. A signer that is gone never comes back.
	unsigned, held spell
	signerGone     bool
	wasMember      bool
}

// owner is what a takeover loses. It has one of the two machines, or while there is no owner neither.
type owner struct {
	sender     *sender.Machine
	group      *group.Machine
	committing *storage.Change
	askers     []asker

	status      sender.Status
	groupStatus group.Status
	// head is set until the machine has been given it. watched is how many blocks the watcher has read.
	head    *sender.Head
	watched int
	reads   []book.Funds
}

func (n *node) String() string {
	if n.key.Kind == storage.KindGroup {
		return "the group"
	}
	return fmt.Sprintf("0x%x", n.key.Address[0])
}

func (n *node) isOwned() bool { return n.sender != nil || n.group != nil }

func (w *world) buildCluster() {
	for i := range pick(w, maxSenders-1, maxSenders) {
		key := storage.Key{Chain: 1, Address: common.Address{0xa0 + byte(i)}}
		w.senders = append(w.senders, &node{key: key, index: i, store: newStore(), ledger: ledger{pool: map[uint64]*transaction{}}})
	}
	w.funder, w.group = w.senders[len(w.senders)-1], &node{key: storage.GroupKey(1, groupName), store: newStore()}
	w.nodes = append(slices.Clone(w.senders), w.group)
	for i, n := range w.candidates() {
		if w.chance(0.3) {
			n.rule = &sender.TopUpRule{Funder: w.funder.key.Address, Below: big.NewInt(lowMark), To: big.NewInt(highMark)}
		}
		if i < 2 || w.chance(0.7) {
			w.members = append(w.members, n)
		}
	}
	w.planLimits()
}

// candidates are the senders that can be members.
func (w *world) candidates() []*node { return w.senders[:len(w.senders)-1] }

func (w *world) senderAt(address common.Address) *node {
	if i := slices.IndexFunc(w.senders, func(n *node) bool { return n.key.Address == address }); i >= 0 {
		return w.senders[i]
	}
	return nil
}

// start claims the node's shard, and goes on from what the store holds.
func (w *world) start(n *node) {
	if record := n.store.record; !record.Rollback.Epoch.Equal(w.rolledBackAt) {
		record.Rollback, record.Paused = storage.Rollback{Epoch: w.rolledBackAt, KnownBelow: record.NextNonce}, true
		n.store.apply(commit{w.now, &storage.Change{Key: n.key, Sender: record}})
	}
	if n == w.group {
		config := group.Config{Key: n.key, MaxWaiting: 12, MaxFeePerGas: big.NewInt(chainCeiling)}
		for _, m := range w.members {
			config.Members, m.wasMember = append(config.Members, m.key.Address), true
		}
		n.group, n.groupStatus = group.New(config, n.store.load(n.key))
	} else {
		n.sender, n.status = sender.New(sender.Config{
			Key: n.key, HoldsKey: true, Terms: sender.Terms{TopUp: n.rule}, Window: 2, MaxBacklog: 5,
			MaxFeePerGas: big.NewInt(chainCeiling), MaxCancelFeePerGas: big.NewInt(cancelCeiling),
			RebroadcastAfter: 4 * time.Second, BumpAfter: 6 * time.Second, BumpPercent: 13, GapFillAfter: 10 * time.Second, MaxAge: time.Hour,
		}, n.store.load(n.key))
		n.head, n.watched = new(w.viewOf(n).head()), len(w.blocks)
	}
	w.tickOne(n)
}

// depose ends the node's owner. The next one starts after that long.
func (w *world) depose(n *node, away time.Duration) {
	how := "between commits"
	if change := n.committing; change != nil {
		if how = pick(w, "the commit landed", "the commit was lost"); how == "the commit landed" {
			w.commit(n, change)
		} else if w.chance(0.5) {
			n.store.archive(change) // a backend may let these be found all the same
		}
	}
	if n == w.group {
		w.reach("takeover of the group", how)
	} else {
		w.reach("takeover of a sender", how)
	}
	w.note("TAKEOVER of %s: %s", n, how)
	for _, a := range n.askers {
		a.hear(nil)
	}
	n.owner = owner{}
	n.claim++
	claim := n.claim
	w.after(away, func() {
		if n.claim == claim {
			w.start(n)
		}
	})
}

func (w *world) takeOver(n *node) {
	w.depose(n, w.upTo(pick(w, time.Second, time.Second, 6*time.Second)))
}

func (w *world) tick() {
	w.ticks++
	for _, n := range w.nodes {
		if n.sender == nil || n.sender.Busy() || w.ticks%quietTickEvery == 0 {
			w.tickOne(n)
		}
	}
}

func (w *world) tickOne(n *node) {
	if n == w.group {
		w.step(n, group.Tick{})
	} else {
		w.step(n, sender.Tick{})
	}
}

func (w *world) step(n *node, event book.Event) {
	switch {
	case n.group != nil:
		n.group.Step(w.clock(), event)
	case n.sender != nil:
		if n.head != nil {
			n.sender.Step(w.clock(), *n.head)
			n.head = nil
		}
		n.sender.Step(w.clock(), event)
	default:
		return
	}
	if n.committing == nil {
		w.closeBatch(n)
	}
	if n.committing != nil && n.sender != nil {
		w.startVets(n, n.sender.EarlyVets())
	}
}

func (w *world) closeBatch(n *node) {
	var change storage.Change
	var mustCommit bool
	if n.group != nil {
		change, mustCommit = n.group.Ready(w.clock())
	} else {
		change, mustCommit = n.sender.Ready(w.clock())
	}
	if !mustCommit {
		w.perform(n)
		return
	}
	n.committing = new(change)
	claim, latency := n.claim, 5*time.Millisecond
	if w.during(w.slowStore) {
		latency = time.Second
	}
	w.after(w.upTo(latency), func() {
		switch {
		case n.claim != claim:
		case w.stormy && w.chance(w.crashRate):
			w.takeOver(n)
		default:
			w.commit(n, n.committing)
			n.committing = nil
			w.perform(n)
			w.closeBatch(n)
		}
	})
}

func (w *world) commit(n *node, change *storage.Change) {
	if err := storage.CheckChanges(*change); err != nil {
		w.failf("%v", err)
	}
	if n == w.group {
		w.checkGroupChange(change)
	} else {
		w.checkSenderChange(n, change)
	}
	n.store.apply(commit{w.now, change})
}
