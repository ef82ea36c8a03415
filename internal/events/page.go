package events

import (
	"encoding/json"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/fxamacker/cbor/v2"
	"github.com/klauspost/compress/zstd"

	"github.com/dispatcher/dispatcher/storage"
)

const (
	// maxPageWeight keeps a page under the 1 MiB that a NATS server takes by default. A heavier event gets a page of its own.
	maxPageWeight = 512 << 10
	// leastWeight keeps a page to 512 events.
	leastWeight = 1 << 10
	// maxDecodedPage is far above the largest event.
	maxDecodedPage = 64 << 20
)

// These fail only for a wrong option.
var (
	compressor, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(64<<10), zstd.WithLowerEncoderMem(true))
	decompressor, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxDecodedPage))
)

// Event is an operation as it stood when it was included, was reorged out or became final.
// Readers share its slices, and must not change them.
type Event struct {
	// Key is the sender's, or the group's.
	storage.Key
	// ID is the operation's.
	ID string
	// Audience names the callers that saw the sender when the event was published.
	Audience []string
	// PublishedAt is by the clock of the member that published it.
	PublishedAt time.Time
	// Body is a client.Operation.
	Body json.RawMessage
}

// page is one message of the log. The numbers in the cbor tags are a stored format: add new ones, never reuse one.
type page struct {
	// Stamp is when the page was made, in Unix nanoseconds. It tells the page from one that
	// got the same number after the log had lost its end.
	Stamp int64  `cbor:"1,keyasint"`
	Parts []part `cbor:"2,keyasint"`
}

// part is one sender's events in a page.
type part struct {
	Chain    uint64         `cbor:"1,keyasint"`
	Sender   common.Address `cbor:"2,keyasint"`
	Audience []string       `cbor:"3,keyasint,omitempty"`
	Records  []record       `cbor:"4,keyasint"`
	// Group stands in place of Sender.
	Group string `cbor:"5,keyasint,omitempty"`
}

func (p part) key() storage.Key {
	if p.Group != "" {
		return storage.GroupKey(p.Chain, p.Group)
	}
	return storage.Key{Chain: p.Chain, Address: p.Sender}
}

type record struct {
	ID   string `cbor:"1,keyasint"`
	Body []byte `cbor:"2,keyasint"`
}

// weigh returns the room that an event takes in a page.
func weigh(body []byte) int { return max(len(body), leastWeight) }

func (p *page) encode() ([]byte, error) {
	plain, err := cbor.Marshal(p)
	return compressor.EncodeAll(plain, nil), err
}

func decodePage(data []byte) (*page, error) {
	plain, err := decompressor.DecodeAll(data, nil)
	if err != nil {
		return nil, err
	}
	p := &page{}
	return p, cbor.Unmarshal(plain, p)
}

// appendEvents also returns the weight of the page.
func (p *page) appendEvents(events []Event) (_ []Event, weight int) {
	at := time.Unix(0, p.Stamp)
	for _, part := range p.Parts {
		for _, r := range part.Records {
			events = append(events, Event{Key: part.key(), ID: r.ID, Audience: part.Audience, PublishedAt: at, Body: r.Body})
			weight += weigh(r.Body)
		}
	}
	return events, weight
}
