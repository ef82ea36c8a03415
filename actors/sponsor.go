package actors

import (
	"context"
	"crypto/rand"
	"errors"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// A wallet's envelope waits this long for open pledges to be settled, rather than have its actor ask again and again.
	pledgePatience, pledgePause = 5 * time.Second, 250 * time.Millisecond
	// sponsorPatience is how long an unrecorded send waits for the owner of its wallet's shard.
	sponsorPatience = 2 * time.Second
)

// openPurses takes the purses out of what was loaded. One from another shard count, after a restore, is ignored.
func (t *tenure) openPurses() {
	t.purses = map[uint64]*purse{}
	for id, chain := range t.setup.chains {
		if _, hasPayer := chain.Chain.(Enveloping); hasPayer {
			t.purses[id] = newPurse(chain, t.shard, len(t.member.shards))
		}
	}
	t.loaded = slices.DeleteFunc(t.loaded, func(live storage.Live) bool {
		if p := t.purses[live.Key.Chain]; p != nil && p.key == live.Key && len(live.Sender.Spending) > 0 {
			p.spent.Slices = live.Sender.Spending[0].Slices
		}
		return isPurse(live.Key)
	})
}

// storePledges returns once the purse is committed as it stands.
func (t *tenure) storePledges(p *purse) error {
	if p.share == nil {
		return nil
	}
	return t.confirm(0)
}

// PayerBudgetUsed returns how much is spent of the fullest share among this member's shards, from 0 to 1.
func (m *Member) PayerBudgetUsed(chain uint64) (used float64) {
	for _, s := range m.shards {
		if t := s.tenure.Load(); t != nil && t.purses[chain] != nil {
			used = max(used, t.purses[chain].used())
		}
	}
	return used
}

// checkPurse spares the store a wallet's transaction that could not be sent. Only a wallet
// that has others in the pool may wait for open pledges, or a flood would fill the pool with waiters.
func (t *tenure) checkPurse(ctx context.Context, key storage.Key, raw []byte) error {
	p := t.purses[key.Chain]
	if p == nil {
		return nil
	}
	price, err := t.setup.chains[key.Chain].Chain.(Enveloping).Price(ctx, storage.Attempt{Raw: raw})
	if err != nil {
		return err
	}
	status, _ := t.member.view.status(key)
	if short := p.check(key.Address, price); short != nil && (!short.passing || status.Backlog == 0) {
		return short.refusal()
	}
	return nil
}

// purse is nil unless the actor is a wallet's, on a chain with a payer.
func (a *senderActor) purse() *purse {
	if !a.wallet {
		return nil
	}
	return a.tenure.purses[a.key.Chain]
}

// broadcast sends as many of a wallet's envelopes as its purse allows.
func (a *senderActor) broadcast(ctx context.Context, attempts []storage.Attempt) (verdicts []sender.Verdict) {
	p := a.purse()
	if p == nil {
		return a.chain.Chain.Broadcast(ctx, attempts)
	}
	fresh, refusal := a.pledgeEnvelopes(ctx, p, attempts)
	refusal.Hash, refusal.Envelope = attempts[0].Hash, attempts[0].Envelope.ID
	if verdicts = []sender.Verdict{refusal}; len(fresh) > 0 {
		if a.tenure.storePledges(p) != nil {
			return nil
		}
		verdicts = a.chain.Chain.Broadcast(ctx, attempts[:len(fresh)])
	}
	for i, isFresh := range fresh {
		mayBeAdmitted := i < len(verdicts) && slices.Contains([]sender.Outcome{sender.Accepted, sender.AlreadyKnown, sender.Unknown}, verdicts[i].Outcome)
		if isFresh && !mayBeAdmitted {
			p.settle(attempts[i].Envelope.ID, sender.BillNothing)
		}
	}
	return verdicts
}

// pledgeEnvelopes returns an element for each envelope that has a pledge, or if the first has none, the reason.
func (a *senderActor) pledgeEnvelopes(ctx context.Context, p *purse, attempts []storage.Attempt) (fresh []bool, refusal sender.Verdict) {
	for until := time.Now().Add(pledgePatience); len(fresh) < len(attempts); {
		attempt := attempts[len(fresh)]
		price, err := a.chain.Chain.(Enveloping).Price(ctx, attempt)
		if err != nil {
			return fresh, sender.Verdict{Message: err.Error()}
		}
		switch isFresh, short := p.pledge(attempt.Envelope.ID, attempt.Hash, a.key.Address, price); {
		case short == nil:
			fresh = append(fresh, isFresh)
		case !short.passing:
			return fresh, sender.Verdict{Outcome: sender.PayerFunds, Message: short.message}
		case len(fresh) > 0 || time.Now().After(until) || ctx.Err() != nil:
			return fresh, sender.Verdict{Outcome: sender.PoolFull, Message: short.message}
		default:
			pause(ctx, pledgePause, nil)
		}
	}
	return fresh, refusal
}

