package hedera

import (
	"encoding/hex"
	"encoding/json"
	"net/http"
	"sort"
	"strings"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/params"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
)

// estimateStep is how close an estimate comes to the least gas that works.
const estimateStep = 1000

type callRequest struct {
	Block    string `json:"block"`
	Data     string `json:"data"`
	Estimate bool   `json:"estimate"`
	From     string `json:"from"`
	Gas      uint64 `json:"gas"`
	GasPrice uint64 `json:"gasPrice"`
	To       string `json:"to"`
	Value    int64  `json:"value"`
}

type callView struct {
	Result string `json:"result"`
}

func (n *Network) call(q *request) (callView, *failure) {
	if !strings.HasPrefix(q.Header.Get("Content-Type"), "application/json") {
		return callView{}, &failure{status: http.StatusUnsupportedMediaType, Message: "Unsupported Media Type"}
	}
	asked := callRequest{Gas: maxGas}
	if err := json.Unmarshal(q.body, &asked); err != nil {
		return callView{}, &failure{status: http.StatusBadRequest, Message: "Unable to parse JSON", Detail: err.Error()}
	}
	m := asked.message(q)
	in := n.callBlock(asked.Block, q.head)
	if q.invalid != "" || in == nil {
		return callView{}, badRequest("Unknown block number")
	}
	at := in.to
	from, failed := n.caller(m, at)
	if failed != nil {
		return callView{}, failed
	}
	m.from = from.address
	x := n.execute(m, in, at)
	switch {
	case x.status == reverted:
		failed := badRequest(revertStatus(x.output).String())
		failed.Data = hexutil.Encode(x.output)
		failed.Detail, _ = abi.UnpackRevert(x.output)
		return callView{}, failed
	case x.status != success:
		return callView{}, badRequest(x.status.String())
	case asked.Estimate:
		return callView{hexutil.EncodeUint64(n.estimate(m, in, x.gasUsed))}, nil
	}
	return callView{hexutil.Encode(x.output)}, nil
}

// caller finds the account that would pay for the call, which is the treasury if it names none.
func (n *Network) caller(m message, at int64) (*entity, *failure) {
	from := n.ledger.find(m.from, at)
	if m.from == (common.Address{}) && m.value == 0 {
		from = n.ledger.byNumber[payerNumber]
	}
	missing := badRequest(services.ResponseCodeEnum_PAYER_ACCOUNT_NOT_FOUND.String())
	switch {
	case from == nil || from.isToken():
		missing.Detail = "Sender account not found."
		return nil, missing
	case from.isContract(at):
		missing.Detail = "Sender account is a smart contract."
		return nil, missing
	case from.holdings.at(at).balance < m.value:
		return nil, badRequest(services.ResponseCodeEnum_INSUFFICIENT_PAYER_BALANCE.String())
	}
	return from, nil
}

func (c callRequest) message(q *request) message {
	data, err := hex.DecodeString(strings.TrimPrefix(c.Data, "0x"))
	q.require(err == nil && len(data) <= maxCallDataSize, "data")
	q.require(common.IsHexAddress(c.From) || c.From == "" && c.Value == 0, "from")
	q.require(common.IsHexAddress(c.To) || c.To == "" && len(data) > 0, "to")
	q.require(params.TxGas <= c.Gas && c.Gas <= maxGas, "gas")
	q.require(c.Value >= 0, "value")
	m := message{from: common.HexToAddress(c.From), data: data, gas: c.Gas, value: c.Value, simulated: true}
	if c.To != "" {
		m.to = new(common.HexToAddress(c.To))
	}
	return m
}

func (n *Network) callBlock(name string, head *block) *block {
	switch name {
	case "", "latest", "pending", "safe", "finalized":
		return head
	case "earliest":
		return n.stream.blocks[0]
	}
	return n.findBlock(name, head)
}

// estimate searches upward from the gas used, since refunds and the 63/64 rule make a run need more than it keeps.
func (n *Network) estimate(m message, in *block, used uint64) uint64 {
	ceiling := m.gas
	gasAt := func(step int) uint64 { return min(used+uint64(step)*estimateStep, ceiling) }
	works := func(step int) bool {
		m.gas = gasAt(step)
		return n.execute(m, in, in.to).status == success
	}
	if works(0) {
		return used
	}
	return gasAt(sort.Search(int(ceiling-used)/estimateStep+1, works))
}
