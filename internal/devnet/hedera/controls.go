package hedera

import (
	"bytes"
	"crypto/sha512"
	"maps"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// Stats counts what the network has seen.
type Stats struct {
	// Calls counts callEthereum requests, and Accepted those that passed the precheck.
	Calls, Accepted int
	// AcceptedByNode is keyed by account, such as "0.0.3".
	AcceptedByNode map[string]int
	// Outcomes counts true results at consensus by status name, such as "WRONG_NONCE".
	Outcomes map[string]int
	// InfoQueries counts those that were paid for.
	InfoQueries, MirrorRequests int
	// StalledReads counts the reads of accounts under StallAccount.
	StalledReads int
}

// faults are the injected ones still to happen. Repeated requests queue up.
type faults struct {
	paused               bool
	lose, drop           int
	fail, rename, refuse codeQueue
}

type codeQueue []code

func (q *codeQueue) pop() (code, bool) {
	if len(*q) == 0 {
		return 0, false
	}
	next := (*q)[0]
	*q = (*q)[1:]
	return next, true
}

func (n *Network) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

// Stats returns a copy of the counters.
func (n *Network) Stats() Stats {
	n.mu.Lock()
	defer n.mu.Unlock()
	stats := n.stats
	stats.AcceptedByNode, stats.Outcomes = maps.Clone(stats.AcceptedByNode), maps.Clone(stats.Outcomes)
	return stats
}

func (n *Network) truth(address common.Address) (now holdings) {
	n.locked(func() {
		if account := n.ledger.find(address, latest); account != nil {
			now = account.holdings.at(latest)
		}
	})
	return now
}

// Nonce is the account's nonce at consensus.
func (n *Network) Nonce(address common.Address) uint64 { return n.truth(address).nonce }

// Balance is the account's tinybar at consensus.
func (n *Network) Balance(address common.Address) int64 { return n.truth(address).balance }

// PayerBalance is the payer's tinybar at consensus.
func (n *Network) PayerBalance() int64 { return n.Balance(n.payer.address) }

// SetBalance sets the tinybar of an account, which it creates if need be. The mirror follows with its lag.
func (n *Network) SetBalance(address common.Address, tinybar int64) {
	n.locked(func() {
		at := n.stamp()
		account := n.ledger.ensure(address, at)
		account.credit(at, max(tinybar, 0)-account.balance())
	})
}

// SetPayerBalance is SetBalance for the payer.
func (n *Network) SetPayerBalance(tinybar int64) { n.SetBalance(n.payer.address, tinybar) }

// SetGasPrice changes the network's price. The mirror shows it at once.
func (n *Network) SetGasPrice(tinybar int64) {
	n.locked(func() { n.gasPrice.set(n.stamp(), max(tinybar, 0)) })
}

// SetReceiverSigRequired makes transfers to the account fail. It creates the account if need be.
// The mirror shows the flag as soon as it shows the account.
func (n *Network) SetReceiverSigRequired(address common.Address) {
	n.locked(func() { n.ledger.ensure(address, n.stamp()).receiverSigRequired = true })
}

// SetMirrorLag applies to the blocks that the mirror does not show yet.
func (n *Network) SetMirrorLag(lag time.Duration) {
	n.locked(func() { n.importBlocks(); n.importer.lag = lag })
}

// PauseMirror stops the mirror importing. It still answers.
func (n *Network) PauseMirror() { n.locked(func() { n.importBlocks(); n.importer.paused = true }) }

// ResumeMirror undoes PauseMirror.
func (n *Network) ResumeMirror() { n.locked(func() { n.importer.paused = false }) }

// StallAccount has a replica that imports no further answer for the account, until the function that it returns is called. All else goes on.
func (n *Network) StallAccount(address common.Address) (catchUp func()) {
	n.locked(func() { n.importer.stale[address] = n.importBlocks() })
	return func() { n.locked(func() { delete(n.importer.stale, address) }) }
}

// SkewMirrorNonce makes the mirror misreport a nonce until it imports the account's next use of one.
func (n *Network) SkewMirrorNonce(address common.Address, delta int64) {
	nonce := n.Nonce(address)
	n.locked(func() { n.importer.skews[address] = skew{delta: delta, through: nonce} })
}

// PauseConsensus leaves admitted envelopes unhandled, and new ones unknown to other nodes. Empty blocks keep coming.
func (n *Network) PauseConsensus() { n.locked(func() { n.faults.paused = true }) }

// ResumeConsensus undoes PauseConsensus.
func (n *Network) ResumeConsensus() { n.locked(func() { n.faults.paused = false; n.nudge() }) }

// LoseNext puts the next admitted envelopes in a stale event: never handled, UNKNOWN, and still duplicates.
func (n *Network) LoseNext(count int) { n.locked(func() { n.faults.lose += count }) }

// FailNext gives the next handled envelope this status without using its nonce.
func (n *Network) FailNext(status int32) {
	n.locked(func() { n.faults.fail = append(n.faults.fail, code(status)) })
}

// RenameNextOutcome lets the next handled envelope run, but shows this status in its gRPC receipt.
func (n *Network) RenameNextOutcome(status int32) {
	n.locked(func() { n.faults.rename = append(n.faults.rename, code(status)) })
}

// RefuseNext answers the next callEthereum with this status, and admits nothing.
func (n *Network) RefuseNext(status int32) {
	n.locked(func() { n.faults.refuse = append(n.faults.refuse, code(status)) })
}

// DropNextAnswer gives the caller of the next admitted envelope gRPC Unavailable.
func (n *Network) DropNextAnswer() { n.locked(func() { n.faults.drop++ }) }

// PurgeReceipts ages every id that is not waiting in a queue: its receipt is not found,
// and its envelope is refused as expired, as they would be after three minutes.
func (n *Network) PurgeReceipts() {
	n.locked(func() {
		for _, r := range n.receipts {
			r.purged = r.queued == 0
		}
	})
}

// RestartNode empties the node's queue and makes it forget the ids that were never ordered.
func (n *Network) RestartNode(account string) {
	n.withNode(account, func(node *node) {
		for _, e := range node.queue {
			e.receipt.queued--
			e.receipt.gossiped = time.Time{}
		}
		node.queue = nil
		for _, r := range n.receipts {
			r.forget(node)
		}
	})
}

// SetNodeDown makes the node's calls fail with gRPC Unavailable. What it has admitted is still handled.
func (n *Network) SetNodeDown(account string, down bool) {
	n.withNode(account, func(node *node) { node.down = down })
}

// SetNodeDelay adds to the finality of what the node admits from now on, so that other nodes overtake it.
func (n *Network) SetNodeDelay(account string, delay time.Duration) {
	n.withNode(account, func(node *node) { node.delay = delay })
}

// withNode panics on an unknown account, since a fault that silently missed would let a test pass.
func (n *Network) withNode(account string, f func(*node)) {
	for _, node := range n.nodes {
		if node.account.id() == account {
			n.locked(func() { f(node) })
			return
		}
	}
	panic("local Hedera network: no node " + account)
}

// SubmitElsewhere queues an Ethereum transaction as if another relay, with its own payer, had wrapped it.
func (n *Network) SubmitElsewhere(rawEthereumTx []byte) {
	tx, _ := decodeEthereum(bytes.Clone(rawEthereumTx))
	n.locked(func() {
		e := &envelope{
			id:       transactionID{payer: n.otherRelay.number, validStart: n.stamp()},
			payer:    n.otherRelay,
			duration: maxValidDuration,
			size:     len(rawEthereumTx),
			maxFee:   20 * hbar,
			hash:     sha512.Sum384(rawEthereumTx),
			tx:       tx,
		}
		n.remember(n.elsewhere, e)
		n.enqueue(n.elsewhere, e)
	})
}
