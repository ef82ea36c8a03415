package link

import (
	"context"
	"time"
)

// linger is how long a call waits for others to share its request, while one is in flight anyway.
const linger = 2 * time.Millisecond

// request is the calls that left together.
type request struct {
	lane    Lane
	entries []*entry
	// round is the setback's when it left. Requests of one round fail together, and count once.
	round uint64
	// probe is the single call that tries a provider after a setback, and trial tries a larger batch than has passed.
	probe, trial bool
}

// dispatch needs l.mu. It follows a new call.
func (l *Link) dispatch() {
	switch now := time.Now(); {
	case l.running == 0 || l.waiting >= l.batch.most:
		l.startRequests(now)
	default:
		l.wakeAt(now.Add(linger))
	}
}

// startRequests needs l.mu. It starts all that may leave now, and sets the alarm for the rest.
func (l *Link) startRequests(now time.Time) {
	for l.waiting > 0 && l.running < maxRequests && !l.setback.probing {
		if now.Before(l.setback.until) {
			l.wakeAt(l.setback.until)
			return
		}
		next := l.nextRequest(now)
		if next == nil {
			return
		}
		if wait := l.pace.take(now, len(next.entries)); wait > 0 {
			l.wakeAt(now.Add(wait))
			return
		}
		l.start(next)
	}
}

// nextRequest changes nothing, since the request may yet have to wait, and give way to a more urgent one.
func (l *Link) nextRequest(now time.Time) *request {
	next := &request{round: l.setback.round, probe: l.setback.failures > 0}
	batch := l.batch.next(now)
	space := room{calls: min(batch, l.pace.allowance(now)), width: min(batch, l.pace.burst())}
	if next.probe {
		space = room{calls: 1, width: 1}
	}
	for _, lane := range l.laneOrder() {
		if lane == anonymousWork && l.forAnonymous == maxAnonymousRequests {
			continue
		}
		if next.entries = l.pick(lane, space); len(next.entries) > 0 {
			next.lane = lane
			next.trial = len(next.entries) > l.batch.safe()
			return next
		}
	}
	return nil
}

func (l *Link) start(r *request) {
	for _, e := range r.entries {
		l.dequeue(e)
		e.tries++
	}
	if r.lane != Head {
		l.turn++
	}
	l.count(r, 1)
	// An anonymous client's request ends with its caller. Any other may serve several.
	parent := l.open
	if r.lane == anonymousWork {
		parent = r.entries[0].job.ctx
	}
	go func() {
		ctx, cancel := context.WithTimeout(parent, requestTimeout)
		defer cancel()
		answer := l.carrier.exchange(ctx, r.entries)
		l.mu.Lock()
		defer l.mu.Unlock()
		now := time.Now()
		l.count(r, -1)
		l.settle(now, r, answer)
		l.startRequests(now)
	}()
}

// count takes 1 for a request that leaves, and -1 for one that has ended.
func (l *Link) count(r *request, sign int) {
	l.running += sign
	if r.lane == anonymousWork {
		l.forAnonymous += sign
	}
	// An anonymous client can make a request slow, so nothing waits for its probe.
	if r.probe && r.lane != anonymousWork {
		l.setback.probing = sign > 0
	}
	if r.trial {
		l.batch.trying = sign > 0
	}
}

// wakeAt needs l.mu. An earlier alarm stands.
func (l *Link) wakeAt(at time.Time) {
	if l.alarm != nil && !at.Before(l.alarmAt) {
		return
	}
	if l.alarm != nil {
		l.alarm.Stop()
	}
	l.alarmAt = at
	l.alarm = time.AfterFunc(time.Until(at), func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.alarmAt.Equal(at) {
			l.alarm = nil
		}
		l.startRequests(time.Now())
	})
}
