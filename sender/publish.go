package sender

import (
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

func (m *Machine) planPublish() {
	if !m.publishing.free(m.now) {
		return
	}
	for s := range m.unpublished.all {
		if len(m.effects.Publish) >= maxAnnouncements {
			break
		}
		for _, notice := range s.Outbox {
			m.effects.Publish = append(m.effects.Publish, asOf(s.share(), notice))
		}
		m.publishing.start(m.now)
	}
}

// asOf returns the operation in the state that the notice announces.
func asOf(entry *storage.Entry, notice storage.Notice) *storage.Entry {
	if notice.Revision == entry.Revision {
		return entry
	}
	past := entry.Clone()
	past.Revision, past.State = notice.Revision, notice.State
	past.FinalAt = time.Time{} // a final state is the last to be announced
	if notice.Receipt != nil || notice.State == storage.Sent {
		past.Receipt = notice.Receipt
	}
	return past
}

func (published Published) apply(m *Machine) {
	m.publishing.finish(m.now, published.Fault != "")
	if published.Fault != "" {
		return
	}
	for _, event := range published.Events {
		s := m.slots[event.Nonce]
		if s == nil || s.ID != event.ID {
			continue
		}
		// This alone is not worth a commit: after a crash the event is published again.
		s.own()
		s.Outbox = slices.DeleteFunc(s.Outbox, func(notice storage.Notice) bool { return notice.Revision <= event.Revision })
		m.unpublished.set(s, len(s.Outbox) > 0)
		if s.State.Final() && len(s.Outbox) == 0 {
			// A lookup of its id leaves after this commit, and so finds it in the store.
			m.remove(s)
			m.finished = append(m.finished, s.share())
		}
	}
}
