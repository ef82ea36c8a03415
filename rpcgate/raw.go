package rpcgate

import (
	"context"
	"encoding/json"
	"math"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/internal/service"
)

// The largest that any chain takes: Hedera's jumbo transactions, and geth's with blobs.
const (
	maxTransactionBytes     = 130 << 10
	maxBlobTransactionBytes = 1 << 20
)

// sendRawTransaction answers with the hash, or with what finish makes of it.
func (s *session) sendRawTransaction(ctx context.Context, args params, finish func(hash json.RawMessage) (json.RawMessage, error)) (json.RawMessage, error) {
	arrived := time.Now()
	raw, err := arg[hexutil.Bytes](args, 0, "signed transaction")
	if err != nil {
		return nil, err
	}
	tx, from, err := s.decode(raw)
	if err != nil {
		return nil, err
	}
	relayed, err := s.Service.Relay(ctx, s.chain.ID, tx)
	if err != nil {
		return nil, err
	}
	if relayed.Accepted {
		s.noteWalletSend(from, tx, raw)
	}
	if !relayed.OwnAttempt {
		delay := s.replyDelay(from, relayed)
		var conclude func()
		conclude, err = s.answerOnce(ctx, from, tx, arrived)
		defer conclude()
		delayReply(ctx, delay)
	}
	switch {
	case err != nil:
		return nil, err
	case finish != nil:
		return finish(encode(tx.Hash()))
	}
	return encode(tx.Hash()), nil
}

// replyDelay is for ethers, which reuses a pending count for 250 ms. After a faster reply its next
// send would reuse the nonce, and an equal payment would pass for a resend.
// The pool knows when it last gave a count. With no pool the counts are the node's, and only the gate has seen them go by.
func (s *session) replyDelay(from common.Address, relayed service.Relayed) time.Duration {
	if !relayed.PoolOff {
		return relayed.ReplyDelay
	}
	countedAt, _ := s.wallets.countedAt.Get(s.key(from))
	return time.Until(countedAt.Add(s.ReplyHold))
}

func delayReply(ctx context.Context, delay time.Duration) {
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
}

func (s *session) decode(raw []byte) (*types.Transaction, common.Address, error) {
	refuse := func(code int, format string, args ...any) (*types.Transaction, common.Address, error) {
		return nil, common.Address{}, errorf(code, format, args...)
	}
	limit := maxTransactionBytes
	if len(raw) > 0 && raw[0] == types.BlobTxType {
		limit = maxBlobTransactionBytes
	}
	if len(raw) > limit {
		return refuse(codeRefused, "oversized data: transaction size %d, limit %d", len(raw), limit)
	}
	var tx types.Transaction
	if err := tx.UnmarshalBinary(raw); err != nil {
		return refuse(codeInvalidParams, "invalid argument 0 (signed transaction): %s", err)
	}
	chainID := new(big.Int).SetUint64(s.chain.ID)
	switch {
	case tx.Protected() && tx.ChainId().Cmp(chainID) != 0:
		return refuse(codeRefused, "invalid sender: invalid chain id for signer: have %.80s want %d", tx.ChainId().String(), chainID)
	case tx.Nonce() == math.MaxUint64:
		return refuse(codeRefused, "nonce has max value")
	case tx.GasFeeCap().BitLen() > 256:
		return refuse(codeRefused, "max fee per gas higher than 2^256-1")
	case tx.GasTipCap().Cmp(tx.GasFeeCap()) > 0:
		return refuse(codeRefused, "max priority fee per gas higher than max fee per gas")
	}
	from, err := types.Sender(types.LatestSignerForChainID(chainID), &tx)
	if err != nil {
		return refuse(codeRefused, "invalid sender: %s", err)
	}
	return &tx, from, nil
}
