package sender

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

// A wallet library repeats a call whose reply it has lost, and gives no id by which the repeat could be known.
// It is known by its nonce if it has one, and otherwise by its caller and its intent.

type intentDigest [sha256.Size]byte

func digestOf(caller string, intent storage.Intent) intentDigest {
	return sha256.Sum256(append(fmt.Appendf(nil, "%q %v %v ", caller, intent.To, intent.Value), intent.Data...))
}

// Recent is an operation that a call without an id may repeat.
type Recent struct {
	digest    intentDigest
	id        string
	createdAt time.Time
}

// RecentOf reports false for an operation that will never be paid, which is safe to repeat.
func RecentOf(entry *storage.Entry) (Recent, bool) {
	if !entry.IsOperation() || entry.Verdict() == storage.Never {
		return Recent{}, false
	}
	return Recent{digestOf(entry.Caller, entry.Intent), entry.ID, entry.CreatedAt}, true
}

// recents holds the operations of the last window, but only while such calls come.
type recents struct {
	byDigest map[intentDigest]Recent
	window   time.Duration
	askedAt  time.Time
	sweptAt  time.Time
	// recalled is set once the store has given the finished ones. Until then admissions wait.
	recalled  bool
	recalling call
	ticket    Ticket
	waiting   []*admission
}

func (r *recents) add(recent Recent) {
	if !recent.createdAt.Before(r.byDigest[recent.digest].createdAt) {
		r.byDigest[recent.digest] = recent
	}
}

// noteRecent follows an operation's creation, and any change of its verdict.
func (m *Machine) noteRecent(s *slot) {
	if m.recents.window == 0 {
		return
	}
	if recent, ok := RecentOf(s.Entry); ok {
		m.recents.add(recent)
	} else if digest := digestOf(s.Caller, s.Intent); m.recents.byDigest[digest].id == s.ID {
		delete(m.recents.byDigest, digest)
	}
}

// awaitsRecall reports whether the admission must wait to know the recent operations.
func (m *Machine) awaitsRecall(a *admission) bool {
	r, window := &m.recents, a.order().RepeatWindow
	if window == 0 {
		return false
	}
	if window > r.window {
		*r = recents{byDigest: map[intentDigest]Recent{}, window: window, sweptAt: m.now, waiting: r.waiting}
		for _, nonce := range slices.Sorted(maps.Keys(m.slots)) {
			if s := m.slots[nonce]; m.now.Sub(s.CreatedAt) < window {
				m.noteRecent(s)
			}
		}
	}
	if r.askedAt = m.now; !r.recalled {
		r.waiting = append(r.waiting, a)
	}
	return !r.recalled
}

func (m *Machine) planRecall() {
	if r := &m.recents; len(r.waiting) > 0 && r.recalling.free(m.now) {
		r.recalling.start(m.now)
		r.ticket = m.newTicket()
		m.effects.Recall = &Recall{Ticket: r.ticket, Since: m.now.Add(-r.window)}
	}
}

func (recalled Recalled) apply(m *Machine) {
	r := &m.recents
	if recalled.Ticket != r.ticket || r.recalled {
		return
	}
	if r.recalling.finish(m.now, recalled.Fault != ""); recalled.Fault != "" {
		return
	}
	for _, recent := range recalled.Recents {
		r.add(recent)
	}
	for _, a := range r.waiting {
		if m.admissions[a.order().ID] == a {
			m.vet(a)
		}
	}
	r.recalled, r.waiting = true, nil
}

func (m *Machine) expireRecents() {
	r := &m.recents
	r.waiting = slices.DeleteFunc(r.waiting, func(a *admission) bool { return m.admissions[a.order().ID] != a })
	switch {
	case r.window == 0 || m.now.Sub(r.sweptAt) < r.window/2:
	// No admission lasts as long as an effect may.
	case m.now.Sub(r.askedAt) >= r.window+answerTimeout:
		*r = recents{}
	default:
		r.sweptAt = m.now
		maps.DeleteFunc(r.byDigest, func(_ intentDigest, recent Recent) bool { return m.now.Sub(recent.createdAt) >= r.window+answerTimeout })
	}
}

// checkRepeat refuses an order that repeats an operation, and names that. finished is the one with the order's nonce, if it has left.
func (m *Machine) checkRepeat(a *admission, finished *storage.Entry) *Refusal {
	order := a.order()
	if order.RepeatWindow > 0 {
		if earlier, ok := m.recents.byDigest[digestOf(order.Caller, order.Intent)]; ok && a.since.Sub(earlier.createdAt) < order.RepeatWindow {
			return &Refusal{Code: Conflict, Repeats: earlier.id, Message: fmt.Sprintf("this repeats operation %q", earlier.id)}
		}
	}
	if !order.Unnamed || order.Nonce == nil {
		return nil
	}
	earlier := finished
	if s := m.slots[*order.Nonce]; s != nil {
		earlier = s.Entry
	}
	// One that has run is known to its node too, whatever its result.
	if earlier == nil || !earlier.IsOperation() || earlier.DifferingField(order.Intent) != "" ||
		(earlier.Verdict() == storage.Never && (earlier.Receipt == nil || earlier.State == storage.Cancelled)) {
		return nil
	}
	return &Refusal{Code: Conflict, Outcome: AlreadyKnown, Repeats: earlier.ID, Message: fmt.Sprintf("already known: nonce %d is operation %q", earlier.Nonce, earlier.ID)}
}
