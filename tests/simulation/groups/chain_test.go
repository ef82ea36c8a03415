package groups

import (
	"encoding/binary"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	blockTime = 2 * time.Second
	// longestLag and deepest are in blocks.
	longestLag, deepest = 4, 2

	usualBaseFee, highBaseFee, goingTip = 100, 400, 10
	chainCeiling, cancelCeiling         = 1000, 2000
	tokenGas                            = 30_000

	// maxSenders counts the funder too.
	maxSenders = 5
	plenty     = 1_000_000_000_000
)

var recipient, token = common.Address{0x70}, common.Address{0x20}

type account struct {
	nonce        uint64
	coin, tokens int64
}

// signed is what a signature covers. Equal contents give one transaction.
type signed struct {
	from        *node
	nonce, gas  uint64
	feeCap, tip int64
	// id is the operation's at its sender. It is empty for a no-op.
	id string
}

type transaction struct {
	signed
	hash   common.Hash
	intent storage.Intent
	// plan is set for a group's operation, and topUp for a funder's.
	plan  *plan
	topUp *topUp
}

type execution struct {
	*transaction
	block     int
	price     int64
	succeeded bool
}

func (e *execution) fee() int64 { return int64(e.gas) * e.price }

type block struct {
	hash     common.Hash
	accounts [maxSenders]account
}

// chain has a mempool, and reorgs above its final block.
type chain struct {
	blocks []block
	// finalBelow follows the head at a distance of depth, and never falls.
	finalBelow, depth int
	reorgs, hashes    uint64
	bySignature       map[signed]*transaction
	byHash            map[common.Hash]*transaction
	dear, lagging     spell
}

// ledger is one sender's part of the chain.
type ledger struct {
	pool map[uint64]*transaction
	// executions is by nonce.
	executions []*execution
	// ignored is while no block takes the sender's transactions.
	ignored spell
	// adjust is what others do to the account in the next block.
	adjust func(*account)
}

func (w *world) buildChain() {
	w.chain = chain{finalBelow: 1, depth: w.random.IntN(deepest + 1), bySignature: map[signed]*transaction{}, byHash: map[common.Hash]*transaction{}}
	genesis := block{hash: w.newHash()}
	for _, n := range w.senders {
		a := account{coin: pick[int64](w, plenty, plenty, plenty, 25_000_000, 0), tokens: pick[int64](w, plenty, plenty, 10_000_000, 0)}
		if n.rule != nil {
			a.coin = pick[int64](w, 0, lowMark+1)
		}
		genesis.accounts[n.index] = a
	}
	w.blocks = []block{genesis}
}

func (w *world) newHash() (hash common.Hash) {
	w.hashes++
	binary.BigEndian.PutUint64(hash[:], w.hashes)
	return hash
}

func (w *world) baseFee() int64 {
	if w.during(w.dear) {
		return highBaseFee
	}
	return usualBaseFee
}

func (w *world) latest(n *node) account { return w.blocks[len(w.blocks)-1].accounts[n.index] }

func (tx *transaction) mostCost() int64 { return int64(tx.gas)*tx.feeCap + tx.intent.Value.Int64() }

func (w *world) sign(n *node, draft sender.Draft) *transaction {
	contents := signed{from: n, nonce: draft.Nonce, gas: draft.Gas, feeCap: draft.Fees.Cap.Int64(), tip: draft.Fees.Tip.Int64()}
	if draft.Kind != storage.Cancel {
		contents.id = draft.ID
	}
	tx := w.bySignature[contents]
	if tx == nil || tx.intent.DifferingField(draft.Intent) != "" {
		tx = &transaction{signed: contents, hash: w.newHash(), intent: draft.Intent, plan: w.planAtMember(contents.id)}
		w.bySignature[contents], w.byHash[tx.hash] = tx, tx
	}
	if needy := w.senderAt(*draft.Intent.To); needy != nil && contents.id != "" {
		tx.topUp = needy.topUpOf(contents.id)
	}
	return tx
}

func (w *world) broadcast(tx *transaction) sender.Outcome {
	has := w.latest(tx.from)
	switch old := tx.from.pool[tx.nonce]; {
	case tx.nonce < has.nonce:
		return sender.NonceUsed
	case old == tx:
		return sender.AlreadyKnown
	case has.coin < tx.mostCost():
		return sender.InsufficientFunds
	case old != nil && (tx.feeCap*10 < old.feeCap*11 || tx.tip*10 < old.tip*11):
		return sender.ReplacementUnderpriced
	}
	tx.from.pool[tx.nonce] = tx
	return sender.Accepted
}

func (w *world) produceBlock() {
	w.mine()
	for _, n := range w.senders {
		w.watch(n)
	}
}

func (w *world) mine() {
	w.blocks = append(w.blocks, block{w.newHash(), w.blocks[len(w.blocks)-1].accounts})
	accounts := &w.blocks[len(w.blocks)-1].accounts
	for _, n := range w.senders {
		a := &accounts[n.index]
		if n.adjust != nil {
			n.adjust(a)
			n.adjust = nil
		}
		for tx := n.pool[a.nonce]; tx != nil && !w.during(n.ignored) && tx.feeCap >= w.baseFee() && a.coin >= tx.mostCost(); tx = n.pool[a.nonce] {
			delete(n.pool, tx.nonce)
			w.execute(tx, accounts)
		}
	}
	w.finalBelow = max(w.finalBelow, len(w.blocks)-w.depth)
}

func tokensOf(intent storage.Intent) *big.Int {
	payment, _ := intent.TokenPayment()
	return payment.Amount
}

func (w *world) execute(tx *transaction, accounts *[maxSenders]account) {
	a, tokens := &accounts[tx.from.index], int64(0)
	if amount := tokensOf(tx.intent); amount != nil {
		tokens = amount.Int64()
	}
	e := &execution{transaction: tx, block: len(w.blocks) - 1, price: min(tx.feeCap, w.baseFee()+tx.tip)}
	e.succeeded = a.tokens >= tokens && (tx.plan == nil || tx.plan.fate == works)
	a.nonce++
	a.coin -= e.fee()
	if e.succeeded {
		a.coin -= tx.intent.Value.Int64()
		a.tokens -= tokens
		if to := w.senderAt(*tx.intent.To); to != nil {
			accounts[to.index].coin += tx.intent.Value.Int64()
		}
	}
	w.note("block %d runs %q as nonce %d of %s: %t", e.block, tx.id, tx.nonce, tx.from, e.succeeded)
	w.checkExecution(e)
	tx.from.executions = append(tx.from.executions, e)
}

// reorg drops the blocks that are not final. Most of their transactions go back to the pool.
func (w *world) reorg() {
	if len(w.blocks) == w.finalBelow {
		return
	}
	w.blocks = w.blocks[:w.finalBelow]
	w.reorgs++
	for _, n := range w.senders {
		kept := w.latest(n).nonce
		for _, e := range n.executions[kept:] {
			w.reach("chain", "a transaction was reorged out")
			e.undo()
			if w.chance(0.7) {
				n.pool[e.nonce] = e.transaction
			}
		}
		n.executions = n.executions[:kept]
		n.watched = min(n.watched, len(w.blocks))
	}
}
