package group

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/google/btree"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// maxOffers is how many one member has in hand at once.
const maxOffers = 256

// channel is the operations that one member is to be asked about, in order. An operation is in it at most once.
type channel struct {
	due []*book.Live
	// out counts those that are asked and not answered.
	out int
	// resumeAt follows an offer that had no answer.
	resumeAt time.Time
}

// asked is an offer that is under way.
type asked struct {
	op      *book.Live
	to      *channel
	expires time.Time
}

// offers carries assignments to members, and copies what members have made of them.
type offers struct {
	env    *env
	roster *roster
	brake  *brake

	channels map[common.Address]*channel
	// pending holds the operations that are due or asked.
	pending map[*book.Live]bool
	asked   map[book.Ticket]asked
	// running holds those that have a nonce and are in no block, and lost counts those of them that their member has forgotten.
	running *btree.BTreeG[*book.Live]
	lost    int
}

// newOffers asks about every assignment once, since a store that went back has lost reports that will not come again.
func newOffers(e *env, r *roster, b *brake, stored storage.Live) *offers {
	o := &offers{
		env: e, roster: r, brake: b, channels: map[common.Address]*channel{}, pending: map[*book.Live]bool{}, asked: map[book.Ticket]asked{},
		running: book.NewAgeQueue(),
	}
	var assigned []*book.Live
	for _, operation := range stored.Slotless {
		if op := e.book.Find(operation.ID); op.Assignment != nil && !op.State.Final() {
			o.count(op, 1)
			assigned = append(assigned, op)
		}
	}
	slices.SortFunc(assigned, func(a, b *book.Live) int { return cmp.Compare(a.Assignment.Generation, b.Assignment.Generation) })
	for _, op := range assigned {
		o.ask(op)
	}
	return o
}

// count takes 1 after a change of the operation, and -1 before it.
func (o *offers) count(op *book.Live, sign int) {
	if op.Assignment == nil || op.State.Final() {
		return
	}
	if op.Assignment.Lost {
		o.lost += sign
	}
	if !op.IsOpen() {
		return
	}
	o.roster.of(op.Assignment.Sender).open += sign
	switch {
	case !op.HasNonce():
	case sign > 0:
		o.running.ReplaceOrInsert(op)
	default:
		o.running.Delete(op)
	}
}

// change runs anything that moves an assigned operation.
func (o *offers) change(op *book.Live, change func()) {
	o.count(op, -1)
	change()
	o.count(op, 1)
}

func (o *offers) assign(op *book.Live, to *member) {
	book.Assert(op.Assignment == nil && o.brake.takesNewWork(), "an operation has one member, and gets it only while no store is in doubt")
	o.change(op, func() {
		o.env.book.Assign(op, &storage.Assignment{Sender: to.Address, Generation: o.roster.newGeneration()})
	})
	o.ask(op)
}

// ask queues an offer of the operation, unless one is due or under way.
func (o *offers) ask(op *book.Live) {
	if o.pending[op] {
		return
	}
	c := o.channels[op.Assignment.Sender]
	if c == nil {
		c = &channel{}
		o.channels[op.Assignment.Sender] = c
	}
	o.pending[op] = true
	c.due = append(c.due, op)
}

// plan waits until the members have been heard, and their ids learned: an assignment may be one that lost commits had moved.
func (o *offers) plan() {
	if len(o.pending) == len(o.asked) || o.roster.ahead() != nil {
		return
	}
	memory := o.brake.memory()
	for _, m := range o.roster.members {
		if c := o.channels[m.Address]; c != nil && o.env.Reached(c.resumeAt) && (memory == book.Whole || memory == book.InDoubt) {
			o.send(m, c)
		}
	}
}

func (o *offers) send(to *member, c *channel) {
	e := o.env
	for ; len(c.due) > 0 && c.out < maxOffers; c.due = c.due[1:] {
		op := c.due[0]
		c.due[0] = nil
		if op.State.Final() || op.Assignment == nil || op.Assignment.Sender != to.Address {
			o.settle(op)
			continue
		}
		offer := book.Offer{Ticket: e.NewTicket(), To: to.Address, Order: o.orderFor(op)}
		if op.HasNonce() || op.Cancellation != nil || !to.current || !o.brake.takesNewWork() {
			offer.Order = offer.Order.Revoked()
		}
		if act := op.Assignment.Cancel; act != nil {
			offer.CancelBy = &act.Caller
		}
		c.out++
		o.asked[offer.Ticket] = asked{op, c, e.Now().Add(book.AnswerTimeout)}
		e.out.Offers = append(e.out.Offers, offer)
	}
}

// settle takes the operation out of its channel, and puts it back if its member has still to hear or say something.
func (o *offers) settle(op *book.Live) {
	delete(o.pending, op)
	if a := op.Assignment; a != nil && !op.State.Final() && !a.Lost && (!op.HasNonce() || a.Cancel != nil) {
		o.ask(op)
	}
}

// orderAtMember leaves out what only the group judges: its policy, its budgets and its ties.
func orderAtMember(group string, order book.Order) book.Order {
	return book.Order{
		ID: storage.IDAtMember(group, order.ID), Caller: order.Caller, Intent: order.Intent, Gas: order.Gas, MaxFeePerGas: order.MaxFeePerGas,
		Metadata: order.Metadata, Deadline: order.Deadline, Speed: order.Speed, Link: &storage.Link{Group: group},
	}
}

