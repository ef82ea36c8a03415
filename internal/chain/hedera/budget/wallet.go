package budget

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// A wallet's envelope waits this long for open earmarks to be settled, rather than have its machine ask again and again.
const roomPatience, roomPause = 5 * time.Second, 250 * time.Millisecond

// walletChain is the chain as one wallet's machine uses it. Broadcast and Account can cost the payer, and so
// make earmarks. Outcomes and Receipts learn what an envelope has cost, and settle them.
type walletChain struct {
	Chain
	share  *share
	wallet common.Address
}

// Broadcast sends as many of the envelopes as the share allows.
func (c walletChain) Broadcast(ctx context.Context, attempts []storage.Attempt) []sender.Response {
	fresh, refusal := c.earmarkEnvelopes(ctx, attempts)
	if len(fresh) == 0 {
		refusal.Hash = attempts[0].Hash
		refusal.Envelope = attempts[0].Envelope.ID
		return []sender.Response{refusal}
	}
	if c.share.store() != nil {
		return nil
	}
	responses := c.Chain.Broadcast(ctx, attempts[:len(fresh)])
	// An earmark that is not fresh covers an earlier send of the envelope, which a node may have taken.
	for i, isFresh := range fresh {
		mayBeAdmitted := i < len(responses) && !responses[i].Unsigned &&
			slices.Contains([]sender.Outcome{sender.Accepted, sender.AlreadyKnown, sender.Unknown}, responses[i].Outcome)
		if isFresh && !mayBeAdmitted {
			c.share.Settle(attempts[i].Envelope.ID, sender.BillNothing)
		}
	}
	return responses
}

// earmarkEnvelopes returns an element for each envelope that has an earmark, or if the first has none, the reason.
func (c walletChain) earmarkEnvelopes(ctx context.Context, attempts []storage.Attempt) (fresh []bool, refusal sender.Response) {
	for until := time.Now().Add(roomPatience); len(fresh) < len(attempts); {
		attempt := attempts[len(fresh)]
		price, err := c.Price(ctx, attempt)
		if err != nil {
			return fresh, sender.Response{Message: err.Error()}
		}
		switch isFresh, short := c.share.ledger.earmark(attempt.Envelope.ID, attempt.Hash, c.wallet, price); {
		case short == nil:
			fresh = append(fresh, isFresh)
		case !short.passing:
			return fresh, sender.Response{Outcome: sender.PayerFunds, Message: short.message}
		case len(fresh) > 0 || time.Now().After(until) || ctx.Err() != nil:
			return fresh, sender.Response{Outcome: sender.PoolFull, Message: short.message}
		default:
			select {
			case <-ctx.Done():
			case <-time.After(roomPause):
			}
		}
	}
	return fresh, refusal
}

func (c walletChain) Outcomes(ctx context.Context, attempts []storage.Attempt) []sender.Response {
	responses := c.Chain.Outcomes(ctx, attempts)
	for _, response := range responses {
		if response.Outcome != sender.Accepted {
			c.share.Settle(response.Envelope, response.Bill)
		}
	}
	return responses
}

func (c walletChain) Receipts(ctx context.Context, hashes []common.Hash) ([]sender.Inclusion, error) {
	inclusions, err := c.Chain.Receipts(ctx, hashes)
	c.share.ledger.settleMined(inclusions)
	return inclusions, err
}

// Account asks a consensus node for the wallet's nonce only if the share allows the query.
func (c walletChain) Account(ctx context.Context, address common.Address, read sender.ReadAccount) (sender.Account, error) {
	if !read.Exact {
		return c.Chain.Account(ctx, address, read)
	}
	price, err := c.Price(ctx, storage.Attempt{})
	if err != nil {
		return sender.Account{}, err
	}
	id := rand.Text()
	_, short := c.share.ledger.earmark(id, common.Hash{}, c.wallet, Price{Query: price.Query, Most: price.Query})
	if short != nil {
		read.Exact = false
		account, err := c.Chain.Account(ctx, address, read)
		account.WhyNotExact = sender.Response{Outcome: sender.PayerFunds, Message: short.message}
		return account, err
	}
	if err := c.share.store(); err != nil {
		return sender.Account{}, err
	}
	account, err := c.Chain.Account(ctx, address, read)
	// No query was paid for if the mirror failed first, the payer did not sign, or the node's precheck refused it.
	bill := sender.BillQuery
	if err != nil || account.WhyNotExact.Outcome != sender.Unknown || account.WhyNotExact.Unsigned {
		bill = sender.BillNothing
	}
	c.share.Settle(id, bill)
	return account, err
}
