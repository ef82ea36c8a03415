package hedera

import (
	"maps"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

type contractView struct {
	AdminKey        null           `json:"admin_key"`
	AutoRenewPeriod int64          `json:"auto_renew_period"`
	Bytecode        hexutil.Bytes  `json:"bytecode"`
	ID              string         `json:"contract_id"`
	Created         timestamp      `json:"created_timestamp"`
	Deleted         bool           `json:"deleted"`
	EVMAddress      common.Address `json:"evm_address"`
	Expiration      timestamp      `json:"expiration_timestamp"`
	File            null           `json:"file_id"`
	Memo            string         `json:"memo"`
	Nonce           uint64         `json:"nonce"`
	RuntimeBytecode hexutil.Bytes  `json:"runtime_bytecode"`
	Timestamp       timeRange      `json:"timestamp"`
}

func (n *Network) getContract(q *request) (contractView, *failure) {
	at := q.times().high
	e := q.pathEntity(n.ledger, "contractId", at)
	if !e.isContract(at) || e.isToken() {
		return contractView{}, notFound()
	}
	return contractView{
		AutoRenewPeriod: autoRenewSeconds,
		Bytecode:        e.contract.initCode,
		ID:              e.id(),
		Created:         timestamp(e.contract.since),
		EVMAddress:      e.address,
		Expiration:      timestamp(e.contract.since + autoRenewSeconds*1e9),
		Nonce:           e.holdings.at(at).nonce,
		RuntimeBytecode: e.contract.code,
		Timestamp:       timeRange{From: timestamp(e.contract.since)},
	}, nil
}

type stateView struct {
	State []slotView `json:"state"`
	Links links      `json:"links"`
}

type slotView struct {
	Address   common.Address `json:"address"`
	Contract  string         `json:"contract_id"`
	Timestamp timestamp      `json:"timestamp"`
	Slot      common.Hash    `json:"slot"`
	Value     common.Hash    `json:"value"`
}

func (n *Network) listState(q *request) (view stateView, _ *failure) {
	if q.PathValue("part") != "state" {
		return view, notFound()
	}
	at, p, wanted := q.times().high, q.paging("asc"), q.slots()
	e := q.pathEntity(n.ledger, "contractId", q.head.to)
	if !e.isContract(q.head.to) || e.isToken() {
		return view, notFound()
	}
	storage := e.contract.storage
	candidates := wanted.exact
	if candidates == nil {
		candidates = slices.Collect(maps.Keys(storage))
	}
	slices.SortFunc(candidates, common.Hash.Cmp)
	taken := page(p, slices.Compact(candidates), func(slot common.Hash) bool {
		return storage[slot].version(at).since != 0 && wanted.allows(slot)
	})
	view.State, view.Links = list(p, taken,
		func(slot common.Hash) slotView {
			v := storage[slot].version(at)
			return slotView{e.address, e.id(), timestamp(v.since), slot, v.value}
		},
		func(slot common.Hash) cursor { return cursor{name: "slot", last: slot.Hex()} })
	return view, nil
}

// slotFilter wants any of the exact slots, if there are some, within every bound.
type slotFilter struct {
	exact  []common.Hash
	bounds []slotBound
}

// slotBound holds the results of a comparison with its slot that pass.
type slotBound struct {
	slot    common.Hash
	passing span
}

var comparisons = map[string]span{"gt": {1, 1}, "gte": {0, 1}, "lt": {-1, -1}, "lte": {-1, 0}}

func (q *request) slots() (f slotFilter) {
	for _, filter := range q.values["slot"] {
		op, operand := operator(filter)
		slot, valid := parseWord(operand)
		passing, isBound := comparisons[op]
		q.require(valid && (isBound || op == "eq"), "slot")
		if isBound {
			f.bounds = append(f.bounds, slotBound{slot, passing})
		} else {
			f.exact = append(f.exact, slot)
		}
	}
	return f
}

func (f slotFilter) allows(slot common.Hash) bool {
	return !slices.ContainsFunc(f.bounds, func(b slotBound) bool { return !b.passing.has(int64(slot.Cmp(b.slot))) })
}
