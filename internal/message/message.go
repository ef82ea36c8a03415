// Package message reads what a caller wants signed that is no transaction: a personal message (EIP-191) or typed data (EIP-712).
//
// The laws:
//   - A Message exists only with the digest of its own content, so no raw hash can be signed through one.
//   - All that policy sees of typed data (its type, domain and grants) is read from the values that were hashed.
package message

import (
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/ethereum/go-ethereum/accounts"
	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// MaxBytes is the most that a personal message, or the JSON of typed data, may have.
const MaxBytes = 64 << 10

// Domain is that of typed data. A field that the data lacks is zero.
type Domain struct {
	Name, Version     string
	ChainID           *big.Int
	VerifyingContract *common.Address
	Salt              *common.Hash
}

// Message is what is to be signed.
type Message struct {
	record storage.Message
	domain Domain
	// unreadable is set for typed data that is named as a permit, in a form that we do not know.
	unreadable bool
}

// Personal makes the message that personal_sign signs.
func Personal(content []byte) (Message, error) {
	switch {
	case len(content) > MaxBytes:
		return Message{}, fmt.Errorf("it has %d bytes, limit %d", len(content), MaxBytes)
	// Smart accounts take a personal signature of a hash as approval of whatever has that hash. Text is no
	// exception, since a search of some 2^35 tries finds a hash that reads as text.
	case len(content) == common.HashLength:
		return Message{}, errors.New("it has exactly 32 bytes, so it may be a hash, and a hash is never signed: give text of another length")
	}
	return Message{record: storage.Message{Type: storage.Personal, Digest: common.Hash(accounts.TextHash(content)), Content: content}}, nil
}

// Record is what is stored of the message.
func (m Message) Record() storage.Message { return m.record }

// Digest is what the key signs.
func (m Message) Digest() common.Hash { return m.record.Digest }

// IsPersonal is false for typed data.
func (m Message) IsPersonal() bool { return m.record.Type == storage.Personal }

// Content is the bytes of a personal message, or the JSON of typed data.
func (m Message) Content() []byte { return m.record.Content }

// Domain is zero for a personal message.
func (m Message) Domain() Domain { return m.domain }

// IsPermit reports whether the record's Grants are all that the message lets anyone take.
func (m Message) IsPermit() bool { return len(m.record.Grants) > 0 }

// HasWitness reports whether a permit has terms of its spender's own, which may pass the tokens on to anyone.
func (m Message) HasWitness() bool { return strings.HasSuffix(permits[m.record.Type].fields, ",") }

// IsUnreadablePermit reports whether the message is named as a permit, and its grants cannot be read.
func (m Message) IsUnreadablePermit() bool { return m.unreadable }
