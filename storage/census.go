package storage

import "time"

// Census finds from when the history in a store of format 1 is whole. That format deleted
// operations, oldest first, and kept no note of it. So what is missing shows only in the nonces.
type Census struct {
	senders     map[Key]*tally
	oldestFinal time.Time
}

type tally struct {
	record Sender
	// own counts the operations that are not among the record's OutsideNonces.
	own      uint64
	hasFirst bool
}

// Add takes a sender's entries, each once, in any number of calls.
func (c *Census) Add(key Key, record Sender, live, finished []*Entry) {
	if record.NextNonce == 0 {
		return
	}
	if c.senders == nil {
		c.senders = map[Key]*tally{}
	}
	if c.senders[key] == nil {
		c.senders[key] = &tally{record: record}
	}
	for _, entry := range live {
		c.senders[key].count(entry)
	}
	for _, entry := range finished {
		c.senders[key].count(entry)
		if c.oldestFinal.IsZero() || entry.FinalAt.Before(c.oldestFinal) {
			c.oldestFinal = entry.FinalAt
		}
	}
}

func (t *tally) count(entry *Entry) {
	t.hasFirst = t.hasFirst || (entry.IsOperation() && entry.Nonce == 0)
	if entry.IsOperation() && entry.State != Displaced {
		t.own++
	}
}

// Note records in the manifest what may have been deleted before asOf. Nonces that a key
// used before the store had it look the same, and so count as deleted.
func (c *Census) Note(m *Manifest, asOf time.Time) {
	if !c.oldestFinal.IsZero() {
		asOf = c.oldestFinal
	}
	for _, t := range c.senders {
		if !t.hasFirst || t.own+t.record.OutsideNonces < max(t.record.NextNonce, t.record.CountedBelow) {
			m.noteMissing(asOf)
		}
	}
}
