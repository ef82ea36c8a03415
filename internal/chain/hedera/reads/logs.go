package reads

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/mirror"
)

const (
	// maxLogBlocks does not apply to a filter with one address, for which the mirror has an index.
	maxLogBlocks = 1000
	maxLogs      = 10_000
	// Past these limits of the mirror's search, it is asked for more and the rest is filtered here.
	maxSearchedAddresses = 5
	maxSearchedTopics    = 20
	maxTopicSpan         = mirror.Timestamp(7 * 24 * time.Hour)

	maxLogTries, logRetryPause = 4, 250 * time.Millisecond
)

var errTooManyLogs = errorf(codeLimit, "query returned more than %d results, or too much data: ask for fewer blocks", maxLogs)

type eventLog struct {
	Address common.Address `json:"address"`
	// LongZero is our addition, by which filters know a contract's other address.
	LongZero         *common.Address `json:"longZeroAddress,omitempty"`
	Topics           []common.Hash   `json:"topics"`
	Data             hexutil.Bytes   `json:"data"`
	BlockNumber      hexutil.Uint64  `json:"blockNumber"`
	BlockHash        common.Hash     `json:"blockHash"`
	BlockTimestamp   hexutil.Uint64  `json:"blockTimestamp,omitempty"`
	TransactionHash  common.Hash     `json:"transactionHash"`
	TransactionIndex hexutil.Uint64  `json:"transactionIndex"`
	Index            hexutil.Uint64  `json:"logIndex"`
	Removed          bool            `json:"removed"`
}

func renderLogs(logs []mirror.Log, blockTime hexutil.Uint64) []eventLog {
	rendered := make([]eventLog, len(logs))
	for i, log := range logs {
		rendered[i] = eventLog{
			Address: log.Address, LongZero: log.LongZero, Topics: append([]common.Hash{}, log.Topics...), Data: log.Data, Index: hexutil.Uint64(log.Index),
			BlockNumber: hexutil.Uint64(log.BlockNumber), BlockHash: log.BlockHash, BlockTimestamp: blockTime,
			TransactionHash: log.TransactionHash, TransactionIndex: hexutil.Uint64(log.TransactionIndex),
		}
	}
	return rendered
}

// anyOf is one value or an array of them. It is empty, and matches everything, if it is or holds a null.
type anyOf[T comparable] []T

func (a *anyOf[T]) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	var values []*T
	if err := json.Unmarshal(data, &values); err != nil || slices.Contains(values, nil) {
		return err
	}
	seen := make(map[T]bool)
	for _, value := range values {
		if !seen[*value] {
			seen[*value], *a = true, append(*a, *value)
		}
	}
	return nil
}

func (a anyOf[T]) admits(value T) bool { return len(a) == 0 || slices.Contains(a, value) }

type logFilter struct {
	BlockHash *common.Hash          `json:"blockHash"`
	From      *rpc.BlockNumber      `json:"fromBlock"`
	To        *rpc.BlockNumber      `json:"toBlock"`
	Addresses anyOf[common.Address] `json:"address"`
	Topics    []anyOf[common.Hash]  `json:"topics"`
}

func (f logFilter) admitsTopics(topics []common.Hash) bool {
	if len(topics) < len(f.Topics) {
		return false
	}
	for i, allowed := range f.Topics {
		if !allowed.admits(topics[i]) {
			return false
		}
	}
	return true
}

// getLogs asks again when it has reached a replica that lags.
func (r *Reader) getLogs(ctx context.Context, args arguments) ([]eventLog, error) {
	filter, err := required[logFilter](args, 0, "filter")
	if err != nil {
		return nil, err
	}
	if len(filter.Topics) > len(mirror.LogFilter{}.Topics) {
		return nil, invalid(0, "topics", errors.New("a log has at most 4"))
	}
	first, last, err := r.logSpan(ctx, filter)
	if err != nil {
		return nil, err
	}
	for try := 1; ; try++ {
		logs, err := r.logsIn(ctx, filter, first, last)
		if !errors.Is(err, mirror.ErrBehind) || try == maxLogTries {
			return logs, err
		}
		select {
		case <-time.After(logRetryPause):
		case <-ctx.Done():
			return nil, err
		}
	}
}

