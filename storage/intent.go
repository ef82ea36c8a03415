package storage

import (
	"bytes"
	"crypto/sha256"
	"math/big"
	"strings"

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
	case (i.To == nil) != (other.To == nil) || (i.To != nil && *i.To != *other.To):
		return "to"
	case i.Value.Cmp(other.Value) != 0:
		return "value"
	case !bytes.Equal(i.Data, other.Data):
		return "data"
	}
	return ""
}

// DifferingField names the first field in which the intent is not the operation's, or is empty.
func (e *Entry) DifferingField(intent Intent) string {
	if e.Expired == nil {
		return e.Intent.DifferingField(intent)
	}
	switch digests := intent.digests(); {
	case digests.To != e.Expired.To:
		return "to"
	case digests.Value != e.Expired.Value:
		return "value"
	case digests.Data != e.Expired.Data:
		return "data"
	}
	return ""
}

// DifferingTie names the first of these that is not the operation's, or is empty. They count as its intent, and after is sorted.
func (e *Entry) DifferingTie(after []string, replaces string) string {
	own := IntentDigests{After: digestIDs(e.After...), Replaces: digestIDs(e.Replaces)}
	if e.Expired != nil {
		own = *e.Expired
	}
	switch {
	case own.After != digestIDs(after...):
		return "after"
	case own.Replaces != digestIDs(replaces):
		return "replaces"
	}
	return ""
}

// digestIDs is zero for no id. No id has a NUL.
func digestIDs(ids ...string) FieldDigest {
	joined := strings.Join(ids, "\x00")
	if joined == "" {
		return FieldDigest{}
	}
	return digestField([]byte(joined))
}

// IntentDigests stand for the intent of an operation that has expired.
type IntentDigests struct {
	To    FieldDigest `cbor:"1,keyasint"`
	Value FieldDigest `cbor:"2,keyasint"`
	Data  FieldDigest `cbor:"3,keyasint"`
	// After and Replaces are zero for an operation that had none.
	After    FieldDigest `cbor:"4,keyasint,omitzero"`
	Replaces FieldDigest `cbor:"5,keyasint,omitzero"`
}

// FieldDigest is the start of a SHA-256. A false match answers a request with the old outcome, and pays nothing.
type FieldDigest [7]byte

func (i Intent) digests() IntentDigests {
	var to, value []byte
	if i.To != nil {
		to = i.To[:]
	}
	if i.Value != nil {
		value = i.Value.Bytes()
	}
	return IntentDigests{To: digestField(to), Value: digestField(value), Data: digestField(i.Data)}
}

func digestField(field []byte) FieldDigest {
	sum := sha256.Sum256(field)
	return FieldDigest(sum[:])
}
