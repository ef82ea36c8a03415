package groups

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sort"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
)

const (
	stormLength = 24 * time.Second
	// maxSteps turns machines that keep each other busy without end into a failure.
	maxSteps = 300_000
)

var epoch = time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)

// world is one run. It reads no real clock, and nothing in it depends on the order of a map.
type world struct {
	random *rand.Rand
	now    time.Duration
	// agenda has the next appointment last.
	agenda []appointment
	steps  int

	// stormy is set while faults happen. The rates are for each message, and for each commit.
	stormy                bool
	mishapRate, crashRate float64
	// storm is when they stop.
	storm time.Duration
	// era rises with a rollback, which no process and no message survives. Nothing else happens until settledAt.
	era       int
	settledAt time.Duration

	chain
	cluster
	callers
	operator

	tally     tally
	violation string
	// history is kept only for a replay. Its first line describes the run.
	history   []string
	recording bool
}

type appointment struct {
	at time.Duration
	do func()
}

// finding unwinds a run at the first thing that the checker finds wrong.
type finding string

func run(seed uint64, recording bool) (w *world) {
	w = &world{random: rand.New(rand.NewPCG(seed, 1)), tally: tally{}, recording: recording, stormy: true, storm: stormLength}
	defer func() {
		if cause := recover(); cause != nil {
			w.violation = fmt.Sprint(cause)
			if _, found := cause.(finding); !found {
				w.violation = fmt.Sprintf("panic: %v\n%s", cause, debug.Stack())
			}
		}
	}()
	w.mishapRate, w.crashRate = pick(w, 0, 0.02, 0.06), pick(w, 0, 0.01, 0.03)
	w.buildCluster()
	w.buildChain()
	w.note("%d senders, final at a depth of %d, mishaps %v, crashes %v, budgets %v", len(w.senders), w.depth, w.mishapRate, w.crashRate, w.limits)
	for _, n := range w.nodes {
		w.start(n)
	}
	w.every(time.Second, w.tick)
	w.every(blockTime, w.produceBlock)
	w.every(2*time.Second, w.operate)
	w.planCallers()
	w.planFaults()
	for w.now < w.storm {
		w.runFor(w.storm - w.now)
	}
	w.calm()
	return w
}

func (w *world) clock() time.Time { return epoch.Add(w.now) }

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.random.Int64N(int64(d))) }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) note(format string, args ...any) {
	if w.recording {
		w.history = append(w.history, fmt.Sprintf("%8.3fs  ", w.now.Seconds())+fmt.Sprintf(format, args...))
	}
}

func (w *world) failf(format string, args ...any) { panic(finding(fmt.Sprintf(format, args...))) }

// after keeps the order of appointments that are made for one time.
func (w *world) after(d time.Duration, do func()) {
	at := w.now + d
	place := sort.Search(len(w.agenda), func(i int) bool { return w.agenda[i].at <= at })
	w.agenda = slices.Insert(w.agenda, place, appointment{at, do})
}

func (w *world) every(d time.Duration, do func()) {
	w.after(d, func() {
		w.every(d, do)
		do()
	})
}

func (w *world) runFor(d time.Duration) {
	end := w.now + d
	for last := len(w.agenda) - 1; w.agenda[last].at <= end; last = len(w.agenda) - 1 {
		if w.steps++; w.steps > maxSteps {
			w.failf("the run makes steps without end")
		}
		next := w.agenda[last]
		w.agenda = w.agenda[:last]
		w.now = next.at
		next.do()
	}
	w.now = end
}

// spell is a time during which something is amiss. It holds its end.
type spell time.Duration

func (w *world) during(s spell) bool { return w.stormy && w.now < time.Duration(s) }

func (w *world) spellOf(longest time.Duration) spell { return spell(w.now + w.upTo(longest)) }

// mishap is what befalls a message.
type mishap string

const (
	none     mishap = ""
	lost     mishap = "lost"
	repeated mishap = "repeated"
	late     mishap = "late"
)

const (
	usualDelay = 20 * time.Millisecond
	// longestDelay outlasts every timeout of the machines.
	longestDelay = book.AnswerTimeout + 10*time.Second
)

func (w *world) drawMishap(rate float64) mishap {
	if !w.stormy || !w.chance(rate) {
		return none
	}
	m := pick(w, lost, repeated, late, late)
	w.reach("message", string(m))
	return m
}

// carry delivers a message as the mishap has it.
func (w *world) carry(m mishap, arrive func()) {
	era := w.era
	inEra := func() {
		if w.era == era {
			arrive()
		}
	}
	if m == none || m == repeated {
		w.after(w.upTo(usualDelay), inEra)
	}
	if m == repeated || m == late {
		w.after(w.upTo(pick(w, time.Second, 10*time.Second, longestDelay)), inEra)
	}
}
