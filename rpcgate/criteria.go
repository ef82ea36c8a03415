package rpcgate

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"
)

const maxTopics, maxAlternatives = 4, 1000

// anyOf is written as null, as one value, or as a list. When it is empty, everything matches.
type anyOf[T comparable] []T

func (a *anyOf[T]) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte("[")) {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	var values []*T
	if err := json.Unmarshal(data, &values); err != nil || slices.Contains(values, nil) {
		return err
	}
	for _, value := range values {
		*a = append(*a, *value)
	}
	return nil
}

// admits needs the values sorted. Every log is held against every filter, so a long list must not be walked.
func (a anyOf[T]) admits(value T, compare func(T, T) int) bool {
	_, found := slices.BinarySearchFunc(a, value, compare)
	return found || len(a) == 0
}

// criteria selects logs, in the form that eth_getLogs takes.
type criteria struct {
	Address   anyOf[common.Address] `json:"address,omitempty"`
	Topics    []anyOf[common.Hash]  `json:"topics,omitempty"`
	From      *rpc.BlockNumber      `json:"fromBlock,omitempty"`
	To        *rpc.BlockNumber      `json:"toBlock,omitempty"`
	BlockHash *common.Hash          `json:"blockHash,omitempty"`
}

func parseCriteria(args params, index int) (*criteria, error) {
	if len(args) <= index || bytes.Equal(args[index], null) {
		return &criteria{}, nil
	}
	c, err := arg[criteria](args, index, "filter")
	if len(c.Topics) > maxTopics || len(c.Address) > maxAlternatives || slices.ContainsFunc(c.Topics, func(t anyOf[common.Hash]) bool { return len(t) > maxAlternatives }) {
		return nil, errorf(codeInvalidParams, "a filter has at most %d topics, and %d alternatives for each or for the address", maxTopics, maxAlternatives)
	}
	slices.SortFunc(c.Address, common.Address.Cmp)
	for _, topics := range c.Topics {
		slices.SortFunc(topics, common.Hash.Cmp)
	}
	return &c, err
}

// checkBlocks is for a filter that is to be polled. Afterwards each end of its range is a number, or nil for the head.
func (c *criteria) checkBlocks() error {
	if c.BlockHash != nil && (c.From != nil || c.To != nil) {
		return errorf(codeInvalidParams, "cannot specify both blockHash and fromBlock/toBlock")
	}
	for _, end := range []**rpc.BlockNumber{&c.From, &c.To} {
		switch {
		case *end == nil || **end >= 0:
		case **end == rpc.EarliestBlockNumber:
			**end = 0
		case **end == rpc.LatestBlockNumber || **end == rpc.PendingBlockNumber:
			*end = nil
		default:
			return errorf(codeInvalidParams, "invalid block range params: a filter cannot follow the %s block; use eth_getLogs", *end)
		}
	}
	if c.From != nil && c.To != nil && *c.From > *c.To {
		return errorf(codeInvalidParams, "invalid block range params")
	}
	return nil
}

func (c criteria) between(from, to hexutil.Uint64) criteria {
	c.From = new(rpc.BlockNumber(from))
	c.To = new(rpc.BlockNumber(to))
	return c
}

func (c *criteria) size() int {
	size := len(c.Address) * common.AddressLength
	for _, topics := range c.Topics {
		size += len(topics) * common.HashLength
	}
	return size
}

func (c *criteria) matches(log eventLog) bool {
	number := rpc.BlockNumber(log.BlockNumber)
	if (c.From != nil && number < *c.From) || (c.To != nil && number > *c.To) || (c.BlockHash != nil && log.BlockHash != *c.BlockHash) {
		return false
	}
	for i, wanted := range c.Topics {
		if i >= len(log.Topics) || !wanted.admits(log.Topics[i], common.Hash.Cmp) {
			return false
		}
	}
	return c.Address.admits(log.Address, common.Address.Cmp) || (log.LongZeroAddress != nil && c.Address.admits(*log.LongZeroAddress, common.Address.Cmp))
}

// eventLog keeps the node's own JSON beside the fields that filters read.
type eventLog struct {
	logFields
	raw json.RawMessage
}

type logFields struct {
	Address common.Address
	// LongZeroAddress is a Hedera contract's other address.
	LongZeroAddress *common.Address
	Topics          []common.Hash
	BlockNumber     hexutil.Uint64
	BlockHash       common.Hash
}

func (l *eventLog) UnmarshalJSON(data []byte) error {
	l.raw = bytes.Clone(data)
	return json.Unmarshal(data, &l.logFields)
}

func (l *eventLog) removed() json.RawMessage {
	return withFields(l.raw, func(fields map[string]json.RawMessage) { fields["removed"] = encode(true) })
}
