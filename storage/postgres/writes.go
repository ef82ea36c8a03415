package postgres

import (
	"encoding/hex"
	"math/big"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/codec"
	"github.com/dispatcher/dispatcher/storage/internal/keytext"
)

// statementCost is the time of a statement, in bytes of transfer.
const statementCost = 1 << 10

// writes are the statements of one commit.
type writes struct {
	pgx.Batch
	shard int
	// finished counts, once they have run, the operations that they have finished.
	finished int64
	// bytes is the size of their entries.
	bytes int
}

func (w *writes) encode(entry *storage.Entry) []byte {
	data := codec.Encode(entry)
	w.bytes += len(data)
	return data
}

func hexText(data []byte) string { return "0x" + hex.EncodeToString(data) }

func numeric(value *big.Int) pgtype.Numeric { return pgtype.Numeric{Int: value, Valid: value != nil} }

func whole(value uint64) pgtype.Numeric { return numeric(new(big.Int).SetUint64(value)) }

func (w *writes) payer(change storage.Change) {
	if change.Payer.IsZero() {
		w.Queue(`DELETE FROM dispatcher_payer_shares WHERE shard = $1 AND chain_id = $2`, w.shard, change.Key.Chain)
		return
	}
	w.Queue(`INSERT INTO dispatcher_payer_shares (shard, chain_id, record) VALUES ($1, $2, $3)
		ON CONFLICT (shard, chain_id) DO UPDATE SET record = $3`, w.shard, change.Key.Chain, codec.Encode(change.Payer))
}

// sender writes the change of a sender or of a group.
func (w *writes) sender(change storage.Change) {
	chain, sender, record := change.Key.Chain, keytext.Format(change.Key), change.Sender
	w.Queue(`INSERT INTO dispatcher_senders (chain_id, sender, shard, next_nonce, paused, record) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (chain_id, sender) DO UPDATE SET next_nonce = $4, paused = $5, record = $6`,
		chain, sender, w.shard, whole(record.NextNonce), record.Paused, codec.Encode(record))

	var deleted, operations []pgtype.Numeric
	for _, nonce := range change.Delete {
		deleted = append(deleted, whole(nonce))
	}
	if len(deleted) > 0 {
		w.Queue(`DELETE FROM dispatcher_operations WHERE chain_id = $1 AND sender = $2 AND nonce = ANY ($3) AND NOT finished`, chain, sender, deleted)
	}
	w.handOver(chain, sender, change)
	for _, entry := range change.Put {
		if entry.IsOperation() {
			operations = append(operations, whole(entry.Nonce))
			w.operation(change.Key, sender, entry, false)
			continue
		}
		w.Queue(`INSERT INTO dispatcher_wallet_transactions (chain_id, sender, nonce, state, hash, created_at, record) VALUES ($1, $2, $3, $4, $5, $6, $7)
			ON CONFLICT (chain_id, sender, nonce) DO UPDATE SET state = $4, hash = $5, created_at = $6, record = $7`,
			chain, sender, whole(entry.Nonce), string(entry.State), entry.Attempts[len(entry.Attempts)-1].Hash.Hex(), entry.CreatedAt, w.encode(entry))
	}
	// An operation can take the nonce of a wallet transaction that was dropped in the same commit.
	if gone := slices.Concat(deleted, operations); len(gone) > 0 {
		w.Queue(`DELETE FROM dispatcher_wallet_transactions WHERE chain_id = $1 AND sender = $2 AND nonce = ANY ($3)`, chain, sender, gone)
	}
	for _, operation := range change.PutSlotless {
		w.operation(change.Key, sender, operation.AsEntry(), false)
	}
	for _, entry := range change.Finished() {
		w.operation(change.Key, sender, entry, true)
	}
	if record.IsZero() {
		w.Queue(`DELETE FROM dispatcher_senders WHERE chain_id = $1 AND sender = $2
			AND NOT EXISTS (SELECT FROM dispatcher_wallet_transactions WHERE chain_id = $1 AND sender = $2)
			AND NOT EXISTS (SELECT FROM dispatcher_operations WHERE chain_id = $1 AND sender = $2 AND NOT finished)`, chain, sender)
	}
}

