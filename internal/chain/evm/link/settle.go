package link

import (
	"encoding/json"
	"slices"
	"time"
)

// The most tries of a call that is turned away: by a rate limit, by what may be one, and by a failure of its own request.
const (
	maxTriesWhenBusy    = 6
	maxTriesWhenDoubted = 5
	maxTriesWhenFailed  = 3
)

// reply is what came back for a request.
type reply struct {
	// answers has one for each call. When the request failed as a whole, each has that error.
	answers []answer
	whole   bool
	// retryAfter is the pause that the provider asked for.
	retryAfter time.Duration
}

type answer struct {
	result json.RawMessage
	err    *Error
}

func failedWhole(calls int, err *Error) reply {
	return reply{answers: slices.Repeat([]answer{{err: err}}, calls), whole: true}
}

// tally sorts the answers of a reply.
type tally struct {
	// answered counts the calls on which the node made up its mind.
	answered, busy, failed, tooMany int
	// cause is the first error that is not the node's answer.
	cause *Error
}

func (r reply) tally(lane Lane) (t tally) {
	for _, a := range r.answers {
		switch {
		case a.err == nil:
			t.answered++
			continue
		case a.err.isBusyFor(lane):
			t.busy++
		case a.err.Kind == tooMany:
			t.tooMany++
		case IsAnswer(a.err):
			t.answered++
			continue
		default:
			t.failed++
		}
		if t.cause == nil {
			t.cause = a.err
		}
	}
	return t
}

// settle needs l.mu. It finishes the calls that were answered, queues again those that are worth
// another try, and learns from the reply. An anonymous client can cause any failure but a rate limit, so those teach nothing.
func (l *Link) settle(now time.Time, r *request, got reply) {
	l.strange.review(now, r, got)
	t, size := got.tally(r.lane), len(r.entries)
	for i, e := range r.entries {
		if err := got.answers[i].err; e.stage == out {
			e.unanswered = e.unanswered || (err != nil && err.Kind == Trouble)
		}
	}
	if only := r.entries[0]; only.job.rationed && t.answered == 0 {
		l.finish(only, got.answers[0])
		return
	}
	if got.retryAfter == 0 && l.holdSuspects(r, got) {
		return
	}
	failedAll := t.failed == size && r.lane != anonymousWork
	for i, e := range slices.Backward(r.entries) {
		if failedAll && size == 1 {
			e.failedAlone++
		}
		switch a := got.answers[i]; {
		case a.err == nil:
			l.finish(e, a)
		case a.err.isBusyFor(r.lane) && e.tries < a.err.maxTries():
			l.requeue(e)
		case a.err.Kind == tooMany && size > 1, failedAll && a.err.isWorthRepeating() && e.failedAlone < maxTriesWhenFailed:
			e.widest = max(1, size/2)
			l.requeue(e)
		default:
			l.finish(e, a)
		}
	}
	switch {
	case r.lane == anonymousWork:
	case t.tooMany > 0 && size > 1:
		l.batch.noteRefused(now, size)
	case t.answered == size:
		l.batch.notePassed(size)
	}
	l.stopBehindFailures(r)
	if t.cause == nil || (t.busy == 0 && got.retryAfter == 0 && !failedAll) {
		l.pace.note(now, t.answered, 0)
		l.setback.noteAnswer(r, t.answered)
		return
	}
	l.pace.note(now, t.answered, size-t.answered)
	// A failure in unknown words shows as a rate limit only once several requests have had it.
	if first := l.setback.noteRefusal(now, r, t, got.retryAfter); first || t.cause.Kind != Busy {
		l.pace.slowDown(now, t.cause.Kind == Busy, got.retryAfter > 0)
	}
	for _, lane := range l.lanes {
		for _, j := range slices.Clone(lane) {
			l.dismissIfHopeless(j, now)
		}
	}
}

// stopBehindFailures ends the sends that have not left yet, once one before them has not reached the node. They would only pile up behind a gap.
func (l *Link) stopBehindFailures(r *request) {
	for _, failed := range r.entries {
		if j := failed.job; j.ordered && j.queued > 0 && failed.err != nil && !IsAnswer(failed.err) {
			for i := range j.entries {
				if e := &j.entries[i]; e.stage == queued && e.tries == 0 {
					l.finish(e, answer{err: failed.err})
				}
			}
		}
	}
}

// dismissIfHopeless fails a job's queued calls at once if they are better asked elsewhere, or later.
func (l *Link) dismissIfHopeless(j *job, now time.Time) {
	if !now.Before(l.setback.until) || (!j.hasStandby() && !l.setback.isFailing(now)) {
		return
	}
	for i := range j.entries {
		if e := &j.entries[i]; e.stage == queued {
			l.finish(e, answer{err: l.setback.cause})
		}
	}
}

// abandon ends a job whose caller no longer waits.
func (l *Link) abandon(j *job, why *Error) {
	for i := range j.entries {
		e := &j.entries[i]
		e.unanswered = e.unanswered || e.stage == out
		l.finish(e, answer{err: why})
	}
	l.startRequests(time.Now())
}

func (l *Link) finish(e *entry, a answer) {
	switch e.stage {
	case finished:
		return
	case queued:
		l.dequeue(e)
	case out:
	}
	e.stage, e.result, e.err = finished, a.result, a.err
	j := e.job
	for j.firstUnfinished < len(j.entries) && j.entries[j.firstUnfinished].stage == finished {
		j.firstUnfinished++
	}
	if e.suspects != nil {
		l.judgeSuspects(e.suspects, a)
	}
	if j.unfinished--; j.unfinished == 0 {
		close(j.done)
	}
}
