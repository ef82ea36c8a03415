package storage

import (
	"bytes"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
)

// Intent is what an operation does. To is nil for a deployment.
type Intent struct {
	To    *common.Address `cbor:"1,keyasint,omitempty"`
	Value *big.Int        `cbor:"2,keyasint,omitempty"`
	Data  []byte          `cbor:"3,keyasint,omitempty"`
}

// DifferingField names the first field in which the intents differ, or is empty.
func (i Intent) DifferingField(other Intent) string {
	switch {
	case (i.To == nil) != (other.To == nil) || i.To != nil && *i.To != *other.To:
		return "to"
	case i.Value.Cmp(other.Value) != 0:
		return "value"
	case !bytes.Equal(i.Data, other.Data):
		return "data"
	}
	return ""
}

// DifferingField names the first field in which the intent is not the operation's, or is empty.
func (e *Entry) DifferingField(intent Intent) string { return e.Intent.DifferingField(intent) }
