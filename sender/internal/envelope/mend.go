package envelope

import (
	"fmt"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
)

// maxWalletFailures is how many envelopes the payer spends on a wallet transaction that fails.
const maxWalletFailures = 3

// breakPause spaces out envelopes that keep failing, since each costs the payer.
var breakPause = retry.Schedule{First: book.RetryPause, Longest: 30 * time.Second}

// WantsCount asks for a consensus node's count once a broken run has come to rest, so that the true nonce will stay true.
func (d *Delivery) WantsCount() (exact bool, node string) {
	e, r := d.in.Env, d.run
	return r.broken && e.Reached(r.mendAt) && r.broadcasting.IsOpen(e.Now()) && !r.hasInFlight(), r.node
}

// DoubtsCount reports whether the run is broken.
func (d *Delivery) DoubtsCount() bool { return d.run.broken }

// NoReceipt breaks the run if only the mirror counts the nonce as used: that may be the mistake, and only a consensus node can tell.
func (d *Delivery) NoReceipt(s *slots.Slot) {
	d.run.broken = d.run.broken || s.Nonce >= d.in.Counts.View().Mark
}

// Reconcile weighs the mirror's count against a consensus node's, and returns the account as it is then believed to be.
func (d *Delivery) Reconcile(read msg.Account) msg.Account {
	if read.Exact && d.sawRun(read.Pending) {
		read.Exact = false
		read.WhyNotExact = msg.Response{Message: fmt.Sprintf("a node counts nonce %d as unused, though it has run", read.Pending)}
		read.Pending = read.Latest
	}
	if read.Exact {
		d.in.Counts.SetExact(read.Pending, d.in.Account.IsMending())
	}
	return d.in.Counts.Correct(read)
}

// sawRun reports whether a receipt has shown that nonce, or a later one, to be used.
func (d *Delivery) sawRun(nonce uint64) bool {
	view := d.in.Counts.View()
	return nonce < view.Settled || slices.ContainsFunc(d.in.Slots.Open.Below(view.Mark), func(s *slots.Slot) bool { return s.Executed && s.Nonce >= nonce })
}

// Counted lets a broken run go on from the true nonce, if this is the read that it waited for.
func (d *Delivery) Counted(read msg.Account) {
	switch r := d.run; {
	case !d.in.Account.IsMending():
	case !read.Exact:
		r.noteObstacle(read.WhyNotExact)
		r.mendLater()
	default:
		r.obstacle = msg.Response{}
		r.unwrap()
		d.in.Lookups.Review(d, 0)
		r.mend()
	}
}

func (r *run) mend() {
	e, next := r.in.Env, r.in.Counts.Chain()
	s := r.in.Slots.At(next)
	if last := r.in.Slots.Open.Last(); s == nil && last != nil && last.Nonce > next && last.IsOperation() {
		r.mendLater() // no envelope can be sent that would show a lagging node's answer to be wrong
		return
	}
	r.broken = false
	r.failedMends = 0
	r.restartSize = max(1, r.ran/2)
	r.ran = 0
	if s == nil {
		r.abandonWallet(next, fmt.Sprintf("nonce too high: the account's next nonce is %d", next))
		return
	}
	n := r.notes.Of(s)
	if n.failure == (msg.Response{}) {
		return // what failed has been passed by, and this one has not been tried
	}
	n.failures++
	r.cancelIfHopeless(s, n.failure)
	hopeless := n.failure.Outcome == msg.InsufficientFunds || n.failure.Outcome == msg.Underpriced || n.failure.Outcome == msg.Invalid
	// A wallet that is told of a failure pays again, so none is reported while an envelope may only be slow.
	if !s.IsOperation() && (hopeless || n.failures >= maxWalletFailures) && e.Reached(n.mayRunUntil) {
		r.abandonWallet(next, n.failure.Message)
		return
	}
	r.resumeAt = e.Now().Add(breakPause.After(r.breaks))
	r.breaks++
}

func (r *run) mendLater() {
	r.failedMends++
	r.mendAt = r.in.Env.Now().Add(breakPause.After(r.failedMends))
}
