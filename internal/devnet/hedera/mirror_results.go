package hedera

import (
	"cmp"
	"math/big"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rlp"
)

type resultsView struct {
	Results []resultView `json:"results"`
	Links   links        `json:"links"`
}

type resultView struct {
	AccessList       *hexutil.Bytes  `json:"access_list"`
	Address          *common.Address `json:"address,omitempty"`
	Amount           *big.Int        `json:"amount"`
	BlockGasUsed     uint64          `json:"block_gas_used"`
	BlockHash        hexutil.Bytes   `json:"block_hash"`
	BlockNumber      int64           `json:"block_number"`
	Bloom            hexutil.Bytes   `json:"bloom"`
	CallResult       hexutil.Bytes   `json:"call_result"`
	ChainID          string          `json:"chain_id"`
	Contract         *string         `json:"contract_id"`
	Created          []string        `json:"created_contract_ids"`
	ErrorMessage     *string         `json:"error_message"`
	FailedInitCode   hexutil.Bytes   `json:"failed_initcode,omitempty"`
	From             common.Address  `json:"from"`
	Parameters       hexutil.Bytes   `json:"function_parameters"`
	GasConsumed      uint64          `json:"gas_consumed"`
	GasLimit         uint64          `json:"gas_limit"`
	GasPrice         string          `json:"gas_price"`
	GasUsed          uint64          `json:"gas_used"`
	Hash             common.Hash     `json:"hash"`
	MaxFee           string          `json:"max_fee_per_gas"`
	MaxPriorityFee   string          `json:"max_priority_fee_per_gas"`
	Nonce            uint64          `json:"nonce"`
	R                common.Hash     `json:"r"`
	Result           string          `json:"result"`
	S                common.Hash     `json:"s"`
	Status           string          `json:"status"`
	Timestamp        timestamp       `json:"timestamp"`
	To               *common.Address `json:"to"`
	TransactionIndex *int            `json:"transaction_index"`
	Type             uint8           `json:"type"`
	V                *big.Int        `json:"v"`
}

type resultDetails struct {
	resultView
	Logs         []resultLog  `json:"logs"`
	StateChanges []changeView `json:"state_changes"`
}

type changeView struct {
	Address  common.Address `json:"address"`
	Contract string         `json:"contract_id"`
	Slot     common.Hash    `json:"slot"`
	Read     common.Hash    `json:"value_read"`
	Written  common.Hash    `json:"value_written"`
}

// listResults leaves out failures before execution, as current mirrors do.
func (n *Network) listResults(q *request) (view resultsView, _ *failure) {
	times, p, tinybar := q.times(), q.paging("desc"), q.flag("hbar", true)
	senders, indexes := q.span("from", n.ledger.parseEntity), q.span("transaction.index", parseNumber)
	q.flag("internal", false)
	inBlock := false
	for _, name := range []string{"block.number", "block.hash"} {
		for _, filter := range q.values[name] {
			text := strings.TrimPrefix(filter, "eq:")
			_, isHash := parseHash(text)
			_, isNumber := parseNumber(text)
			q.require(!inBlock && (name == "block.hash" && isHash || name == "block.number" && isNumber), name)
			inBlock = true
			if b := n.findBlock(text, q.head); b != nil {
				times = times.and(span{b.from, b.to})
			} else {
				times = span{}
			}
		}
	}
	q.require(inBlock || !q.values.Has("transaction.index"), "transaction.index")
	taken := page(p, n.stream.between(times), func(r *record) bool {
		return r.executed && senders.has(r.sender.number) && indexes.has(int64(r.index))
	})
	view.Results, view.Links = list(p, taken, func(r *record) resultView { return showResult(r, tinybar) }, afterRecord)
	return view, nil
}

