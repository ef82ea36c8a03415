package webhook

import (
	"cmp"
	"crypto/sha256"
	"time"

	"github.com/dispatcher/dispatcher/internal/events"
)

// ledger is what is stored of an endpoint. It owes the endpoint's events after Read, those in Debts, and those in the two spans.
// The numbers in the cbor tags are a stored format: add new ones, never reuse one.
type ledger struct {
	// AddedAt is where to begin again if the log loses its end. No earlier event is for this endpoint.
	AddedAt stamp           `cbor:"1,keyasint"`
	Read    events.Position `cbor:"2,keyasint"`
	Debts   []debt          `cbor:"3,keyasint,omitempty"`
	// Again is being read once more, for a replay or because it was the Overflow.
	Again span `cbor:"4,keyasint"`
	// Overflow has the refused events for which Debts had no room. It becomes Again by SweepAt.
	Overflow span  `cbor:"5,keyasint"`
	SweepAt  stamp `cbor:"6,keyasint,omitempty"`
	// Replayed is the serial of the last replay that was taken up.
	Replayed uint64 `cbor:"7,keyasint,omitempty"`
	// Target is the digest of the URL and the secrets that the failures were met with.
	Target [sha256.Size]byte `cbor:"8,keyasint"`
	Pace   pace              `cbor:"9,keyasint"`

	LastError   string `cbor:"10,keyasint,omitempty"`
	LastErrorAt stamp  `cbor:"11,keyasint,omitempty"`
	DeliveredAt stamp  `cbor:"12,keyasint,omitempty"`
}

// owedSince is 0 if nothing up to Read is owed.
func (l *ledger) owedSince() stamp {
	since := earlier(l.Again.Since, l.Overflow.Since)
	for _, d := range l.Debts {
		since = earlier(since, d.Since)
	}
	return since
}

// refused counts the events that have failed, and are owed.
func (l *ledger) refused() int {
	count := l.Again.Refused + l.Overflow.Refused
	for _, d := range l.Debts {
		count += min(d.Failures, 1)
	}
	return count
}

// place finds an event in the log.
type place struct {
	Page  uint64
	Index int
}

// debt is one event that is owed. It is stored as an array, since there can be thousands.
type debt struct {
	_     struct{} `cbor:",toarray"`
	Page  uint64
	Index int
	// Since is when the event was published, or its replay was asked for.
	Since    stamp
	Failures int
	Due      stamp
	// Quieted is set once a Retry-After for this event has stopped all posts.
	Quieted bool
}

func (d debt) place() place { return place{d.Page, d.Index} }

func (d debt) compare(other debt) int {
	return cmp.Or(cmp.Compare(d.Page, other.Page), cmp.Compare(d.Index, other.Index))
}

// span is the pages from First to Last. The zero span has none.
type span struct {
	First uint64 `cbor:"1,keyasint,omitempty"`
	Last  uint64 `cbor:"2,keyasint,omitempty"`
	// Since is no later than that of any event that is owed there.
	Since stamp `cbor:"3,keyasint,omitempty"`
	// Refused is about how many of its events have failed.
	Refused int `cbor:"4,keyasint,omitempty"`
}

func (s span) isEmpty() bool { return s.First == 0 }

// join also covers what lies between the two.
func (s span) join(other span) span {
	if s.isEmpty() || other.isEmpty() {
		return cmp.Or(s, other)
	}
	return span{First: min(s.First, other.First), Last: max(s.Last, other.Last), Since: earlier(s.Since, other.Since), Refused: s.Refused + other.Refused}
}

// from leaves out the pages before that one.
func (s span) from(page uint64) span {
	if s.isEmpty() || page > s.Last {
		return span{}
	}
	s.First = max(s.First, page)
	return s
}

// stamp is a time in Unix nanoseconds, or 0 for none.
type stamp int64

func stampOf(t time.Time) stamp {
	if t.IsZero() {
		return 0
	}
	return stamp(t.UnixNano())
}

func (s stamp) time() time.Time {
	if s == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(s)).UTC()
}

func (s stamp) add(d time.Duration) stamp { return s + stamp(d) }

// earlier ignores a stamp of 0.
func earlier(a, b stamp) stamp {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
