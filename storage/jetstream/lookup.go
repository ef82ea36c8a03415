package jetstream

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

func (x *index) Retained() int { return int(x.retained.Load()) }

func (x *index) FindByID(_ context.Context, key storage.Key, id string) (*storage.Entry, error) {
	record, err := x.find(idKey(key, id))
	return record.Entry, err
}

func (x *index) FindRetry(_ context.Context, key storage.Key, id string) (*storage.Entry, error) {
	record, err := x.find(retryKey(key, id))
	return record.Entry, err
}

func (x *index) FindByHash(_ context.Context, chain uint64, hash common.Hash) (storage.Key, *storage.Entry, error) {
	record, err := x.find(hashKey(chain, hash))
	return record.Key, record.Entry, err
}

func (x *index) List(ctx context.Context, key storage.Key, query storage.Query) (entries []*storage.Entry, err error) {
	below := uint64(math.MaxUint64)
	if query.Below != nil {
		below = *query.Below
	}
	nonces, err := x.db.NewIter(&pebble.IterOptions{LowerBound: nonceKey(key, 0), UpperBound: nonceKey(key, below)})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, nonces.Close()) }()

	for nonces.Last(); nonces.Valid() && len(entries) < query.Limit && ctx.Err() == nil; nonces.Prev() {
		nonce := binary.BigEndian.Uint64(nonces.Key()[len(nonces.Key())-8:])
		place, summary := nonces.Value()[:placeBytes], nonces.Value()[placeBytes:]
		if !query.Matches(nonce, storage.State(summary[8:]), time.Unix(0, int64(binary.BigEndian.Uint64(summary)))) {
			continue
		}
		record, err := x.recordAt(place)
		if errors.Is(err, storage.ErrNotFound) {
			continue // it expired while we listed
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, record.Entry)
	}
	return entries, ctx.Err()
}

func (x *index) find(key []byte) (archived, error) {
	place, err := x.get(key)
	if err != nil {
		return archived{}, err
	}
	return x.recordAt(place)
}

func (x *index) recordAt(place []byte) (archived, error) {
	data, err := x.get(append([]byte{recordTag}, place...))
	if err != nil {
		return archived{}, err
	}
	return decode[archived](data, "a record of the index")
}

// get uses an iterator because DB.Get skips the bloom filters of the last level, where most keys are.
func (x *index) get(key []byte) ([]byte, error) {
	iter, err := x.db.NewIter(&pebble.IterOptions{UseL6Filters: true})
	if err != nil {
		return nil, err
	}
	var value []byte
	if iter.SeekPrefixGE(key) {
		value = bytes.Clone(iter.Value())
	}
	if err := iter.Close(); err != nil {
		return nil, err
	}
	if value == nil {
		return nil, storage.ErrNotFound
	}
	return value, nil
}