// handOver clears the way for slots that change hands. A nonce is freed only if the same change keeps its holder as
// slotless. That row is written anew, and its attempts move to the other table, as do those of the next holder.
func (w *writes) handOver(chain uint64, sender string, change storage.Change) {
	var nonces []pgtype.Numeric
	var givers, takers []string
	for _, operation := range change.PutSlotless {
		givers = append(givers, operation.ID)
	}
	if len(givers) == 0 || len(change.Put) == 0 {
		return
	}
	for _, entry := range change.Put {
		nonces = append(nonces, whole(entry.Nonce))
		takers = append(takers, entry.ID)
	}
	w.Queue(`DELETE FROM dispatcher_operations WHERE chain_id = $1 AND sender = $2 AND id = ANY ($3) AND nonce = ANY ($4) AND NOT finished`, chain, sender, givers, nonces)
	w.Queue(`DELETE FROM dispatcher_slotless_attempts WHERE chain_id = $1 AND sender = $2 AND id = ANY ($3)`, chain, sender, takers)
}

// payment is the columns that say what an operation pays.
type payment struct {
	recipient, mined *string
	value, fee       *big.Int
}

// paymentOf is empty for a group's operation, since its member's row has the same and a sum must count it once.
func paymentOf(key storage.Key, e *storage.Entry) (p payment) {
	if key.Kind == storage.KindGroup {
		return p
	}
	p.value = e.Intent.Value
	if e.Intent.To != nil {
		p.recipient = new(hexText(e.Intent.To[:]))
	}
	if e.Receipt != nil {
		p.mined = new(e.Receipt.Hash.Hex())
		p.fee = e.Receipt.Fee
	}
	return p
}

// operation goes by the id, so a second operation for a nonce breaks the unique constraint. A row's nonce changes
// only from none to one, while it is live: any other change is made to break the state's NOT NULL. Either fails the commit.
func (w *writes) operation(key storage.Key, sender string, e *storage.Entry, finished bool) {
	chain, own, paid := key.Chain, e.Own(), paymentOf(key, e)
	var nonce pgtype.Numeric
	if e.HasSlot() {
		nonce = whole(e.Nonce)
	}
	w.Queue(`INSERT INTO dispatcher_operations AS o
			(chain_id, sender, nonce, id, state, caller, recipient, value, retry_of, mined_hash, fee, created_at, final_at, finished, record)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, nullif($9, ''), $10, $11, $12, $13, $14, $15)
		ON CONFLICT (chain_id, sender, id) DO UPDATE SET nonce = $3,
			state = CASE WHEN o.nonce = $3 OR (o.nonce IS NULL AND NOT o.finished) THEN $5 END,
			mined_hash = $10, fee = $11, final_at = $13, finished = $14, record = $15
		WHERE NOT o.finished OR o.nonce IS DISTINCT FROM $3`,
		chain, sender, nonce, e.ID, string(own.State), e.Caller, paid.recipient, numeric(paid.value), e.RetryOf, paid.mined, numeric(paid.fee),
		e.CreatedAt, pgtype.Timestamptz{Time: e.FinalAt, Valid: !e.FinalAt.IsZero()}, finished, w.encode(e),
	).Exec(func(done pgconn.CommandTag) error {
		if finished {
			w.finished += done.RowsAffected()
		}
		return nil
	})
	for _, attempt := range key.Indexed(own) {
		if !e.HasSlot() {
			w.Queue(`INSERT INTO dispatcher_slotless_attempts (chain_id, sender, id, nonce, hash, kind, max_fee_per_gas, max_priority_fee_per_gas, created_at)
				VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING`,
				chain, sender, e.ID, whole(e.Nonce), attempt.Hash.Hex(), string(attempt.Kind), numeric(attempt.Fees.Cap), numeric(attempt.Fees.Tip), attempt.CreatedAt)
			continue
		}
		w.Queue(`INSERT INTO dispatcher_attempts (chain_id, sender, nonce, hash, kind, max_fee_per_gas, max_priority_fee_per_gas, created_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING`,
			chain, sender, nonce, attempt.Hash.Hex(), string(attempt.Kind), numeric(attempt.Fees.Cap), numeric(attempt.Fees.Tip), attempt.CreatedAt)
	}
}
