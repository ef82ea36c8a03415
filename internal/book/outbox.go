package book

import (
	"slices"
	"strings"

	"github.com/google/btree"

	"github.com/dispatcher/dispatcher/storage"
)

// maxAnnouncements is about the most events that one effect carries.
const maxAnnouncements = 256

// outbox holds the operations with events for one receiver. Each has its own, so that one which is away holds up no other.
type outbox struct {
	queue      *btree.BTreeG[*Live]
	publishing Gate
}

func (b *Book) outboxOf(op *Live) *outbox {
	box := b.outboxes[op.Group()]
	if box == nil {
		box = &outbox{queue: btree.NewG(treeDegree, func(a, b *Live) bool { return inOrder(a, b) < 0 })}
		b.outboxes[op.Group()] = box
	}
	return box
}

// Announce puts the operation's present state in its outbox, and tells those that wait for it.
// The outbox is stored with that state, so no event is lost.
func (b *Book) Announce(op *Live) {
	b.touch(op)
	op.Outbox = append(op.Outbox, storage.Notice{Revision: op.Revision, State: op.Own().State})
	b.outboxOf(op).queue.ReplaceOrInsert(op)
	b.tellDependents(op)
}

// TellGroup is Announce for a change that is no event, but that the operation's group must copy, if it has one.
func (b *Book) TellGroup(op *Live) {
	if op.Group() != "" {
		b.Announce(op)
	}
}

// KeepReceipt copies the receipt into the unpublished events that show it, before a reorg takes it from the entry.
func (b *Book) KeepReceipt(entry *Live) {
	entry.own()
	for i, notice := range entry.Outbox {
		if notice.State == storage.Included && notice.Receipt == nil {
			entry.Outbox[i].Receipt = entry.Receipt
		}
	}
}

// PlanPublish returns the events that are due.
func (b *Book) PlanPublish() (due []Publish) {
	for group, box := range b.outboxes {
		if box.queue.Len() > 0 && box.publishing.IsOpen(b.turn.now) {
			box.publishing.Start(b.turn.now)
			due = append(due, Publish{Group: group, Events: box.events()})
		}
	}
	slices.SortFunc(due, func(a, b Publish) int { return strings.Compare(a.Group, b.Group) })
	return due
}

func (box *outbox) events() (events []*storage.Entry) {
	box.queue.Ascend(func(op *Live) bool {
		for _, notice := range op.Outbox {
			events = append(events, op.Share().Own().AsOf(notice))
		}
		return len(events) < maxAnnouncements
	})
	return events
}

// Published empties outboxes, and returns the final operations with slots that thereby leave the book.
// The host must finish them in its next commit: a lookup of their ids leaves after that, and so finds them in the store.
func (b *Book) Published(published Published) (finished []*Live) {
	box := b.outboxes[published.Group]
	box.publishing.Finish(b.turn.now, published.Fault != "")
	if published.Fault != "" {
		return nil
	}
	for _, event := range published.Events {
		op := b.byID[event.ID]
		if op == nil {
			continue
		}
		// A shorter outbox alone is not worth a commit: after a crash the event is published again.
		op.own()
		op.Outbox = slices.DeleteFunc(op.Outbox, func(notice storage.Notice) bool { return notice.Revision <= event.Revision })
		if len(op.Outbox) > 0 {
			continue
		}
		box.queue.Delete(op)
		if !op.State.Final() {
			continue
		}
		delete(b.byID, op.ID)
		delete(b.retries, op.RetryOf)
		if op.Message != nil {
			b.messages--
		}
		if op.HasSlot() {
			finished = append(finished, op)
		} else {
			delete(b.changed, op.ID)
			b.finished = append(b.finished, &op.Share().Operation)
		}
	}
	return finished
}
