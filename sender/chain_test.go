package sender

import (
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// modelFee is what every transaction is charged.
const modelFee = 210_000

type modelTx struct {
	hash         common.Hash
	nonce        uint64
	value, price int64
}

type modelBlock struct {
	hash common.Hash
	txs  []modelTx
}

// modelChain has a mempool, and one account. Its blocks are numbered from 1.
type modelChain struct {
	depth   uint64
	baseFee int64
	blocks  []modelBlock
	pool    map[uint64]modelTx
	signed  map[common.Hash]modelTx
	// finalBelow never falls.
	finalBelow, reorgs uint64
	// lies are added to the counts of the next reads, one each.
	lies []int64
	// everMined is the highest count that the chain has had.
	everMined uint64
	// endowment is the balance before the first block. fundsLag is how many blocks behind a read at a known block is.
	endowment int64
	fundsLag  int
}

func (c *modelChain) sign(nonce uint64, value, price int64) modelTx {
	tx := modelTx{crypto.Keccak256Hash(fmt.Append(nil, nonce, value, price)), nonce, value, price}
	c.signed[tx.hash] = tx
	return tx
}

func (c *modelChain) head() Head {
	return Head{Up: true, Number: uint64(len(c.blocks)), FinalBelow: c.finalBelow, Reorgs: c.reorgs, Market: Market{BaseFee: big.NewInt(c.baseFee), Tip: big.NewInt(1)}}
}

func (c *modelChain) nonce() (nonce uint64) {
	for _, block := range c.blocks {
		nonce += uint64(len(block.txs))
	}
	return nonce
}

// funds is the account after that many blocks.
func (c *modelChain) funds(blocks int) book.Funds {
	count, balance := uint64(0), c.endowment
	for _, block := range c.blocks[:min(max(blocks, 0), len(c.blocks))] {
		for _, tx := range block.txs {
			count, balance = count+1, balance-modelFee-tx.value*(1-tx.value%2)
		}
	}
	return book.Funds{Count: count, Coin: big.NewInt(balance)}
}

func (c *modelChain) account() Account {
	account := Account{Latest: c.nonce(), Pending: c.nonce(), Balance: c.funds(len(c.blocks)).Coin}
	for c.pool[account.Pending] != (modelTx{}) {
		account.Pending++
	}
	if len(c.lies) > 0 {
		lie := take(&c.lies, 0)
		account.Latest, account.Pending = uint64(max(0, int64(account.Latest)+lie)), uint64(max(0, int64(account.Pending)+lie))
	}
	return account
}

func (c *modelChain) accept(tx modelTx) Outcome {
	switch pooled, taken := c.pool[tx.nonce]; {
	case tx.nonce < c.nonce():
		return NonceUsed
	case pooled == tx:
		return AlreadyKnown
	case taken && tx.price*100 < pooled.price*110:
		return ReplacementUnderpriced
	}
	c.pool[tx.nonce] = tx
	return Accepted
}

func (c *modelChain) mine() {
	block := modelBlock{hash: crypto.Keccak256Hash(fmt.Append(nil, len(c.blocks), c.reorgs))}
	for nonce := c.nonce(); c.pool[nonce].price >= c.baseFee; nonce++ {
		block.txs = append(block.txs, c.pool[nonce])
		delete(c.pool, nonce)
	}
	c.blocks = append(c.blocks, block)
	c.everMined = max(c.everMined, c.nonce())
	if height := uint64(len(c.blocks)); height >= c.depth {
		c.finalBelow = max(c.finalBelow, height-c.depth+2)
	}
}

// reorg drops the newest block and its transactions, unless it is final.
func (c *modelChain) reorg() {
	if height := uint64(len(c.blocks)); height > 0 && height >= c.finalBelow {
		c.blocks = c.blocks[:height-1]
		c.reorgs++
	}
}

// inclusions reverts every transaction with an odd value.
func (c *modelChain) inclusions(selected func(tx modelTx, block uint64) bool) (found []Inclusion) {
	for i, block := range c.blocks {
		for _, tx := range block.txs {
			if number := uint64(i + 1); selected(tx, number) {
				receipt := &storage.Receipt{Hash: tx.hash, BlockNumber: number, BlockHash: block.hash, Status: uint64(1 - tx.value%2), Fee: big.NewInt(modelFee)}
				found = append(found, Inclusion{Receipt: receipt, Final: number < c.finalBelow})
			}
		}
	}
	return found
}

func (c *modelChain) standings(blocks []Block) []Block {
	blocks = slices.Clone(blocks)
	for i, block := range blocks {
		switch {
		case block.Number > uint64(len(c.blocks)):
		case c.blocks[block.Number-1].hash != block.Hash:
			blocks[i].Standing = Orphaned
		case block.Number < c.finalBelow:
			blocks[i].Standing = Final
		}
	}
	return blocks
}
