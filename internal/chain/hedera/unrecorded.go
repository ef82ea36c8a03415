package hedera

import (
	"context"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/mirror"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	unrecordedTimeout = 30 * time.Second
	receiptInterval   = 250 * time.Millisecond
	// maxRememberedSends covers the mirror's lag, after which the mirror answers for a resend.
	maxRememberedSends = 10_000
)

// Relay implements service.Node. Nothing will send the transaction again, so the
// wallet is answered only once consensus has.
func (c *Chain) Relay(ctx context.Context, from common.Address, tx sender.Transaction) sender.Response {
	result, _, _ := c.relays.Do(tx.Hash.Hex(), func() (any, error) {
		if c.executed.Contains(tx.Hash) {
			return sender.Response{Outcome: sender.Executed}, nil
		}
		// Others may be waiting on the same bytes.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unrecordedTimeout)
		defer cancel()
		response := c.relay(ctx, from, tx)
		switch response.Outcome {
		case sender.Executed:
			c.executed.Add(tx.Hash, struct{}{})
		case sender.Unknown:
			response.Bill = sender.BillMost
		default:
		}
		return response, nil
	})
	return result.(sender.Response)
}

func (c *Chain) relay(ctx context.Context, from common.Address, tx sender.Transaction) sender.Response {
	account, used, err := c.accountIf(ctx, from, func(a mirror.Account) bool { return tx.Nonce < a.EthereumNonce })
	if err != nil {
		return sender.Response{Outcome: sender.Rejected, Message: err.Error()}
	}
	if !used {
		return c.deliver(ctx, from, account, tx)
	}
	// A count that is too high would lock the wallet out, so it takes a transaction to prove it, or else consensus.
	if proved, _ := c.mirror.ProvedNonce(ctx, account.ID); tx.Nonce < proved {
		return wrongNonce(account.EthereumNonce, tx.Nonce)
	}
	next, response := c.trueNonce(ctx, from, account.ID, "")
	switch {
	case response.Unsigned:
		return sender.Response{Outcome: sender.Busy, Message: "not sent: " + response.Message}
	case response.Outcome != sender.Accepted:
		response = sender.Response{Outcome: sender.Busy, Message: "the account's nonce could not be read: " + response.Message}
	case tx.Nonce < next:
		response = c.whatUsedTheNonce(ctx, from, tx, next)
	case tx.Nonce > next:
		response = wrongNonce(next, tx.Nonce)
	default:
		c.reader.NoteTrueNonce(account, next)
		response = c.deliver(ctx, from, account, tx)
	}
	response.Bill |= sender.BillQuery
	return response
}

// deliver sends one envelope in its turn, and waits for its receipt.
func (c *Chain) deliver(ctx context.Context, from common.Address, account mirror.Account, tx sender.Transaction) (result sender.Response) {
	place := c.lines.join(from, tx.Nonce)
	defer func() { c.lines.leave(place, result.Outcome == sender.Executed) }()
	before, err := c.lines.await(ctx, place, account.EthereumNonce)
	if err != nil {
		return sender.Response{Outcome: sender.Busy, Message: "not sent: no node has taken the wallet's lower nonces within " + unrecordedTimeout.String()}
	}
	attempt, response := c.admit(ctx, tx, before)
	if response.Outcome != sender.Accepted && response.Outcome != sender.AlreadyKnown {
		return response
	}
	c.lines.admitted(place, attempt.Envelope)
	for response.Outcome = sender.Accepted; response.Outcome == sender.Accepted; response = atConsensus(c.receiptStatus(ctx, *attempt.Envelope)) {
		if !pause(ctx, receiptInterval) {
			return sender.Response{Message: "consensus gave no receipt within " + unrecordedTimeout.String()}
		}
	}
	if response.Outcome == sender.Executed || response.Outcome == sender.PoolFull {
		return response
	}
	explained := c.explainFailure(ctx, from, account, tx, *attempt.Envelope, response)
	explained.Bill = response.Bill | sender.BillQuery
	// It may have run in an envelope of ours whose node fell silent.
	if explained.Outcome == sender.Executed {
		explained.Bill |= sender.BillAllowance
	}
	return explained
}

