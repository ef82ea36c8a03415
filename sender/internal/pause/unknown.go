package pause

import (
	"maps"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/sender/internal/count"
	"github.com/dispatcher/dispatcher/sender/internal/env"
	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/sender/internal/slots"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// inquiryPatience is how long requests wait for an innocent explanation. It ends before they do.
	inquiryPatience = 8 * time.Second
	// quietSpell is how long the count must stay explained before a final block is asked for it: a pool is in no block.
	quietSpell = 2 * time.Second
	// maxAuthorizations is the widest run of unknown nonces that is searched for EIP-7702 authorisations.
	maxAuthorizations = 16
)

var (
	countPause = retry.Schedule{First: book.RetryPause, Longest: time.Minute}
	tracePause = retry.Schedule{First: book.RetryPause, Longest: time.Hour}
)

// Unknown keeps the nonces that the chain shows in use and the store did not sign. One read that shows such a nonce
// stops new work. An inquiry then looks for an innocent explanation: a wrong count, or an authorisation.
type Unknown struct {
	env    *env.Env
	slots  *slots.Table
	counts *count.Counts
	// forgottenBelow is the next nonce that a store was found with after it lost commits.
	forgottenBelow uint64

	// These are stored.
	nonces   storage.UnknownNonces
	accepted storage.AcceptedNonces
	// settled holds the nonces after the first unknown one whose operations have become final, and so may have left the table.
	settled map[uint64]bool

	inquiry inquiry
}

// inquiry is the search for an explanation. It ends with the unknown nonces.
type inquiry struct {
	// Until then the sender does not show as paused, and new ids wait.
	until time.Time
	// seenAt is the last read that showed the nonces, and sightings counts those. quietAt is the last that did not.
	seenAt, quietAt time.Time
	sightings       int
	// mined is how far the latest block's count has reached. lastMined is that of the last sighting, which corrects a wrong one.
	mined, lastMined uint64
	traceAt          time.Time
	traces           int
	// counting asks for the count at a final block, next at countAt.
	counting book.Gate
	countAt  time.Time
	counts   int
}

// NewUnknown goes on from the stored record.
func NewUnknown(e *env.Env, table *slots.Table, counts *count.Counts, record storage.Sender) *Unknown {
	u := &Unknown{
		env: e, slots: table, counts: counts, forgottenBelow: record.Rollback.KnownBelow,
		nonces: record.Unknown, accepted: record.Accepted, settled: map[uint64]bool{},
	}
	for _, nonce := range record.Explained {
		u.settled[nonce] = true
	}
	return u
}

// Save writes the unknown nonces into the record.
func (u *Unknown) Save(record *storage.Sender) {
	record.Unknown = u.nonces
	record.Accepted = u.accepted
	record.Explained = nil
	if len(u.settled) > 0 {
		record.Explained = slices.Sorted(maps.Keys(u.settled))
	}
}

// Below is one past the highest unknown nonce, or 0.
func (u *Unknown) Below() uint64 { return u.nonces.Below }

// Exist reports whether unknown nonces stop new work.
func (u *Unknown) Exist() bool { return u.nonces.Below > 0 && !u.env.Config.SharedKey }

// IsInquiring reports whether requests should wait for an explanation, rather than be refused.
func (u *Unknown) IsInquiring() bool { return u.Exist() && !u.env.Reached(u.inquiry.until) }

func (u *Unknown) pauses() bool { return u.Exist() && !u.IsInquiring() }

func (u *Unknown) endInquiry() { u.inquiry.until = time.Time{} }

func (u *Unknown) set(nonces storage.UnknownNonces) {
	if nonces != u.nonces {
		u.nonces = nonces
		u.env.NeedCommit()
	}
	if nonces.Below == 0 {
		u.inquiry = inquiry{}
		clear(u.settled)
	}
}

// ExplainedBelow is the highest count that the sender's own state accounts for.
func (u *Unknown) ExplainedBelow() uint64 {
	if u.nonces.Below == 0 {
		view := u.counts.View()
		signed := view.Given
		if s := u.slots.Unsigned.First(); s != nil {
			signed = max(s.Nonce, u.slots.SignedBelow())
		}
		return max(signed, view.Mark, view.Counted, u.accepted.Pending)
	}
	// A bump or a cancel is signed during the pause too. Only its receipt explains its nonce, and none before it.
	nonce := u.nonces.From
	for !u.nonces.Proved && (u.settled[nonce] || u.isIn(nonce, storage.Included)) {
		nonce++
	}
	return nonce
}

// explains is given what ExplainedBelow was. Beyond that, only attempts of our own may be pending, and none at an unknown
// nonce: a pending count cannot tell ours there from the transaction that was seen before it.
func (u *Unknown) explains(explained, mined, pending uint64) bool {
	sentBelow := explained
	for sentBelow < pending && sentBelow >= u.nonces.Below && u.env.Traits.Pools && !u.nonces.Proved && u.isIn(sentBelow, storage.Sent) {
		sentBelow++
	}
	return mined <= explained && pending <= sentBelow
}

