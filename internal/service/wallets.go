package service

import (
	"context"
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/storage"
)

// Accounts lists the chain's configured senders that the caller has access to. An anonymous client has none.
func (s *Service) Accounts(caller Caller, chain uint64) []common.Address {
	return s.config.Directory.Senders(chain, s.rightsOf(caller))
}

// CountsPending reports whether the dispatcher knows the address's pending count. If it does not, the chain's node does.
func (s *Service) CountsPending(chain uint64, address common.Address) bool {
	return s.config.Pool || s.holdsKey(storage.Key{Chain: chain, Address: address})
}

// PendingCount returns the next usable nonce of an address for which CountsPending is true.
// It never falls back on the node's count, which can be too low, and would have a wallet use a nonce twice.
func (s *Service) PendingCount(ctx context.Context, chain uint64, address common.Address) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, s.config.FallbackAfter)
	defer cancel()
	nonce, err := s.config.Router.CountPending(ctx, storage.Key{Chain: chain, Address: address})
	if err != nil {
		return 0, fmt.Errorf("the pending nonce is not known: %w", err)
	}
	return nonce, nil
}

// Unmined is a signed transaction that waits for inclusion.
type Unmined struct {
	From common.Address
	Raw  []byte
	// Queued is set in a pool's listing for a transaction that lies beyond a gap in the nonces.
	Queued bool
}

// PoolSize counts what PoolContent would list.
func (s *Service) PoolSize(ctx context.Context, caller Caller, chain uint64) (pending, queued int, err error) {
	pool, err := s.config.Router.Pool(ctx, actors.PoolQuery{Chain: chain, Senders: s.Accounts(caller, chain), CountOnly: true})
	return pool.Pending, pool.Queued, err
}

// PoolContent lists every wallet's unmined transactions, and those of the caller's senders. from, when set, narrows it to one address.
func (s *Service) PoolContent(ctx context.Context, caller Caller, chain uint64, from *common.Address) ([]Unmined, error) {
	pool, err := s.config.Router.Pool(ctx, actors.PoolQuery{Chain: chain, Senders: s.Accounts(caller, chain), From: from})
	return each(pool.Transactions, func(p actors.Pooled) Unmined { return Unmined{From: p.From, Raw: p.Raw, Queued: p.Queued} }), err
}

// ShowsAttemptsTo reports whether the caller of that name may now see a sender's unmined attempts.
// It is for a filter, which outlives the request that made it, and so must not keep that request's rights.
func (s *Service) ShowsAttemptsTo(callerName string, sender common.Address) bool {
	return callerName != "" && s.config.Directory.Named(callerName).Sees(sender)
}

// hidesUnmined reports whether the address's unmined transactions are kept from the caller.
// Whoever has an attempt's signed bytes can broadcast it, even after its operation was told to cancel.
func (s *Service) hidesUnmined(caller Caller, key storage.Key) bool {
	return s.holdsKey(key) && !s.rightsOf(caller).Sees(key.Address)
}
