package intake

import (
	"cmp"
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/storage"
)

// host implements book.Host.
type host struct{ *Intake }

func (h host) AtNonce(order book.Order) (live *storage.Entry, mayRepeat bool) {
	if !order.Unnamed || order.Nonce == nil || *order.Nonce >= h.in.Counts.View().Given {
		return nil, false
	}
	if s := h.in.Slots.At(*order.Nonce); s != nil {
		live = s.Share()
	}
	return live, true
}

func (h host) CheckNonce(order book.Order, earlier *storage.Entry) *book.Refusal {
	return cmp.Or(h.checkRepeatAtNonce(order, earlier), checkNonce(order, h.in.Counts.View().Given))
}

func (h host) CheckPause() *book.Refusal {
	// Only an offer comes this far without the key, since its source must learn that it will never be taken.
	if !h.in.Env.Config.HoldsKey {
		return book.Refusef(book.Unavailable, "the sender's key is not in the configuration")
	}
	return h.in.Pause.CheckNewID()
}

func (h host) Answered(op *book.Live, order book.Order) {
	if !op.HasSlot() {
		return
	}
	s := h.in.Slots.At(op.Nonce)
	// Only an operation that is hurried has a signBy, and it is no longer its creator's alone.
	if len(h.hurried) > 0 {
		h.notes.Of(s).signBy = time.Time{}
	}
	if order.SignNow && s.State == storage.Reserved {
		h.in.Slots.ToSign.Add(s)
	}
}

// checkNonce refuses a given nonce that is below next.
func checkNonce(order book.Order, next uint64) *book.Refusal {
	if order.Nonce != nil && *order.Nonce < next {
		return msg.WrongNonce(next, *order.Nonce)
	}
	return nil
}

// checkRepeatAtNonce refuses an order without an id of its own that has the nonce and the intent of an operation, and names that.
// earlier is the one with the order's nonce, if it has left.
func (t *Intake) checkRepeatAtNonce(order book.Order, earlier *storage.Entry) *book.Refusal {
	if !order.Unnamed || order.Nonce == nil {
		return nil
	}
	if s := t.in.Slots.At(*order.Nonce); s != nil {
		earlier = s.Entry
	}
	// One that has run is known to its node too, whatever its result.
	if earlier == nil || !earlier.IsOperation() || earlier.DifferingField(order.Intent) != "" ||
		(earlier.Verdict() == storage.Never && (earlier.Receipt == nil || earlier.State == storage.Cancelled)) {
		return nil
	}
	return &book.Refusal{
		Code: book.Conflict, Outcome: msg.AlreadyKnown, Repeats: earlier.ID,
		Message: fmt.Sprintf("already known: nonce %d is operation %q", earlier.Nonce, earlier.ID),
	}
}
