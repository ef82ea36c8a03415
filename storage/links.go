package storage

import (
	"math/big"
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

// A link has an operation run by a sender whose shard may be another's: a group's by a member, or a top-up by a funder.
// Its source commits a generation, and then offers the operation until the sender has taken it or has committed a refusal.

// OwnPrefix begins the ids that the dispatcher keeps for operations of its own.
const OwnPrefix = "dispatcher/"

// Assignment is a group's choice of the member that is to run an operation. Copies share it: replace it, and do not modify it.
type Assignment struct {
	Sender     common.Address `cbor:"1,keyasint"`
	Generation uint64         `cbor:"2,keyasint"`
	// Seen is the revision of the member's operation that the group's last copied.
	Seen uint64 `cbor:"3,keyasint,omitempty"`
	// Cancel is a request that the member has yet to hear.
	Cancel *Act `cbor:"4,keyasint,omitempty"`
	// Lost is set when the member's store has forgotten an operation that it had given a nonce.
	Lost bool `cbor:"5,keyasint,omitempty"`
}

// Link says where a sender's operation came from.
type Link struct {
	// Group is empty for a top-up, whose source is its recipient.
	Group      string `cbor:"1,keyasint,omitempty"`
	Generation uint64 `cbor:"2,keyasint"`
	// The rest are as the group has them, so that a group that has lost commits can learn them again.
	After    []string `cbor:"3,keyasint,omitempty"`
	Replaces string   `cbor:"4,keyasint,omitempty"`
	RetryOf  string   `cbor:"5,keyasint,omitempty"`
}

// Group names the group whose operation this one of a member's runs, or is empty.
func (o *Operation) Group() string {
	if o.Link == nil {
		return ""
	}
	return o.Link.Group
}

// IDAtMember is the id under which members run the group's operation with that id.
func IDAtMember(group, id string) string { return OwnPrefix + "group/" + group + "/" + id }

// IDAtGroup undoes IDAtMember.
func IDAtGroup(group, id string) string { return strings.TrimPrefix(id, IDAtMember(group, "")) }

// Source is how far a sender has answered the offers of one group, or for the top-ups of one sender.
type Source struct {
	// Name is the group's, or the address of the sender.
	Name string `cbor:"1,keyasint"`
	// Refused is a fence: no offer up to that generation is taken.
	Refused uint64 `cbor:"2,keyasint,omitempty"`
	// Taken is the highest generation that has got a nonce. A group that has not come as far has lost commits.
	Taken uint64 `cbor:"3,keyasint,omitempty"`
}

// Member is a sender that a group has or has had.
type Member struct {
	Address common.Address `cbor:"1,keyasint"`
	// Reviews is the sender's count, as the group last saw it.
	Reviews uint64 `cbor:"2,keyasint,omitempty"`
}

// TopUp is a refill of a sender's coin.
type TopUp struct {
	// Number is its generation, and is part of its id.
	Number uint64         `cbor:"1,keyasint"`
	Funder common.Address `cbor:"2,keyasint"`
	// Amount is nil once it is final or refused.
	Amount *big.Int `cbor:"3,keyasint,omitempty"`
	// Block is the lowest at which a balance has all top-ups that are final.
	Block uint64 `cbor:"4,keyasint,omitempty"`
}
