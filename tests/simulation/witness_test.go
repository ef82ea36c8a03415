package simulation

import (
	"math"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// The checker listens to what the machine is told, and so knows when it has been shown a transaction that its store does not know.

// sighting is such a transaction, with the latest block of the node that showed it.
type sighting struct {
	*transaction
	block uint64
	// denied is set once a later answer, for that block or a later final one, has counted less. None can deny what is proved.
	denied, proved bool
}

// knowledge is what the processes on a store have been told.
type knowledge struct {
	sightings []*sighting
	// reviewed holds the transactions that were sighted when an operator looked.
	reviewed []*transaction
	// shownBelow is the highest count so far that did not end with an attempt of ours, true or not. A resume makes it acceptedBelow.
	shownBelow, acceptedBelow uint64
}

// witness is what a process has been told. A lesson enters the store's knowledge with the commit that follows it.
type witness struct {
	lessons, committingLessons []func(*knowledge)
	// batchSteps counts the steps since the last change was closed.
	batchSteps int
	// readAt is when a read of the account was last answered, and busyAt when there was last a backlog.
	readAt, busyAt time.Duration
	// toldDown is set while the head tells of an outage, and toldDownAt is the last step of one.
	toldDown   bool
	toldDownAt time.Duration
	// unreadSinceOutage is as of the last change.
	unreadSinceOutage bool
	awaitedRead       book.Ticket
	readAskedAt       time.Duration
	// signedBelow is like the store's, and includes what is not stored yet.
	signedBelow uint64
	// toldPrice is that of the last head, and has been since repricedAt.
	toldPrice  int64
	repricedAt time.Duration
	// resumingUntil is when the last resume expires, since it may wait for a read.
	resumingUntil time.Time
}

// labelledRead carries what a read has truly counted.
type labelledRead struct {
	sender.AccountRead
	balanceOnly bool
	counted     []*sighting
}

func (w *world) labelRead(asked sender.ReadAccount, read sender.AccountRead) labelledRead {
	labelled, account := labelledRead{AccountRead: read, balanceOnly: asked.BalanceOnly}, read.Account
	if read.Fault != "" || asked.BalanceOnly {
		return labelled
	}
	count := max(account.Latest, account.Pending)
	if account.Exact {
		count = account.Pending
		w.noteDenial(math.MaxUint64, count)
		if account.Latest > count {
			w.checker.deniedCount = account.Latest
		}
	}
	// A count that consensus has denied shows nothing when it comes true. Before new work, consensus must be asked again.
	discredited := count == w.checker.deniedCount && (asked.Exact || !asked.Prices)
	if w.config.SharedKey || (!account.Exact && (w.miscounting.on() || discredited)) {
		return labelled
	}
	for nonce := w.store.signedBelow; nonce < count; nonce++ {
		if tx := w.useOf(nonce); tx != nil && tx.origin != authorization {
			labelled.counted = append(labelled.counted, &sighting{transaction: tx, block: uint64(w.visible() - 1), proved: account.Exact})
		}
	}
	w.checker.sighted = append(w.checker.sighted, labelled.counted...)
	return labelled
}

func (w *world) noteDenial(block, count uint64) {
	for _, s := range w.checker.sighted {
		s.denied = s.denied || (!s.proved && block >= s.block && count <= s.nonce)
	}
}

// stands is false too once the nonce has gone to something that needs no pause. A traced authorisation explains its nonce even after a reorg.
func (w *world) stands(s *sighting) bool {
	use := w.useOf(s.nonce)
	return !s.denied && !w.checker.authorized[s.nonce] && s.nonce >= w.store.acceptedBelow && !w.store.knows(s.transaction) && (use == nil || (use.origin != authorization && !w.store.knows(use)))
}

func (w *world) learn(lesson func(*knowledge)) { w.lessons = append(w.lessons, lesson) }

func (w *world) keepLessons() {
	for _, lesson := range w.committingLessons {
		lesson(&w.store.knowledge)
	}
	w.committingLessons = nil
}

func accept(k *knowledge) { k.sightings, k.acceptedBelow = nil, k.shownBelow }

// overhear returns the event as the machine is to get it.
func (w *world) overhear(event sender.Event) sender.Event {
	if w.batchSteps++; w.toldDown {
		w.toldDownAt = w.now
	}
	switch event := event.(type) {
	case labelledRead:
		w.overhearRead(event)
		return event.AccountRead
	case sender.TakerFound:
		w.overhearTrace(event)
	case sender.Signed:
		for _, signature := range event.Signatures {
			w.signedBelow = max(w.signedBelow, signature.Draft.Nonce+1)
		}
	case sender.Head:
		w.toldDown = !event.Up
		if price := event.Market.BaseFee.Int64() + event.Market.Tip.Int64(); price != w.toldPrice {
			w.toldPrice, w.repricedAt = price, w.now
		}
	case sender.SetPaused:
		if !event.Paused && w.clock().Before(event.Expires) {
			w.resumingUntil = event.Expires
			w.learn(accept)
		}
	}
	return event
}

func (w *world) overhearRead(read labelledRead) {
	// The machine gives up on an answer after 30 seconds, some of which a slow commit has taken.
	const surelyAwaited = 25 * time.Second
	if read.Ticket != w.awaitedRead {
		return
	}
	if read.Fault != "" && w.committing == nil && w.batchSteps == 1 && w.status.Backlog == 0 {
		w.toldDownAt = w.now // to an idle sender a failed read is an outage, however late it comes
	}
	if w.awaitedRead = 0; read.Fault != "" || read.balanceOnly {
		return
	}
	w.readAt = w.now
	signedBelow, awaited, resuming := max(w.signedBelow, w.store.signedBelow), w.now-w.readAskedAt < surelyAwaited, w.clock().Before(w.resumingUntil)
	count := max(read.Account.Latest, read.Account.Pending)
	top := w.store.at(count - 1)
	beyondOurs := top == nil || len(top.Attempts) == 0
	w.learn(func(k *knowledge) {
		if beyondOurs {
			k.shownBelow = max(k.shownBelow, count)
		}
		for _, s := range read.counted {
			if awaited && s.nonce >= signedBelow && !slices.ContainsFunc(k.sightings, func(old *sighting) bool {
				return old.transaction == s.transaction && !old.denied && old.proved == s.proved
			}) {
				k.sightings = append(k.sightings, s)
			}
		}
		if resuming {
			accept(k)
		}
	})
}

// overhearTrace is for a transaction at the nonce of an open operation, unless a noticed rollback makes it the operation's own.
func (w *world) overhearTrace(traced sender.TakerFound) {
	for _, use := range traced.Uses {
		tx, entry := w.byHash[use.Taker.Hash], w.store.live[use.Nonce]
		if tx.origin == authorization {
			w.checker.authorized[use.Nonce] = true
		}
		if !w.store.knows(tx) {
			w.learn(func(k *knowledge) { k.shownBelow = max(k.shownBelow, use.Nonce+1) })
		}
		if w.config.SharedKey || tx.origin == authorization || entry == nil || (entry.State != storage.Reserved && entry.State != storage.Sent) ||
			w.committing != nil || use.Nonce < w.store.record.Rollback.KnownBelow && entry.Intent.DifferingField(use.Intent) == "" {
			continue
		}
		s := &sighting{transaction: tx, block: use.Taker.BlockNumber, proved: use.Final}
		w.checker.sighted = append(w.checker.sighted, s)
		w.learn(func(k *knowledge) { k.sightings = append(k.sightings, s) })
	}
}

func (w *world) noteReview() {
	for _, s := range w.store.sightings {
		if w.stands(s) && w.useOf(s.nonce) == s.transaction {
			w.store.reviewed = append(w.store.reviewed, s.transaction)
		}
	}
}
