package group

import (
	"cmp"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	listPage = 256
	// listings is how often a member's operations are read. One that gains or loses its slot between two pages can escape a single listing.
	listings = 2
)

// learner brings back the ids that a group has lost and its members hold. A backup is not one cut across shards, so that can be any of them.
//
// The group commits a generation before it offers it. So it knows every assignment up to its own generation, and lacks those above.
// That number rises only when all members have been read, so a crash in between begins again.
type learner struct {
	env    *env
	roster *roster
	offers *offers

	// learned has, for each member that has been read, the generation that it had come to.
	learned map[common.Address]uint64
	// from is being read, for the time that listing says, as far as upTo. query is for its next page.
	from    *member
	upTo    uint64
	listing int
	query   storage.Query
	ticket  book.Ticket
	gate    book.Gate
	// left holds the ids that have finished since the last page was asked for, which its lookups in the store may have missed.
	left map[string]bool
}

func stillLearning(group string) *book.Refusal {
	return book.Refusef(book.Unavailable, "group %q is learning the ids that its members hold", group)
}

func (l *learner) plan() {
	e := l.env
	if l.from == nil && !l.begin() {
		return
	}
	if l.gate.IsOpen(e.Now()) {
		l.gate.Start(e.Now())
		l.ticket = e.NewTicket()
		l.left = map[string]bool{}
		e.out.List = &List{Ticket: l.ticket, Sender: l.from.Address, Query: l.query, Above: l.roster.generation}
	}
}

// begin chooses the next member to read, and reports whether there is one. After the last it raises the group's generation.
func (l *learner) begin() bool {
	r := l.roster
	if r.ahead() == nil {
		return false
	}
	highest, allHeard := r.generation, true
	for _, m := range r.members {
		if m.highest > max(r.generation, l.learned[m.Address]) {
			l.from = m
			l.upTo = m.highest
			l.listing = 1
			l.query = storage.Query{Limit: listPage}
			return true
		}
		highest = max(highest, m.highest)
		allHeard = allHeard && m.memory != book.Unread // a shard that is not loaded answers too, and shows no generation
	}
	if allHeard {
		r.generation = highest
		l.learned = nil
		l.left = nil
		l.env.NeedCommit()
	}
	return false
}

func (l *learner) noteLeaving(published book.Published) {
	for _, event := range published.Events {
		if l.left != nil && event.State.Final() {
			l.left[event.ID] = true
		}
	}
}

func (l *learner) listed(page Listed) {
	if page.Ticket != l.ticket {
		return
	}
	l.ticket = 0
	l.gate.Finish(l.env.Now(), page.Fault != "")
	if page.Fault != "" {
		return
	}
	for _, entry := range page.Entries {
		l.adopt(entry)
	}
	switch {
	case page.Next != nil:
		l.query = *page.Next
	case l.listing < listings:
		l.listing++
		l.query = storage.Query{Limit: listPage}
	default:
		if l.learned == nil {
			l.learned = map[common.Address]uint64{}
		}
		l.learned[l.from.Address] = l.upTo
		l.from = nil
	}
}

// adopt makes a member's operation the group's, whatever the group had planned for that id.
func (l *learner) adopt(member *storage.Entry) {
	b, id := l.env.book, storage.IDAtGroup(l.env.config.Key.Name, member.ID)
	op := b.Find(id)
	switch {
	case op == nil && l.left[id], op != nil && op.State.Final():
		return
	case op == nil:
		link := member.Link
		op = book.NewLive((&storage.Operation{
			Revision: member.Revision, ID: id, Caller: member.Caller, Intent: member.Intent, Gas: member.Gas, Estimated: member.Estimated,
			Metadata: member.Metadata, Deadline: member.Deadline, Speed: member.Speed, Hold: member.Hold,
			After: link.After, Replaces: link.Replaces, RetryOf: link.RetryOf, Origin: cmp.Or(storage.IDAtGroup(link.Group, member.Origin), link.Replaces),
			Slotless: &storage.Slotless{State: storage.Waiting, CreatedAt: member.CreatedAt},
		}).AsEntry())
		b.Add(op)
	}
	l.env.learnedAt = l.env.NewTicket()
	l.offers.copy(op, l.from.Address, member)
	if op.Assignment.Cancel != nil {
		l.offers.ask(op)
	}
	b.NoteLearned(op)
}
