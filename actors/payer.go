package actors

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// sponsorPatience is how long an unrecorded send waits for the owner of its wallet's shard.
const sponsorPatience = 2 * time.Second

// Payer bounds what wallets cost on a chain where the dispatcher pays for their sends. Its budget is divided
// among the shards. A member only hosts the shares: it stores them with its commits, and takes requests to them.
type Payer interface {
	// Open goes on from a shard's stored share. commit returns once the share's latest Change is stored.
	Open(stored storage.Live, shards int, commit func() error) PayerShare
	// Spare returns a share that is not stored. It goes on from the previous spare, which may be nil, if that had the same limits.
	Spare(shards int, previous PayerShare) (spare PayerShare, sameLimits bool)
}

// PayerShare is one shard's part of a Payer's budget. Its methods are safe for concurrent use.
type PayerShare interface {
	// ChainFor returns the chain as that wallet's machine is to use it: what could cost the payer is counted first.
	ChainFor(wallet common.Address) Chain
	// Check refuses a transaction that could not be sent now. With mayWait, it lets one pass that only sends in flight are in the way of.
	Check(ctx context.Context, wallet common.Address, raw []byte, mayWait bool) error
	// Earmark sets aside the most that an unrecorded send can cost, until Settle is given the same id.
	Earmark(ctx context.Context, id string, wallet common.Address, raw []byte) error
	Settle(id string, bill sender.Bill)
	// Change returns the share's record, if that has changed since the last call.
	Change() (change storage.Change, changed bool)
	// Used is the part of the share that is spent, from 0 to 1.
	Used() float64
}

// PayerBudgetUsed returns how much is spent of the fullest share among this member's shards, from 0 to 1.
func (m *Member) PayerBudgetUsed(chain uint64) (used float64) {
	for shard := range m.host.Shards() {
		if s := m.owned(shard); s != nil && s.shares[chain] != nil {
			used = max(used, s.shares[chain].Used())
		}
	}
	return used
}

// checkShare spares the store a wallet's transaction that could not be sent. Only a wallet
// that has others in the pool may wait, or a flood would fill the pool with waiters.
func (s *shardSenders) checkShare(ctx context.Context, key storage.Key, raw []byte) error {
	share := s.shares[key.Chain]
	if share == nil {
		return nil
	}
	status, _ := s.member.view.Status(key)
	return share.Check(ctx, key.Address, raw, status.Backlog > 0)
}

// sponsor serves verbEarmark and verbSettle.
func (s *shardSenders) sponsor(ctx context.Context, key storage.Key, req request) error {
	share := s.shares[key.Chain]
	switch {
	case share == nil:
		return ErrNoOwner
	case req.Verb == verbSettle:
		share.Settle(req.ID, req.Bill)
		return nil
	}
	return share.Earmark(ctx, req.ID, key.Address, req.Transaction.Raw)
}

// Sponsor earmarks what a wallet's unrecorded send can cost the chain's Payer. The caller settles it
// once the send has ended. While the wallet's shard has no owner, it comes from this member's spare share.
func (r *Router) Sponsor(ctx context.Context, key storage.Key, tx sender.Transaction) (settle func(sender.Bill), err error) {
	m := r.member
	spare := m.setup.Load().chains[key.Chain].spare
	if spare == nil {
		return func(sender.Bill) {}, nil
	}
	id := rand.Text()
	ask := func(ctx context.Context, req request) error {
		ctx, cancel := context.WithTimeout(ctx, sponsorPatience)
		defer cancel()
		_, err := r.forward(ctx, key, req, Wait{})
		return err
	}
	// Settling waits, or the wallet's next send could find this earmark still in its way. If it is lost, the earmark is billed in full.
	settleAtOwner := func(bill sender.Bill) {
		_ = ask(m.host.Running(), request{Verb: verbSettle, ID: id, Bill: bill})
	}
	err = ask(context.WithoutCancel(ctx), request{Verb: verbEarmark, ID: id, Transaction: &tx})
	if !errors.Is(err, ErrNoOwner) && !errors.Is(err, ErrUnknownOutcome) {
		return settleAtOwner, err
	}
	m.host.Go(func() { settleAtOwner(sender.BillNothing) }) // in case the owner made it after all
	return func(bill sender.Bill) { spare.Settle(id, bill) }, spare.Earmark(ctx, id, key.Address, tx.Raw)
}
