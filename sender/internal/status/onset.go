package status

import (
	"time"

	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

// onset remembers when a reason was first seen. A reason drops out of the status for a while at each bump, and
// after a restart until the chain has been asked again. So its time is kept until the sender moves, or has another reason.
type onset struct {
	blockage storage.Blockage
	// stored is blockage, or zero for an idle sender and for a wallet: a provider's outage would cost a commit for each.
	stored  storage.Blockage
	holding holding
}

// holding is the first open nonce, if there is one.
type holding struct {
	nonce  uint64
	exists bool
}

func holdingOf(first *slots.Slot) holding {
	if first == nil {
		return holding{}
	}
	return holding{first.Nonce, true}
}

// note dates the status, and reports whether what is to be stored has changed.
func (o *onset) note(shown *msg.Status, first *slots.Slot, now time.Time) (changed bool) {
	holding := holdingOf(first)
	switch {
	case shown.Blocked != "":
		if shown.BlockedSince.IsZero() {
			shown.BlockedSince = now
		}
		o.blockage = storage.Blockage{Reason: string(shown.Blocked), Since: shown.BlockedSince}
	case !holding.exists || holding != o.holding || o.blockage.Reason == string(msg.BlockedByPause):
		o.blockage = storage.Blockage{}
	}
	o.holding = holding

	before := o.stored
	o.stored = storage.Blockage{}
	if shown.Paused || (first != nil && first.IsOperation()) {
		o.stored = o.blockage
	}
	return o.stored.Reason != before.Reason || !o.stored.Since.Equal(before.Since)
}
