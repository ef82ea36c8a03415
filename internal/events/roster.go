package events

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/internal/retry"
)

const (
	rosterSubject = "dispatcher.eventlog.roster"
	beat          = 200 * time.Millisecond
	// silence is how long a member goes unheard before the others take its jobs.
	silence = 8 * beat
	// stagger is how much longer each member waits for a free job than the one before it, so that it hears that one take it.
	stagger = 2 * beat
	// A job that has run for soundAfter starts its pauses anew.
	soundAfter = 30 * time.Second
)

// pauses follow the failures of a job. They outgrow the staggers, so that a member which cannot do a job leaves it to another.
var pauses = retry.Schedule{First: 100 * time.Millisecond, Longest: 5 * time.Second}

// roster gives each job, which is a reader, a worker or the rebuild, to one member at a time. It writes nothing, so an idle reader costs no disk.
//
// Every member announces the jobs that it runs. A member takes a job that it knows and nobody announces, and keeps it until
// the job fails or the member stops. If two run one job, the one with the greater id gives way. Nothing but the amount
// of work rests on this, since cursors are stored with a check of their version.
type roster struct {
	// conn is nil for a single node, which takes every job at once.
	conn *nats.Conn
	id   string

	mu sync.Mutex
	// listeningSince is zero until this member hears the others.
	listeningSince time.Time
	// turns holds what ends each job that this member runs.
	turns  map[string]context.CancelFunc
	others map[string]otherMember
}

type otherMember struct {
	jobs    []string
	heardAt time.Time
}

// announcement is a member's heartbeat. Its jobs are sorted.
type announcement struct {
	Member  string   `cbor:"1,keyasint"`
	Jobs    []string `cbor:"2,keyasint,omitempty"`
	Leaving bool     `cbor:"3,keyasint,omitempty"`
}

func newRoster(config Config) *roster {
	r := &roster{id: rand.Text(), turns: map[string]context.CancelFunc{}, others: map[string]otherMember{}}
	if config.Clustered {
		r.conn = config.Conn
	}
	return r
}

func (r *roster) listen() error {
	_, err := r.conn.Subscribe(rosterSubject, r.hear)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listeningSince = time.Now()
	return err
}

func (r *roster) hear(msg *nats.Msg) {
	var heard announcement
	if cbor.Unmarshal(msg.Data, &heard) != nil || heard.Member == r.id {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if heard.Leaving {
		delete(r.others, heard.Member)
		return
	}
	r.others[heard.Member] = otherMember{jobs: heard.Jobs, heardAt: time.Now()}
	for _, job := range heard.Jobs {
		if end := r.turns[job]; end != nil && heard.Member < r.id {
			end()
		}
	}
}

// announce runs until ctx ends. The next announcement makes up for one that fails, and silence for the last.
func (r *roster) announce(ctx context.Context) {
	for leaving := false; !leaving; {
		leaving = !sleep(ctx, beat)
		r.mu.Lock()
		maps.DeleteFunc(r.others, func(_ string, other otherMember) bool { return time.Since(other.heardAt) > silence })
		own := announcement{Member: r.id, Jobs: slices.Sorted(maps.Keys(r.turns)), Leaving: leaving}
		r.mu.Unlock()
		if data, err := cbor.Marshal(own); err == nil {
			_ = r.conn.Publish(rosterSubject, data)
		}
	}
}

// take makes the job this member's, if it has been free for long enough. It keeps in freeSince when the job was first found free.
func (r *roster) take(job string, freeSince *time.Time, end context.CancelFunc) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.turns[job] != nil { // a reader that was removed and added again has yet to stop
		return false
	}
	if r.conn != nil && (r.listeningSince.IsZero() || time.Since(r.listeningSince) < stagger) {
		return false
	}
	var wait time.Duration
	for id, other := range r.others {
		if _, taken := slices.BinarySearch(other.jobs, job); taken {
			*freeSince = time.Time{}
			return false
		}
		if id < r.id {
			wait += stagger
		}
	}
	if freeSince.IsZero() {
		*freeSince = time.Now()
	}
	if time.Since(*freeSince) < wait {
		return false
	}
	r.turns[job] = end
	return true
}

// isAnothers reports whether another member has announced the job.
func (r *roster) isAnothers(job string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, other := range r.others {
		if _, taken := slices.BinarySearch(other.jobs, job); taken {
			return true
		}
	}
	return false
}

func (r *roster) release(job string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.turns, job)
}

// awaitIdle returns once this member runs no job, or after the timeout.
func (r *roster) awaitIdle(timeout time.Duration) {
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		r.mu.Lock()
		idle := len(r.turns) == 0
		r.mu.Unlock()
		if idle {
			return
		}
	}
}

// perform does the job in each of this member's turns, until ctx ends or the log is closing.
func (l *Log) perform(ctx context.Context, job string, work func(context.Context) error) {
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	defer context.AfterFunc(l.stopping, stopWaiting)()
	for failures := 0; ctx.Err() == nil && !l.isClosing(); {
		turn, end := context.WithCancel(ctx)
		for freeSince := (time.Time{}); !l.roster.take(job, &freeSince, end); {
			if !sleep(waiting, beat) {
				end()
				return
			}
		}
		if l.config.Clustered {
			l.config.Logger.Info("this member takes a job of the event log", "job", job)
		}
		began := time.Now()
		err := work(turn)
		failed := err != nil && turn.Err() == nil
		end()
		l.roster.release(job)
		if !failed || time.Since(began) > soundAfter {
			failures = 0
		}
		if !failed {
			continue
		}
		failures++
		if !errors.Is(err, ErrOvertaken) {
			l.config.Logger.Warn("events are held up, and will be tried again", "job", job, "error", err)
		}
		sleep(waiting, pauses.After(failures))
	}
}
