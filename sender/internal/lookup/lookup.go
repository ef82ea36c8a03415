// Package lookup asks about open slots whose nonce seems used although no receipt has come.
//
// It asks two questions, in this order: a search asks for the receipts of the slot's own attempts, and if there
// is none the slot is unexplained, and a trace asks what else took its nonce. It only asks: package settle judges the answers.
package lookup

import (
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/sender/internal/account"
	"github.com/dispatcher/dispatcher/sender/internal/count"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/pause"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// SearchGrace leaves the chain's watcher time to bring a receipt before the sender asks for it.
	SearchGrace = 3 * time.Second
	// watcherPatience extends that while the watcher is known to be behind.
	watcherPatience = 20 * time.Second
	// longestCountLag is how long before its reservation a nonce may have been used, unseen.
	longestCountLag = 2 * time.Hour
	// A trace that has to scan blocks costs a request for each, so it is repeated far less often.
	longestTracePause = 2 * time.Minute
	longestScanPause  = time.Hour
	// MaxHashes is about the most that one effect asks about.
	MaxHashes = 500
)

// Delivery is what a lookup needs to know of sending.
type Delivery interface {
	// WindowEnd is the first nonce that has to wait for earlier ones to be included.
	WindowEnd() uint64
	// LastResponse is a pool's last answer on the slot's newest attempt, or zero.
	LastResponse(s *slots.Slot) msg.Response
	// NoReceipt is for a slot that is about to become unexplained.
	NoReceipt(s *slots.Slot)
}

type note struct {
	// searchAt is set while the nonce seems used though no receipt is known.
	searchAt time.Time
	searches int
	// unexplained is set once a search has found no receipt either.
	unexplained bool
	trace       trace
}

// trace is the search for what used a slot's nonce.
type trace struct {
	at     time.Time
	before uint64
	// ended counts those that came to an end. scanned is set once one had to scan blocks.
	ended   int
	scanned bool
}

// Finder is one sender's lookups.
type Finder struct {
	env     *env.Env
	slots   *slots.Table
	counts  *count.Counts
	account *account.Reader
	notes   slots.Notes[note]

	searching, tracing      book.Gate
	searchFault, traceFault string
	// These are set when a walk of the window has found nothing due. Little becomes due
	// between two ticks, so the next walk waits for a tick, or for a newly unexplained slot.
	nothingToSearch, nothingToTrace bool
}

// New returns a finder with nothing to look for.
func New(e *env.Env, table *slots.Table, counts *count.Counts, reader *account.Reader) *Finder {
	return &Finder{env: e, slots: table, counts: counts, account: reader, notes: slots.NewNotes[note](table)}
}

// SeemsUsed reports whether the slot's receipt is being looked for.
func (f *Finder) SeemsUsed(s *slots.Slot) bool { return !f.notes.Of(s).searchAt.IsZero() }

// IsUnexplained reports whether the slot's nonce seems used, and none of its attempts has a receipt.
func (f *Finder) IsUnexplained(s *slots.Slot) bool { return f.notes.Of(s).unexplained }

// Traces counts the slot's traces that have come to an end.
func (f *Finder) Traces(s *slots.Slot) int { return f.notes.Of(s).trace.ended }

// Faults says why the last search and the last trace failed, if they did.
func (f *Finder) Faults() (search, trace string) { return f.searchFault, f.traceFault }

// AwaitsWatcher reports whether the slot's receipt may be in a block that the chain's watcher has yet to read.
// A watcher is late when the node is overloaded, and a search or a rebroadcast would add to that.
func (f *Finder) AwaitsWatcher(s *slots.Slot) bool {
	return f.env.Head.Number < f.counts.View().LatestBlock && f.SeemsUsed(s) && f.env.Since(f.notes.Of(s).searchAt) < watcherPatience
}

// Postpone calls off the slot's search until the next tick.
func (f *Finder) Postpone(s *slots.Slot) { f.notes.Of(s).searchAt = time.Time{} }

// Reopen is for a slot whose taker is gone: it must be searched for again before it is traced.
func (f *Finder) Reopen(s *slots.Slot) {
	f.Postpone(s)
	f.notes.Of(s).unexplained = false
}

// Moved is for a slot that a block has moved.
func (f *Finder) Moved(s *slots.Slot) {
	f.Reopen(s)
	f.notes.Of(s).searches = 0
}

// SetTaker ends the slot's trace with what it found, or with nil begins it afresh.
func (f *Finder) SetTaker(s *slots.Slot, taker *storage.Taker) {
	f.slots.SetTaker(s, taker)
	f.notes.Of(s).trace = trace{}
	f.account.DoubtCode() // an authorisation may have taken the nonce
}

