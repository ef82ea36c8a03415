package postgres

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
	"github.com/dispatcher/dispatcher/storage/internal/keytext"
)

func (s *store) Retained() int { return int(s.retained.Load()) }

func (s *store) countRetained(ctx context.Context) error {
	var count int64
	err := s.pool.QueryRow(ctx, `SELECT count(*) FROM dispatcher_operations WHERE finished`).Scan(&count)
	if err == nil {
		s.retained.Store(count)
	}
	return err
}

func decodeFound(data []byte, err error) (*storage.Entry, error) {
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, storage.ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	return codec.Decode[*storage.Entry](data, "a finished operation")
}

// findEither runs a statement that selects a whole record and an outcome. Being one statement, it sees an operation that shrinks meanwhile in one of them.
func findEither[Digest []byte | int64](ctx context.Context, s *store, sql string, key storage.Key, id string, digest Digest) (entry *storage.Entry, outcomes [][]byte, err error) {
	if !utf8.ValidString(id) || strings.ContainsRune(id, 0) {
		return nil, nil, storage.ErrNotFound // text cannot hold it, so no operation has it
	}
	var data []byte
	switch err = s.pool.QueryRow(ctx, sql, key.Chain, keytext.Format(key), id, digest).Scan(&data, &outcomes); {
	case err != nil:
		return nil, nil, err
	case data != nil:
		entry, err = decodeFound(data, nil)
		return entry, nil, err
	case len(outcomes) == 0:
		return nil, nil, storage.ErrNotFound
	}
	return nil, outcomes, nil
}

func (s *store) FindByID(ctx context.Context, key storage.Key, id string) (*storage.Entry, error) {
	digest := key.DigestID(id)
	entry, outcomes, err := findEither(ctx, s, `SELECT
		(SELECT record FROM dispatcher_operations WHERE chain_id = $1 AND sender = $2 AND id = $3 AND finished),
		ARRAY(SELECT outcome FROM dispatcher_short_records WHERE id = $4)`, key, id, digest[:])
	if len(outcomes) > 0 {
		return storage.ExpiredEntry(id, outcomes[0])
	}
	return entry, err
}

func (s *store) FindRetry(ctx context.Context, key storage.Key, id string) (*storage.Entry, error) {
	// Only format 1, which let an id be used again, left several retries of one id. So one with no nonce is the newest.
	// The sum keeps the planner from walking the sender's nonces in search of one.
	newest, outcomes, err := findEither(ctx, s, `SELECT
		(SELECT record FROM dispatcher_operations WHERE chain_id = $1 AND sender = $2 AND retry_of = $3 AND finished ORDER BY nonce + 0 DESC LIMIT 1),
		ARRAY(SELECT outcome FROM dispatcher_short_records WHERE retry_of = $4)`, key, id, retryNumber(key.DigestRetry(id)))
	for _, outcome := range outcomes {
		retry, err := storage.ExpiredEntry("", outcome)
		if err != nil {
			return nil, err
		}
		if newest == nil || !retry.HasSlot() || (newest.HasSlot() && retry.Nonce > newest.Nonce) {
			newest = retry
		}
	}
	return newest, err
}

func (s *store) FindByHash(ctx context.Context, chain uint64, hash common.Hash) (storage.Key, *storage.Entry, error) {
	var address string
	var data []byte
	err := s.pool.QueryRow(ctx, `SELECT sender, record FROM dispatcher_attempts JOIN dispatcher_operations USING (chain_id, sender, nonce)
			WHERE chain_id = $1 AND hash = $2 AND finished
		UNION ALL SELECT sender, record FROM dispatcher_slotless_attempts JOIN dispatcher_operations USING (chain_id, sender, id)
			WHERE chain_id = $1 AND hash = $2 AND finished
		LIMIT 1`, chain, hash.Hex()).Scan(&address, &data)
	entry, err := decodeFound(data, err)
	return storage.Key{Chain: chain, Address: common.HexToAddress(address)}, entry, err
}

// listFinished applies a query's filters, and is followed by the choice of a page.
const listFinished = `SELECT record FROM dispatcher_operations
	WHERE chain_id = $1 AND sender = $2 AND finished AND ($3 = '' OR state = $3)
		AND created_at >= coalesce($4::timestamptz, '-infinity') AND created_at < coalesce($5::timestamptz, 'infinity') AND `

func (s *store) List(ctx context.Context, key storage.Key, query storage.Query) ([]*storage.Entry, error) {
	chain, sender, state, since, until := key.Chain, keytext.Format(key), string(query.State), bound(query.Since), bound(query.Until)
	var rows pgx.Rows
	if query.Slotless {
		before := cmp.Or(query.Before, &storage.Position{})
		rows, _ = s.pool.Query(ctx, listFinished+`nonce IS NULL AND (created_at, id COLLATE "C") < (coalesce($7::timestamptz, 'infinity'), $8)
			ORDER BY created_at DESC, id COLLATE "C" DESC LIMIT $6`,
			chain, sender, state, since, until, query.Limit, pgtype.Timestamptz{Time: before.CreatedAt, Valid: query.Before != nil}, before.ID)
	} else {
		below := cmp.Or(query.Below, new(uint64(math.MaxUint64)))
		rows, _ = s.pool.Query(ctx, listFinished+`nonce < $7 ORDER BY nonce DESC LIMIT $6`, chain, sender, state, since, until, query.Limit, whole(*below))
	}
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (*storage.Entry, error) {
		var data []byte
		err := row.Scan(&data)
		return decodeFound(data, err)
	})
}

// bound rounds up to the microseconds that are stored, which keeps both comparisons exact.
func bound(t time.Time) pgtype.Timestamptz {
	return pgtype.Timestamptz{Time: t.Add(time.Microsecond - 1).Truncate(time.Microsecond), Valid: !t.IsZero()}
}
