package jetstream

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
)

var errRebuilding = errors.New("the index of finished operations is being rebuilt")

func (a *archive) Retained() int { return int(a.index.retained.Load()) }

// whole refuses the answer of an index that was not whole throughout, since it may have missed an id.
func whole[T any](a *archive, read func() (T, error)) (T, error) {
	before := a.rebuilds.Load()
	found, err := read()
	if before%2 == 1 || a.rebuilds.Load() != before {
		err = errRebuilding
	}
	return found, err
}

func (a *archive) find(key []byte) (archived, error) {
	return whole(a, func() (archived, error) { return a.index.find(key) })
}

// FindByID looks for the short record last, because that is indexed before the whole one is removed.
func (a *archive) FindByID(_ context.Context, key storage.Key, id string) (*storage.Entry, error) {
	return whole(a, func() (*storage.Entry, error) {
		if record, err := a.index.find(idKey(key, id)); !errors.Is(err, storage.ErrNotFound) {
			return record.Entry, err
		}
		outcome, err := a.index.get(shortKey(key.DigestID(id)))
		if err != nil {
			return nil, err
		}
		return storage.ExpiredEntry(id, outcome)
	})
}

func (a *archive) FindRetry(ctx context.Context, key storage.Key, id string) (*storage.Entry, error) {
	return whole(a, func() (*storage.Entry, error) {
		if record, err := a.index.find(retryKey(key, id)); !errors.Is(err, storage.ErrNotFound) {
			return record.Entry, err
		}
		digest := key.DigestRetry(id)
		value, err := a.index.get(shortRetryKey(digest))
		if err != nil {
			return nil, err
		}
		sequence, _ := binary.Uvarint(value)
		short, err := a.readShort(ctx, sequence, func(short storage.Short) bool { return short.RetryOf == digest })
		if err != nil {
			return nil, err
		}
		return storage.ExpiredEntry("", short.Outcome)
	})
}

func (a *archive) FindByHash(_ context.Context, chain uint64, hash common.Hash) (storage.Key, *storage.Entry, error) {
	record, err := a.find(hashKey(chain, hash))
	return record.Key, record.Entry, err
}

func (a *archive) List(ctx context.Context, key storage.Key, query storage.Query) ([]*storage.Entry, error) {
	return whole(a, func() ([]*storage.Entry, error) { return a.index.list(ctx, key, query) })
}

// listingBounds hold the keys of the query's page and of all that follow it.
func listingBounds(key storage.Key, query storage.Query) *pebble.IterOptions {
	if !query.Slotless {
		below := cmp.Or(query.Below, new(uint64(math.MaxUint64)))
		return &pebble.IterOptions{LowerBound: nonceKey(key, 0), UpperBound: nonceKey(key, *below)}
	}
	before := cmp.Or(query.Before, &storage.Position{CreatedAt: time.UnixMicro(math.MaxInt64)})
	return &pebble.IterOptions{LowerBound: senderPrefix(slotlessTag, key), UpperBound: slotlessKey(key, *before)}
}

func (x *index) list(ctx context.Context, key storage.Key, query storage.Query) (entries []*storage.Entry, err error) {
	listing, err := x.db.NewIter(listingBounds(key, query))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, listing.Close()) }()
	// A key's records often lie side by side, so one iterator for all is cheaper than a lookup of each.
	records, err := x.records()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, records.Close()) }()

	for listing.Last(); listing.Valid() && len(entries) < query.Limit && ctx.Err() == nil; listing.Prev() {
		place, summary := listing.Value()[:placeBytes], listing.Value()[placeBytes:]
		if !query.MatchesFilters(storage.State(summary[8:]), time.Unix(0, int64(binary.BigEndian.Uint64(summary)))) {
			continue
		}
		if wanted := recordKey(place); !records.SeekGE(wanted) || !bytes.Equal(records.Key(), wanted) {
			if err := records.Error(); err != nil {
				return nil, err
			}
			continue // it expired while we listed
		}
		record, err := codec.Decode[archived](records.Value(), "a record of the index")
		if err != nil {
			return nil, err
		}
		entries = append(entries, record.Entry)
	}
	return entries, ctx.Err()
}

// records iterates over the archived records, oldest first.
func (x *index) records() (*pebble.Iterator, error) {
	return x.db.NewIter(&pebble.IterOptions{LowerBound: []byte{recordTag}, UpperBound: []byte{recordTag + 1}})
}

func (x *index) find(key []byte) (archived, error) {
	place, err := x.get(key)
	if err != nil {
		return archived{}, err
	}
	return x.recordAt(place)
}

func (x *index) recordAt(place []byte) (archived, error) {
	data, err := x.get(recordKey(place))
	if err != nil {
		return archived{}, err
	}
	return codec.Decode[archived](data, "a record of the index")
}

// get uses an iterator because DB.Get skips the bloom filters of the last level, where most keys are.
// Those of short records grow without end, and would push all else out of the cache, so they are left unread.
func (x *index) get(key []byte) ([]byte, error) {
	iter, err := x.db.NewIter(&pebble.IterOptions{UseL6Filters: key[0] < shortTag})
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
