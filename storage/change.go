package storage

import (
	"fmt"
	"slices"
)

// Live is the unfinished state under one key.
type Live struct {
	Key Key
	// Sender is the record of a sender or of a group.
	Sender Sender
	// Entries are a sender's slots with their operations, in nonce order.
	Entries []*Entry
	// Slotless are the operations that have no slot, oldest first.
	Slotless []*Operation
	// Payer is all that a payer's key has.
	Payer PayerShare
}

// Change is one key's part of a commit. A nonce or an id appears in at most one of its lists. The backend
// may keep what the lists point to. A key that is left with a zero record and nothing live is forgotten.
type Change struct {
	Key Key
	// Sender replaces the record of a sender or of a group.
	Sender Sender

	// Put adds or replaces live entries, by nonce. An entry with the id of a slotless
	// operation takes its place: that is how an operation is given a slot.
	Put []*Entry
	// Delete forgets live entries.
	Delete []uint64
	// Finish moves operations from the live entries to the finished ones, where they stay
	// whole for the retention period after FinalAt. Each was final in an earlier commit, so a
	// backend may let it be found even if this commit fails.
	Finish []*Entry

	// PutSlotless adds or replaces live operations that have no slot, by id. One that had a slot
	// gives it up: its nonce is then in Delete, or in Put with another operation.
	PutSlotless []*Operation
	// FinishSlotless is Finish for operations that have no slot.
	FinishSlotless []*Operation

	// Payer replaces the record of a payer's key.
	Payer PayerShare
}

// Finished returns all that the change finishes, as lookups will return it.
func (c *Change) Finished() []*Entry {
	finished := slices.Clip(c.Finish)
	for _, operation := range c.FinishSlotless {
		finished = append(finished, operation.AsEntry())
	}
	return finished
}

// Indexed returns the attempts by whose hashes a finished operation of the key is found. Those of a group's lead to its member's.
func (k Key) Indexed(entry *Entry) []Attempt {
	if k.Kind == KindGroup {
		return nil
	}
	return entry.Attempts
}

// CheckChanges refuses changes that break a law of the records. Every backend calls it before it writes any of them.
func CheckChanges(changes ...Change) error {
	for i := range changes {
		if law := changes[i].brokenLaw(); law != "" {
			return fmt.Errorf("a change to %s breaks the law that %s", changes[i].Key, law)
		}
	}
	return nil
}

func (c *Change) brokenLaw() string {
	notInSlot := func(entry *Entry) bool { return entry == nil || !entry.HasSlot() }
	switch {
	case !c.Key.wellFormed():
		return "a key has the fields of one known kind"
	case c.Key.Kind != KindSender && len(c.Put)+len(c.Delete)+len(c.Finish) > 0:
		return "only a sender has slots"
	case c.Key.Kind != KindPayer && !c.Payer.IsZero():
		return "only a payer has a share"
	case c.Key.Kind == KindPayer && !c.Sender.IsZero():
		return "a payer has only a share"
	case slices.ContainsFunc(c.Put, notInSlot) || slices.ContainsFunc(c.Finish, notInSlot):
		return "each entry has a slot"
	case len(c.PutSlotless)+len(c.FinishSlotless) > 0:
		return c.brokenLawOfSlotless()
	}
	return ""
}

func (c *Change) brokenLawOfSlotless() string {
	if !c.Sender.HadSlotless {
		return "the record of a key with slotless operations says so"
	}
	ids := map[string]bool{}
	for _, entry := range slices.Concat(c.Put, c.Finish) {
		ids[entry.ID] = true
	}
	for i, operation := range slices.Concat(c.PutSlotless, c.FinishSlotless) {
		if operation == nil || operation.ID == "" || operation.HasSlot() {
			return "a slotless operation has an id and a state of its own"
		}
		finishes := i >= len(c.PutSlotless)
		if state := operation.Slotless.State; finishes && !state.Final() {
			return "only a final operation is finished"
		} else if state.Final() && state != Cancelled && state != Signed && !operation.HasNonce() {
			return "an operation without a nonce ends only as cancelled, unless it is a message"
		}
		if run := operation.Slotless.Run; run != nil && slices.ContainsFunc(run.Attempts, func(a Attempt) bool { return len(a.Raw)+len(a.Sealed) > 0 }) {
			return "only a slot has signed bytes"
		}
		if ids[operation.ID] {
			return "an id appears once"
		}
		ids[operation.ID] = true
	}
	return ""
}
