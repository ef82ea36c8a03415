package groups

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// record is what the checker knows of a plan.
type record struct {
	// ran is its transaction on the chain as that stands.
	ran *execution
	// holder has reserved it, under that generation. vacated is set once that has given the nonce back.
	holder     *node
	generation uint64
	vacated    bool
	// budgeted is set if it was reserved under the limits, by stores that have lost nothing since.
	budgeted bool

	// storedAt is when the group first had it.
	storedAt              time.Duration
	acknowledged, created bool
	// outcome and verdict are set once the group has stored it as final, and published once that event has left.
	outcome, published storage.State
	verdict            storage.Verdict
}

func (p *plan) isPaid() bool { return p.ran != nil && p.ran.succeeded }

func (e *execution) undo() {
	if e.plan != nil {
		e.plan.ran = nil
	} else if e.topUp != nil {
		e.topUp.ran = nil
	}
}

func (w *world) checkExecution(e *execution) {
	if e.topUp != nil {
		w.checkTopUpRun(e)
	}
	p := e.plan
	if p == nil {
		return
	}
	if p.ran != nil {
		w.failf("%s has run twice: as nonce %d of %s, and as nonce %d of %s", p, p.ran.nonce, p.ran.from, e.nonce, e.from)
	}
	p.ran = e
	for _, earlier := range p.after {
		if !earlier.isPaid() || earlier.ran.block >= w.finalBelow {
			w.failf("%s has run before its predecessor %s had succeeded", p, earlier)
		}
		if earlier.ran.from != e.from {
			w.failf("%s has run on %s, and its predecessor %s on %s", p, e.from, earlier, earlier.ran.from)
		}
		w.reach("operation", "a dependent ran")
	}
	w.checkBudgets()
	if p.family.revived {
		return
	}
	if p.verdict == storage.Never && e.succeeded {
		w.failf("%s was paid after its verdict said never", p)
	}
	for _, other := range p.family.plans {
		switch {
		case other == p || other.ran == nil:
		case other.line == p.line:
			w.failf("%s and %s, of one line, have both run", other, p)
		case other.isPaid() && e.succeeded:
			w.failf("%s and %s have both been paid, although one is a retry of the other or of its line", other, p)
		}
	}
	switch {
	case p.order.RetryOf != "":
		w.reach("operation", "a retry ran")
	case p.order.Replaces != "" && p.parent.holder != nil:
		w.reach("operation", "a replacement took a nonce")
	case p.order.Replaces != "":
		w.reach("operation", "a replacement of one that waited ran")
	}
}

func (w *world) checkBudgets() {
	var coin, tokens int64
	for _, p := range w.plans {
		if p.ran == nil || !p.budgeted {
			continue
		}
		coin += p.ran.fee()
		if amount := tokensOf(p.order.Intent); p.isPaid() && amount != nil {
			tokens += amount.Int64()
		} else if p.isPaid() {
			coin += p.order.Intent.Value.Int64()
		}
	}
	if l := w.limits; (l.coin > 0 && coin > l.coin) || (l.tokens > 0 && tokens > l.tokens) {
		w.failf("the group has spent %d coin and %d tokens, and its budgets are %+v", coin, tokens, l)
	}
}

func (w *world) checkSenderChange(n *node, change *storage.Change) {
	w.checkTopUpChange(n, change.Sender.TopUp)
	for _, entry := range change.Put {
		w.checkReservation(n, entry)
	}
	for _, operation := range change.PutSlotless {
		w.checkReservation(n, operation.AsEntry())
	}
}

func (w *world) checkReservation(n *node, entry *storage.Entry) {
	if w.recording {
		w.note("%s stores %s", n, describe(entry))
	}
	p := w.planAtMember(entry.ID)
	switch {
	case p == nil:
		return
	case p.holder == nil:
		p.holder, p.generation, p.budgeted = n, entry.Link.Generation, w.stormy && w.era == 0
	case p.holder != n || p.generation != entry.Link.Generation:
		w.failf("%s is reserved by %s under generation %d, and by %s under %d", p, p.holder, p.generation, n, entry.Link.Generation)
	}
	p.vacated = !entry.HasNonce()
}

// noteOffer counts the offers that arrive after their operation has gone elsewhere.
func (w *world) noteOffer(to *node, order book.Order) {
	if p := w.planAtMember(order.ID); p != nil && !order.Trial && order.Denial == "" && p.holder != nil && p.holder != to {
		w.reach("operation", "offered late, after it had moved")
	}
}

