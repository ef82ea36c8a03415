package storage

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// Short is what is left of an operation after the retention period. Its size does not depend on the operation's.
type Short struct {
	ID IDDigest `cbor:"1,keyasint"`
	// RetryOf is zero unless the operation is a retry.
	RetryOf RetryDigest `cbor:"2,keyasint,omitzero"`
	// Outcome is what ExpiredEntry reads.
	Outcome []byte `cbor:"3,keyasint"`
}

// IDDigest stands for a key and an id. Among a billion, the odds that any two agree are below one in 10^11.
type IDDigest [12]byte

// RetryDigest stands for the id of an operation that was retried. It can be shorter, since a false match only refuses a retry.
type RetryDigest [8]byte

// DigestID is the key of the operation's short record.
func (k Key) DigestID(id string) IDDigest {
	sum := sha256.Sum256(append(k.AppendBytes(nil), id...))
	return IDDigest(sum[:])
}

// DigestRetry is the RetryOf in the short record of that operation's retry.
func (k Key) DigestRetry(id string) RetryDigest {
	digest := k.DigestID(id)
	return RetryDigest(digest[:])
}

// The flags of an outcome. Its stored form is: the flags, the intent's digests, the nonce, FinalAt, the state,
// and then what the flags call for, in their order. A second byte of flags may follow, and what those call for.
const (
	hasCancellation = 1 << iota
	hasTaker
	hasReceipt
	ranWell
	returnedFalse
	sameIntent
	byAuthorization
	hasNoSlot

	// A record has a receipt or a taker, so their flags can share bits.
	unlogged, doubted = sameIntent, returnedFalse
)

// The second flags.
const (
	hasAfter = 1 << iota
	hasReplaces
	hasMember
	hasRun
	isSuperseded
	isDoubted
)

// words are stored as their place in this list, so it only grows at its end. Any other word is spelled out.
var words = []string{
	"", string(Succeeded), string(Reverted), string(Cancelled), string(Displaced), string(NoTransfer),
	string(CancelRequested), string(CancelDeadline), string(CancelInvalid), string(CancelUnsigned), string(CancelGap),
	string(CancelDependency), string(CancelReplaced), string(CancelTooLate), string(Signed),
}

const spelledOut = 0xff

