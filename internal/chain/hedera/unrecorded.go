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

// Relay implements rpcgate.Upstream. Nothing will send the transaction again, so the
// wallet is answered only once consensus has.
func (c *Chain) Relay(ctx context.Context, from common.Address, tx sender.Transaction) sender.Verdict {
	result, _, _ := c.relays.Do(tx.Hash.Hex(), func() (any, error) {
		if c.executed.Contains(tx.Hash) {
			return sender.Verdict{Outcome: sender.Executed}, nil
		}
		// Others may be waiting on the same bytes.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unrecordedTimeout)
		defer cancel()
		verdict := c.relay(ctx, from, tx)
		switch verdict.Outcome {
		case sender.Executed:
			c.executed.Add(tx.Hash, struct{}{})
		case sender.Unknown:
			verdict.Bill = sender.BillMost
		default:
		}
		return verdict, nil
	})
	return result.(sender.Verdict)
}

func (c *Chain) relay(ctx context.Context, from common.Address, tx sender.Transaction) sender.Verdict {
	account, used, err := c.accountIf(ctx, from, func(a mirror.Account) bool { return tx.Nonce < a.EthereumNonce })
	if err != nil {
		return sender.Verdict{Outcome: sender.Rejected, Message: err.Error()}
	}
	if !used {
		return c.deliver(ctx, from, account, tx)
	}
	// A count that is too high would lock the wallet out, so it takes a transaction to prove it, or else consensus.
	if proved, _ := c.mirror.ProvedNonce(ctx, account.ID); tx.Nonce < proved {
		return wrongNonce(account.EthereumNonce, tx.Nonce)
	}
	next, verdict := c.trueNonce(ctx, from, account.ID, "")
	switch {
	case verdict.Outcome != sender.Accepted:
		verdict = sender.Verdict{Outcome: sender.Busy, Message: "the account's nonce could not be read: " + verdict.Message}
	case tx.Nonce < next:
		verdict = c.whatUsedTheNonce(ctx, from, tx, next)
	case tx.Nonce > next:
		verdict = wrongNonce(next, tx.Nonce)
	default:
		c.reader.NoteTrueNonce(account, next)
		verdict = c.deliver(ctx, from, account, tx)
	}
	verdict.Bill |= sender.BillQuery
	return verdict
}

// deliver sends one envelope in its turn, and waits for its receipt.
func (c *Chain) deliver(ctx context.Context, from common.Address, account mirror.Account, tx sender.Transaction) (result sender.Verdict) {
	place := c.lines.join(from, tx.Nonce)
	defer func() { c.lines.leave(place, result.Outcome == sender.Executed) }()
	before, err := c.lines.await(ctx, place, account.EthereumNonce)
	if err != nil {
		return sender.Verdict{Outcome: sender.Busy, Message: "not sent: no node has taken the wallet's lower nonces within " + unrecordedTimeout.String()}
	}
	attempt, verdict := c.admit(ctx, tx, before)
	if verdict.Outcome != sender.Accepted && verdict.Outcome != sender.AlreadyKnown {
		return verdict
	}
	c.lines.admitted(place, attempt.Envelope)
	for verdict.Outcome = sender.Accepted; verdict.Outcome == sender.Accepted; verdict = atConsensus(c.receiptStatus(ctx, *attempt.Envelope)) {
		if !pause(ctx, receiptInterval) {
			return sender.Verdict{Message: "consensus gave no receipt within " + unrecordedTimeout.String()}
		}
	}
	if verdict.Outcome == sender.Executed || verdict.Outcome == sender.PoolFull {
		return verdict
	}
	explained := c.explainFailure(ctx, from, account, tx, *attempt.Envelope, verdict)
	explained.Bill = verdict.Bill | sender.BillQuery
	// It may have run in an envelope of ours whose node fell silent.
	if explained.Outcome == sender.Executed {
		explained.Bill |= sender.BillAllowance
	}
	return explained
}

