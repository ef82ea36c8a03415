package hedera

import (
	"crypto/rand"
	"crypto/sha512"
	"encoding/binary"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
)

type hash48 = [sha512.Size384]byte

// record is what consensus made of one envelope.
type record struct {
	*envelope
	at        int64
	status    code
	block     *block
	fee       int64
	transfers []transfer
	// sender and target are nil when there is no such entity.
	sender, target *entity

	// The rest is set only if the EVM started, which is when the nonce is used.
	executed bool
	index    int
	gasUsed  uint64
	output   []byte
	logs     []*types.Log
	created  []*entity
	changes  []storageChange
}

type transfer struct {
	account *entity
	tinybar int64
}

type storageChange struct {
	contract       *entity
	slot, old, now common.Hash
}

// note adds to the record's net transfer for the account.
func (r *record) note(account *entity, tinybar int64) {
	if i := slices.IndexFunc(r.transfers, func(t transfer) bool { return t.account == account }); i >= 0 {
		r.transfers[i].tinybar += tinybar
	} else if tinybar != 0 {
		r.transfers = append(r.transfers, transfer{account, tinybar})
	}
}

// move changes a balance and notes it.
func (r *record) move(account *entity, tinybar int64) {
	if tinybar != 0 {
		account.credit(r.at, tinybar)
		r.note(account, tinybar)
	}
}

// block covers the timestamps from and to, inclusive.
type block struct {
	number         int64
	from, to       int64
	hash, previous hash48
	gasUsed        uint64
	executed, logs int
}

// stream is the record stream: everything that consensus has done, in order.
type stream struct {
	blocks      []*block
	open        *block
	records     []*record
	blockByHash map[common.Hash]*block
	byID        map[transactionID][]*record
	byHash      map[common.Hash][]*record
}

func newStream(at int64) stream {
	s := stream{
		open:        &block{from: at},
		blockByHash: map[common.Hash]*block{},
		byID:        map[transactionID][]*record{},
		byHash:      map[common.Hash][]*record{},
	}
	s.seal(at)
	return s
}

func (s *stream) add(r *record) {
	if r.executed {
		r.index = s.open.executed
		s.open.executed++
		s.open.gasUsed += r.gasUsed
		for _, log := range r.logs {
			log.Index = uint(s.open.logs)
			s.open.logs++
		}
	}
	s.records = append(s.records, r)
	s.byID[r.id] = append(s.byID[r.id], r)
	if r.tx != nil {
		s.byHash[r.tx.Hash()] = append(s.byHash[r.tx.Hash()], r)
	}
}

func (s *stream) seal(at int64) {
	b := s.open
	b.to, b.hash = at, sha512.Sum384(binary.BigEndian.AppendUint64(b.previous[:], uint64(at)))
	if b.number == 0 {
		// A client can tell one run of the network from another by its first block.
		_, _ = rand.Read(b.hash[:])
	}
	s.blocks = append(s.blocks, b)
	s.blockByHash[common.Hash(b.hash[:32])] = b
	s.open = &block{number: b.number + 1, from: at + 1, previous: b.hash}
}

// between returns the records whose timestamps are in the span.
func (s *stream) between(times span) []*record {
	return within(s.records, times, func(r *record) int64 { return r.at })
}
