package harness

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/rlp"
)

const (
	stubID = 7331
	// stubMemory is how many blocks keep their transactions.
	stubMemory = 120
	// stubBlockSize is the most transactions in a block.
	stubBlockSize = 20_000
)

var stubSigner = types.LatestSignerForChainID(big.NewInt(stubID))

// Stub is not a chain: it runs nothing and checks no signature, so that it costs almost nothing.
// It takes a transaction's recipient for its sender unless it is told to RecoverSenders, and mines each sender's nonces in order.
type Stub struct {
	URL string

	mu       sync.Mutex
	paused   bool
	recovers bool
	accounts map[common.Address]*stubAccount
	// ready holds what can be mined, in order.
	ready  []stubTx
	blocks []stubBlock
	// minedIn has the block of each transaction that is still kept.
	minedIn map[common.Hash]int
	mined   int
}

type stubBlock struct {
	time   int64
	hashes []common.Hash
}

type stubTx struct {
	account *stubAccount
	hash    common.Hash
}

type stubAccount struct {
	latest, pending uint64
	early           map[uint64]common.Hash
}

// NewStub starts one that mines at that interval.
func NewStub(t testing.TB, blockTime time.Duration) *Stub {
	s := &Stub{accounts: map[common.Address]*stubAccount{}, blocks: []stubBlock{{time: time.Now().Unix()}}, minedIn: map[common.Hash]int{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.URL = server.URL
	go func() {
		for ticks := time.Tick(blockTime); t.Context().Err() == nil; <-ticks {
			s.mine()
		}
	}()
	return s
}

// Setup returns the stub's [[chains]] table.
func (s *Stub) Setup(settings ...string) ChainSetup {
	return ChainSetup{ID: stubID, URLs: []string{s.URL}, Settings: strings.Join(settings, "\n"), DefaultFinality: true}
}

// RecoverSenders has the stub go by signatures, at the cost of checking them. A group's caller cannot know whom to name as the recipient.
func (s *Stub) RecoverSenders() *Stub {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recovers = true
	return s
}

// SetPaused stops the blocks, or lets them go on.
func (s *Stub) SetPaused(paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paused = paused
}

// Mined counts the transactions in blocks. Each had a nonce of its own.
func (s *Stub) Mined() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mined
}

func (s *Stub) mine() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.paused {
		return
	}
	size := min(len(s.ready), stubBlockSize)
	block := make([]common.Hash, size)
	for i, tx := range s.ready[:size] {
		tx.account.latest++
		block[i], s.minedIn[tx.hash] = tx.hash, len(s.blocks)
	}
	s.blocks, s.ready, s.mined = append(s.blocks, stubBlock{time.Now().Unix(), block}), s.ready[size:], s.mined+size
	if old := len(s.blocks) - stubMemory; old >= 0 {
		for _, hash := range s.blocks[old].hashes {
			delete(s.minedIn, hash)
		}
		s.blocks[old].hashes = nil
	}
}

func (s *Stub) account(address common.Address) *stubAccount {
	if s.accounts[address] == nil {
		s.accounts[address] = &stubAccount{early: map[uint64]common.Hash{}}
	}
	return s.accounts[address]
}

func (s *Stub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	calls, batch, malformed := parseCalls(body)
	if err != nil || malformed != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	reply := []byte("[")
	s.mu.Lock()
	for _, call := range calls {
		reply = append(s.answer(fmt.Appendf(reply, `{"jsonrpc":"2.0","id":%s,`, call.ID), call), "},"...)
	}
	s.mu.Unlock()
	if reply[len(reply)-1] = ']'; !batch {
		reply = reply[1 : len(reply)-1]
	}
	_, _ = w.Write(reply) // the dispatcher may have gone
}

// stubBlockHash ends with the block's number, so that it can be found again.
func stubBlockHash(number int) common.Hash {
	return common.BigToHash(big.NewInt(1<<40 + int64(number)))
}

