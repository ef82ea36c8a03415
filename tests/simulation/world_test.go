package simulation

import (
	"container/heap"
	"fmt"
	"math/big"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

type chainKind string

const (
	withMempool   chainKind = "a mempool"
	withSequencer chainKind = "no mempool"
	withEnvelopes chainKind = "Hedera"
)

const (
	stormLength   = 90 * time.Second
	tickEvery     = 500 * time.Millisecond
	chainCeiling  = 1000
	cancelCeiling = 2000
	// maxSteps turns a machine that makes effects without end into a failure.
	maxSteps = 500_000
)

var (
	epoch     = time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)
	self      = common.Address{0x5e}
	recipient = common.Address{0x70}
	token     = common.Address{0x20}
)

// world is one run. Nothing in it reads a real clock, or depends on the order of a map.
type world struct {
	random *rand.Rand
	now    time.Duration
	agenda agenda
	steps  int

	kind   chainKind
	config sender.Config
	// stormy is set while faults happen. lossRate and crashRate are per message and per step.
	stormy              bool
	lossRate, crashRate float64
	conditions
	// struck holds the risks of the faults so far, and endedAt when each condition last ended.
	struck    risk
	mayForget bool
	endedAt   map[*condition]time.Duration

	ledger
	funds
	mempool
	consensus
	process
	store store
	// backup is the copy that a store may go back to, and rolledBackAt the epoch of a manifest that says it did.
	backup       store
	rolledBackAt time.Time
	callers      callers
	checker      checker

	tally     tally
	violation string
	// history is kept only for a replay. Its first line describes the run.
	history   []string
	recording bool
	// signsAtRandom gives every signature a hash of its own, as a KMS does.
	signsAtRandom bool
}

// violation unwinds a run at its first failure.
type violation string

func run(seed uint64, recording bool) (w *world) {
	w = &world{random: rand.New(rand.NewPCG(seed, 0)), tally: tally{}, recording: recording, signsAtRandom: seed%2 == 0}
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case violation:
			w.violation = string(failure)
		default:
			w.violation = fmt.Sprintf("panic: %v\n%s", failure, debug.Stack())
		}
	}()
	w.setUp()
	w.runUntil(stormLength, func() bool { return false })
	w.calm()
	return w
}

func (w *world) setUp() {
	w.kind = pick(w, withMempool, withMempool, withSequencer, withEnvelopes)
	w.config = sender.Config{
		Key: storage.Key{Chain: 1, Address: self}, HoldsKey: true, Envelopes: w.kind == withEnvelopes, NoMempool: w.kind == withSequencer,
		Window: pick(w, 1, 3, 16, 4096), MaxBacklog: 1000, MaxFeePerGas: big.NewInt(chainCeiling), MaxCancelFeePerGas: big.NewInt(cancelCeiling),
		RebroadcastAfter: 4 * time.Second, BumpAfter: 6 * time.Second, BumpPercent: 13, GapFillAfter: 10 * time.Second, MaxAge: time.Hour,
	}
	w.config.Terms = sender.Terms{SharedKey: w.chance(0.15), QueueUnfunded: w.chance(0.15)}
	w.stormy, w.lossRate, w.crashRate = true, pick(w, 0, 0.01, 0.05), pick(w, 0, 0.002, 0.01)
	w.ledger, w.store, w.checker = newLedger(w), newStore(), newChecker()
	w.backup, w.endedAt = newStore(), map[*condition]time.Duration{}
	w.planFunds()
	w.mempool = mempool{pooled: map[uint64]*transaction{}, rule: pick(w, tenPercent, thirtyPercent, effectivePrice), countsOverGaps: w.kind == withMempool && w.chance(0.25)}
	w.consensus = consensus{receipts: map[string]sender.Outcome{}}
	w.reach("chain", string(w.kind))
	w.note("a chain with %s, a window of %d, final at a depth of %d, replacement by %s, %+v, %+v, %d budgets",
		w.kind, w.config.Window, w.depth, w.rule, w.config.Terms, w.endowment, len(w.budgets))

	w.start()
	w.every(tickEvery, func() { w.step(sender.Tick{}) })
	w.every(pick(w, time.Second, 2*time.Second), w.produceBlock)
	w.planCallers()
	w.planOperator()
	w.planFaults()
}

func (w *world) clock() time.Time { return epoch.Add(w.now) }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.random.Int64N(int64(d))) }

func (w *world) reach(kind, name string) { w.tally[happening{kind, name}]++ }

func (w *world) note(format string, args ...any) {
	if !w.recording {
		return
	}
	// A jam repeats itself for minutes, which would push its cause out of sight.
	const memory = 40
	line := fmt.Sprintf(format, args...)
	recent := w.history[max(0, len(w.history)-memory):]
	if w.stormy || !slices.ContainsFunc(recent, func(old string) bool { return strings.HasSuffix(old, line) }) {
		w.history = append(w.history, fmt.Sprintf("%8.3fs  %s", w.now.Seconds(), line))
	}
}

func (w *world) failf(format string, args ...any) { panic(violation(fmt.Sprintf(format, args...))) }

// appointment is something that will happen. Of two at one time, the one made first comes first.
type appointment struct {
	at     time.Duration
	number int
	do     func()
}

type agenda struct {
	appointments []*appointment
	made         int
}

func (a *agenda) Len() int { return len(a.appointments) }
func (a *agenda) Less(i, j int) bool {
	x, y := a.appointments[i], a.appointments[j]
	return x.at < y.at || x.at == y.at && x.number < y.number
}
func (a *agenda) Swap(i, j int) {
	a.appointments[i], a.appointments[j] = a.appointments[j], a.appointments[i]
}
func (a *agenda) Push(x any) { a.appointments = append(a.appointments, x.(*appointment)) }
func (a *agenda) Pop() any {
	last := a.appointments[len(a.appointments)-1]
	a.appointments = a.appointments[:len(a.appointments)-1]
	return last
}

func (w *world) after(d time.Duration, do func()) {
	w.agenda.made++
	heap.Push(&w.agenda, &appointment{w.now + d, w.agenda.made, do})
}

func (w *world) every(d time.Duration, do func()) {
	var again func()
	again = func() {
		w.after(d, again)
		do()
	}
	w.after(d, again)
}

// runUntil asks done once each simulated second, and reports whether that came true within the time.
func (w *world) runUntil(within time.Duration, done func() bool) bool {
	for end, askAt := w.now+within, w.now; w.now < end; {
		if w.steps++; w.steps > maxSteps {
			w.failf("the run makes steps without end")
		}
		next := heap.Pop(&w.agenda).(*appointment)
		w.now = next.at
		if next.do(); w.now >= askAt {
			if askAt = w.now + time.Second; done() {
				return true
			}
		}
	}
	return false
}

// post carries a message. In the storm it may be lost, repeated or long delayed, and so overtaken.
func (w *world) post(arrive func()) {
	const usual, long = 30 * time.Millisecond, 45 * time.Second
	if !w.stormy || !w.chance(w.lossRate) {
		w.after(w.upTo(usual), arrive)
		return
	}
	mishap := pick(w, "lost", "repeated", "delayed")
	w.struck |= delays
	w.reach("message", mishap)
	w.note("the next message is %s", mishap)
	if mishap == "repeated" {
		w.after(w.upTo(usual), arrive)
	}
	if mishap != "lost" {
		w.after(w.upTo(pick(w, time.Second, long)), arrive)
	}
}
