package link

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/dispatcher/dispatcher/internal/anonymous"
)

// Lane ranks calls while the provider cannot take them all.
type Lane int

// The lanes, in their order.
const (
	// Head is for following the chain, whose own pace bounds these calls.
	Head Lane = iota
	// Send keeps its calls nearly in order: see maxOvertaking.
	Send
	// Read is for what a request or a sender waits on.
	Read
	// History is for old blocks, and for searches.
	History
	// anonymousWork holds all that is done for the public endpoint, in whichever lane it was asked.
	anonymousWork
	laneCount
)

// maxOvertaking is how many of one sender's transactions may reach a node before an earlier one.
// Geth keeps 64 behind a gap, and drops the rest without a word.
const maxOvertaking = 60

// job is the calls of one Do.
type job struct {
	ctx     context.Context
	lane    Lane
	ordered bool
	// rationed is set when its calls are.
	rationed bool
	entries  []entry
	// queued and unfinished count its entries. Those before firstUnfinished have finished.
	queued, unfinished, firstUnfinished int
	done                                chan struct{}
}

// stage is how far an entry has come.
type stage uint8

const (
	queued stage = iota
	// out is on its way, or waits for a witness.
	out
	finished
)

// entry is a call within the link. It outlives a caller that stops waiting, so it holds its own answer.
type entry struct {
	job    *job
	method string
	params json.RawMessage
	stage  stage
	// tries counts its requests, and failedAlone those that failed with no other call in them.
	tries, failedAlone int
	// widest, when set, is the largest request that it may join. It halves when one fails, which isolates a call that breaks them.
	widest int
	// suspects is set on the witness of a batch that failed as a whole.
	suspects *suspects

	result     json.RawMessage
	err        *Error
	unanswered bool
}

func newJob(ctx context.Context, lane Lane, calls []Call) *job {
	j := &job{ctx: ctx, lane: lane, ordered: lane == Send, entries: make([]entry, len(calls)), queued: len(calls), unfinished: len(calls), done: make(chan struct{})}
	if anonymous.Is(ctx) {
		j.lane = anonymousWork
	}
	for i, c := range calls {
		j.entries[i] = entry{job: j, method: c.Method, params: c.params}
		j.rationed = j.rationed || c.Rationed
		if c.Bulky || c.Rationed {
			j.entries[i].widest = 1
		}
	}
	return j
}

func (j *job) hasStandby() bool { return j.ctx.Value(standbyKey{}) != nil }

// queue holds the jobs that have queued entries. Each has a caller that waits, so it needs no limit of its own.
type queue struct {
	lanes [laneCount][]*job
	// waiting counts the queued entries.
	waiting int
	// turn counts the requests that left the lanes after Head.
	turn int
}

func (q *queue) add(j *job) {
	q.lanes[j.lane] = append(q.lanes[j.lane], j)
	q.waiting += j.queued
}

// requeue puts an entry that was turned away before those that have not had a try.
func (q *queue) requeue(e *entry) {
	if e.stage != out {
		return
	}
	j := e.job
	if j.queued == 0 {
		q.lanes[j.lane] = slices.Insert(q.lanes[j.lane], 0, j)
	}
	e.stage = queued
	j.queued++
	q.waiting++
}

// dequeue marks a queued entry as out.
func (q *queue) dequeue(e *entry) {
	j := e.job
	e.stage = out
	j.queued--
	q.waiting--
	if j.queued > 0 {
		return
	}
	// It is nearly always the first, whose removal costs nothing.
	if lane := q.lanes[j.lane]; lane[0] == j {
		lane[0] = nil
		q.lanes[j.lane] = lane[1:]
	} else {
		q.lanes[j.lane] = slices.DeleteFunc(lane, func(other *job) bool { return other == j })
	}
}

// laneOrder gives the later lanes a share of the turns, or a long backlog of sends would stop every estimate and receipt.
func (q *queue) laneOrder() [laneCount]Lane {
	switch {
	case q.turn%4 == 3:
		return [...]Lane{Head, Read, Send, History, anonymousWork}
	case q.turn%16 == 5:
		return [...]Lane{Head, History, Send, Read, anonymousWork}
	case q.turn%16 == 13:
		return [...]Lane{Head, anonymousWork, Send, Read, History}
	}
	return [...]Lane{Head, Send, Read, History, anonymousWork}
}

// room is how large the next request may be.
type room struct {
	// calls is its size, but for a job that fits into width, which is not split.
	calls, width int
}

// pick returns the entries of the next request from a lane, and changes nothing. An anonymous client's job shares a request with no other.
func (q *queue) pick(lane Lane, room room) (picked []*entry) {
	bytes := 0
	for _, j := range q.lanes[lane] {
		if j.queued <= room.width && len(picked)+j.queued > room.calls {
			if len(picked) > 0 {
				break
			}
			room.calls = j.queued
		}
		end := len(j.entries)
		if j.ordered {
			end = min(end, j.firstUnfinished+room.calls+maxOvertaking)
		}
		for i := j.firstUnfinished; i < end; i++ {
			e := &j.entries[i]
			if e.stage != queued {
				continue
			}
			if e.widest > 0 {
				room.calls = min(room.calls, max(e.widest, len(picked)))
			}
			if bytes += len(e.params); len(picked) == room.calls || (len(picked) > 0 && bytes > maxRequestBytes) {
				return picked
			}
			picked = append(picked, e)
		}
		if lane == anonymousWork && len(picked) > 0 {
			break
		}
	}
	return picked
}