func (s *Stub) answer(out []byte, call Call) []byte {
	quantity := func(value uint64) []byte { return fmt.Appendf(out, `"result":"0x%x"`, value) }
	switch call.Method {
	case "eth_chainId":
		return quantity(stubID)
	case "eth_blockNumber":
		return quantity(uint64(len(s.blocks) - 1))
	case "eth_maxPriorityFeePerGas":
		return quantity(1)
	case "eth_getBalance":
		return quantity(1 << 63)
	case "eth_getCode":
		return append(out, `"result":"0x"`...)
	case "eth_getTransactionCount":
		if account := s.account(common.HexToAddress(call.Param(0))); call.Param(1) == "pending" {
			return quantity(account.pending)
		}
		return quantity(s.account(common.HexToAddress(call.Param(0))).latest)
	case "eth_sendRawTransaction":
		return s.accept(out, common.FromHex(call.Param(0)))
	case "eth_getBlockByNumber":
		if number, found := s.find(call.Param(0)); found {
			block := s.blocks[number]
			return fmt.Appendf(out, `"result":{"number":"0x%x","hash":"%s","parentHash":"%s","timestamp":"0x%x","gasLimit":"0xffffffff","baseFeePerGas":"0x1","transactions":%s}`,
				number, stubBlockHash(number), stubBlockHash(number-1), block.time, encode(append([]common.Hash{}, block.hashes...)))
		}
	case "eth_getBlockReceipts":
		if number, found := s.find(call.Param(0)); found {
			return append(appendStubReceipts(append(out, `"result":[`...), number, s.blocks[number].hashes...), ']')
		}
	case "eth_getTransactionReceipt":
		hash := common.HexToHash(call.Param(0))
		if number, found := s.minedIn[hash]; found {
			return appendStubReceipts(append(out, `"result":`...), number, hash)
		}
	default:
		return append(out, `"error":{"code":-32601,"message":"the stub has no such method"}`...)
	}
	return append(out, `"result":null`...)
}

// find takes a block's number, its hash, "latest", or "finalized", which is the same.
func (s *Stub) find(name string) (number int, found bool) {
	switch parsed, numbered := blockNumber(name); {
	case name == "latest", name == "finalized":
		return len(s.blocks) - 1, true
	case numbered:
		number = int(parsed)
	default:
		number = int(common.HexToHash(name).Big().Int64() - 1<<40)
	}
	return number, number >= 0 && number < len(s.blocks)
}

func (s *Stub) accept(out, raw []byte) []byte {
	var tx struct {
		ChainID, Nonce, Tip, Cap, Gas uint64
		To                            common.Address
		Rest                          []rlp.RawValue `rlp:"tail"`
	}
	if err := rlp.DecodeBytes(raw[1:], &tx); err != nil {
		return fmt.Appendf(out, `"error":{"code":-32602,"message":%q}`, err)
	}
	from := tx.To
	if s.recovers {
		var err error
		if from, err = signerOf(raw); err != nil {
			return fmt.Appendf(out, `"error":{"code":-32602,"message":%q}`, err)
		}
	}
	account, hash := s.account(from), crypto.Keccak256Hash(raw)
	switch {
	case tx.Nonce < account.latest:
		return append(out, `"error":{"code":-32000,"message":"nonce too low"}`...)
	case tx.Nonce < account.pending:
		return append(out, `"error":{"code":-32000,"message":"already known"}`...)
	}
	for account.early[tx.Nonce] = hash; account.early[account.pending] != (common.Hash{}); account.pending++ {
		s.ready = append(s.ready, stubTx{account, account.early[account.pending]})
		delete(account.early, account.pending)
	}
	return append(append(append(out, `"result":"`...), hexutil.Encode(hash[:])...), '"')
}

func signerOf(raw []byte) (common.Address, error) {
	var tx types.Transaction
	if err := tx.UnmarshalBinary(raw); err != nil {
		return common.Address{}, err
	}
	return types.Sender(stubSigner, &tx)
}

// appendStubReceipts gives them the size of a node's, of which the bloom is half.
func appendStubReceipts(out []byte, number int, hashes ...common.Hash) []byte {
	address := `"0x` + strings.Repeat("1", 40) + `"`
	rest := fmt.Sprintf(`","blockHash":"%s","blockNumber":"0x%x","status":"0x1","gasUsed":"0x5208","cumulativeGasUsed":"0x5208","effectiveGasPrice":"0x2",`+
		`"from":%s,"to":%[3]s,"contractAddress":null,"transactionIndex":"0x0","type":"0x2","logs":[],"logsBloom":"0x%s"},`, stubBlockHash(number), number, address, strings.Repeat("0", 512))
	out = slices.Grow(out, len(hashes)*(len(rest)+100))
	for _, hash := range hashes {
		out = append(hex.AppendEncode(append(out, `{"transactionHash":"0x`...), hash[:]), rest...)
	}
	return bytes.TrimSuffix(out, []byte(","))
}