// explainFailure is for the statuses that do not say where the nonce stands, which include those that a contract can choose.
func (c *Chain) explainFailure(ctx context.Context, from common.Address, account mirror.Account, tx sender.Transaction, envelope storage.Envelope, verdict sender.Verdict) sender.Verdict {
	next, answer := c.trueNonce(ctx, from, account.ID, envelope.Node)
	if answer.Outcome != sender.Accepted {
		return sender.Verdict{Message: verdict.Message + ", and " + answer.Message}
	}
	switch c.reader.NoteTrueNonce(account, next); {
	case next > tx.Nonce:
		return c.whatUsedTheNonce(ctx, from, tx, next)
	case verdict.Outcome == sender.NonceUsed:
		return wrongNonce(next, tx.Nonce)
	}
	return verdict
}

// whatUsedTheNonce waits for the mirror, which alone can tell: the same bytes may have run in
// another envelope, and a wallet that hears "nonce too low" pays again.
func (c *Chain) whatUsedTheNonce(ctx context.Context, from common.Address, tx sender.Transaction, next uint64) sender.Verdict {
	// Replicas differ, so the receipt must be missing twice after the count has passed.
	for missing := 0; missing < 2; {
		if account, err := c.account(ctx, from, 0); err == nil && account.EthereumNonce > tx.Nonce {
			receipt, err := c.reader.Receipt(ctx, tx.Hash)
			if receipt != nil {
				return sender.Verdict{Outcome: sender.Executed}
			}
			if err == nil {
				missing++
			}
		}
		if !pause(ctx, 2*receiptInterval) {
			return sender.Verdict{Message: fmt.Sprintf("nonce %d is used, and the mirror does not show yet by which transaction", tx.Nonce)}
		}
	}
	return wrongNonce(next, tx.Nonce)
}

// admit tries until a node takes or refuses the transaction. It follows an envelope in flight to its node, which keeps their order.
func (c *Chain) admit(ctx context.Context, tx sender.Transaction, before *storage.Envelope) (storage.Attempt, sender.Verdict) {
	attempt := storage.Attempt{Raw: tx.Raw}
	mayBeAdmitted, refused, node := false, false, ""
	if before != nil {
		node = before.Node
	}
	for {
		if attempt.Envelope == nil {
			envelopes, err := c.Wrap(ctx, sender.Wrap{Node: node, After: before, Hashes: []common.Hash{tx.Hash}, Raws: [][]byte{tx.Raw}})
			if err != nil && mayBeAdmitted {
				return attempt, sender.Verdict{Outcome: sender.Unknown, Message: err.Error()}
			} else if err != nil {
				return attempt, sender.Verdict{Outcome: sender.Rejected, Message: err.Error()}
			}
			attempt.Envelope = &envelopes[0]
		}
		verdict := c.submit(ctx, attempt, time.Now())
		switch verdict.Outcome {
		case sender.Stale:
			attempt.Envelope, node = nil, ""
		case sender.PoolFull:
			if verdict.Elsewhere {
				node = ""
			}
			if !mayBeAdmitted {
				attempt.Envelope = nil // another node has a throttle of its own
			}
		case sender.Unknown:
			mayBeAdmitted = true
		case sender.Accepted, sender.AlreadyKnown:
			return attempt, verdict
		default:
			refused = true
		}
		if refused || !pause(ctx, busyPause) {
			if mayBeAdmitted {
				verdict.Outcome = sender.Unknown
			}
			return attempt, verdict
		}
	}
}

// wrongNonce says too high also when the nonce has come right since, because a resend will then work.
func wrongNonce(next, given uint64) sender.Verdict {
	if given < next {
		return sender.Verdict{Outcome: sender.NonceUsed, Message: fmt.Sprintf("nonce too low: next nonce %d, tx nonce %d", next, given)}
	}
	return sender.Verdict{Outcome: sender.NonceGap, Message: fmt.Sprintf("nonce too high when it reached consensus: next nonce %d, tx nonce %d", next, given)}
}