func (n *Network) getResult(q *request) (resultDetails, *failure) {
	var r *record
	tinybar, child := q.flag("hbar", true), q.last("nonce", 0)
	if id, isID := parseTransactionID(q.PathValue("id")); isID {
		// Any later record of the id is a duplicate, and there are no children.
		if records := q.imported(n.stream.byID[id]); len(records) > 0 && child == 0 {
			r = records[0]
		}
	} else if hash, isHash := parseHash(q.PathValue("id")); isHash && len(hash) == common.HashLength {
		r = bestResult(q.imported(n.stream.byHash[common.Hash(hash)]))
	} else {
		q.require(false, "transactionIdOrHash")
	}
	if r == nil || r.tx == nil {
		return resultDetails{}, notFound()
	}
	details := resultDetails{showResult(r, tinybar), []resultLog{}, []changeView{}}
	for _, log := range r.logs {
		details.Logs = append(details.Logs, n.showLog(log))
	}
	for _, c := range r.changes {
		details.StateChanges = append(details.StateChanges, changeView{c.contract.address, c.contract.id(), c.slot, c.old, c.now})
	}
	return details, nil
}

// bestResult picks among one hash's attempts: the one that executed, of which there is at most one, else the newest.
func bestResult(attempts []*record) (best *record) {
	for _, r := range attempts {
		if best == nil || !best.executed {
			best = r
		}
	}
	return best
}

func showResult(r *record, tinybar bool) resultView {
	view := resultView{
		Address:      r.tx.To(),
		BlockGasUsed: r.block.gasUsed,
		BlockHash:    r.block.hash[:],
		BlockNumber:  r.block.number,
		CallResult:   r.output,
		Contract:     optionalID(r.target),
		Created:      []string{},
		From:         longZero(cmp.Or(r.sender, r.payer).number),
		GasConsumed:  r.gasUsed,
		GasUsed:      r.gasUsed,
		Result:       statusName(r.status),
		Status:       "0x1",
		Timestamp:    timestamp(r.at),
		To:           r.tx.To(),
	}
	view.showSigned(r.tx, tinybar)
	if r.target != nil {
		view.Address, view.To = &r.target.address, new(longZero(r.target.number))
	}
	if r.executed {
		view.TransactionIndex, view.Bloom = &r.index, bloomOf(r.logs...).Bytes()
	}
	for _, created := range r.created {
		view.Created = append(view.Created, created.id())
	}
	if r.status != success {
		view.Status, view.ErrorMessage = "0x0", new(view.Result)
		if r.status == reverted || len(r.output) > 0 {
			view.ErrorMessage = new(hexutil.Encode(r.output))
		}
		if r.tx.To() == nil {
			view.FailedInitCode = view.Parameters
		}
	}
	return view
}

// showSigned fills in the fields that the sender signed. Those that its type lacks are "0x".
func (view *resultView) showSigned(tx *types.Transaction, tinybar bool) {
	unit := func(weibar *big.Int) *big.Int {
		if tinybar {
			return toTinybar(weibar)
		}
		return weibar
	}
	v, r, s := tx.RawSignatureValues()
	view.V, view.R, view.S = v, common.BigToHash(r), common.BigToHash(s)
	view.Hash, view.Type, view.Nonce, view.GasLimit = tx.Hash(), tx.Type(), tx.Nonce(), tx.Gas()
	view.Amount, view.Parameters = unit(tx.Value()), tx.Data()
	view.ChainID, view.GasPrice, view.MaxFee, view.MaxPriorityFee = "0x", "0x", "0x", "0x"
	if tx.Protected() {
		view.ChainID = hexutil.EncodeBig(tx.ChainId())
	}
	if tx.Type() == types.DynamicFeeTxType {
		view.MaxFee, view.MaxPriorityFee = hexutil.EncodeBig(unit(tx.GasFeeCap())), hexutil.EncodeBig(unit(tx.GasTipCap()))
	} else {
		view.GasPrice = hexutil.EncodeBig(unit(tx.GasPrice()))
	}
	if encoded, err := rlp.EncodeToBytes(tx.AccessList()); err == nil && len(tx.AccessList()) > 0 {
		view.AccessList = new(hexutil.Bytes(encoded))
	}
}
