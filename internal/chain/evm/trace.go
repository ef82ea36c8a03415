package evm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// maxScanned is how many blocks one call reads when the node no longer has their state.
const maxScanned = 32

// fullBlock has only fields that every kind of transaction has, since rollups add kinds of their own.
type fullBlock struct {
	Number       hexutil.Uint64 `json:"number"`
	Hash         common.Hash    `json:"hash"`
	Timestamp    hexutil.Uint64 `json:"timestamp"`
	Transactions []struct {
		Hash           common.Hash       `json:"hash"`
		From           common.Address    `json:"from"`
		Nonce          hexutil.Uint64    `json:"nonce"`
		To             *common.Address   `json:"to"`
		Value          hexutil.Big       `json:"value"`
		Input          hexutil.Bytes     `json:"input"`
		R              string            `json:"r"`
		Authorizations []json.RawMessage `json:"authorizationList"`
	} `json:"transactions"`
}

// tracer looks, through one provider, for what used one nonce. Counts only lead it to a block: the finding is in the block itself.
type tracer struct {
	*Chain
	provider *provider
	address  common.Address
	sender.FindTaker
}

// Trace implements actors.Chain.
func (c *Chain) Trace(ctx context.Context, address common.Address, trace sender.FindTaker) (best sender.TakerFound, err error) {
	providers, err := c.usable(ctx)
	for i, p := range providers {
		traced, failed := tracer{c, p, address, trace}.run(inTurn(ctx, i, providers))
		if len(traced.Uses) > 0 {
			return traced, failed
		}
		if i == 0 || failed == nil && (err != nil || traced.Before > 0) {
			best, err = traced, failed
		}
	}
	return best, err
}

func (t tracer) count(ctx context.Context, number uint64) (uint64, error) {
	var count hexutil.Uint64
	err := t.provider.One(ctx, link.History, link.NewCall(&count, "eth_getTransactionCount", t.address, hexutil.Uint64(number)))
	return uint64(count), err
}

// run gallops back from the tip and then bisects, because nodes keep only recent state.
func (t tracer) run(ctx context.Context) (sender.TakerFound, error) {
	if t.Before > 0 {
		return t.scan(ctx, t.Before)
	}
	used := t.blocks.extent().tip
	switch count, err := t.count(ctx, used); {
	// Every node has the state of its tip, so one that refuses it lags, unless it has done so before.
	case err != nil && link.IsAnswer(err) && t.Repeated:
		return t.scan(ctx, used+1)
	case err != nil || count <= t.Nonce:
		return sender.TakerFound{}, err
	}
	var unused, countBefore uint64
	for stride, bounded := uint64(1), false; !bounded || used-unused > 1; stride *= 2 {
		if used == 0 {
			return sender.TakerFound{}, fmt.Errorf("%s counts nonce %d as used in every block", t.provider.Host, t.Nonce)
		}
		number := used - min(stride, used)
		if bounded {
			number = unused + (used-unused)/2
		}
		switch count, err := t.count(ctx, number); {
		case !link.IsAnswer(err):
			return sender.TakerFound{}, err
		case err != nil:
			return t.scan(ctx, used+1)
		case count > t.Nonce:
			used = number
		default:
			unused, countBefore, bounded = number, count, true
		}
	}
	b, err := t.block(ctx, used)
	if err != nil {
		return sender.TakerFound{}, err
	}
	return t.findings(ctx, b, t.uses(b, &countBefore))
}

// scan reads blocks backwards. With no count it cannot tell a valid authorisation from a skipped one, so it finds
// only transactions. It passes over a block that cannot be read, and stops at two in a row.
func (t tracer) scan(ctx context.Context, before uint64) (sender.TakerFound, error) {
	skipped := false
	for range maxScanned {
		before--
		switch b, err := t.block(ctx, before); {
		case err != nil && (skipped || before == 0):
			return sender.TakerFound{}, err
		case err != nil:
			skipped = true
		case before == 0 || int64(b.Timestamp) < t.Since.Unix():
			return sender.TakerFound{}, nil
		default:
			if uses := t.uses(b, nil); len(uses) > 0 && uses[0].Nonce <= t.Nonce {
				return t.findings(ctx, b, uses)
			}
			skipped = false
		}
	}
	return sender.TakerFound{Before: before}, nil
}

func (t tracer) block(ctx context.Context, number uint64) (b *fullBlock, err error) {
	call := link.NewCall(&b, getBlock, hexutil.Uint64(number), true)
	call.Bulky = true
	if err = t.provider.One(ctx, link.History, call); err == nil && (b == nil || uint64(b.Number) != number) {
		err = fmt.Errorf("%s does not have block %d", t.provider.Host, number)
	}
	return b, err
}

// uses lists what used the sender's nonces in a block. next is the count before it, if that is known.
func (t tracer) uses(b *fullBlock, next *uint64) (uses []sender.Use) {
	for _, tx := range b.Transactions {
		taker := storage.Taker{Hash: tx.Hash, BlockNumber: uint64(b.Number), BlockHash: b.Hash}
		// A rollup's own transactions are unsigned, and some show a nonce that they do not use.
		r, _ := new(big.Int).SetString(tx.R, 0)
		if nonce := uint64(tx.Nonce); tx.From == t.address && (r != nil && r.Sign() > 0 || next != nil && *next == nonce) {
			uses = append(uses, sender.Use{Nonce: nonce, Taker: taker, Intent: storage.Intent{To: tx.To, Value: tx.Value.ToInt(), Data: tx.Input}})
			next = new(nonce + 1)
		}
		taker.Authorization = true
		for _, raw := range tx.Authorizations {
			if next != nil && t.isAuthorization(raw, *next) {
				uses = append(uses, sender.Use{Nonce: *next, Taker: taker})
				next = new(*next + 1)
			}
		}
	}
	return uses
}

// isAuthorization reports whether an entry is the sender's, and valid while its nonce is that one.
func (t tracer) isAuthorization(raw json.RawMessage, nonce uint64) bool {
	var entry types.SetCodeAuthorization
	if json.Unmarshal(raw, &entry) != nil || entry.Nonce != nonce || !entry.ChainID.IsZero() && entry.ChainID.CmpUint64(t.config.ID) != 0 {
		return false
	}
	signer, err := entry.Authority()
	return err == nil && signer == t.address
}

// findings keeps the uses only if their block is canonical.
func (t tracer) findings(ctx context.Context, full *fullBlock, uses []sender.Use) (traced sender.TakerFound, err error) {
	if len(uses) == 0 {
		return traced, nil
	}
	number := uint64(full.Number)
	blocks, err := t.readBlocks(ctx, t.provider, link.History, []uint64{number})
	if known := t.blocks.extent(); err == nil && number < known.finalBelow && !t.blocks.at(number).final {
		err = t.prove(ctx, t.provider, []uint64{number}, known)
	}
	at := t.blocks.at(number)
	if err != nil || at.hash != full.Hash || blocks[0].Hash != full.Hash {
		return traced, cmp.Or(err, fmt.Errorf("block %d of %s is not known to be canonical", number, t.provider.Host))
	}
	takers := &wanted{block: blocks[0]}
	for _, use := range uses {
		use.Final = at.final
		traced.Uses, takers.hashes = append(traced.Uses, use), append(takers.hashes, use.Taker.Hash)
	}
	traced.Inclusions = t.inclusions(ctx, t.provider, receiptsOf(ctx, t.provider, []*wanted{takers}))
	return traced, nil
}
