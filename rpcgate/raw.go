package rpcgate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/internal/stranger"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// The largest that any chain takes: Hedera's jumbo transactions, and geth's with blobs.
const (
	maxTransactionBytes     = 130 << 10
	maxBlobTransactionBytes = 1 << 20
)

// sendRawTransaction answers with the hash, or with what follow makes of it.
func (s *session) sendRawTransaction(ctx context.Context, args params, follow func(hash json.RawMessage) (json.RawMessage, error)) (json.RawMessage, error) {
	arrived := time.Now()
	raw, err := arg[hexutil.Bytes](args, 0, "signed transaction")
	if err != nil {
		return nil, err
	}
	tx, from, err := s.decode(raw)
	if err != nil {
		return nil, err
	}
	if s.Directory.HoldsKey(s.chain.ID, from) {
		err = s.acceptOwnAttempt(ctx, from, tx.Hash())
	} else {
		var hold time.Duration
		if hold, err = s.sendForWallet(ctx, from, tx, raw); err != nil {
			return nil, err
		}
		var conclude func()
		conclude, err = s.answerOnce(ctx, from, tx, arrived)
		defer conclude()
		holdReply(ctx, hold)
	}
	switch {
	case err != nil:
		return nil, err
	case follow != nil:
		return follow(encode(tx.Hash()))
	}
	return encode(tx.Hash()), nil
}

func (s *session) sendForWallet(ctx context.Context, from common.Address, tx *types.Transaction, raw []byte) (hold time.Duration, err error) {
	// Whoever brings it, a wallet's transaction gives way to operations.
	ctx = stranger.Mark(ctx)
	var nonceUsed bool
	err = s.chain.Upstream.Precheck(ctx, from, tx)
	mayBeKnown := err != nil
	if !mayBeKnown {
		hold, err = s.relay(ctx, from, sender.Transaction{Nonce: tx.Nonce(), Hash: tx.Hash(), Raw: raw, Fees: storage.Fees{Cap: tx.GasFeeCap(), Tip: tx.GasTipCap()}})
		if err == nil {
			s.noteWalletSend(from, tx, raw)
		}
		refusal, refused := errors.AsType[*sender.Refusal](err)
		nonceUsed = refused && refusal.Outcome == sender.NonceUsed
		mayBeKnown = refused && refusal.Code == sender.BacklogFull
		// Words that we do not know may be "already known", or a failure after the node took it.
		if refused && refusal.Outcome == sender.Unrecognised {
			mayBeKnown, err = true, fmt.Errorf("%w (to try again, send the same bytes)", err)
		}
	}
	// A wallet that repeats a send which went through must not conclude that it failed.
	if mayBeKnown || nonceUsed {
		if known, unclear := s.isKnown(ctx, tx.Hash()); known {
			err = nil
		} else if unclear != nil && nonceUsed {
			err = fmt.Errorf("nonce %d is used, perhaps by this transaction (%s): send the same bytes again", tx.Nonce(), unclear.Error())
		}
	}
	return hold, err
}

// holdReply is for ethers, which reuses a pending count for 250 ms. After a faster reply its next
// send would reuse the nonce, and an equal payment would pass for a resend.
func holdReply(ctx context.Context, hold time.Duration) {
	if hold > 0 {
		select {
		case <-time.After(hold):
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

// acceptOwnAttempt sends nothing: the sender's actor broadcasts its attempts itself.
func (s *session) acceptOwnAttempt(ctx context.Context, from common.Address, hash common.Hash) error {
	found, err := s.Router.LocateFor(ctx, s.key(from), hash)
	if err == nil && found.Entry == nil {
		return fmt.Errorf("the dispatcher holds the key of %s and owns its nonces: use eth_sendTransaction or the NATS API", from)
	}
	return err
}

func (s *session) relay(ctx context.Context, from common.Address, tx sender.Transaction) (hold time.Duration, err error) {
	if !s.Pool {
		err = s.relayUnrecorded(ctx, from, tx)
		countedAt, _ := s.wallets.countedAt.Get(s.key(from))
		return time.Until(countedAt.Add(s.ReplyHold)), err
	}
	poolCtx, cancel := context.WithTimeout(ctx, s.FallbackAfter)
	defer cancel()
	hold, err = s.Router.Relay(poolCtx, s.key(from), tx)
	if _, refused := errors.AsType[*sender.Refusal](err); err != nil && !refused && ctx.Err() == nil {
		s.OnFallback(s.chain.ID)
		s.Logger.Warn("a wallet transaction is relayed unrecorded", "chain", s.chain.ID, "hash", tx.Hash, "error", err)
		return 0, s.relayUnrecorded(ctx, from, tx)
	}
	return hold, err
}

func (s *session) relayUnrecorded(ctx context.Context, from common.Address, tx sender.Transaction) error {
	var verdict sender.Verdict
	if s.chain.HasPayer {
		settle, err := s.Router.Sponsor(ctx, s.key(from), tx)
		if err != nil {
			return err
		}
		defer func() { settle(verdict.Bill) }()
	}
	switch verdict = s.chain.Upstream.Relay(ctx, from, tx); verdict.Outcome {
	case sender.Accepted, sender.AlreadyKnown, sender.Executed:
		return nil
	case sender.Unknown:
		return fmt.Errorf("the node did not answer (%s), and may have the transaction: send the same bytes again", verdict.Message)
	case sender.Busy:
		return &sender.Refusal{Code: sender.Unavailable, Outcome: verdict.Outcome, Message: verdict.Message}
	default:
		return &sender.Refusal{Code: sender.Conflict, Outcome: verdict.Outcome, Message: verdict.Message}
	}
}

func (s *session) isKnown(ctx context.Context, hash common.Hash) (bool, error) {
	if found, err := s.locateBriefly(ctx, hash); err == nil && found.Entry != nil {
		return true, nil
	}
	tx, err := s.readByHash(ctx, "eth_getTransactionByHash", hash)
	return tx != nil, err
}

// readByHash returns nil for a null answer.
func (s *session) readByHash(ctx context.Context, method string, hash common.Hash) (json.RawMessage, error) {
	result, err := s.chain.Upstream.Read(ctx, method, params{encode(hash)})
	if err != nil || bytes.Equal(result, null) {
		return nil, err
	}
	return result, nil
}
