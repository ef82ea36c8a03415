package mempool

import (
	"math"
	"time"

	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
)

const (
	// limitMemory is how long a node's limit counts after it last showed.
	limitMemory = 10 * time.Minute
	// guaranteedWindow is how many of a sender's transactions every mempool has room for.
	guaranteedWindow = 16
	// maxGapped is how many geth keeps behind a gap. It drops more without a word, and a provider that runs a batch's requests at once makes gaps.
	maxGapped = 64
)

// window is what the node has shown of how many nonces it takes. Until it refuses or evicts one, the configured window is used whole.
type window struct {
	in Rooms
	// limit is how many it took, as of limitAt. included counts the inclusions since.
	limit, included int
	limitAt         time.Time
	// deepest is the most that it has had in flight.
	deepest int
	// evictions counts those since the last inclusion.
	evictions int
	// reorderedAt is when a node last lost the end of a large broadcast, which may have reached it out of order.
	reorderedAt time.Time
	// obstruction is the lowest slot that the node refuses. Those behind it could not be mined, so they wait.
	obstruction *slots.Slot
}

// size is the most nonces that may be in flight now. It grows by a quarter in each round
// while it is near the node's limit, and doubles in each once it is well past it.
func (w *window) size() int {
	e := w.in.Env
	switch {
	case w.in.Account.Delegated() && e.Traits.Pools:
		return 1
	case w.limit > 0 && e.Since(w.limitAt) < limitMemory:
		return min(e.Config.Window, w.limit+max(w.included/4, w.included-3*w.limit))
	}
	return e.Config.Window
}

func (w *window) end() uint64 {
	_, end := w.in.Counts.Window(w.size())
	return end
}

// depthOf is how many nonces are in flight before the slot.
func (w *window) depthOf(s *slots.Slot) int {
	start, _ := w.in.Counts.Window(0)
	return int(min(s.Nonce-min(s.Nonce, start), math.MaxInt32))
}

// broadcastSize is the most attempts that leave at once. They can arrive in any order, and a small pool that fills with
// high nonces has no room for the low ones. So it starts at what every pool takes, and grows with what this one has taken.
func (w *window) broadcastSize() int {
	e := w.in.Env
	if !e.Config.HoldsKey || !e.Traits.Pools {
		return maxBroadcasts
	}
	size := min(max(guaranteedWindow, 8*w.deepest), maxBroadcasts)
	if e.Since(w.reorderedAt) < limitMemory {
		return min(size, maxGapped)
	}
	return size
}

// sendEnd is the first nonce that is not sent now.
func (w *window) sendEnd() uint64 {
	if w.isObstructed() {
		return min(w.end(), w.obstruction.Nonce+1)
	}
	return w.end()
}

func (w *window) isObstructed() bool {
	s := w.obstruction
	return s != nil && s.IsOpen() && s.Nonce >= w.in.Counts.Chain() && w.in.Pause.MaySend(s)
}

// hasTakenAllBefore reports whether the node refuses nothing up to the slot.
func (w *window) hasTakenAllBefore(s *slots.Slot) bool {
	return !w.isObstructed() || s.Nonce < w.obstruction.Nonce
}

func (w *window) setLimit(limit int) {
	w.limit = min(w.size(), limit)
	w.included = 0
	w.limitAt = w.in.Env.Now()
}

// shrink ends the window before a slot that the node may have had no room for, unless it is the first.
func (w *window) shrink(s *slots.Slot, outcome msg.Outcome) (shrunk bool) {
	// Words that may mean anything tell of a limit only if the node has taken all before it.
	mayBeFull := outcome == msg.PoolFull || ((outcome == msg.NonceGap || outcome == msg.Unrecognised) && w.hasTakenAllBefore(s))
	if !mayBeFull || !s.IsOperation() || w.depthOf(s) == 0 || !w.in.Env.Traits.Pools {
		return false
	}
	w.setLimit(w.depthOf(s))
	return true
}

// noteRefusal holds back the slots behind one that the node did not take.
func (w *window) noteRefusal(s *slots.Slot) {
	if s.IsOperation() && w.in.Env.Traits.Pools && w.hasTakenAllBefore(s) {
		w.obstruction = s
	}
}

// noteEviction is for an attempt that the node has lost, and that had so many before it.
func (w *window) noteEviction(depth int) {
	w.evictions++
	switch {
	case !w.in.Env.Traits.Pools:
	case depth >= maxGapped && w.broadcastSize() > maxGapped:
		w.reorderedAt = w.in.Env.Now()
	case depth >= guaranteedWindow:
		w.setLimit(depth)
	// Some providers take every repeat as new.
	case w.evictions > 1:
		w.setLimit(guaranteedWindow)
	}
}

func (w *window) noteInclusion() {
	w.included++
	w.evictions = 0
}
