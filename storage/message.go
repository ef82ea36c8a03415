package storage

import (
	"math/big"

	"github.com/ethereum/go-ethereum/common"
)

// Personal is the Type of a message that is no typed data.
const Personal = "personal"

// Message is the audit record of something that a caller had signed, and that is no transaction. It lies in an
// operation that never has a nonce and is Signed from the start, so it is kept, listed and backed up as those are.
type Message struct {
	// Type is Personal, or the primary type of typed data.
	Type   string      `cbor:"1,keyasint"`
	Digest common.Hash `cbor:"2,keyasint"`
	// Content is the bytes of a personal message, or the JSON of typed data.
	Content []byte `cbor:"3,keyasint,omitempty"`
	// Grants is set for a permit.
	Grants []Grant `cbor:"4,keyasint,omitempty"`
}

// Grant is an amount of a token that a permit lets someone take.
type Grant struct {
	Token   common.Address `cbor:"1,keyasint"`
	Spender common.Address `cbor:"2,keyasint"`
	Amount  *big.Int       `cbor:"3,keyasint"`
}

// IDFor is the id of the record that the caller's first request for the message makes, and that its repeats find.
func (m Message) IDFor(caller string) string {
	return OwnPrefix + "signed/" + caller + "/" + m.Digest.Hex()
}
