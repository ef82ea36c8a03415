package harness

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/big"
	"slices"
	"sort"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/devnet"
)

const modelGasLimit = 1_000_000_000

// Rules are what a model chain may change as it runs. Prices are in wei.
type Rules struct {
	// BaseFee is that of the blocks to come. SuggestedTip is the node's advice, and LeastTip what its pool demands.
	BaseFee, SuggestedTip, LeastTip int64
	// ExtraGas is what each transaction needs beyond Ethereum's intrinsic gas, as for a rollup's data.
	ExtraGas uint64
	// Capacity is the most transactions in a block, or 0 for any number.
	Capacity int
	// The finalized block is FinalityLag behind the head, rounded down to a multiple of Epoch. The safe one is half as far.
	FinalityLag, Epoch uint64
	// SenderLimit is the most pooled transactions of a sender. More are refused, or with Evicts taken and dropped.
	SenderLimit int
	Evicts      bool
	// Sequencer has no mempool: it takes only the next nonce, at a cap that covers
	// the base fee, and replaces nothing. An early nonce waits for EarlyHold.
	Sequencer bool
	EarlyHold time.Duration
	// NoHistory leaves out the contract of EIP-2935.
	NoHistory bool
}

// ModelConfig describes a model chain.
type ModelConfig struct {
	ID        uint64
	BlockTime time.Duration
	// Age is how many empty blocks the chain has at its start.
	Age uint64
	Rules
}

// Model is a chain in memory whose transactions run no code. The test accounts are funded. It mines what the clock has made due
// whenever it is asked anything, so it needs no goroutine, and in a synctest bubble it follows the bubble's time.
type Model struct {
	ID uint64

	blockTime time.Duration
	signer    types.Signer

	mu       sync.Mutex
	rules    Rules
	due      time.Time
	blocks   []*modelBlock
	byHash   map[common.Hash]*modelBlock
	final    uint64
	reorgs   uint64
	accounts map[common.Address]*modelAccount
	// senders gives mining an order that does not depend on a map's.
	senders []*modelAccount
	known   map[common.Hash]*ModelTx
}

type modelBlock struct {
	header *types.Header
	hash   common.Hash
	txs    []*ModelTx
}

// ModelTx is a transaction that a model has taken.
type ModelTx struct {
	*types.Transaction
	From common.Address
	// Receipt is nil while the transaction is pooled.
	Receipt *types.Receipt

	cost *big.Int
}

type modelAccount struct {
	// funds is what the test gave, which no reorg takes back.
	funds   *big.Int
	history []accountState
	pool    map[uint64]*ModelTx
}

// accountState holds from its block on. Gain is the balance without the funds.
type accountState struct {
	block, nonce uint64
	gain         *big.Int
}

// NewModel returns a chain whose next block is due one block time from now.
func NewModel(config ModelConfig) *Model {
	m := &Model{
		ID: config.ID, blockTime: config.BlockTime, signer: types.LatestSignerForChainID(new(big.Int).SetUint64(config.ID)), rules: config.Rules,
		byHash: map[common.Hash]*modelBlock{}, accounts: map[common.Address]*modelAccount{}, known: map[common.Hash]*ModelTx{},
	}
	for _, address := range fundedAddresses() {
		m.account(address).funds.Mul(big.NewInt(10_000), big.NewInt(params.Ether))
	}
	now := time.Now()
	for left := range config.Age + 1 {
		m.seal(now.Add(-time.Duration(config.Age-left) * config.BlockTime))
	}
	m.due = now.Add(config.BlockTime)
	return m
}

var fundedAddresses = sync.OnceValue(func() (addresses []common.Address) {
	for i := range devnet.FundedAccounts {
		addresses = append(addresses, devnet.Address(i))
	}
	return addresses
})

// Dial serves the model over HTTP with no limits, so that a test can judge by it as by a real node.
func (m *Model) Dial(t testing.TB) *Chain {
	t.Helper()
	return Dial(t, Host(t, m, Plan{}).URL)
}

// lock also brings the chain up to the clock.
func (m *Model) lock() (unlock func()) {
	m.mu.Lock()
	for now := time.Now(); m.blockTime != Manual && !m.due.After(now); m.due = m.due.Add(m.blockTime) {
		m.seal(m.due)
	}
	return m.mu.Unlock
}

// Change applies from now on.
func (m *Model) Change(change func(*Rules)) {
	defer m.lock()()
	change(&m.rules)
}

// Fund adds to a balance, at every block.
func (m *Model) Fund(address common.Address, wei *big.Int) {
	defer m.lock()()
	account := m.account(address)
	account.funds.Add(account.funds, wei)
}

// Mine seals that many blocks now, beside those of the clock.
func (m *Model) Mine(blocks int) {
	defer m.lock()()
	for range blocks {
		m.seal(time.Now())
	}
}

// Reorg replaces up to that many of the newest blocks, but no final one, with empty blocks. Their
// transactions go back to the pool, or with drop are lost. It returns how many blocks it replaced.
func (m *Model) Reorg(depth uint64, drop bool) uint64 {
	defer m.lock()()
	depth = min(depth, m.head()-m.final)
	kept := m.head() - depth
	orphans := slices.Clone(m.blocks[kept+1:])
	m.blocks, m.reorgs = m.blocks[:kept+1], m.reorgs+1
	for _, account := range m.accounts {
		account.history = slices.DeleteFunc(account.history, func(state accountState) bool { return state.block > kept })
	}
	for _, orphan := range orphans {
		delete(m.byHash, orphan.hash)
		m.link(m.nextHeader(orphan.header.Time))
		for _, tx := range orphan.txs {
			if tx.Receipt = nil; drop {
				delete(m.known, tx.Hash())
			} else {
				m.account(tx.From).pool[tx.Nonce()] = tx
			}
		}
	}
	return depth
}