// Review schedules a search for each open slot whose nonce seems used, and calls it off where the count has fallen back.
func (f *Finder) Review(d Delivery, grace time.Duration) {
	f.nothingToSearch = false
	f.nothingToTrace = false
	used, end := f.counts.Chain(), d.WindowEnd()
	if f.env.Traits.CountLags {
		// The index has no receipt before it has the count, and no watcher will bring one.
		used = f.counts.View().Latest
		grace = 0
	}
	for s := range f.slots.Open.All {
		if s.Nonce >= end {
			return
		}
		switch n := f.notes.Of(s); {
		case s.Executed && !s.IsOperation():
		case s.Nonce >= used && d.LastResponse(s).Outcome != msg.NonceUsed:
			*n = note{}
		case n.searchAt.IsZero():
			n.searchAt = f.env.Now().Add(grace)
		}
	}
}

// PlanSearch asks for the receipts that are due.
func (f *Finder) PlanSearch(d Delivery) {
	e := f.env
	if f.nothingToSearch || !e.Head.Up || !f.searching.IsOpen(e.Now()) {
		return
	}
	end, pauses := d.WindowEnd(), retry.Schedule{First: e.Config.RebroadcastAfter, Longest: 6 * e.Config.RebroadcastAfter, Growth: 1.25}
	for s := range f.slots.Open.All {
		if s.Nonce >= end || len(e.Out.FindReceipts) >= MaxHashes {
			break
		}
		n := f.notes.Of(s)
		if n.searchAt.IsZero() || !e.Reached(n.searchAt) || s.Taker != nil || f.AwaitsWatcher(s) {
			continue
		}
		n.searches++
		n.searchAt = e.Now().Add(pauses.After(n.searches))
		if s.State == storage.Reserved {
			f.setUnexplained(s) // it has no receipt to ask for
			continue
		}
		e.Out.FindReceipts = append(e.Out.FindReceipts, s.Hashes()...)
		f.searching.Start(e.Now())
	}
	f.nothingToSearch = len(e.Out.FindReceipts) < MaxHashes
}

func (f *Finder) setUnexplained(s *slots.Slot) {
	f.notes.Of(s).unexplained = true
	f.nothingToTrace = false
}

// ReceiptsFound takes an answer whose receipts have been settled: the slots that are still open had none.
func (f *Finder) ReceiptsFound(d Delivery, searched msg.ReceiptsFound) {
	f.searching.Finish(f.env.Now(), searched.Fault != "")
	f.searchFault = searched.Fault
	for _, hash := range searched.Hashes {
		s := f.slots.WithHash(hash)
		if s == nil || !f.SeemsUsed(s) {
			continue
		}
		// A node whose index of receipts is failing can still be asked for blocks, so an operation is traced all the same.
		if searched.Fault != "" && (!s.IsOperation() || f.env.Traits.CountLags) {
			continue
		}
		if !f.IsUnexplained(s) {
			f.account.ReadSoon()
			d.NoReceipt(s)
		}
		f.setUnexplained(s)
	}
}

// PlanTrace asks what the inquiry into unknown nonces wants to know. Failing that, it asks about the unexplained
// operation that has waited longest, so that one which can never be explained does not keep the others open.
func (f *Finder) PlanTrace(unknown *pause.Unknown) {
	e := f.env
	if !e.Head.Up || !f.tracing.IsOpen(e.Now()) {
		return
	}
	e.Out.FindTaker = unknown.PlanTrace()
	if e.Out.FindTaker == nil && !f.nothingToTrace {
		e.Out.FindTaker = f.nextTrace()
		f.nothingToTrace = e.Out.FindTaker == nil
	}
	if e.Out.FindTaker != nil {
		f.tracing.Start(e.Now())
	}
}

func (f *Finder) nextTrace() *msg.FindTaker {
	var next *slots.Slot
	used := f.counts.Chain()
	for s := range f.slots.Open.All {
		if s.Nonce > used {
			break
		}
		n := f.notes.Of(s)
		if n.unexplained && s.IsOperation() && s.Taker == nil && f.env.Reached(n.trace.at) && (next == nil || n.trace.at.Before(f.notes.Of(next).trace.at)) {
			next = s
		}
	}
	if next == nil {
		return nil
	}
	t := &f.notes.Of(next).trace
	pauses := retry.Schedule{First: f.env.Config.RebroadcastAfter, Longest: longestTracePause}
	if t.scanned {
		pauses = retry.Schedule{First: f.env.Config.RebroadcastAfter, Longest: longestScanPause, Growth: 4}
	}
	t.at = f.env.Now().Add(pauses.After(t.ended + 1))
	return &msg.FindTaker{Nonce: next.Nonce, Since: next.NonceSince().Add(-longestCountLag), Before: t.before, Repeated: t.ended > 0 || f.traceFault != ""}
}

// TakerFound takes an answer whose findings have been settled.
func (f *Finder) TakerFound(traced msg.TakerFound) {
	f.tracing.Finish(f.env.Now(), traced.Fault != "")
	f.traceFault = traced.Fault
	s := f.slots.At(traced.Nonce)
	if s == nil || traced.Fault != "" {
		return
	}
	t := &f.notes.Of(s).trace
	t.before = traced.Before
	if traced.Before == 0 {
		t.ended++
		return
	}
	t.at = f.env.Now().Add(book.RetryPause)
	t.scanned = true
}
