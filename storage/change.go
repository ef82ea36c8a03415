package storage

import "fmt"

// Live is the unfinished state under one key.
type Live struct {
	Key Key
	// Sender is the record of a sender or of a group.
	Sender Sender
	// Entries are a sender's, in nonce order.
	Entries []*Entry
	// Payer is all that a payer's key has.
	Payer PayerShare
}

// Change is one key's part of a commit. A nonce appears in at most one of its lists.
// The backend may keep the entries. A key that is left with a zero record and nothing live is forgotten.
type Change struct {
	Key Key
	// Sender replaces the record of a sender or of a group.
	Sender Sender
	// Put adds or replaces live entries.
	Put []*Entry
	// Delete forgets live entries.
	Delete []uint64
	// Finish moves operations from the live entries to the finished ones, where they stay
	// whole for the retention period after FinalAt. Each was final in an earlier commit, so a
	// backend may let it be found even if this commit fails.
	Finish []*Entry
	// Payer replaces the record of a payer's key.
	Payer PayerShare
}

// CheckChanges refuses changes that break a law of the records. Every backend calls it before it writes any of them.
func CheckChanges(changes ...Change) error {
	for i := range changes {
		if law := changes[i].brokenLaw(); law != "" {
			return fmt.Errorf("a change to %s cannot be stored: %s", changes[i].Key, law)
		}
	}
	return nil
}

func (c *Change) brokenLaw() string {
	slots := len(c.Put) + len(c.Delete) + len(c.Finish)
	switch {
	case !c.Key.wellFormed():
		return "a key has the fields of one known kind"
	case c.Key.Kind != KindSender && slots > 0:
		return "only a sender has slots"
	case c.Key.Kind != KindPayer && !c.Payer.IsZero():
		return "only a payer has a share"
	case c.Key.Kind == KindPayer && !c.Sender.IsZero():
		return "a payer has only a share"
	}
	return ""
}
