package book

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// A wallet library repeats a request whose reply it has lost, and gives no id by which the repeat could be known.
// The host knows it by its nonce if it has one. Otherwise it is known here, by its caller and its intent.

// Digest stands for an intent of a caller.
type Digest [sha256.Size]byte

// DigestOf is equal for equal callers and intents.
func DigestOf(caller string, intent storage.Intent) Digest {
	return sha256.Sum256(append(fmt.Appendf(nil, "%q %v %v ", caller, intent.To, intent.Value), intent.Data...))
}

// Recent is an operation that a request without an id may repeat.
type Recent struct {
	digest    Digest
	id        string
	createdAt time.Time
}

// RecentOf reports false for an operation that will never be paid, which is safe to repeat.
func RecentOf(entry *storage.Entry) (Recent, bool) {
	if !entry.IsOperation() || entry.Verdict() == storage.Never {
		return Recent{}, false
	}
	return Recent{DigestOf(entry.Caller, entry.Intent), entry.ID, entry.CreatedAt}, true
}

// recents holds the operations of the last window, but only while requests without an id come.
type recents struct {
	// byDigest has all of an intent, since the last may turn out never to be paid.
	byDigest map[Digest][]Recent
	window   time.Duration
	askedAt  time.Time
	sweptAt  time.Time
	// recalled is set once the store has given the finished ones. Until then admissions wait.
	recalled  bool
	recalling Gate
	ticket    Ticket
	waiting   []*Admission
}

func (r *recents) add(recent Recent) {
	r.byDigest[recent.digest] = append(r.byDigest[recent.digest], recent)
}

func (r *recents) forget(digest Digest, gone func(Recent) bool) {
	r.byDigest[digest] = slices.DeleteFunc(r.byDigest[digest], gone)
	if len(r.byDigest[digest]) == 0 {
		delete(r.byDigest, digest)
	}
}

func (r *recents) note(op *Live) {
	if r.window == 0 {
		return
	}
	if recent, ok := RecentOf(op.Entry); ok {
		r.add(recent)
	}
}

// ForgetIfUnpaid must follow any change of an operation's verdict.
func (b *Book) ForgetIfUnpaid(op *Live) {
	if b.recents.window > 0 && op.Verdict() == storage.Never {
		b.recents.forget(DigestOf(op.Caller, op.Intent), func(recent Recent) bool { return recent.id == op.ID })
	}
}

// awaitsRecall reports whether the admission must wait to know the recent operations.
func (d *Admissions) awaitsRecall(a *Admission) bool {
	r, window := &d.book.recents, a.Order().RepeatWindow
	if window == 0 {
		return false
	}
	if window > r.window {
		// What is known stays, for the admissions that are under way.
		*r = recents{byDigest: r.byDigest, window: window, sweptAt: d.turn.now, waiting: r.waiting}
		if r.byDigest == nil {
			r.byDigest = map[Digest][]Recent{}
		}
		for _, op := range slices.SortedFunc(maps.Values(d.book.byID), inOrder) {
			if d.turn.Since(op.CreatedAt) < window {
				r.note(op)
			}
		}
	}
	r.askedAt = d.turn.now
	if !r.recalled {
		r.waiting = append(r.waiting, a)
	}
	return !r.recalled
}

// PlanRecall asks for the recent operations that have finished, if an admission waits for them.
func (d *Admissions) PlanRecall() *Recall {
	r, now := &d.book.recents, d.turn.now
	if len(r.waiting) == 0 || !r.recalling.IsOpen(now) {
		return nil
	}
	r.recalling.Start(now)
	r.ticket = d.turn.NewTicket()
	return &Recall{Ticket: r.ticket, Since: now.Add(-r.window)}
}

// Recalled lets the admissions go on that waited for the answer.
func (d *Admissions) Recalled(recalled Recalled) {
	r := &d.book.recents
	if recalled.Ticket != r.ticket || r.recalled {
		return
	}
	r.recalling.Finish(d.turn.now, recalled.Fault != "")
	if recalled.Fault != "" {
		return
	}
	for _, recent := range recalled.Recents {
		r.add(recent)
	}
	for digest, same := range r.byDigest {
		slices.SortFunc(same, func(a, b Recent) int { return cmp.Or(a.createdAt.Compare(b.createdAt), cmp.Compare(a.id, b.id)) })
		r.byDigest[digest] = slices.CompactFunc(same, func(a, b Recent) bool { return a.id == b.id })
	}
	for _, a := range r.waiting {
		if d.byID[a.Order().ID] == a {
			d.vet(a)
		}
	}
	r.recalled = true
	r.waiting = nil
}

// ExpireRecents forgets the operations that no admission can repeat any more.
func (d *Admissions) ExpireRecents() {
	r := &d.book.recents
	r.waiting = slices.DeleteFunc(r.waiting, func(a *Admission) bool { return d.byID[a.Order().ID] != a })
	// The window counts back from the start of an admission, and none lasts as long as an effect may.
	life := r.window + AnswerTimeout
	switch {
	case r.window == 0 || d.turn.Since(r.sweptAt) < r.window/2:
	case d.turn.Since(r.askedAt) >= life:
		*r = recents{}
	default:
		r.sweptAt = d.turn.now
		for digest := range r.byDigest {
			r.forget(digest, func(recent Recent) bool { return d.turn.Since(recent.createdAt) >= life })
		}
	}
}

// CheckRepeat refuses an order that repeats a recent operation of its caller, and names that.
func (d *Admissions) CheckRepeat(a *Admission) *Refusal {
	order := a.Order()
	if order.RepeatWindow <= 0 {
		return nil
	}
	same := d.book.recents.byDigest[DigestOf(order.Caller, order.Intent)]
	if last := len(same) - 1; last >= 0 && a.since.Sub(same[last].createdAt) < order.RepeatWindow {
		return &Refusal{Code: Conflict, Repeats: same[last].id, Message: fmt.Sprintf("this repeats operation %q", same[last].id)}
	}
	return nil
}