func (o *offers) orderFor(op *book.Live) book.Order {
	group := o.env.config.Key.Name
	order := orderAtMember(group, book.OrderOf(op.Entry))
	order.Gas = op.Gas
	order.Estimated = op.Estimated
	order.Link = &storage.Link{Group: group, Generation: op.Assignment.Generation, After: op.After, Replaces: op.Replaces, RetryOf: op.RetryOf}
	if op.Hold != nil {
		order.HeldPerGas = op.Hold.FeePerGas
	}
	if o.env.book.SeeksNonce(op) {
		order.Replaces = storage.IDAtMember(group, op.Replaces)
	}
	return order
}

// Reword gives a member's refusal the ids that callers know.
func Reword(group string, refusal *book.Refusal) *book.Refusal {
	worded := *refusal
	worded.Message = strings.ReplaceAll(refusal.Message, storage.IDAtMember(group, ""), "")
	return &worded
}

func (o *offers) tick() {
	for _, ticket := range slices.Sorted(maps.Keys(o.asked)) {
		if o.env.Reached(o.asked[ticket].expires) {
			o.answered(book.Offered{Offer: book.Offer{Ticket: ticket}})
		}
	}
}

func (o *offers) answered(answer book.Offered) {
	was, awaited := o.asked[answer.Offer.Ticket]
	if !awaited {
		return
	}
	delete(o.asked, answer.Offer.Ticket)
	was.to.out--
	switch op, refusal := was.op, answer.Refusal; {
	case op.State.Final() || op.Assignment == nil:
	case answer.Entry == nil && (refusal == nil || refusal.Fenced == 0):
		was.to.resumeAt = o.env.Now().Add(book.RetryPause)
		was.to.due = append(was.to.due, op)
		return
	case op.Assignment.Sender != answer.Offer.To:
	case answer.Entry != nil:
		o.copy(op, answer.Offer.To, answer.Entry)
		if answer.Offer.CancelBy != nil && op.Assignment.Cancel != nil {
			was.to.resumeAt = o.env.Now().Add(book.RetryPause)
		}
	case op.Assignment.Generation <= refusal.Fenced:
		o.absent(op, Reword(o.env.config.Key.Name, refusal))
	}
	o.settle(was.op)
}

// absent is for an operation that its member does not have, and will never take.
func (o *offers) absent(op *book.Live, refusal *book.Refusal) {
	b := o.env.book
	if !op.HasNonce() {
		o.change(op, func() {
			b.TakeBack(op, refusal)
			b.RejoinLine(op)
		})
		return
	}
	// The member's store has gone back further than the group's. It may have been paid, so only a person can end it.
	lost := *op.Assignment
	lost.Lost = true
	o.change(op, func() {
		b.Assign(op, &lost)
		b.Doubt(op)
	})
	if lost.Cancel != nil {
		o.endLost(op)
	}
}

func (o *offers) endLost(op *book.Live) {
	o.change(op, func() {
		o.env.book.Cancel(op, storage.Cancellation{Reason: storage.CancelRequested, Detail: "its sender's store had lost it, and it may have been paid"})
		o.env.book.End(op)
	})
}

// copy takes the member's operation, unless the group has a later revision. It announces what a sender would.
func (o *offers) copy(op *book.Live, sender common.Address, member *storage.Entry) {
	b, was := o.env.book, op.State
	next := storage.Assignment{Sender: sender}
	if member.Link != nil {
		next.Generation = member.Link.Generation
	}
	if a := op.Assignment; a != nil && a.Sender == sender {
		if !member.State.Final() && (member.Revision <= a.Seen || !member.HasNonce()) {
			return
		}
		next.Generation = a.Generation
		next.Cancel = a.Cancel
	} else if op.WasAskedToCancel() {
		next.Cancel = &op.Acts[slices.IndexFunc(op.Acts, func(act storage.Act) bool { return act.Kind == storage.ActCancel })]
	}
	next.Seen = member.Revision
	if book.NewLive(member).WasAskedToCancel() || member.ReplacedBy != "" || member.State.Final() {
		next.Cancel = nil
	}
	o.change(op, func() { b.Copy(op, member, next) })
	if op.State != was && (was == storage.Included || !op.IsOpen()) {
		b.Announce(op)
	}
	if op.State.Final() {
		b.Close(op)
	}
}

// reported takes no report of a generation that the group has forgotten, so that the member keeps the operation until it has been learned.
func (o *offers) reported(report Report) {
	e, group := o.env, o.env.config.Key.Name
	m := o.roster.of(report.Sender)
	for _, event := range report.Events {
		m.highest = max(m.highest, event.Link.Generation)
	}
	if m.highest > o.roster.generation {
		e.Refuse(report.Request.Request, stillLearning(group))
		return
	}
	for _, event := range report.Events {
		op := e.book.Find(storage.IDAtGroup(group, event.ID))
		if op != nil && !op.State.Final() && op.Assignment != nil && op.Assignment.Sender == report.Sender {
			o.copy(op, report.Sender, event)
		}
	}
	e.Reply(book.Reply{Request: report.Request.Request})
}
