package sender

import (
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/acts"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/envelope"
	"github.com/dispatcher/dispatcher/sender/internal/intake"
	"github.com/dispatcher/dispatcher/sender/internal/lookup"
	"github.com/dispatcher/dispatcher/sender/internal/mempool"
	"github.com/dispatcher/dispatcher/sender/internal/settle"
	"github.com/dispatcher/dispatcher/sender/internal/status"
	"github.com/dispatcher/dispatcher/sender/internal/wallet"
)

// delivery is the way in which attempts reach a chain. Each room names what it needs of it, and the rest is for the machine.
type delivery interface {
	lookup.Delivery
	wallet.Delivery
	settle.Delivery
	intake.Delivery
	acts.Delivery
	status.Delivery

	// Traits are what other rooms may know of the chain.
	Traits() env.Traits
	// Plan adds the delivery's effects to a batch, and Answer takes their answers.
	Plan()
	Answer(event book.Event)
	// HeadChanged follows each head, and Tick each tick once the count is known.
	HeadChanged(previous Head)
	Tick()
	// WantsCount is what the delivery needs of the next read. Reconcile corrects each read, and Counted follows one that is believed.
	WantsCount() (exact bool, node string)
	Reconcile(read Account) Account
	Counted(read Account)
	// IsResting reports whether nothing on its way needs a prompt tick.
	IsResting() bool
}

// newDelivery is the one place that asks which kind of chain this is.
func (m *Machine) newDelivery() delivery {
	if m.env.Config.Envelopes {
		return envelope.New(envelope.Rooms{
			Env: m.env, Slots: m.slots, Counts: m.counts, Account: m.account, Pause: m.pause, Lookups: m.lookups, Gas: m.gas, Wallets: m.wallets,
		})
	}
	return mempool.New(mempool.Rooms{
		Env: m.env, Slots: m.slots, Counts: m.counts, Account: m.account, Pause: m.pause, Lookups: m.lookups, Gas: m.gas, Wallets: m.wallets,
		Gaps: m.gaps, Signer: m.signer,
	})
}
