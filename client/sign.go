package client

import (
	"encoding/json"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// SignRequest asks for the signature of a message that a policy names. It has exactly one of its fields.
type SignRequest struct {
	// Message is the text of a personal message, and Data its bytes.
	Message *string        `json:"message,omitempty"`
	Data    *hexutil.Bytes `json:"data,omitempty"`
	// TypedData has the types, primaryType, domain and message of EIP-712.
	TypedData *json.RawMessage `json:"typed_data,omitempty"`
}

// Signature answers a SignRequest.
type Signature struct {
	// Signature is r, s and v, with a v of 27 or 28.
	Signature hexutil.Bytes `json:"signature"`
	Digest    common.Hash   `json:"digest"`
	From      Address       `json:"from"`
	// ID is that of the operation which records it.
	ID string `json:"id"`
}

// Message is what was signed, for an operation in StateSigned. The signature is not kept.
type Message struct {
	// Type is "personal", or the primary type of TypedData.
	Type   string      `json:"type"`
	Digest common.Hash `json:"digest"`
	// Data is the bytes of a personal message.
	Data      hexutil.Bytes   `json:"data,omitempty"`
	TypedData json.RawMessage `json:"typed_data,omitempty"`
	// Grants is set for a permit.
	Grants []Grant `json:"grants,omitempty"`
}

// Grant is an amount of a token, in its smallest unit, that a permit lets the spender take.
type Grant struct {
	Token   Address `json:"token"`
	Spender Address `json:"spender"`
	Amount  *Wei    `json:"amount"`
}
