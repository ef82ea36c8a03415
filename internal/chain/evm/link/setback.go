package link

import (
	"time"

	"github.com/dispatcher/dispatcher/internal/retry"
)

const (
	// failuresUntilDown lets a call that breaks its own requests use up its tries without an outage.
	failuresUntilDown = maxTriesWhenFailed + 1
	// longestWait is the longest pause that calls wait out. During a longer one they fail with its cause.
	longestWait = 5 * time.Second
)

// Those who call have longer pauses of their own. These only keep them from adding up.
var (
	pauseWhenFailed = retry.Schedule{First: 50 * time.Millisecond, Longest: 500 * time.Millisecond}
	pauseWhenBusy   = retry.Schedule{First: 100 * time.Millisecond, Longest: 10 * time.Second, Growth: 1.5}
)

// setback is the state of a provider that turns requests away. Nothing leaves until the pause
// has ended, and then one call at a time, until one is answered.
type setback struct {
	// round rises with each pause. failures counts the rounds in a row with no answer, and unanswered those in which it was not merely busy.
	round                uint64
	failures, unanswered int
	until                time.Time
	cause                *Error
	probing              bool
	outages              uint64
}

func (s *setback) isFailing(now time.Time) bool {
	return s.unanswered >= failuresUntilDown || s.until.Sub(now) > longestWait
}

func (s *setback) noteAnswer(r *request, answered int) {
	if answered > 0 && r.round == s.round {
		s.failures, s.unanswered = 0, 0
	}
}

// noteRefusal begins a pause, and reports whether the request is the first of its round to be turned away.
func (s *setback) noteRefusal(now time.Time, r *request, t tally, retryAfter time.Duration) (first bool) {
	pause := retryAfter
	if first = r.round == s.round; first {
		s.noteAnswer(r, t.answered)
		s.round++
		s.failures++
		schedule := pauseWhenBusy
		if t.busy == 0 {
			schedule = pauseWhenFailed
			s.unanswered++
		}
		if t.busy == 0 && s.unanswered == 2 {
			s.outages++
		}
		pause = max(pause, schedule.After(s.failures))
	}
	if until := now.Add(pause); pause > 0 && until.After(s.until) {
		s.until, s.cause = until, t.cause
	}
	return first
}
