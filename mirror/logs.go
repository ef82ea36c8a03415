package mirror

import (
	"context"
	"strconv"

	"github.com/ethereum/go-ethereum/common"
)

// Log is an event that a contract emitted, or that the mirror made up for a native token's transfer.
type Log struct {
	Address common.Address
	Topics  []common.Hash
	Data    []byte
	// Index counts across the block.
	Index                         uint64
	BlockHash, TransactionHash    common.Hash
	BlockNumber, TransactionIndex uint64
	Timestamp                     Timestamp
}

// LogFilter selects logs. With a topic, the mirror refuses a range of over seven days.
type LogFilter struct {
	// After is exclusive and Through inclusive.
	After, Through Timestamp
	// Address is nil for every contract.
	Address *common.Address
	// Topics holds the values allowed in each position. None means any.
	Topics [4][]common.Hash
}

// Logs lists the logs that match, oldest first. An Address that the mirror does not know may be ErrNotFound.
func (c *Client) Logs(ctx context.Context, filter LogFilter) ([]Log, error) {
	if filter.Through <= filter.After {
		return nil, nil
	}
	path, query := "contracts/results/logs", between(filter.After, filter.Through)
	if filter.Address != nil {
		path = contractPath(*filter.Address) + "/results/logs"
	}
	for position, topics := range filter.Topics {
		for _, topic := range topics {
			query.Add("topic"+strconv.Itoa(position), topic.Hex())
		}
	}
	rows, err := list[wireLog](ctx, c, path, "logs", query)
	if err != nil {
		return nil, err
	}
	logs := make([]Log, len(rows))
	for i, row := range rows {
		logs[i] = row.log()
	}
	return logs, nil
}

type wireLog struct {
	Address          hexBytes   `json:"address"`
	Topics           []hexBytes `json:"topics"`
	Data             hexBytes   `json:"data"`
	Index            uint64     `json:"index"`
	BlockHash        hexBytes   `json:"block_hash"`
	BlockNumber      uint64     `json:"block_number"`
	TransactionHash  hexBytes   `json:"transaction_hash"`
	TransactionIndex uint64     `json:"transaction_index"`
	Timestamp        Timestamp  `json:"timestamp"`
}

func (w wireLog) log() Log {
	log := Log{
		Address: common.BytesToAddress(w.Address), Data: w.Data, Index: w.Index, Timestamp: w.Timestamp,
		BlockHash: w.BlockHash.hash(), BlockNumber: w.BlockNumber,
		TransactionHash: w.TransactionHash.hash(), TransactionIndex: w.TransactionIndex,
	}
	for _, topic := range w.Topics {
		if topic != nil {
			log.Topics = append(log.Topics, common.BytesToHash(topic))
		}
	}
	return log
}