func (a *senderActor) follow(ctx context.Context, chain Enveloping, attempts []storage.Attempt) []sender.Verdict {
	verdicts := chain.Outcomes(ctx, attempts)
	if p := a.purse(); p != nil {
		for _, verdict := range verdicts {
			if verdict.Outcome != sender.Accepted {
				p.settle(verdict.Envelope, verdict.Bill)
			}
		}
	}
	return verdicts
}

// account asks a consensus node for a wallet's nonce only if its purse allows the query.
func (a *senderActor) account(ctx context.Context, read sender.ReadAccount) (sender.Account, error) {
	p, chain := a.purse(), a.chain.Chain
	if p == nil || !read.Exact {
		return chain.Account(ctx, a.key.Address, read)
	}
	price, err := chain.(Enveloping).Price(ctx, storage.Attempt{})
	if err != nil {
		return sender.Account{}, err
	}
	id := rand.Text()
	_, short := p.pledge(id, common.Hash{}, a.key.Address, Price{Query: price.Query, Most: price.Query})
	if read.Exact = short == nil; read.Exact {
		if err := a.tenure.storePledges(p); err != nil {
			return sender.Account{}, err
		}
	}
	account, err := chain.Account(ctx, a.key.Address, read)
	// No query was paid for if the mirror failed first, or the node refused it at its door.
	bill := sender.BillQuery
	if err != nil || account.WhyNotExact.Outcome != sender.Unknown {
		bill = sender.BillNothing
	}
	if p.settle(id, bill); short != nil {
		account.WhyNotExact = sender.Verdict{Outcome: sender.PayerFunds, Message: short.message}
	}
	return account, err
}

// pledgeUnrecorded covers one envelope, a query before it, and one after its failure.
func pledgeUnrecorded(ctx context.Context, p *purse, chain *chainSetup, req request) error {
	price, err := chain.Chain.(Enveloping).Price(ctx, storage.Attempt{Raw: req.Transaction.Raw})
	if err != nil {
		return err
	}
	price.Query = new(big.Int).Lsh(price.Query, 1)
	price.Most = new(big.Int).Add(price.Most, price.Query)
	if _, short := p.pledge(req.ID, common.Hash{}, req.Key.Address, price); short != nil {
		return short.refusal()
	}
	return nil
}

func (t *tenure) sponsor(ctx context.Context, req request) error {
	p := t.purses[req.Key.Chain]
	switch {
	case p == nil:
		return ErrNoOwner
	case req.Verb == verbSettle:
		p.settle(req.ID, req.Bill)
		return nil
	}
	if err := pledgeUnrecorded(ctx, p, t.setup.chains[req.Key.Chain], req); err != nil {
		return err
	}
	return t.storePledges(p)
}

// Sponsor pledges what a wallet's unrecorded send on an Enveloping chain can cost the payer. The caller
// settles it once the send has ended. While the wallet's shard has no owner, the pledge comes
// from a spare purse of this member's, which holds one more share and is not stored.
func (r *Router) Sponsor(ctx context.Context, key storage.Key, tx sender.Transaction) (settle func(sender.Bill), err error) {
	req := request{Verb: verbSponsor, Key: key, ID: rand.Text(), Transaction: &tx}
	ask := func(ctx context.Context, req request) error {
		ctx, cancel := context.WithTimeout(ctx, sponsorPatience)
		defer cancel()
		_, err := r.forward(ctx, req)
		return err
	}
	// It waits, or the wallet's next send could find this pledge still in its way. If it is lost, the pledge is billed in full.
	atOwner := func(bill sender.Bill) {
		_ = ask(r.member.running, request{Verb: verbSettle, Key: key, ID: req.ID, Bill: bill})
	}
	err = ask(context.WithoutCancel(ctx), req)
	if !errors.Is(err, ErrNoOwner) && !errors.Is(err, ErrUnknownOutcome) {
		return atOwner, err
	}
	r.member.tasks.Go(func() { atOwner(sender.BillNothing) }) // in case it was made after all
	chain := r.member.setup.Load().chains[key.Chain]
	return func(bill sender.Bill) { chain.spare.settle(req.ID, bill) }, pledgeUnrecorded(ctx, chain.spare, chain, req)
}
