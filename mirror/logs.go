package mirror

import (
	"cmp"
	"context"
	"errors"
	"math/big"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

// ErrBehind means that a replica of the mirror lacks a block that another has shown.
var ErrBehind = errors.New("a replica of the mirror is behind: try again")

// Log is an event that a contract emitted, or that the mirror made up for a native token's transfer.
type Log struct {
	Address common.Address
	// LongZero is the contract's number as an address, if that is not Address.
	LongZero *common.Address
	Topics   []common.Hash
	Data     []byte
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
// A replica that lags lists them up to its own head, with no error, but no block is listed in part.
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
	// The empty page after a full one may be a lagging replica's. Asked from the last log on, a replica must list just that.
	if len(rows) > 0 && len(rows)%maxLimit == 0 {
		last := rows[len(rows)-1]
		query["timestamp"] = between(last.Timestamp-1, filter.Through)["timestamp"]
		query.Set("index", "gte:"+strconv.FormatUint(last.Index, 10))
		if rest, err := page[wireLog](ctx, c, path, "logs", setFreshly(query, "limit", 2)); err != nil || len(rest.rows) != 1 {
			return nil, cmp.Or(err, c.errorf("%w", ErrBehind))
		}
	}
	logs := make([]Log, len(rows))
	for i, row := range rows {
		logs[i] = row.log()
	}
	return logs, nil
}

type wireLog struct {
	Address          hexBytes   `json:"address"`
	Contract         string     `json:"contract_id"`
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
	if number, err := strconv.ParseInt(w.Contract[strings.LastIndex(w.Contract, ".")+1:], 10, 64); err == nil {
		if padded := common.BigToAddress(big.NewInt(number)); padded != log.Address {
			log.LongZero = &padded
		}
	}
	for _, topic := range w.Topics {
		if topic != nil {
			log.Topics = append(log.Topics, common.BytesToHash(topic))
		}
	}
	return log
}
