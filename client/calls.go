package client

import "encoding/json"

// Transfer is an ERC-20 token's transfer. In a request it is a spelling of To and Data.
type Transfer struct {
	Token Address `json:"token"`
	To    Address `json:"to"`
	// Amount is in the token's smallest unit.
	Amount *Wei `json:"amount"`
}

// LoggedTransfer is a Transfer log of a receipt.
type LoggedTransfer struct {
	Token  Address `json:"token"`
	From   Address `json:"from"`
	To     Address `json:"to"`
	Amount *Wei    `json:"amount"`
}

// Call is a spelling of Data.
type Call struct {
	// Signature is as in "deposit(uint256)".
	Signature string `json:"signature"`
	// Args has one JSON value for each parameter.
	Args []json.RawMessage `json:"args,omitempty"`
}

// Revert is a contract's error, decoded. Its Args are written as those of a Call are.
type Revert struct {
	Name string            `json:"name"`
	Args []json.RawMessage `json:"args"`
}

// TokenRequest names a token.
type TokenRequest struct {
	ChainID uint64  `json:"chain_id"`
	Address Address `json:"address"`
}

// Token is what a token says of itself. Any contract can claim any symbol.
// Symbol is empty unless it is one short, plain word.
type Token struct {
	Address  Address `json:"address"`
	Symbol   string  `json:"symbol"`
	Decimals int     `json:"decimals"`
}
