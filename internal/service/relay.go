package service

import (
	"context"
	"fmt"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// Relayed describes a signed transaction that is on its way, or already mined.
type Relayed struct {
	// OwnAttempt is set for an attempt of a configured sender, which that sender broadcasts itself.
	OwnAttempt bool
	// Accepted is set when the pool or the node took the transaction now, and not when it was only found to be known.
	Accepted bool
	// ReplyDelay is how long the pool wants the answer kept from the wallet.
	ReplyDelay time.Duration
	// PoolOff is set when the transaction went to the node because there is no pool, which then has set no delay.
	PoolOff bool
}

// Relay sends a transaction that a wallet has signed. It needs no caller: the signature is the authority.
// An error that wraps go-ethereum's rpc.Error is the node's own.
func (s *Service) Relay(ctx context.Context, chain uint64, tx *types.Transaction) (Relayed, error) {
	from, err := types.Sender(types.LatestSignerForChainID(new(big.Int).SetUint64(chain)), tx)
	if err != nil {
		return Relayed{}, fmt.Errorf("invalid sender: %w", err)
	}
	key := storage.Key{Chain: chain, Address: from}
	if s.holdsKey(key) {
		return Relayed{OwnAttempt: true}, s.checkOwnAttempt(ctx, key, tx.Hash())
	}
	// Whoever brings it, a wallet's transaction gives way to operations.
	return s.relayForWallet(anonymous.Mark(ctx), key, tx)
}

// checkOwnAttempt refuses what was signed elsewhere with a configured sender's key, since it would take one of that sender's nonces.
func (s *Service) checkOwnAttempt(ctx context.Context, key storage.Key, hash common.Hash) error {
	found, err := s.config.Router.LocateFor(ctx, key, hash)
	if err == nil && found.Entry == nil {
		return fmt.Errorf("the dispatcher holds the key of %s and owns its nonces: use eth_sendTransaction or the NATS API", key.Address)
	}
	return err
}

// relayForWallet looks for the transaction after each refusal that a second copy could get.
// A wallet that repeats a send which went through must not conclude that it failed.
func (s *Service) relayForWallet(ctx context.Context, key storage.Key, tx *types.Transaction) (Relayed, error) {
	raw, err := tx.MarshalBinary()
	if err != nil {
		return Relayed{}, err
	}
	if err := s.config.Chains[key.Chain].Node.Precheck(ctx, key.Address, tx); err != nil {
		return Relayed{}, s.unlessKnown(ctx, key.Chain, tx.Hash(), err)
	}
	relayed, err := s.deliver(ctx, key, sender.Transaction{Nonce: tx.Nonce(), Hash: tx.Hash(), Raw: raw, Fees: storage.Fees{Cap: tx.GasFeeCap(), Tip: tx.GasTipCap()}})
	relayed.Accepted = err == nil
	switch refusal, refused := asRefusal(err); {
	case !refused:
	case refusal.Outcome == sender.NonceUsed:
		if known, unclear := s.isKnown(ctx, key.Chain, tx.Hash()); known {
			err = nil
		} else if unclear != nil {
			err = fmt.Errorf("nonce %d is used, perhaps by this transaction (%s): send the same bytes again", tx.Nonce(), unclear.Error())
		}
	// Words that we do not know may be "already known", or a failure after the node took it.
	case refusal.Outcome == sender.Unrecognised:
		err = s.unlessKnown(ctx, key.Chain, tx.Hash(), fmt.Errorf("%w (to try again, send the same bytes)", err))
	case refusal.Code == book.BacklogFull:
		err = s.unlessKnown(ctx, key.Chain, tx.Hash(), err)
	}
	return relayed, err
}

// deliver gives the transaction to the pool, or straight to the node if the pool is off or does not answer.
func (s *Service) deliver(ctx context.Context, key storage.Key, tx sender.Transaction) (Relayed, error) {
	if !s.config.Pool {
		return Relayed{PoolOff: true}, s.relayUnrecorded(ctx, key, tx)
	}
	poolCtx, cancel := context.WithTimeout(ctx, s.config.FallbackAfter)
	defer cancel()
	delay, err := s.config.Router.Relay(poolCtx, key, tx)
	if _, refused := asRefusal(err); err != nil && !refused && ctx.Err() == nil {
		s.config.OnFallback(key.Chain)
		s.config.Logger.Warn("a wallet transaction is relayed unrecorded", "chain", key.Chain, "hash", tx.Hash, "error", err)
		return Relayed{}, s.relayUnrecorded(ctx, key, tx)
	}
	return Relayed{ReplyDelay: delay}, err
}

func (s *Service) relayUnrecorded(ctx context.Context, key storage.Key, tx sender.Transaction) error {
	chain := s.config.Chains[key.Chain]
	var response sender.Response
	if chain.HasPayer {
		settle, err := s.config.Router.Sponsor(ctx, key, tx)
		if err != nil {
			return err
		}
		defer func() { settle(response.Bill) }()
	}
	switch response = chain.Node.Relay(ctx, key.Address, tx); response.Outcome {
	case sender.Accepted, sender.AlreadyKnown, sender.Executed:
		return nil
	case sender.Unknown:
		return fmt.Errorf("the node did not answer (%s), and may have the transaction: send the same bytes again", response.Message)
	case sender.Busy:
		return &book.Refusal{Code: book.Unavailable, Outcome: response.Outcome, Message: response.Message}
	default:
		return &book.Refusal{Code: book.Conflict, Outcome: response.Outcome, Message: response.Message}
	}
}

func (s *Service) unlessKnown(ctx context.Context, chain uint64, hash common.Hash, refusal error) error {
	if known, _ := s.isKnown(ctx, chain, hash); known {
		return nil
	}
	return refusal
}

// isKnown reports whether the pool or the node has the transaction. With an error, the node could not say.
func (s *Service) isKnown(ctx context.Context, chain uint64, hash common.Hash) (bool, error) {
	if found, err := s.locateBriefly(ctx, chain, hash); err == nil && found.Entry != nil {
		return true, nil
	}
	tx, err := s.readTransaction(ctx, chain, hash)
	return tx != nil, err
}
