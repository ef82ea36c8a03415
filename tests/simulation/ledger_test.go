package simulation

import (
	"encoding/binary"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

const (
	usualBaseFee = 10
	usualTip     = 1
	// A transaction with less gas than the chain's least can never be mined.
	usualLeastGas = 21_000
)

// origin is who, or what, used one of the key's nonces.
type origin string

const (
	ours          origin = ""
	stranger      origin = "a stranger's transaction"
	authorization origin = "an authorisation"
	// creation is delegated code that made a contract, which leaves nothing to find.
	creation origin = "a creation"
)

// fields are what a hash covers. A payment's value tells which operation it is for.
type fields struct {
	origin      origin
	nonce, gas  uint64
	to          common.Address
	value       int64
	feeCap, tip int64
}

type transaction struct {
	fields
	hash common.Hash
}

func (tx *transaction) isNoOp() bool { return tx.origin == ours && tx.to == self && tx.value == 0 }

func (tx *transaction) String() string {
	what := fmt.Sprint("payment ", tx.value)
	if tx.origin != ours {
		what = string(tx.origin)
	} else if tx.isNoOp() {
		what = "no-op"
	}
	return fmt.Sprintf("#%d (nonce %d, %s, cap %d, tip %d)", binary.BigEndian.Uint32(tx.hash[28:]), tx.nonce, what, tx.feeCap, tx.tip)
}

// execution is a transaction in a block.
type execution struct {
	*transaction
	block     int
	succeeded bool
}

// ledger is the truth of one account, whatever providers say.
type ledger struct {
	// blocks holds hashes, and executions is indexed by nonce.
	blocks     []common.Hash
	executions []execution
	// finalBelow never falls.
	depth, finalBelow int
	reorgs            uint64
	hashes            uint32

	byFields map[fields]*transaction
	byHash   map[common.Hash]*transaction
	// wild holds all that has ever been sent. Any of it can come back.
	wild []*transaction
}

func newLedger(w *world) ledger {
	l := ledger{depth: pick(w, 1, 3, 6), byFields: map[fields]*transaction{}, byHash: map[common.Hash]*transaction{}}
	if w.kind == withEnvelopes {
		l.depth = 1
	}
	l.seal()
	return l
}

func (l *ledger) newHash() (hash common.Hash) {
	l.hashes++
	binary.BigEndian.PutUint32(hash[28:], l.hashes)
	return hash
}

// intern signs: the same fields give the same hash.
func (l *ledger) intern(f fields) *transaction {
	if l.byFields[f] == nil {
		tx := &transaction{f, l.newHash()}
		l.byFields[f], l.byHash[tx.hash] = tx, tx
	}
	return l.byFields[f]
}

func (l *ledger) nonce() uint64 { return uint64(len(l.executions)) }

// nonceBelow counts the executions in the first blocks.
func (l *ledger) nonceBelow(blocks int) uint64 {
	nonce := len(l.executions)
	for nonce > 0 && l.executions[nonce-1].block >= blocks {
		nonce--
	}
	return uint64(nonce)
}

// execute puts a transaction with the next nonce into the block that is sealed next.
func (w *world) execute(tx *transaction) {
	e := execution{tx, len(w.blocks), tx.isNoOp() || w.chance(0.85)}
	w.executions = append(w.executions, e)
	w.note("block %d runs %s, succeeded: %t", e.block, tx, e.succeeded)
	w.checkExecution(e)
}

func (l *ledger) seal() {
	l.blocks = append(l.blocks, l.newHash())
	l.finalBelow = max(l.finalBelow, len(l.blocks)-l.depth+1)
}

func (w *world) produceBlock() {
	if w.halted.on() {
		return
	}
	if w.kind == withMempool {
		w.mineFromPool()
	}
	w.seal()
	w.watch()
}

// reorg replaces some of the blocks that are not final with empty ones.
func (w *world) reorg() {
	open := len(w.blocks) - w.finalBelow
	if open <= 0 {
		return
	}
	dropped := 1 + w.random.IntN(open)
	kept := len(w.blocks) - dropped
	nonce := w.nonceBelow(kept)
	for _, e := range w.executions[nonce:] {
		if w.kind == withMempool && (e.origin == ours || e.origin == stranger) && w.chance(0.5) {
			w.pooled[e.nonce] = e.transaction
		}
	}
	w.blocks, w.executions, w.watched = w.blocks[:kept], w.executions[:nonce], min(w.watched, kept)
	w.reorgs++
	for range dropped {
		w.seal()
	}
	w.note("blocks from %d are replaced, and the nonce is %d", kept, nonce)
	w.watch()
}

func (w *world) baseFee() int64 {
	if w.feeSpike.on() {
		return w.spikeTo
	}
	return usualBaseFee
}

func (w *world) goingTip() int64 {
	switch {
	case w.kind == withEnvelopes:
		return 0
	case w.tipSpike.on():
		return 12
	}
	return usualTip
}

func (w *world) leastGas() uint64 {
	if w.dearData.on() {
		return usualLeastGas + 4000
	}
	return usualLeastGas
}

func (w *world) balance() int64 {
	if w.drained.on() {
		return 0
	}
	return 1e15
}

func (w *world) affordable(tx *transaction) bool {
	return int64(tx.gas)*tx.feeCap+tx.value <= w.balance()
}

func (l *ledger) receipt(e execution) *storage.Receipt {
	receipt := &storage.Receipt{Hash: e.hash, BlockNumber: uint64(e.block), BlockHash: l.blocks[e.block]}
	if e.succeeded {
		receipt.Status = 1
	}
	return receipt
}

func (tx *transaction) intent() storage.Intent {
	return storage.Intent{To: &tx.to, Value: big.NewInt(tx.value)}
}
