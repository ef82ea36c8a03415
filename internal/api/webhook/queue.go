package webhook

import (
	"math/rand/v2"
	"slices"
	"time"
)

const (
	maxPosts = 64
	// maxRetryPosts leaves room for new events beside old ones that hang, and maxAgainPosts beside a replay.
	maxRetryPosts, maxAgainPosts = 16, 32
	// maxWaiting keeps a ledger to about 150 KiB.
	maxWaiting = 4096
	// sweepInterval is how long the overflow waits while the events that crowded it out are still refused.
	sweepInterval = time.Hour
)

// item is a debt in a courier's hands.
type item struct {
	debt
	lane lane
	// message is nil once it would have to be kept for long. It is then read from the log.
	message *message
}

// queue decides what is posted when. It has no I/O and no clock. Each owed item is in one lane, or is being posted.
type queue struct {
	// ledger's Debts are up to date only after settle.
	*ledger
	owed map[place]*item
	// lanes[retries] is in the order of the log.
	lanes   [retries + 1][]*item
	posting [retries + 1]int
}

func newQueue(l *ledger) *queue {
	q := &queue{ledger: l, owed: map[place]*item{}}
	for _, d := range l.Debts {
		it := &item{debt: d}
		if d.Failures > 0 {
			it.lane = retries
		}
		q.add(it)
	}
	return q
}

// settle brings the ledger up to date.
func (q *queue) settle() {
	q.Debts = q.Debts[:0]
	for _, it := range q.owed {
		q.Debts = append(q.Debts, it.debt)
	}
	slices.SortFunc(q.Debts, debt.compare)
}

// add ignores an event that is owed already.
func (q *queue) add(it *item) {
	if q.owed[it.place()] == nil {
		q.owed[it.place()] = it
		q.lanes[it.lane] = append(q.lanes[it.lane], it)
	}
}

func (q *queue) hasRoom(l lane) bool { return len(q.lanes[l]) < maxPosts }

func (q *queue) inFlight() int { return q.posting[fresh] + q.posting[again] + q.posting[retries] }

// next returns an item to post now. Without one it returns when to ask again, or 0 if only a change can bring one.
func (q *queue) next(now stamp) (_ *item, wake stamp) {
	limits := [...]int{fresh: maxPosts, again: maxAgainPosts, retries: maxRetryPosts}
	// Retries come first, or a backlog of new events would starve them. Their limit keeps them from doing the same.
	for _, l := range []lane{retries, fresh, again} {
		if len(q.lanes[l]) == 0 || q.posting[l] >= limits[l] || q.inFlight() >= maxPosts {
			continue
		}
		i := 0
		if l == retries {
			i = q.likeliestRetry(now)
		}
		it := q.lanes[l][i]
		if at := max(it.Due, q.Pace.opensAt(l)); at > now {
			wake = earlier(wake, at)
			continue
		}
		q.lanes[l] = slices.Delete(q.lanes[l], i, i+1)
		q.posting[l]++
		q.Pace.began(l, now)
		return it, 0
	}
	return nil, wake
}

// likeliestRetry prefers, among those that are due, the newest of those that have failed least. So an event that failed
// by chance does not wait behind those that always do. If none is due, it returns the first that will be.
func (q *queue) likeliestRetry(now stamp) (best int) {
	waiting := q.lanes[retries]
	for i, it := range waiting {
		due, bestDue := max(it.Due, now), max(waiting[best].Due, now)
		if due < bestDue || (due == bestDue && it.Failures <= waiting[best].Failures) {
			best = i
		}
	}
	return best
}

// forget ends a post whose event is no longer owed.
func (q *queue) forget(it *item) {
	q.posting[it.lane]--
	delete(q.owed, it.place())
}

func (q *queue) delivered(it *item, now stamp) {
	q.forget(it)
	q.Pace.succeeded()
	q.DeliveredAt = now
}

func (q *queue) failed(it *item, f *failure, now stamp) {
	q.posting[it.lane]--
	q.Pace.failed(&it.debt, f, now)
	q.LastError = f.words
	q.LastErrorAt = now

	it.Failures++
	pause := eventPauses.After(it.Failures)
	// The jitter keeps events that failed together from coming back together.
	it.Due = now.add(max(pause+rand.N(pause/5), f.retryAfter))
	it.lane = retries
	it.message = nil
	i, _ := slices.BinarySearchFunc(q.lanes[retries], it, func(a, b *item) int { return a.compare(b.debt) })
	q.lanes[retries] = slices.Insert(q.lanes[retries], i, it)
	if len(q.lanes[retries]) > maxWaiting {
		q.spillOldest(now)
	}
}

func (q *queue) spillOldest(now stamp) {
	oldest := q.lanes[retries][0]
	q.lanes[retries] = slices.Delete(q.lanes[retries], 0, 1)
	delete(q.owed, oldest.place())
	if q.Overflow.isEmpty() {
		q.SweepAt = now.add(sweepInterval)
	}
	q.Overflow = q.Overflow.join(span{First: oldest.Page, Last: oldest.Page, Since: oldest.Since, Refused: 1})
}

// sweep has the overflow read again once the endpoint takes what it had refused, or else at intervals. It reports whether it did.
func (q *queue) sweep(now stamp) bool {
	if q.Overflow.isEmpty() || !q.Again.isEmpty() || (len(q.lanes[retries]) > maxWaiting/2 && now < q.SweepAt) {
		return false
	}
	q.Again = q.Overflow
	q.Overflow = span{}
	return true
}

// hurry ends every pause. It is for when someone has probably mended the endpoint.
func (q *queue) hurry() {
	q.Pace = pace{}
	q.SweepAt = 0
	for _, it := range q.lanes[retries] {
		it.Due = 0
	}
}

// dropBefore gives up what was owed from pages that the log no longer has, and reports whether there was any.
func (q *queue) dropBefore(first uint64) (lost bool) {
	for l := range q.lanes {
		q.lanes[l] = slices.DeleteFunc(q.lanes[l], func(it *item) bool {
			if it.Page >= first {
				return false
			}
			delete(q.owed, it.place())
			lost = true
			return true
		})
	}
	for _, s := range []*span{&q.Again, &q.Overflow} {
		lost = lost || (!s.isEmpty() && s.First < first)
		*s = s.from(first)
	}
	return lost
}
