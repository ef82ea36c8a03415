package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/expiry"
	"github.com/dispatcher/dispatcher/storage/internal/keytext"
)

// step is the most operations that are shrunk in one transaction, or short records that are read at once.
const step = 500

func (s *store) Shorts(ctx context.Context, visit func([]storage.Short) error) error {
	for after := []byte{}; ; {
		rows, _ := s.pool.Query(ctx, `SELECT id, coalesce(retry_of, 0), outcome FROM dispatcher_short_records WHERE id > $1 ORDER BY id LIMIT $2`, after, step)
		shorts, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (short storage.Short, err error) {
			var retryOf int64
			err = row.Scan(&after, &retryOf, &short.Outcome)
			copy(short.ID[:], after)
			binary.BigEndian.PutUint64(short.RetryOf[:], uint64(retryOf))
			return short, err
		})
		if err != nil || len(shorts) == 0 {
			return err
		}
		if err := visit(shorts); err != nil {
			return err
		}
	}
}

func (s *store) AddShorts(ctx context.Context, shorts []storage.Short) error {
	var batch pgx.Batch
	queueShorts(&batch, shorts)
	return s.pool.SendBatch(ctx, &batch).Close()
}

// retryNumber is the digest as a bigint, whose index is a third smaller than that of its bytes.
func retryNumber(digest storage.RetryDigest) int64 { return int64(binary.BigEndian.Uint64(digest[:])) }

func queueShorts(batch *pgx.Batch, shorts []storage.Short) {
	ids, retries, outcomes := make([][]byte, len(shorts)), make([]int64, len(shorts)), make([][]byte, len(shorts))
	for i, short := range shorts {
		ids[i] = short.ID[:]
		retries[i] = retryNumber(short.RetryOf)
		outcomes[i] = short.Outcome
	}
	// In one order, two members that shrink the same operations cannot deadlock.
	batch.Queue(`INSERT INTO dispatcher_short_records (id, retry_of, outcome)
		SELECT id, nullif(retry_of, 0), outcome FROM unnest($1::bytea[], $2::bigint[], $3::bytea[]) AS s (id, retry_of, outcome)
		ORDER BY id ON CONFLICT DO NOTHING`, ids, retries, outcomes)
}

func (s *store) expire(ctx context.Context, finalBefore time.Time) error {
	for {
		if shrunk, err := s.shrinkOldest(ctx, finalBefore); err != nil || shrunk < step {
			return errors.Join(err, s.countRetained(ctx))
		}
	}
}

// shrinkOldest holds no lock between round trips, where a frozen member would keep it.
func (s *store) shrinkOldest(ctx context.Context, finalBefore time.Time) (int, error) {
	var (
		shorts       []storage.Short
		chains       []uint64
		senders, ids []string
	)
	rows, _ := s.pool.Query(ctx, `SELECT chain_id, sender, record FROM dispatcher_operations WHERE finished AND final_at < $1 ORDER BY final_at LIMIT $2`, finalBefore, step)
	entries, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*storage.Entry, error) {
		var chain uint64
		var sender string
		var data []byte
		err := row.Scan(&chain, &sender, &data)
		entry, err := decodeFound(data, err)
		if err != nil {
			return nil, err
		}
		key, err := keytext.Parse(chain, sender)
		shorts = append(shorts, storage.Shrink(key, entry))
		chains = append(chains, chain)
		senders = append(senders, sender)
		ids = append(ids, entry.ID)
		return entry, err
	})
	if err != nil || len(entries) == 0 {
		return 0, err
	}
	if err := expiry.Announce(ctx, s, entries); err != nil {
		return 0, err
	}
	var batch pgx.Batch // one transaction
	batch.Queue(`SELECT set_config('dispatcher.shrinking', 'on', true)`)
	queueShorts(&batch, shorts)
	batch.Queue(`DELETE FROM dispatcher_operations WHERE finished AND (chain_id, sender, id) IN (SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[]))`, chains, senders, ids)
	return len(entries), s.pool.SendBatch(ctx, &batch).Close()
}
