package client

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// shortRecord is what is still known of an operation that has expired.
type shortRecord struct {
	ID          string        `json:"id"`
	ChainID     uint64        `json:"chain_id"`
	From        Address       `json:"from,omitzero"`
	Group       string        `json:"group,omitempty"`
	Nonce       *uint64       `json:"nonce"`
	State       State         `json:"state"`
	Final       bool          `json:"final"`
	Verdict     Verdict       `json:"verdict"`
	Superseded  bool          `json:"superseded,omitempty"`
	Reason      string        `json:"reason,omitempty"`
	DisplacedBy *common.Hash  `json:"displaced_by,omitempty"`
	PaidBy      *common.Hash  `json:"paid_by,omitempty"`
	Expired     bool          `json:"expired"`
	FinalAt     time.Time     `json:"final_at"`
	Attempts    []Attempt     `json:"attempts"`
	Receipt     *shortReceipt `json:"receipt"`
}

type shortReceipt struct {
	Hash   common.Hash `json:"hash"`
	Status uint64      `json:"status"`
}

// MarshalJSON leaves out what an expired operation has lost, since a null or a zero would be false.
func (o Operation) MarshalJSON() ([]byte, error) {
	if !o.Expired {
		type whole Operation
		return marshalUnescaped(whole(o))
	}
	short := shortRecord{
		ID: o.ID, ChainID: o.ChainID, From: o.From, Group: o.Group, Nonce: o.Nonce, State: o.State, Final: o.Final, Verdict: o.Verdict,
		Superseded: o.Superseded, Reason: o.Reason, DisplacedBy: o.DisplacedBy, PaidBy: o.PaidBy, Expired: true, FinalAt: o.FinalAt, Attempts: []Attempt{},
	}
	if o.Receipt != nil {
		short.Receipt = &shortReceipt{o.Receipt.Hash, o.Receipt.Status}
	}
	return marshalUnescaped(short)
}

// marshalUnescaped leaves the escaping of HTML to the encoder that called.
func marshalUnescaped[T any](value T) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n")), err
}