func appendWord(data []byte, word string) []byte {
	if place := slices.Index(words, word); place >= 0 {
		return append(data, byte(place))
	}
	return append(append(data, spelledOut, byte(len(word))), word...)
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// Shrink returns the short record of a finished operation.
func Shrink(key Key, e *Entry) Short {
	digests := e.Intent.digests()
	data := slices.Concat([]byte{flagIf(!e.HasSlot(), hasNoSlot)}, digests.To[:], digests.Value[:], digests.Data[:])
	data = binary.AppendVarint(binary.AppendUvarint(data, e.Nonce), e.FinalAt.UnixMicro())
	data = appendWord(data, string(e.State))
	if e.Cancellation != nil {
		data[0] |= hasCancellation
		data = appendWord(data, string(e.Cancellation.Reason))
	}
	if e.State == Displaced && e.Taker != nil {
		data[0] |= hasTaker | flagIf(e.Taker.SameIntent, sameIntent) | flagIf(e.Taker.Authorization, byAuthorization) | flagIf(e.Taker.Doubted, doubted)
		data = append(appendWord(data, string(e.Taker.Outcome)), e.Taker.Hash[:]...)
	} else if e.Receipt != nil {
		data[0] |= hasReceipt | flagIf(e.Receipt.Status == 1, ranWell) | flagIf(e.Receipt.ReturnedFalse, returnedFalse) | flagIf(e.succeededUnlogged(), unlogged)
		data = append(data, e.Receipt.Hash[:]...)
	}
	short := Short{ID: key.DigestID(e.ID), Outcome: appendTies(data, e)}
	if e.RetryOf != "" {
		short.RetryOf = key.DigestRetry(e.RetryOf)
	}
	return short
}

// appendTies adds the second flags, unless none is set.
func appendTies(data []byte, e *Entry) []byte {
	flags := flagIf(len(e.After) > 0, hasAfter) | flagIf(e.Replaces != "", hasReplaces) | flagIf(e.Assignment != nil, hasMember) |
		flagIf(!e.HasSlot() && e.HasNonce(), hasRun) | flagIf(e.Superseded, isSuperseded) | flagIf(e.Doubted, isDoubted)
	if flags == 0 {
		return data
	}
	data = append(data, flags)
	for _, digest := range []FieldDigest{digestIDs(e.After...), digestIDs(e.Replaces)} {
		if digest != (FieldDigest{}) {
			data = append(data, digest[:]...)
		}
	}
	if e.Assignment != nil {
		data = append(data, e.Assignment.Sender[:]...)
	}
	return data
}

func (r *outcomeReader) readTies(e *Entry) {
	flags := r.next(1)[0]
	if flags&hasAfter != 0 {
		e.Expired.After = r.digest()
	}
	if flags&hasReplaces != 0 {
		e.Expired.Replaces = r.digest()
	}
	if flags&hasMember != 0 {
		e.Assignment = &Assignment{Sender: common.Address(r.next(common.AddressLength))}
	}
	if flags&hasRun != 0 {
		e.Slotless = &Slotless{State: e.State, Run: new(e.Slot)}
	}
	e.Superseded = flags&isSuperseded != 0
	e.Doubted = flags&isDoubted != 0
}

// ExpiredEntry is the operation that has that id, and that Outcome in its short record.
func ExpiredEntry(id string, outcome []byte) (*Entry, error) {
	r := outcomeReader{rest: bytes.NewBuffer(outcome)}
	flags := r.next(1)[0]
	e := &Entry{Operation: Operation{ID: id, Expired: &IntentDigests{To: r.digest(), Value: r.digest(), Data: r.digest()}}}
	nonce, nonceErr := binary.ReadUvarint(r.rest)
	finalAt, timeErr := binary.ReadVarint(r.rest)
	e.Nonce = nonce
	e.FinalAt = time.UnixMicro(finalAt).UTC()
	e.State = State(r.word())
	if flags&hasNoSlot != 0 {
		e.Slotless = &Slotless{State: e.State}
	}
	if flags&hasCancellation != 0 {
		e.Cancellation = &Cancellation{Reason: CancelReason(r.word())}
	}
	if flags&hasTaker != 0 {
		e.Taker = &Taker{Outcome: State(r.word()), Hash: r.hash(), SameIntent: flags&sameIntent != 0, Authorization: flags&byAuthorization != 0, Doubted: flags&doubted != 0}
	}
	if flags&hasReceipt != 0 {
		e.Receipt = &Receipt{Hash: r.hash(), Status: uint64(flagIf(flags&ranWell != 0, 1)), ReturnedFalse: flags&returnedFalse != 0, Unlogged: flags&unlogged != 0}
	}
	if r.rest.Len() > 0 {
		r.readTies(e)
	}
	if r.broken || nonceErr != nil || timeErr != nil || !e.State.Final() {
		return nil, fmt.Errorf("%w: the short record of %q cannot be read", ErrDamaged, id)
	}
	return e, nil
}

// outcomeReader gives zeros once it is broken.
type outcomeReader struct {
	rest   *bytes.Buffer
	broken bool
}

func (r *outcomeReader) next(size int) []byte {
	if r.broken = r.broken || r.rest.Len() < size; r.broken {
		return make([]byte, size)
	}
	return r.rest.Next(size)
}

func (r *outcomeReader) digest() FieldDigest { return FieldDigest(r.next(len(FieldDigest{}))) }

func (r *outcomeReader) hash() common.Hash { return common.Hash(r.next(common.HashLength)) }

func (r *outcomeReader) word() string {
	switch place := int(r.next(1)[0]); {
	case place == spelledOut:
		return string(r.next(int(r.next(1)[0])))
	case place < len(words):
		return words[place]
	}
	r.broken = true
	return ""
}
