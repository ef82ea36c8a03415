package harness

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

var emptyBloom = "0x" + strings.Repeat("0", 512)

// crowd adds strangers' transactions to a block, or their receipts to a block's. The two agree.
func (v view) crowd(ctx context.Context, call Call, answer Answer) Answer {
	switch call.Method {
	case "eth_getBlockByNumber", "eth_getBlockByHash":
		var block struct{ Transactions []json.RawMessage }
		if number, hash, _ := answer.Block(); number > 0 && json.Unmarshal(answer.Result, &block) == nil {
			form := stranger.hash
			if call.Param(1) == "true" {
				form = stranger.transaction
			}
			return answer.With(`"transactions": %s`, v.withStrangers(block.Transactions, number, hash, form))
		}
	case "eth_getBlockReceipts":
		var receipts []json.RawMessage
		if json.Unmarshal(answer.Result, &receipts) != nil || receipts == nil {
			return answer
		}
		method := "eth_getBlockByNumber"
		if isHash(call.Param(0)) {
			method = "eth_getBlockByHash"
		}
		if number, hash, _ := askOne(ctx, v.backend, NewCall(method, string(call.Params[0]), "false")).Block(); number > 0 {
			answer.Result = v.withStrangers(receipts, number, hash, stranger.receipt)
		}
	}
	return answer
}

func (v view) withStrangers(items []json.RawMessage, number uint64, block common.Hash, form func(stranger) []byte) json.RawMessage {
	for range v.plan.Busy {
		items = append(items, form(stranger{number, block, len(items)}))
	}
	return encode(items)
}

// stranger is a transaction that follows from its place alone.
type stranger struct {
	number uint64
	block  common.Hash
	index  int
}

func (s stranger) hash() []byte {
	hash := s.block
	binary.BigEndian.PutUint32(hash[:], uint32(s.index))
	return encode(hash)
}

func (s stranger) sharedFields() string {
	return fmt.Sprintf(`"blockHash":"%s","blockNumber":"0x%x","transactionIndex":"0x%x","type":"0x0","from":"0xbeef%036[3]x","to":"0xcafe%036[3]x"`, s.block, s.number, s.index)
}

func (s stranger) transaction() []byte {
	return fmt.Appendf(nil, `{"hash":%s,%s,"nonce":"0x%x","value":"0x1","input":"0x","gas":"0x5208","gasPrice":"0x3b9aca00","v":"0x1b","r":"0x1","s":"0x1"}`, s.hash(), s.sharedFields(), s.number)
}

func (s stranger) receipt() []byte {
	return fmt.Appendf(nil, `{"transactionHash":%s,%s,"status":"0x1","gasUsed":"0x5208","cumulativeGasUsed":"0x5208","effectiveGasPrice":"0x3b9aca00",`+
		`"contractAddress":null,"logs":[],"logsBloom":"%s"}`, s.hash(), s.sharedFields(), emptyBloom)
}
