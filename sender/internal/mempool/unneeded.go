package mempool

import (
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
)

// An EVM node has no payer, no queue at its entrance and no count better than its usual one. So these have nothing to do.

// QueueSuccessor need wait for nothing: the next attempt replaces what is pooled.
func (d *Delivery) QueueSuccessor(s *slots.Slot) { d.in.Slots.QueueSuccessor(s) }

// WantsCount never asks for an exact read.
func (*Delivery) WantsCount() (exact bool, node string) { return false, "" }

// Reconcile takes a read as it is.
func (*Delivery) Reconcile(read msg.Account) msg.Account { return read }

// Counted does nothing.
func (*Delivery) Counted(msg.Account) {}

// DoubtsCount is false.
func (*Delivery) DoubtsCount() bool { return false }

// NoReceipt does nothing.
func (*Delivery) NoReceipt(*slots.Slot) {}

// CheckRelay leaves refusals to the node.
func (*Delivery) CheckRelay() *book.Refusal { return nil }

// IsQueued is false: a response comes with the broadcast's answer.
func (*Delivery) IsQueued(*slots.Slot) bool { return false }

// Expiring does nothing: a pool keeps the later nonces.
func (*Delivery) Expiring(*slots.Slot) {}

// IsResting is true: nothing here needs a prompt tick.
func (*Delivery) IsResting() bool { return true }

// WhyStopped has no reason that stops all nonces.
func (*Delivery) WhyStopped() (msg.Reason, string) { return "", "" }

// WhyReceiptLags expects a receipt as soon as its nonce is used.
func (*Delivery) WhyReceiptLags(*slots.Slot) (detail string, lags bool) { return "", false }
