package rpcgate

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/ethereum/go-ethereum/common"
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

func (a anyOf[T]) matches(value T) bool { return len(a) == 0 || slices.Contains(a, value) }

type filter struct {
	Address anyOf[common.Address] `json:"address"`
	Topics  []anyOf[common.Hash]  `json:"topics"`
}

func parseFilter(args params) (*filter, error) {
	if len(args) < 2 || bytes.Equal(args[1], null) {
		return &filter{}, nil
	}
	f, err := arg[filter](args, 1, "filter")
	if len(f.Topics) > maxTopics || len(f.Address) > maxAlternatives || slices.ContainsFunc(f.Topics, func(t anyOf[common.Hash]) bool { return len(t) > maxAlternatives }) {
		err = errorf(codeInvalidParams, "a filter has at most %d topics, and %d alternatives for each or for the address", maxTopics, maxAlternatives)
	}
	return &f, err
}

// eventLog keeps the node's own JSON beside the fields that filters read.
type eventLog struct {
	Address common.Address
	Topics  []common.Hash
	raw     json.RawMessage
}

func (f *filter) matches(log eventLog) bool {
	for i, wanted := range f.Topics {
		if i >= len(log.Topics) || !wanted.matches(log.Topics[i]) {
			return false
		}
	}
	return f.Address.matches(log.Address)
}
