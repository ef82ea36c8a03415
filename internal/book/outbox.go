package book

import (
	"slices"

	"github.com/dispatcher/dispatcher/storage"
)

// maxAnnouncements is about the most events that one effect carries.
const maxAnnouncements = 256

// Announce puts the operation's present state in its outbox. The outbox is stored with that state, so no event is lost.
func (b *Book) Announce(op *Live) {
	op.own()
	op.Outbox = append(op.Outbox, storage.Notice{Revision: op.Revision, State: op.State})
	b.unpublished.ReplaceOrInsert(op)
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

// PlanPublish returns operations as they stood at each event that is due, in order.
func (b *Book) PlanPublish() (events []*storage.Entry) {
	if !b.publishing.IsOpen(b.turn.now) {
		return nil
	}
	b.unpublished.Ascend(func(op *Live) bool {
		for _, notice := range op.Outbox {
			events = append(events, op.Share().AsOf(notice))
		}
		b.publishing.Start(b.turn.now)
		return len(events) < maxAnnouncements
	})
	return events
}

// Published empties outboxes, and returns the final operations that thereby leave the book.
// The host must finish them in its next commit: a lookup of their ids leaves after that, and so finds them in the store.
func (b *Book) Published(published Published) (finished []*Live) {
	b.publishing.Finish(b.turn.now, published.Fault != "")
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
		b.unpublished.Delete(op)
		if op.State.Final() {
			delete(b.byID, op.ID)
			delete(b.retries, op.RetryOf)
			finished = append(finished, op)
		}
	}
	return finished
}