// explainFailure is for the statuses that do not say where the nonce stands, which include those that a contract can choose.
func (c *Chain) explainFailure(ctx context.Context, from common.Address, account mirror.Account, tx sender.Transaction, envelope storage.Envelope, response sender.Response) sender.Response {
	next, answer := c.trueNonce(ctx, from, account.ID, envelope.Node)
	if answer.Outcome != sender.Accepted {
		return sender.Response{Message: response.Message + ", and " + answer.Message}
	}
	switch c.reader.NoteTrueNonce(account, next); {
	case next > tx.Nonce:
		return c.whatUsedTheNonce(ctx, from, tx, next)
	case response.Outcome == sender.NonceUsed:
		return wrongNonce(next, tx.Nonce)
	}
	return response
}

// whatUsedTheNonce waits for the mirror, which alone can tell: the same bytes may have run in
// another envelope, and a wallet that hears "nonce too low" pays again.
func (c *Chain) whatUsedTheNonce(ctx context.Context, from common.Address, tx sender.Transaction, next uint64) sender.Response {
	// Replicas differ, so the receipt must be missing twice after the count has passed.
	for missing := 0; missing < 2; {
		if account, err := c.account(ctx, from, 0); err == nil && account.EthereumNonce > tx.Nonce {
			receipt, err := c.reader.Receipt(ctx, tx.Hash)
			if receipt != nil {
				return sender.Response{Outcome: sender.Executed}
			}
			if err == nil {
				missing++
			}
		}
		if !pause(ctx, 2*receiptInterval) {
			return sender.Response{Message: fmt.Sprintf("nonce %d is used, and the mirror does not show yet by which transaction", tx.Nonce)}
		}
	}
	return wrongNonce(next, tx.Nonce)
}

// admit tries until a node takes or refuses the transaction. It follows an envelope in flight to its node, which keeps their order.
func (c *Chain) admit(ctx context.Context, tx sender.Transaction, before *storage.Envelope) (storage.Attempt, sender.Response) {
	attempt := storage.Attempt{Raw: tx.Raw}
	mayBeAdmitted, refused, node := false, false, ""
	if before != nil {
		node = before.Node
	}
	for {
		if attempt.Envelope == nil {
			envelopes, err := c.Wrap(ctx, sender.Wrap{Node: node, After: before, Hashes: []common.Hash{tx.Hash}, Raws: [][]byte{tx.Raw}})
			if err != nil && mayBeAdmitted {
				return attempt, sender.Response{Outcome: sender.Unknown, Message: err.Error()}
			} else if err != nil {
				return attempt, sender.Response{Outcome: sender.Rejected, Message: err.Error()}
			}
			attempt.Envelope = &envelopes[0]
		}
		response := c.submit(ctx, attempt, time.Now())
		switch response.Outcome {
		case sender.Stale:
			attempt.Envelope, node = nil, ""
		case sender.PoolFull:
			if response.Elsewhere {
				node = ""
			}
			if !mayBeAdmitted {
				attempt.Envelope = nil // another node has a throttle of its own
			}
		case sender.Unknown:
			if response.Unsigned && !mayBeAdmitted {
				return attempt, sender.Response{Outcome: sender.Busy, Message: "not sent: " + response.Message}
			}
			mayBeAdmitted = true
		case sender.Accepted, sender.AlreadyKnown:
			return attempt, response
		default:
			refused = true
		}
		if refused || !pause(ctx, busyPause) {
			if mayBeAdmitted {
				response.Outcome = sender.Unknown
			}
			return attempt, response
		}
	}
}

// wrongNonce says too high also when the nonce has come right since, because a resend will then work.
func wrongNonce(next, given uint64) sender.Response {
	if given < next {
		return sender.Response{Outcome: sender.NonceUsed, Message: fmt.Sprintf("nonce too low: next nonce %d, tx nonce %d", next, given)}
	}
	return sender.Response{Outcome: sender.NonceGap, Message: fmt.Sprintf("nonce too high when it reached consensus: next nonce %d, tx nonce %d", next, given)}
}
