package group

import (
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// Reason says why a group cannot move.
type Reason string

// The reasons for which a group is blocked.
const (
	BlockedByPause Reason = "paused"
	// BlockedByMembers means that no member can take work, or that one has not shown that it knows its nonces.
	BlockedByMembers Reason = "members"
)

// Status is a group at a glance.
type Status struct {
	// Usable counts the members that can take work.
	Usable int
	// Backlog counts the operations that have a nonce and are in no block. The next two are of the oldest.
	Backlog      int
	PendingSince time.Time
	BlockingID   string
	Waiting      book.Waiting
	// Unfinished counts all live operations.
	Unfinished int
	// Lost counts the operations that their member's store has forgotten.
	Lost int

	// InDoubt is set while the pause is for a store that may have forgotten ids.
	Paused, InDoubt bool
	Blocked         Reason
	BlockedDetail   string
	// BlockedSince goes back no further than the machine's start.
	BlockedSince time.Time
}

func (m *Machine) status() Status {
	shown := Status{Usable: m.roster.usable(), Backlog: m.offers.running.Len(), Waiting: m.env.book.Waiting(), Lost: m.offers.lost}
	shown.Unfinished = m.env.book.Len()
	if op, found := m.offers.running.Min(); found {
		shown.PendingSince = op.NonceSince()
		shown.BlockingID = op.ID
	}
	shown.Blocked, shown.BlockedDetail = m.brake.whyStopped()
	shown.Paused = shown.Blocked == BlockedByPause
	shown.InDoubt = m.brake.memory() == book.InDoubt
	if first := m.roster.members; shown.Blocked == "" && shown.Usable == 0 && m.brake.memory() == book.Whole {
		shown.Blocked = BlockedByMembers
		shown.BlockedDetail = fmt.Sprintf("no member can take work, so it waits without a nonce; %s %s", first[0].Address, first[0].whyUnusable())
	}
	return shown
}

func (m *Machine) datedStatus() Status {
	shown := m.status()
	if string(shown.Blocked) != m.blockage.Reason {
		m.blockage = storage.Blockage{Reason: string(shown.Blocked), Since: m.env.Stamp()}
	}
	if shown.Blocked != "" {
		shown.BlockedSince = m.blockage.Since
	}
	return shown
}

// whyStopped says why the group takes no new id. It is empty also while the members are being heard.
func (b *brake) whyStopped() (Reason, string) {
	const checkWaiting = "Any of the group's waiting operations may be among its transactions: cancel those first"
	switch worst := b.roster.worst(); {
	case len(b.env.config.Members) == 0:
		return BlockedByMembers, "its owner's configuration lacks it, or has a member that does not send on this chain: put it back until its operations are final"
	case worst != nil && worst.memory == book.InDoubt:
		return BlockedByPause, fmt.Sprintf("member %s may have paid ids that the store has forgotten: see its status, and resume it. %s", worst.Address, checkWaiting)
	case b.awaitsReview():
		return BlockedByPause, "the store was restored or has lost commits. A retry of a forgotten id pays again, and so does a waiting operation " +
			"that was paid since, so check the members' transactions before you resume the group"
	case b.paused:
		return BlockedByPause, "no work is given to a member until the group is resumed"
	case worst != nil && worst.memory == book.Unread && b.roster.isStuck(worst):
		return BlockedByMembers, fmt.Sprintf("member %s %s, so it is not known whether it has paid ids that the store has forgotten", worst.Address, worst.whyUnusable())
	}
	return "", ""
}
