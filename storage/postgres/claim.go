package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
	"github.com/dispatcher/dispatcher/storage/internal/keytext"
)

type claim struct {
	store   *store
	shard   int
	owner   string
	commits uint64
}

func (s *store) Claim(ctx context.Context, shard int) (storage.Claim, []storage.Live, error) {
	c := &claim{store: s, shard: shard, owner: rand.Text()}
	if err := c.take(ctx); err != nil {
		return nil, nil, err
	}
	live, err := s.Load(ctx, shard)
	if err != nil {
		return nil, nil, err
	}
	// What was read is the claim's only if nobody else has committed meanwhile.
	return c, live, c.Commit(ctx, nil)
}

func (c *claim) take(ctx context.Context) error {
	for {
		var batch pgx.Batch
		batch.Queue(`SELECT set_config('lock_timeout', '500ms', true)`)
		batch.Queue(`INSERT INTO dispatcher_shards (shard, owner, format) VALUES ($1, $2, $3)
			ON CONFLICT (shard) DO UPDATE SET owner = $2 RETURNING commits`, c.shard, c.owner, storage.Format).
			QueryRow(func(row pgx.Row) error { return row.Scan(&c.commits) })
		if err := c.store.pool.SendBatch(ctx, &batch).Close(); !hasCode(err, lockNotAvailable) {
			return err
		}
		// An owner that froze or was cut off in mid-commit holds the row until its session ends.
		_, err := c.store.pool.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
			WHERE backend_xid = (SELECT xmax FROM dispatcher_shards WHERE shard = $1) AND wait_event_type = 'Client'`, c.shard)
		if err != nil {
			return err
		}
	}
}

func (s *store) Load(ctx context.Context, shard int) (senders []storage.Live, err error) {
	err = s.loading.Take(ctx, func() error {
		if senders, err = s.loadSenders(ctx, shard); err != nil {
			return err
		}
		payers, err := s.loadPayers(ctx, shard)
		senders = append(senders, payers...)
		return err
	})
	return senders, err
}

func (s *store) loadPayers(ctx context.Context, shard int) ([]storage.Live, error) {
	rows, _ := s.pool.Query(ctx, `SELECT chain_id, record FROM dispatcher_payer_shares WHERE shard = $1`, shard)
	payers, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (live storage.Live, err error) {
		var data []byte
		live.Key = storage.PayerKey(0, shard)
		if err = row.Scan(&live.Key.Chain, &data); err == nil {
			live.Payer, err = codec.Decode[storage.PayerShare](data, "the record of "+live.Key.String())
		}
		return live, err
	})
	if hasCode(err, undefinedTable) {
		// A check or a backup reads a store of format 1 as it is. In any later one, the table must be there.
		if version, versionErr := schemaVersion(ctx, s.pool); versionErr == nil && version == 1 {
			return nil, nil
		}
	}
	return payers, err
}

// loadSenders is one statement, so it sees one snapshot. A sender's own row comes before its operations and slots.
func (s *store) loadSenders(ctx context.Context, shard int) (senders []storage.Live, err error) {
	rows, _ := s.pool.Query(ctx, `
		WITH senders AS (SELECT * FROM dispatcher_senders WHERE shard = $1)
		SELECT chain_id, sender, is_sender, record FROM (
			SELECT chain_id, sender, true AS is_sender, NULL::numeric AS nonce, record FROM senders
			UNION ALL SELECT chain_id, sender, false, nonce, o.record FROM senders JOIN dispatcher_operations o USING (chain_id, sender) WHERE NOT finished
			UNION ALL SELECT chain_id, sender, false, nonce, w.record FROM senders JOIN dispatcher_wallet_transactions w USING (chain_id, sender)
		) AS live ORDER BY chain_id, sender, is_sender DESC, nonce`, shard)
	var (
		chain    uint64
		address  string
		isSender bool
		data     []byte
	)
	_, err = pgx.ForEachRow(rows, []any{&chain, &address, &isSender, &data}, func() error {
		s.loading.Step(ctx)
		if isSender {
			key, keyErr := keytext.Parse(chain, address)
			record, err := codec.Decode[storage.Sender](data, "the record of "+address)
			senders = append(senders, storage.Live{Key: key, Sender: record})
			return errors.Join(keyErr, err)
		}
		entry, err := codec.Decode[*storage.Entry](data, "an entry of "+address)
		if err != nil {
			return err
		}
		if live := &senders[len(senders)-1]; entry.HasSlot() {
			live.Entries = append(live.Entries, entry)
		} else {
			live.Slotless = append(live.Slotless, &entry.Operation)
		}
		return nil
	})
	for _, live := range senders {
		slices.SortFunc(live.Slotless, storage.CompareAge)
	}
	return senders, err
}

func (c *claim) Commits() uint64 { return c.commits }

func (c *claim) Commit(ctx context.Context, changes []storage.Change) (err error) {
	if len(changes) == 0 {
		err = c.store.pool.QueryRow(ctx, `SELECT FROM dispatcher_shards WHERE shard = $1 AND owner = $2 AND commits = $3`, c.shard, c.owner, c.commits).Scan()
	} else {
		err = c.write(ctx, changes)
	}
	if err != nil {
		c.owner = "" // spent
	}
	if errors.Is(err, pgx.ErrNoRows) || hasCode(err, fenced) {
		return storage.ErrFenced
	}
	return err
}

// write relies on a batch being one transaction.
func (c *claim) write(ctx context.Context, changes []storage.Change) error {
	if err := storage.CheckChanges(changes...); err != nil {
		return err
	}
	w := writes{shard: c.shard}
	w.Queue(`SELECT dispatcher_fence($1, $2, $3)`, c.shard, c.owner, c.commits)
	for _, change := range changes {
		if change.Key.Kind == storage.KindPayer {
			w.payer(change)
		} else {
			w.sender(change)
		}
	}
	storage.Expect(ctx, w.bytes+w.Len()*statementCost)
	if err := c.store.pool.SendBatch(ctx, &w.Batch).Close(); err != nil {
		return err
	}
	storage.Progress(ctx)
	c.commits++
	c.store.retained.Add(w.finished)
	return nil
}
