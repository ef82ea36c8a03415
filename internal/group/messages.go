package group

import (
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// Event is an input to the machine: a request, or the answer to an effect. Some are package book's.
type Event interface{ book.Event }

// Effects is what the driver does once a change is committed.
type Effects struct {
	Status  Status
	Replies []book.Reply
	// Vet asks the store, and for a release the policy. Members do the estimating.
	Vet []book.Vet
	// Offers holds trials too.
	Offers  []book.Offer
	Surveys []Survey
	List    *List
	Publish []book.Publish
}

// Tick lets timers run.
type Tick struct{}

// Cancel asks that an operation not run. The reply holds its entry.
type Cancel struct {
	book.Request
	ID string
}

// Bump has the group's budgets approve a ceiling. If the operation in the reply has a nonce, its member is yet to be asked.
type Bump struct {
	book.Request
	ID           string
	MaxFeePerGas *big.Int
	Budgets      []book.Budget
}

// SetPaused pauses or resumes the group, and not its members.
type SetPaused struct {
	book.Request
	Paused bool
}

// Report holds a member's operations as they stood at each change, in order. The reply says that they are stored.
type Report struct {
	book.Request
	Sender common.Address
	Events []*storage.Entry
}

// Survey asks how a member stands.
type Survey struct {
	Ticket book.Ticket
	Sender common.Address
}

// Standing is what a group needs to know of a member.
type Standing struct {
	HoldsKey bool
	Memory   book.Memory
	Reviews  uint64
	// Source is the member's record of this group.
	Source storage.Source
	// Blocked is the reason why it cannot move, or is empty.
	Blocked string
	Backlog int
	// PendingSince is when the first of the backlog got its nonce.
	PendingSince time.Time
}

// Surveyed answers Survey.
type Surveyed struct {
	Survey
	Standing Standing
	Fault    string
}

// List asks for a page of a member's operations, live and finished.
type List struct {
	Ticket book.Ticket
	Sender common.Address
	Query  storage.Query
	// Above is the highest generation that the group knows.
	Above uint64
}

// Wants reports whether a member's operation belongs in the answer, unless the group's store has it among the finished.
func (l List) Wants(group string, entry *storage.Entry) bool {
	return entry.Group() == group && entry.Link.Generation > l.Above
}

// Listed answers List.
type Listed struct {
	Ticket  book.Ticket
	Entries []*storage.Entry
	// Next is the query for the next page, or nil after the last.
	Next  *storage.Query
	Fault string
}

// IsEvent implements book.Event.
func (Tick) IsEvent() {}

// IsEvent implements book.Event.
func (Cancel) IsEvent() {}

// IsEvent implements book.Event.
func (Bump) IsEvent() {}

// IsEvent implements book.Event.
func (SetPaused) IsEvent() {}

// IsEvent implements book.Event.
func (Report) IsEvent() {}

// IsEvent implements book.Event.
func (Surveyed) IsEvent() {}

// IsEvent implements book.Event.
func (Listed) IsEvent() {}
