package simulation

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/erc20"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	usualBaseFee = 10
	usualTip     = 1
	// A transaction with less gas than the chain's least can never be mined.
	usualLeastGas  = 21_000
	dearLeastGas   = 25_000
	estimateMargin = 1000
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

// fields are what a hash covers. A payment's value, which is in tokens if it goes to the token, tells which plan it is for.
type fields struct {
	origin      origin
	nonce, gas  uint64
	to          common.Address
	value       int64
	feeCap, tip int64
	// serial tells apart what others do with the key, and signatures that are random.
	serial uint32
}

type transaction struct {
	fields
	hash common.Hash
}

func (tx *transaction) isNoOp() bool { return tx.origin == ours && tx.to == self && tx.value == 0 }

func (tx *transaction) String() string {
	what := fmt.Sprint("payment ", tx.value)
	if tx.origin != ours {
		what = fmt.Sprint(tx.origin, " of ", tx.value)
	} else if tx.isNoOp() {
		what = "no-op"
	}
	return fmt.Sprintf("#%d (nonce %d, %s, cap %d, tip %d)", binary.BigEndian.Uint32(tx.hash[28:]), tx.nonce, what, tx.feeCap, tx.tip)
}

// execution is a transaction in a block.
type execution struct {
	*transaction
	block  int
	at     time.Duration
	result result
	// fee and moved are what it took from the sender.
	fee   int64
	moved assets
}

// result is what came of an execution. The last two are a token's, and have a status of 1 and no log.
type result string

const (
	wentThrough   result = "goes through"
	reverted      result = "reverts"
	returnedFalse result = "returns false"
	movedUnlogged result = "moves tokens and logs nothing"
)

func (e execution) paid(p *plan) bool { return e.isFor(p) && e.moved != assets{} }

func (e execution) cost() assets { return e.moved.plus(assets{coin: e.fee}) }

func (tx *transaction) isFor(p *plan) bool { return p != nil && tx.value == p.value && tx.to == p.to }

// ledger is the truth of one account, whatever providers say.
type ledger struct {
	// blocks holds hashes, and executions is indexed by nonce.
	blocks     []common.Hash
	sealedAt   []time.Duration
	executions []execution
	// finalBelow never falls.
	depth, finalBelow int
	reorgs            uint64
	reorgedAt         time.Duration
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
	l.seal(0)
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
	e := execution{transaction: tx, block: len(w.blocks), at: w.now, result: w.resultOf(tx)}
	if e.fee = int64(min(tx.gas, w.leastGas())) * min(tx.feeCap, w.baseFee()+tx.tip); e.result == wentThrough || e.result == movedUnlogged {
		e.moved = amountOf(tx.to, tx.value)
	}
	w.executions = append(w.executions, e)
	if p := w.planOf(tx); p != nil && e.result == wentThrough {
		p.wentThrough = true
	}
	w.note("block %d runs %s, which %s", e.block, tx, e.result)
	w.checkExecution(e)
}

func (w *world) resultOf(tx *transaction) result {
	fails := !tx.isNoOp() && w.chance(0.15)
	switch p := w.planOf(tx); {
	case p != nil && w.wouldRevert(p, len(w.blocks)+1):
		return reverted
	case tx.to == token && (fails || w.balance().tokens < tx.value):
		return pick(w, reverted, returnedFalse)
	case fails:
		return reverted
	case tx.to == token && w.chance(0.1):
		return movedUnlogged
	}
	return wentThrough
}

func (l *ledger) seal(now time.Duration) {
	l.blocks, l.sealedAt = append(l.blocks, l.newHash()), append(l.sealedAt[:len(l.blocks)], now)
	l.finalBelow = max(l.finalBelow, len(l.blocks)-l.depth+1)
}

func (w *world) produceBlock() {
	if w.halted.on() {
		return
	}
	if w.kind == withMempool {
		w.mineFromPool()
	}
	w.seal(w.now)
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
		w.noteUndone(e)
		if p := w.planOf(e.transaction); p != nil {
			p.undone = true
		}
		if w.kind == withMempool && (e.origin == ours || e.origin == stranger) && w.chance(0.5) {
			w.pooled[e.nonce] = e.transaction
		}
	}
	w.blocks, w.executions, w.watched = w.blocks[:kept], w.executions[:nonce], min(w.watched, kept)
	w.reorgs, w.reorgedAt = w.reorgs+1, w.now
	for range dropped {
		w.seal(w.now)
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
		return dearLeastGas
	}
	return usualLeastGas
}

func (l *ledger) receipt(e execution) *storage.Receipt {
	receipt := &storage.Receipt{Hash: e.hash, BlockNumber: uint64(e.block), BlockHash: l.blocks[e.block], Fee: big.NewInt(e.fee), EffectiveGasPrice: big.NewInt(e.fee / usualLeastGas)}
	if e.result != reverted {
		receipt.Status = 1
	}
	if e.to == token && e.result == wentThrough {
		receipt.Logs = []storage.Log{{Address: token, Topics: []common.Hash{erc20.TransferTopic}}}
	}
	return receipt
}

func intentOf(to common.Address, value int64) storage.Intent {
	if to == token {
		return storage.Intent{To: &to, Value: new(big.Int), Data: erc20.Transfer.Call(erc20.Word(recipient), common.BigToHash(big.NewInt(value)))}
	}
	return storage.Intent{To: &to, Value: big.NewInt(value)}
}

func valueOf(intent storage.Intent) int64 {
	if payment, ok := erc20.DecodePayment(intent.Data); ok {
		return payment.Amount.Int64()
	}
	return intent.Value.Int64()
}

// useOf is what has the nonce in a block or in the pool, or nil.
func (w *world) useOf(nonce uint64) *transaction {
	if nonce < w.nonce() {
		return w.executions[nonce].transaction
	}
	return w.pooled[nonce]
}