func (r *Reader) logsIn(ctx context.Context, filter logFilter, first, last mirror.Block) ([]eventLog, error) {
	search := logSearch{mirror.LogFilter{After: first.From - 1, Through: last.To}, first.Number, last.Number}
	for i, topics := range filter.Topics {
		if len(topics) <= maxSearchedTopics && search.Through-search.After < maxTopicSpan {
			search.Topics[i] = topics
		}
	}
	logs, err := r.searchLogs(ctx, search, filter.Addresses)
	logs = slices.DeleteFunc(logs, func(log mirror.Log) bool { return !filter.admitsTopics(log.Topics) })
	byPosition := func(a, b mirror.Log) int {
		return cmp.Or(cmp.Compare(a.Timestamp, b.Timestamp), cmp.Compare(a.Index, b.Index), a.Address.Cmp(b.Address))
	}
	slices.SortStableFunc(logs, byPosition)
	// A filter may name a contract by both its addresses.
	logs = slices.CompactFunc(logs, func(a, b mirror.Log) bool { return byPosition(a, b) == 0 })
	if errors.Is(err, mirror.ErrTooLarge) || len(logs) > maxLogs {
		return nil, errTooManyLogs
	} else if err != nil {
		return nil, err
	}
	r.sight(logs)
	return r.withBlockTimes(ctx, logs)
}

func (r *Reader) searchLogs(ctx context.Context, search logSearch, addresses anyOf[common.Address]) ([]mirror.Log, error) {
	if len(addresses) == 0 || len(addresses) > maxSearchedAddresses {
		logs, err := r.wholeSearch(ctx, search)
		return slices.DeleteFunc(logs, func(log mirror.Log) bool { return !isFrom(addresses, log) }), err
	}
	var all []mirror.Log
	for _, address := range addresses {
		search.Address = &address
		logs, err := r.wholeSearch(ctx, search)
		if err != nil {
			return nil, err
		}
		all = append(all, logs...)
	}
	return all, nil
}

func isFrom(addresses anyOf[common.Address], log mirror.Log) bool {
	return addresses.admits(log.Address) || log.LongZero != nil && addresses.admits(*log.LongZero)
}

// withBlockTimes leaves blockTimestamp out of the oldest logs if their blocks are too scattered to read.
func (r *Reader) withBlockTimes(ctx context.Context, logs []mirror.Log) ([]eventLog, error) {
	numbers := make([]uint64, len(logs))
	for i, log := range logs {
		numbers[i] = log.BlockNumber
	}
	headers, lacking, err := r.someHeaders(ctx, slices.Compact(numbers))
	if err == nil && lacking {
		err = mirror.ErrBehind
	}
	rendered := renderLogs(logs, 0)
	for i, log := range logs {
		if header, known := headers[log.BlockNumber]; known {
			rendered[i].BlockTimestamp = seconds(header)
		}
	}
	return rendered, err
}

// logSpan finds the blocks at both ends, since the mirror searches by time alone.
func (r *Reader) logSpan(ctx context.Context, filter logFilter) (first, last mirror.Block, err error) {
	if filter.BlockHash != nil {
		if filter.From != nil || filter.To != nil {
			return first, last, invalid(0, "filter", errors.New("cannot specify both blockHash and fromBlock/toBlock"))
		}
		header, err := r.headerByHash(ctx, *filter.BlockHash)
		if errors.Is(err, mirror.ErrNotFound) {
			err = errorf(codeRefused, "unknown block")
		}
		return header, header, err
	}
	from, to := blockOrLatest(filter.From), blockOrLatest(filter.To)
	last, err = r.header(ctx, to)
	if errors.Is(err, mirror.ErrNotFound) {
		// An answer up to the head would pass for the whole range.
		err = invalid(0, "toBlock", errors.New("block range extends beyond current head block"))
	}
	if err != nil {
		return first, last, err
	}
	first = last
	if number, _ := from.Number(); number == 0 || number == rpc.EarliestBlockNumber {
		first = mirror.Block{} // not every mirror has block 0
	} else if number > 0 && uint64(number) > last.Number {
		first.Number = uint64(number)
	} else if !isHead(from) || !isHead(to) {
		if first, err = r.existingHeader(ctx, from); err != nil {
			return first, last, err
		}
	}
	if first.Number > last.Number {
		return first, last, invalid(0, "fromBlock", errors.New("invalid block range params"))
	}
	if span := last.Number - first.Number + 1; span > maxLogBlocks && len(filter.Addresses) != 1 {
		return first, last, errorf(codeLimit, "block range too large: %d blocks, and the limit is %d unless the filter has one address", span, maxLogBlocks)
	}
	return first, last, nil
}

func blockOrLatest(number *rpc.BlockNumber) rpc.BlockNumberOrHash {
	if number == nil {
		return latest
	}
	return rpc.BlockNumberOrHashWithNumber(*number)
}
