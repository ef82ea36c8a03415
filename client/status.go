package client

import (
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// Status is a sender or a group at a glance. A group has no address, no nonces and no balance.
type Status struct {
	ChainID uint64  `json:"chain_id"`
	Address Address `json:"address,omitzero"`
	// Name is the sender's in the configuration, if it has one, or the group's.
	Name string `json:"name,omitempty"`
	// Group is set only for a group.
	Group *Group `json:"group,omitempty"`
	// Kind is the chain's: "evm" or "hedera".
	Kind string `json:"kind"`
	// Wallet is true for an address that signs for itself.
	Wallet bool `json:"wallet"`
	// Owner is the member that runs the sender.
	Owner      string `json:"owner"`
	ChainNonce uint64 `json:"chain_nonce"`
	NextNonce  uint64 `json:"next_nonce"`
	Balance    *Wei   `json:"balance"`
	// Needed is the coin that the whole backlog can cost at the going price.
	Needed *Wei `json:"needed"`
	// Backlog counts what is not yet included. The next four describe the first of it.
	Backlog              int          `json:"backlog"`
	FirstUnresolvedNonce *uint64      `json:"first_unresolved_nonce"`
	OldestPendingSeconds float64      `json:"oldest_pending_seconds"`
	BlockingID           *string      `json:"blocking_id"`
	BlockingHash         *common.Hash `json:"blocking_hash"`
	// Waiting counts the operations that have no nonce. They are not in the backlog.
	Waiting              int     `json:"waiting"`
	OldestWaitingSeconds float64 `json:"oldest_waiting_seconds"`
	// Held is set while some of those wait for no predecessor, and are refused a nonce.
	Held *Held `json:"held,omitempty"`
	// TopUp is set for a sender that has a funder.
	TopUp *TopUp `json:"top_up,omitempty"`
	// Blocked is nil, or the reason why the sender cannot move. A group's is "paused", "members" or "storage".
	Blocked       *string `json:"blocked"`
	BlockedDetail *string `json:"blocked_detail"`
	// BlockedSince is when that reason was first seen. It lasts through a restart for a pause, and for what holds up an
	// operation. For "storage", an idle sender and a wallet it goes back no further than the owner's start.
	BlockedSince time.Time `json:"blocked_since,omitzero"`
	// Obstacle is set where a bump, a cancel or a top-up could end the block.
	Obstacle *Obstacle `json:"obstacle,omitempty"`
	Paused   bool      `json:"paused"`
	// OutsideNonces counts the nonces that another user of the key has taken.
	OutsideNonces uint64 `json:"outside_nonces"`
	// RetentionSeconds is how long a final operation stays whole. Its id lasts for good.
	RetentionSeconds float64 `json:"retention_seconds"`
	// UnknownNonces is set while the sender is paused because the chain has used nonces that the store does not know.
	UnknownNonces *NonceRange `json:"unknown_nonces,omitempty"`
	// Pauses lists the latest pauses and resumes, oldest first. A list of senders leaves it out.
	Pauses []Act `json:"pauses,omitempty"`
}

// Group is what only a group's status has.
type Group struct {
	// Senders are its members, and Usable counts those that can take work.
	Senders []Address `json:"senders"`
	Usable  int       `json:"usable"`
	// Lost counts the operations that had a nonce, and that their member's store has forgotten. Only a cancel ends them.
	Lost int `json:"lost"`
	// InDoubt is set while it is paused because its store, or a member's, may have forgotten ids.
	InDoubt bool `json:"in_doubt"`
}

// Held describes the waiting operations that were refused a nonce.
type Held struct {
	Count int `json:"count"`
	// Detail is the last refusal, and Since the first of any of them.
	Detail string    `json:"detail"`
	Since  time.Time `json:"since"`
}

// TopUp describes a sender's refills.
type TopUp struct {
	From Address `json:"from"`
	// ID and Amount are set while one is on its way. The id is that of the funder's operation.
	ID     string `json:"id,omitempty"`
	Amount *Wei   `json:"amount,omitempty"`
	// Error says why one that is due does not come.
	Error      string    `json:"error,omitempty"`
	ErrorSince time.Time `json:"error_since,omitzero"`
}

// Obstacle has one of ID, Nonces and TopUp.
type Obstacle struct {
	// ID is the operation to bump or cancel.
	ID string `json:"id,omitempty"`
	// MaxFeePerGas is a ceiling that would let it in at today's price. At "fee_ceiling" it is nil if no bump can help.
	MaxFeePerGas *Wei `json:"max_fee_per_gas,omitempty"`
	// Nonces have no operation, and are cancelled by number.
	Nonces *NonceRange `json:"nonces,omitempty"`
	// TopUp is the coin that the backlog lacks, with room for the base fee to double.
	TopUp *Wei `json:"top_up,omitempty"`
}

// NonceRange includes both of its ends.
type NonceRange struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
}

// Member is one dispatcher of a cluster.
type Member struct {
	Name string `json:"name"`
	// State is "serving", "joining", "leaving", "no_storage", or "silent" for one that went without a goodbye.
	State  string `json:"state"`
	Shards []int  `json:"shards"`
	// Differs names the parts of its configuration in which it departs from most members.
	Differs []string `json:"differs"`
}

// SenderList is the reply of the senders subject.
type SenderList struct {
	Senders []Status `json:"senders"`
	Groups  []Status `json:"groups,omitempty"`
	Members []Member `json:"members,omitempty"`
}
