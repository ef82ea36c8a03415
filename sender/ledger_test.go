package sender

import (
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// modelLedger is a chain that takes envelopes. It uses the model chain's blocks for what has
// run, one transaction in each, and shows them on its mirror only when told to.
type modelLedger struct {
	*world
	queue    []queued
	receipts map[string]Outcome
	wrapped  int
	mirrored int
	// refusal, when set, is the answer at the door.
	refusal Outcome
	// fees counts the envelopes that failed at the payer's cost.
	fees int
	// nodeLag is how far behind a consensus node's count is.
	nodeLag uint64
	// unpinned counts the wraps that left the choice of node open.
	unpinned int
}

type queued struct {
	id string
	tx modelTx
}

func newLedgerWorld(t failer, holdsKey bool, window int) *modelLedger {
	l := &modelLedger{world: newWorld(t, holdsKey, window, 1), receipts: map[string]Outcome{}}
	l.config.Envelopes, l.config.ReorderWindow, l.ledger = true, l.config.RebroadcastAfter/5, l
	l.restart()
	return l
}

// effects returns the work that differs from that on a chain with a mempool, and clears those effects.
func (l *modelLedger) effects(effects *Effects) (work []func() Event) {
	if wrap := effects.Wrap; wrap != nil {
		work = append(work, func() Event {
			wrapped := Wrapped{Wrap: *wrap}
			if wrap.Node == "" {
				l.unpinned++
			}
			for range wrap.Hashes {
				l.wrapped++
				wrapped.Envelopes = append(wrapped.Envelopes, storage.Envelope{ID: fmt.Sprint(l.wrapped), Node: "0.0.3"})
			}
			return wrapped
		})
	}
	if attempts := effects.Broadcast; len(attempts) > 0 {
		for _, attempt := range attempts {
			if stored := l.live[l.chain.signed[attempt.Hash].nonce].Attempt(attempt.Hash).Envelope; stored == nil || *stored != *attempt.Envelope {
				l.t.Fatalf("envelope %s was sent before its id was stored", attempt.Envelope.ID)
			}
		}
		work = append(work, func() Event { return l.admit(attempts) })
	}
	if attempts := effects.AskConsensus; len(attempts) > 0 {
		work = append(work, func() Event {
			var followed ConsensusAnswered
			for _, attempt := range attempts {
				outcome, known := l.receipts[attempt.Envelope.ID]
				if !known {
					outcome = Accepted
				}
				followed.Responses = append(followed.Responses, Response{Hash: attempt.Hash, Envelope: attempt.Envelope.ID, Outcome: outcome, Message: "receipt"})
			}
			return followed
		})
	}
	if read := effects.ReadAccount; read != nil {
		work = append(work, func() Event {
			return AccountRead{Ticket: read.Ticket, Account: l.account(read.Exact), Fault: l.fault()}
		})
	}
	if hashes := effects.FindReceipts; len(hashes) > 0 {
		work = append(work, func() Event {
			return ReceiptsFound{Hashes: hashes, Inclusions: l.chain.inclusions(func(tx modelTx, block uint64) bool {
				return int(block) <= l.mirrored && slices.Contains(hashes, tx.hash)
			})}
		})
	}
	effects.Broadcast, effects.ReadAccount, effects.FindReceipts = nil, nil, nil
	return work
}

func (l *modelLedger) admit(attempts []storage.Attempt) (answer Broadcasted) {
	for _, attempt := range attempts {
		response := Response{Hash: attempt.Hash, Envelope: attempt.Envelope.ID, Outcome: Accepted, Message: "door"}
		if _, seen := l.receipts[response.Envelope]; seen {
			response.Outcome = AlreadyKnown
		} else if l.refusal != Unknown {
			response.Outcome = l.refusal
			answer.Responses = append(answer.Responses, response)
			break
		} else {
			l.receipts[response.Envelope] = Accepted
			l.queue = append(l.queue, queued{response.Envelope, l.chain.signed[attempt.Hash]})
		}
		answer.Responses = append(answer.Responses, response)
	}
	return answer
}

func (l *modelLedger) account(exact bool) Account {
	account := Account{Balance: big.NewInt(1e18), Exact: exact}
	for _, block := range l.chain.blocks[:l.mirrored] {
		account.Latest += uint64(len(block.txs))
	}
	if account.Pending = account.Latest; exact {
		account.Pending = l.chain.nonce() - l.nodeLag
	}
	return account
}

// handle takes the first queued envelope through consensus. A failure, when given, leaves its nonce unused.
func (l *modelLedger) handle(failure Outcome) {
	if len(l.queue) == 0 {
		return
	}
	next, outcome := take(&l.queue, 0), Executed
	switch {
	case failure != Unknown:
		outcome = failure
	case next.tx.nonce != l.chain.nonce():
		outcome = NonceUsed
	case next.tx.price < l.chain.baseFee:
		outcome = Underpriced
	default:
		l.chain.pool[next.tx.nonce] = next.tx
		l.chain.mine()
	}
	if l.receipts[next.id] = outcome; outcome != Executed {
		l.fees++
	}
}

// advance lets consensus and the mirror catch up.
func (l *modelLedger) advance() {
	for len(l.queue) > 0 {
		l.handle(Unknown)
	}
	l.chain.blocks = append(l.chain.blocks, modelBlock{hash: common.Hash{1}})
	l.chain.finalBelow, l.mirrored = uint64(len(l.chain.blocks))+1, len(l.chain.blocks)
	l.step(l.head())
}
