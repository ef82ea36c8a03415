package hedera

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
)

const maxTopicSearch = 7 * 24 * time.Hour

type logsView struct {
	Logs  []logView `json:"logs"`
	Links links     `json:"links"`
}

type resultLog struct {
	Address  common.Address `json:"address"`
	Bloom    types.Bloom    `json:"bloom"`
	Contract *string        `json:"contract_id"`
	Data     hexutil.Bytes  `json:"data"`
	Index    uint           `json:"index"`
	Topics   []common.Hash  `json:"topics"`
}

type logView struct {
	resultLog
	BlockHash        hexutil.Bytes `json:"block_hash"`
	BlockNumber      int64         `json:"block_number"`
	RootContract     *string       `json:"root_contract_id"`
	Timestamp        timestamp     `json:"timestamp"`
	TransactionHash  common.Hash   `json:"transaction_hash"`
	TransactionIndex int           `json:"transaction_index"`
}

type logFilter struct {
	times, indexes span
	// contract is nil for any.
	contract *entity
	topics   [4][]common.Hash
}

func (q *request) logFilter() logFilter {
	f := logFilter{times: q.span("timestamp", parseTimestamp), indexes: q.span("index", parseNumber)}
	q.require(!q.values.Has("index") || q.values.Has("timestamp"), "index")
	for i := range f.topics {
		name := "topic" + strconv.Itoa(i)
		for _, text := range q.values[name] {
			topic, valid := parseWord(strings.TrimPrefix(text, "eq:"))
			q.require(valid, name)
			q.require(f.times.high-f.times.low <= int64(maxTopicSearch), "timestamp: a topic search needs a range of at most 7 days")
			f.topics[i] = append(f.topics[i], topic)
		}
	}
	return f
}

// allows bounds the index only at the ends of the time range: the two together are a position.
func (f logFilter) allows(r *record, log *types.Log) bool {
	index := int64(log.Index)
	if !f.times.has(r.at) || r.at == f.times.low && index < f.indexes.low || r.at == f.times.high && index > f.indexes.high {
		return false
	}
	for i, wanted := range f.topics {
		if wanted != nil && (i >= len(log.Topics) || !slices.Contains(wanted, log.Topics[i])) {
			return false
		}
	}
	return f.contract == nil || f.contract.address == log.Address
}

func (n *Network) listLogs(q *request) (logsView, *failure) {
	f, p, view := q.logFilter(), q.paging("desc"), logsView{Logs: []logView{}}
	if q.PathValue("id") != "" {
		if f.contract = q.pathEntity(n.ledger, "contractId", q.head.to); f.contract == nil {
			return view, notFound()
		}
	}
	hasMatch := func(r *record) bool {
		return slices.ContainsFunc(r.logs, func(log *types.Log) bool { return f.allows(r, log) })
	}
	for _, r := range page(p, n.logRecords(q), hasMatch) {
		for _, log := range page(p, r.logs, func(log *types.Log) bool { return f.allows(r, log) }) {
			view.Logs = append(view.Logs, logView{
				n.showLog(log), r.block.hash[:], r.block.number, optionalID(r.target), timestamp(r.at), r.tx.Hash(), r.index,
			})
			if len(view.Logs) == p.limit {
				view.Links = p.next(
					cursor{name: "timestamp", last: timestamp(r.at).String(), inclusive: true},
					cursor{name: "index", last: strconv.Itoa(int(log.Index))})
				return view, nil
			}
		}
	}
	return view, nil
}

// logRecords narrows the search by transaction hash, Ethereum's or Hedera's, or else by time.
func (n *Network) logRecords(q *request) []*record {
	records := n.stream.between(q.times())
	if !q.values.Has("transaction.hash") {
		return records
	}
	hash, valid := parseHash(strings.TrimPrefix(q.values.Get("transaction.hash"), "eq:"))
	q.require(valid, "transaction.hash")
	if len(hash) == common.HashLength {
		return q.imported(n.stream.byHash[common.Hash(hash)])
	}
	return slices.DeleteFunc(slices.Clone(records), func(r *record) bool { return !bytes.Equal(r.hash[:], hash) })
}

func (n *Network) showLog(log *types.Log) resultLog {
	return resultLog{
		Address:  log.Address,
		Bloom:    bloomOf(log),
		Contract: optionalID(n.ledger.byAddress[log.Address]),
		Data:     log.Data,
		Index:    log.Index,
		Topics:   append([]common.Hash{}, log.Topics...),
	}
}
