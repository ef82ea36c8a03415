package webhook

import (
	"time"

	"github.com/dispatcher/dispatcher/internal/retry"
)

const (
	// failingAfter is how many posts must fail in a row before the endpoint is in doubt, and not only their events.
	failingAfter = 16
	// trickle is the least time between posts that are slowed.
	trickle = 100 * time.Millisecond
)

var (
	eventPauses = retry.Schedule{First: time.Second, Longest: 10 * time.Minute}
	probePauses = retry.Schedule{First: time.Second, Longest: time.Minute}
)

// trouble is what a failure may say about the endpoint as a whole. The numbers are stored.
type trouble int

const (
	// refusing is an answer that may well be about that one event.
	refusing trouble = iota
	// overloaded is no answer, or that of a proxy or a rate limit. One event can cause it, but seldom does.
	overloaded
	// unreachable is a failure before the endpoint saw the event.
	unreachable
)

// lane is a kind of work that a courier has.
type lane int

const (
	// fresh is new events, at their first try.
	fresh lane = iota
	// again is the events of a span, at their first try since it was read.
	again
	// retries is events that have failed, and whose own pause is over.
	retries
)

// pace spares an endpoint that keeps failing. An endpoint that refuses everything looks the same as a long run of bad
// events, so new events are held back only as far as the failures cannot be their fault. One success ends all restraint
// but a Retry-After. While the endpoint is failing:
//
//	              fresh     again     retries
//	refusing      at once   trickle   probes
//	overloaded    trickle   trickle   probes
//	unreachable   probes    probes    probes
//
// Probes go one at a time, with pauses that grow.
type pace struct {
	// Failures counts those since the last success, and Trouble is the last one's.
	Failures int     `cbor:"1,keyasint,omitempty"`
	Trouble  trouble `cbor:"2,keyasint,omitempty"`
	Probes   int     `cbor:"3,keyasint,omitempty"`
	ProbeAt  stamp   `cbor:"4,keyasint,omitempty"`
	// QuietUntil is from a Retry-After that was about the whole endpoint.
	QuietUntil stamp `cbor:"5,keyasint,omitempty"`
	trickleAt  stamp
}

func (p *pace) isFailing() bool { return p.Failures >= failingAfter }

func (p *pace) probes(l lane) bool {
	return p.isFailing() && (l == retries || p.Trouble == unreachable)
}

func (p *pace) trickles(l lane) bool { return p.isFailing() && (l == again || p.Trouble == overloaded) }

// opensAt is when the lane may next post.
func (p *pace) opensAt(l lane) stamp {
	switch {
	case p.probes(l):
		return max(p.QuietUntil, p.ProbeAt)
	case p.trickles(l):
		return max(p.QuietUntil, p.trickleAt)
	}
	return p.QuietUntil
}

func (p *pace) began(l lane, now stamp) {
	switch {
	case p.probes(l):
		p.Probes++
		p.ProbeAt = now.add(probePauses.After(p.Probes))
	case p.trickles(l):
		p.trickleAt = now.add(trickle)
	}
}

func (p *pace) succeeded() { *p = pace{QuietUntil: p.QuietUntil} }

func (p *pace) failed(event *debt, f *failure, now stamp) {
	p.Failures++
	p.Trouble = f.trouble
	// Each event can do this once. Those that always get a Retry-After would otherwise keep the endpoint quiet for good.
	if f.trouble == overloaded && f.retryAfter > 0 && !event.Quieted {
		event.Quieted = true
		p.QuietUntil = max(p.QuietUntil, now.add(f.retryAfter))
	}
}
