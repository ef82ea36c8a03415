package harness

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// Answer implements Backend.
func (m *Model) Answer(ctx context.Context, calls []Call) []Answer {
	answers := make([]Answer, len(calls))
	for i, call := range calls {
		if call.Method == "eth_sendRawTransaction" {
			answers[i] = m.send(ctx, call)
		} else {
			answers[i] = m.read(call)
		}
	}
	return answers
}

func (m *Model) read(call Call) Answer {
	defer m.lock()()
	switch call.Method {
	case "eth_chainId":
		return quantity(m.ID)
	case "eth_blockNumber":
		return quantity(m.head())
	case "eth_maxPriorityFeePerGas":
		return quantity(uint64(m.rules.SuggestedTip))
	case "eth_gasPrice":
		return quantity(m.blocks[m.head()].header.BaseFee.Uint64() + uint64(m.rules.SuggestedTip))
	case "eth_getTransactionCount", "eth_getBalance", "eth_getCode", "eth_call", "eth_estimateGas":
		return m.readState(call)
	case "eth_getBlockByNumber", "eth_getBlockByHash", "eth_getBlockReceipts":
		if block := m.block(call.Param(0)); block != nil {
			return block.answer(call)
		}
	case "eth_getTransactionByHash":
		if tx := m.known[common.HexToHash(call.Param(0))]; tx != nil {
			return Answer{Result: tx.asTransaction()}
		}
	case "eth_getTransactionReceipt":
		if tx := m.known[common.HexToHash(call.Param(0))]; tx != nil && tx.Receipt != nil {
			return Answer{Result: tx.asReceipt()}
		}
	default:
		return noSuchMethod(call)
	}
	return Result("null")
}

// block finds one by tag, number or hash.
func (m *Model) block(name string) *modelBlock {
	switch name {
	case "", "latest", "pending":
		return m.blocks[m.head()]
	case "safe":
		return m.blocks[max(m.final, m.behind(m.rules.FinalityLag/2))]
	case "finalized":
		return m.blocks[m.final]
	case "earliest":
		return m.blocks[0]
	}
	if number, numbered := blockNumber(name); numbered && number <= m.head() {
		return m.blocks[number]
	}
	var named struct{ BlockHash common.Hash }
	if json.Unmarshal([]byte(name), &named) == nil {
		return m.byHash[named.BlockHash]
	}
	return m.byHash[common.HexToHash(name)]
}

func (m *Model) readState(call Call) Answer {
	block := m.block(call.Param(1))
	if block == nil {
		return Refusal("header not found")
	}
	number := block.header.Number.Uint64()
	switch call.Method {
	case "eth_getTransactionCount":
		account := m.account(common.HexToAddress(call.Param(0)))
		if call.Param(1) == "pending" {
			return quantity(m.pending(account))
		}
		return quantity(account.at(number).nonce)
	case "eth_getBalance":
		return Result(`"%#x"`, m.account(common.HexToAddress(call.Param(0))).balance(number))
	case "eth_getCode":
		return Result(`"0x"`)
	}
	var message struct {
		From        common.Address
		To          *common.Address
		Value       *hexutil.Big
		Data, Input hexutil.Bytes
	}
	if err := json.Unmarshal([]byte(call.Param(0)), &message); err != nil {
		return Failure(-32602, "invalid argument 0: "+err.Error())
	}
	if balance := m.account(message.From).balance(number); message.Value != nil && balance.Cmp(message.Value.ToInt()) < 0 {
		return Refusal(fmt.Sprintf("insufficient funds for gas * price + value: address %s have %d want %d", message.From, balance, message.Value.ToInt()))
	}
	if call.Method == "eth_call" && message.To == nil {
		return m.runInitCode(message.Data, block.header.Number)
	}
	if call.Method == "eth_call" {
		return Result(`"0x"`)
	}
	return quantity(max(m.gasFor(message.Data), m.gasFor(message.Input)))
}

func (b *modelBlock) answer(call Call) Answer {
	receipts := call.Method == "eth_getBlockReceipts"
	items := make([]json.RawMessage, len(b.txs))
	for i, tx := range b.txs {
		switch {
		case receipts:
			items[i] = tx.asReceipt()
		case call.Param(1) == "true":
			items[i] = tx.asTransaction()
		default:
			items[i] = encode(tx.Hash())
		}
	}
	if receipts {
		return Answer{Result: encode(items)}
	}
	return Answer{Result: extend(encode(b.header), `"uncles":[],"transactions":%s`, encode(items))}
}

func (tx *ModelTx) asTransaction() json.RawMessage {
	if tx.Receipt == nil {
		return extend(encode(tx.Transaction), `"from":"%#x","blockHash":null,"blockNumber":null,"transactionIndex":null`, tx.From)
	}
	return extend(encode(tx.Transaction), `"from":"%#x","blockHash":"%s","blockNumber":"%#x","transactionIndex":"%#x"`,
		tx.From, tx.Receipt.BlockHash, tx.Receipt.BlockNumber, tx.Receipt.TransactionIndex)
}

// asReceipt has a null contractAddress, as nodes give it, where geth's type would write zeros.
func (tx *ModelTx) asReceipt() json.RawMessage {
	r := tx.Receipt
	return fmt.Appendf(nil, `{"transactionHash":"%s","transactionIndex":"%#x","blockHash":"%s","blockNumber":"%#x","type":"%#x","status":"%#x","from":"%#x","to":%s,`+
		`"gasUsed":"%#x","cumulativeGasUsed":"%#x","effectiveGasPrice":"%#x","contractAddress":null,"logs":[],"logsBloom":"%s"}`,
		r.TxHash, r.TransactionIndex, r.BlockHash, r.BlockNumber, r.Type, r.Status, tx.From, encode(tx.To()), r.GasUsed, r.CumulativeGasUsed, r.EffectiveGasPrice, emptyBloom)
}

// extend adds fields that the object lacks.
func extend(object json.RawMessage, format string, args ...any) json.RawMessage {
	return fmt.Appendf(object[:len(object)-1], ","+format+"}", args...)
}