func (w *world) checkGroupChange(change *storage.Change) {
	for _, operation := range change.PutSlotless {
		p, entry, old := w.byID[operation.ID], operation.AsEntry(), w.group.store.slotless[operation.ID]
		if w.recording {
			w.note("the group stores %s", describe(entry))
		}
		switch {
		case old == nil && w.group.store.finished[entry.ID] != nil:
			w.failf("%s is live again after it had finished", p)
		case old == nil && entry.HasNonce():
			w.reach("rollback", "an id is learned from a member")
		case old == nil && entry.RetryOf != "":
			w.checkRetry(p)
		case old != nil && old.Assignment != nil && entry.Assignment == nil:
			w.reach("operation", "taken back from a member")
		}
		p.storedAt = cmp.Or(p.storedAt, w.now)
		w.checkOutcome(p, entry)
	}
	for _, operation := range change.FinishSlotless {
		if p := w.byID[operation.ID]; p.published != operation.Slotless.State {
			w.failf("%s has finished as %s, and no event has said so", p, operation.Slotless.State)
		}
	}
}

func (w *world) checkRetry(p *plan) {
	for _, other := range p.parent.line.plans {
		if other.isPaid() && !p.family.revived {
			w.failf("%s is taken as a retry of %s, although %s of that line was paid", p, p.parent, other)
		}
	}
}

func (w *world) checkOutcome(p *plan, entry *storage.Entry) {
	verdict := entry.Verdict()
	switch {
	case p.outcome != "" && (p.outcome != entry.State || p.verdict != verdict):
		w.failf("%s was %s with the verdict %s, and is now %s with %s", p, p.outcome, p.verdict, entry.State, verdict)
	case p.outcome != "" || !entry.State.Final():
		return
	case verdict == storage.Paid && (!p.isPaid() || p.ran.block >= w.finalBelow || p.ran.from.key.Address != entry.Assignment.Sender):
		w.failf("%s is called paid, and no final block shows that of its sender", p)
	case verdict == storage.Never && p.isPaid() && !p.family.revived:
		w.failf("%s has the verdict never, and was paid", p)
	case verdict == storage.Open && w.era == 0:
		w.failf("%s is %s with an open verdict, although no store has lost anything", p, entry.State)
	}
	p.outcome, p.verdict = entry.State, verdict
	w.reach("outcome", string(entry.State))
	w.reach("verdict", string(verdict))
	if entry.State == storage.Cancelled {
		w.reach("cancelled", string(entry.Cancellation.Reason))
	}
}

func (w *world) checkAnswer(p *plan, reply *book.Reply) {
	switch entry := reply.Entry; {
	case entry.ID != p.order.ID || entry.DifferingField(p.order.Intent) != "":
		w.failf("the submit of %s was answered with %s", p, describe(entry))
	case w.group.store.find(entry.ID) == nil:
		w.failf("%s was acknowledged before it was stored", p)
	case reply.Created && p.created:
		w.failf("%s was created twice", p)
	case !reply.Created:
		w.reach("operation", "a repeat was answered")
	}
	p.acknowledged, p.created = true, p.created || reply.Created
}

// checkEvents stands for the event log. Callers retry some of what it tells them has failed, whatever its verdict.
func (w *world) checkEvents(n *node, events []*storage.Entry) {
	for _, event := range events {
		if w.planAtMember(event.ID) != nil {
			w.failf("%s has published an event of the group's %s", n, event.ID)
		}
		if n != w.group || !event.State.Final() {
			continue
		}
		p := w.byID[event.ID]
		if p.outcome != event.State || p.verdict != event.Verdict() {
			w.failf("an event shows %s as %s with the verdict %s, and the store as %q with %q", p, event.State, event.Verdict(), p.outcome, p.verdict)
		}
		if p.published == "" && event.State != storage.Succeeded {
			for range pick(w, 0, 1, 1, 2) {
				w.after(w.upTo(time.Second), func() { w.retry(p) })
			}
		}
		p.published = event.State
	}
}

func describe(entry *storage.Entry) string {
	text := fmt.Sprintf("%s: %s, revision %d, %d attempts", entry.ID, entry.State, entry.Revision, len(entry.Attempts))
	if entry.HasNonce() {
		text += fmt.Sprint(", nonce ", entry.Nonce)
	}
	if a := entry.Assignment; a != nil {
		text += fmt.Sprintf(", at 0x%x under %d (lost %t)", a.Sender[0], a.Generation, a.Lost)
	}
	if ties := slices.Concat(entry.After, []string{entry.Replaces, entry.ReplacedBy, entry.RetryOf}); slices.Max(ties) != "" {
		text += fmt.Sprintf(", after %v, replaces %q, replaced by %q, retry of %q", entry.After, entry.Replaces, entry.ReplacedBy, entry.RetryOf)
	}
	if c := entry.Cancellation; c != nil {
		text += fmt.Sprintf(", cancelling (%s)", c.Reason)
	}
	if entry.Doubted || entry.Superseded {
		text += fmt.Sprintf(", doubted %t, superseded %t", entry.Doubted, entry.Superseded)
	}
	return text
}