func (u *Unknown) isIn(nonce uint64, state storage.State) bool {
	s := u.slots.At(nonce)
	return s != nil && s.IsOperation() && s.State == state
}

// Watch takes each read of a configured sender, and what was explained before it.
func (u *Unknown) Watch(read msg.Account, explained uint64) {
	switch quiet := u.explains(explained, read.Latest, read.Pending); {
	case u.env.Config.SharedKey:
		u.set(storage.UnknownNonces{})
		return
	case quiet && u.nonces.Below == 0:
		return
	case quiet && read.Exact && !u.nonces.Proved:
		u.dismiss()
		return
	case quiet:
		u.inquiry.quietAt = u.env.Now()
	default:
		u.noteSighting(read, explained)
	}
	if (u.inquiry.sightings > 1 || read.Exact) && !u.mayBeAuthorizations() {
		u.endInquiry()
	}
}

func (u *Unknown) noteSighting(read msg.Account, explained uint64) {
	nonces, q := u.nonces, &u.inquiry
	if nonces.Below == 0 {
		nonces = storage.UnknownNonces{From: explained}
		q.until = u.env.Now().Add(inquiryPatience)
	}
	q.seenAt = u.env.Now()
	q.mined = max(q.mined, read.Latest)
	q.lastMined = read.Latest
	q.sightings++
	nonces.Block = max(nonces.Block, read.Block, u.env.Head.Number)
	seen, signed := max(read.Latest, read.Pending), u.slots.SignedBelow()
	if seen > signed || u.isIn(seen-1, storage.Reserved) {
		nonces.Below = max(nonces.Below, seen)
	}
	// A consensus node can lag, but it cannot count what has not run.
	nonces.Proved = nonces.Proved || (read.Exact && read.Pending > max(explained, signed))
	u.set(nonces)
}

// NoteOutsider is for a transaction that has taken the nonce of an operation, which no count can show.
func (u *Unknown) NoteOutsider(s *slots.Slot, use msg.Use) {
	wasAccepted := s.Nonce < u.accepted.Mined || (s.Nonce < u.accepted.Pending && (len(s.Attempts) == 0 || s.IsFiller()))
	if u.env.Config.SharedKey || use.Taker.Authorization || wasAccepted {
		return
	}
	nonces := u.nonces
	if nonces.Below == 0 || s.Nonce < nonces.From {
		nonces.From = s.Nonce
	}
	nonces.Below = max(nonces.Below, s.Nonce+1)
	nonces.Block = max(nonces.Block, use.Taker.BlockNumber)
	nonces.Proved = true
	u.endInquiry()
	u.inquiry.mined = max(u.inquiry.mined, s.Nonce+1)
	u.set(nonces)
}

// Settle is for a nonce that an authorisation took, or whose operation is final. An outsider there has proved the pause by then.
func (u *Unknown) Settle(nonce uint64) {
	nonces := u.nonces
	if nonces.Below == 0 || nonces.Proved || nonce < nonces.From {
		return
	}
	u.settled[nonce] = true
	for ; u.settled[nonces.From]; nonces.From++ {
		delete(u.settled, nonces.From)
	}
	if nonces.From >= nonces.Below {
		nonces = storage.UnknownNonces{}
	}
	u.set(nonces)
}

// dismiss is for a count that was wrong, or whose transactions are gone.
func (u *Unknown) dismiss() {
	u.counts.Dismiss(u.ExplainedBelow())
	u.set(storage.UnknownNonces{})
}

// accept is an operator's word that no id behind the unknown nonces will come again.
// It covers none that the status has not named, although later ones may be used and not yet traced.
func (u *Unknown) accept() {
	if below := u.nonces.Below; below > 0 {
		u.accepted.Mined = max(u.accepted.Mined, min(max(u.counts.Chain(), u.inquiry.mined), below))
		u.accepted.Pending = max(u.accepted.Pending, below)
		u.accepted.Given = u.counts.View().Given
		u.set(storage.UnknownNonces{})
	}
}

func (u *Unknown) lowerAccepted(used uint64) {
	if used <= u.accepted.Pending {
		u.accepted.Mined = min(u.accepted.Mined, used)
		u.accepted.Pending = used
		u.counts.Uncount(used)
	}
}

// MayBeForgottenAttempt reports whether a use could be the operation's own, signed after the point that the store went back to.
func (u *Unknown) MayBeForgottenAttempt(s *slots.Slot, use msg.Use) bool {
	return s.Nonce < u.forgottenBelow && !use.Taker.Authorization && s.Intent.DifferingField(use.Intent) == ""
}