// Head is the number of the newest block.
func (m *Model) Head() uint64 {
	defer m.lock()()
	return m.head()
}

// Finalized is the number of the newest final block.
func (m *Model) Finalized() uint64 {
	defer m.lock()()
	return m.final
}

// Nonce is the address's count in the latest block.
func (m *Model) Nonce(address common.Address) uint64 {
	defer m.lock()()
	return m.account(address).at(m.head()).nonce
}

// Balance is the address's wei in the latest block.
func (m *Model) Balance(address common.Address) *big.Int {
	defer m.lock()()
	return m.account(address).balance(m.head())
}

// Mined lists the transactions of the canonical blocks, in order.
func (m *Model) Mined() (mined []ModelTx) {
	defer m.lock()()
	for _, block := range m.blocks {
		for _, tx := range block.txs {
			mined = append(mined, *tx)
		}
	}
	return mined
}

func (m *Model) head() uint64 { return uint64(len(m.blocks) - 1) }

func (m *Model) account(address common.Address) *modelAccount {
	if m.accounts[address] == nil {
		m.accounts[address] = &modelAccount{funds: new(big.Int)}
	}
	return m.accounts[address]
}

func (a *modelAccount) at(block uint64) accountState {
	if later := sort.Search(len(a.history), func(i int) bool { return a.history[i].block > block }); later > 0 {
		return a.history[later-1]
	}
	return accountState{gain: new(big.Int)}
}

func (a *modelAccount) balance(block uint64) *big.Int {
	return new(big.Int).Add(a.funds, a.at(block).gain)
}

func (a *modelAccount) record(block, nonces uint64, gain *big.Int) {
	before := a.at(block)
	a.history = append(a.history, accountState{block, before.nonce + nonces, new(big.Int).Add(before.gain, gain)})
}

func (m *Model) nextHeader(timestamp uint64) *types.Header {
	header := &types.Header{
		Number: big.NewInt(int64(len(m.blocks))), Time: timestamp, GasLimit: modelGasLimit, BaseFee: big.NewInt(m.rules.BaseFee),
		Difficulty: new(big.Int), UncleHash: types.EmptyUncleHash,
		// A block that replaces another must have a hash of its own.
		Extra: binary.BigEndian.AppendUint64(nil, m.reorgs),
	}
	if len(m.blocks) > 0 {
		parent := m.blocks[m.head()]
		header.ParentHash, header.Time = parent.hash, max(timestamp, parent.header.Time)
	}
	return header
}

func (m *Model) link(header *types.Header, txs ...*ModelTx) {
	block := &modelBlock{header: header, hash: header.Hash(), txs: txs}
	for i, tx := range txs {
		tx.Receipt.BlockHash, tx.Receipt.TransactionIndex = block.hash, uint(i)
	}
	m.blocks, m.byHash[block.hash] = append(m.blocks, block), block
}

func (m *Model) seal(at time.Time) {
	header := m.nextHeader(uint64(at.Unix()))
	var txs []*ModelTx
	for _, sender := range m.senders {
		for m.rules.Capacity == 0 || len(txs) < m.rules.Capacity {
			tx := m.minable(sender, header)
			if tx == nil {
				break
			}
			m.execute(tx, header)
			txs = append(txs, tx)
		}
	}
	m.link(header, txs...)
	m.final = max(m.final, m.behind(m.rules.FinalityLag))
}

func (m *Model) behind(lag uint64) uint64 {
	number := m.head() - min(m.head(), lag)
	return number - number%cmp.Or(m.rules.Epoch, 1)
}

// minable is the sender's next transaction if it can pay. A sequencer has settled that on its arrival.
func (m *Model) minable(sender *modelAccount, header *types.Header) *ModelTx {
	number := header.Number.Uint64()
	tx := sender.pool[sender.at(number).nonce]
	if tx == nil || m.rules.Sequencer {
		return tx
	}
	if tx.GasFeeCapIntCmp(header.BaseFee) < 0 || tx.GasTipCapIntCmp(big.NewInt(m.rules.LeastTip)) < 0 || sender.balance(number).Cmp(tx.cost) < 0 {
		return nil
	}
	return tx
}

// execute fails a pooled transaction whose need for gas has since passed its limit.
func (m *Model) execute(tx *ModelTx, header *types.Header) {
	need, price := m.gasFor(tx.Data()), new(big.Int).Add(header.BaseFee, tx.GasTipCap())
	if tx.GasFeeCapIntCmp(price) < 0 {
		price = tx.GasFeeCap()
	}
	used, number := min(need, tx.Gas()), header.Number.Uint64()
	header.GasUsed += used
	tx.Receipt = &types.Receipt{
		Type: tx.Type(), TxHash: tx.Hash(), BlockNumber: header.Number, GasUsed: used, CumulativeGasUsed: header.GasUsed, EffectiveGasPrice: price, Logs: []*types.Log{},
	}
	spent := new(big.Int).Mul(price, new(big.Int).SetUint64(used))
	if need <= tx.Gas() || m.rules.Sequencer {
		tx.Receipt.Status = types.ReceiptStatusSuccessful
		spent.Add(spent, tx.Value())
		if tx.To() != nil {
			m.account(*tx.To()).record(number, 0, tx.Value())
		}
	}
	sender := m.account(tx.From)
	sender.record(number, 1, spent.Neg(spent))
	delete(sender.pool, tx.Nonce())
}

func (m *Model) gasFor(data []byte) uint64 {
	zeros := uint64(bytes.Count(data, []byte{0}))
	return params.TxGas + m.rules.ExtraGas + zeros*params.TxDataZeroGas + (uint64(len(data))-zeros)*params.TxDataNonZeroGasEIP2028
}
