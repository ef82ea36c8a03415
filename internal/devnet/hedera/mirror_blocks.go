package hedera

import (
	"bytes"
	"strconv"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
)

const hapiVersion = "0.75.0"

type blocksView struct {
	Blocks []blockView `json:"blocks"`
	Links  links       `json:"links"`
}

type blockView struct {
	Count       int           `json:"count"`
	GasUsed     uint64        `json:"gas_used"`
	HAPIVersion string        `json:"hapi_version"`
	Hash        hexutil.Bytes `json:"hash"`
	LogsBloom   types.Bloom   `json:"logs_bloom"`
	Name        string        `json:"name"`
	Number      int64         `json:"number"`
	Previous    hexutil.Bytes `json:"previous_hash"`
	Size        uint64        `json:"size"`
	Timestamp   timeRange     `json:"timestamp"`
}

func (n *Network) listBlocks(q *request) (view blocksView, _ *failure) {
	p := q.paging("desc")
	// The real mirror compares a timestamp with the block's end.
	blocks := within(n.stream.blocks, q.times(), func(b *block) int64 { return b.to })
	blocks = within(blocks, q.span("block.number", parseNumber), func(b *block) int64 { return b.number })
	view.Blocks, view.Links = list(p, page(p, blocks, every), n.showBlock, func(b *block) cursor {
		return cursor{name: "block.number", last: strconv.FormatInt(b.number, 10)}
	})
	return view, nil
}

func (n *Network) getBlock(q *request) (blockView, *failure) {
	text := q.PathValue("id")
	_, isHash := parseHash(text)
	_, err := strconv.ParseUint(text, 10, 63)
	q.require(isHash || err == nil && len(text) <= 10, "hashOrNumber")
	b := n.findBlock(text, q.head)
	if b == nil {
		return blockView{}, notFound()
	}
	return n.showBlock(b), nil
}

// findBlock takes a number, or a hash of either length. It is nil if the mirror has no such block.
func (n *Network) findBlock(text string, head *block) *block {
	if hash, isHash := parseHash(text); isHash {
		b := n.stream.blockByHash[common.Hash(hash[:32])]
		if b != nil && b.number <= head.number && bytes.HasPrefix(b.hash[:], hash) {
			return b
		}
	} else if number, valid := parseNumber(text); valid && number <= head.number {
		return n.stream.blocks[number]
	}
	return nil
}

func (n *Network) showBlock(b *block) blockView {
	records := n.stream.between(span{b.from, b.to})
	view := blockView{
		Count:       len(records),
		GasUsed:     b.gasUsed,
		HAPIVersion: hapiVersion,
		Hash:        b.hash[:],
		Name:        recordFileName(b.from),
		Number:      b.number,
		Previous:    b.previous[:],
		Size:        2 * uint64(len(b.hash)),
		Timestamp:   timeRange{timestamp(b.from), new(timestamp(b.to))},
	}
	var logs []*types.Log
	for _, r := range records {
		logs = append(logs, r.logs...)
		if r.tx != nil {
			view.Size += r.tx.Size()
		}
	}
	view.LogsBloom = bloomOf(logs...)
	return view
}

func recordFileName(at int64) string {
	t := time.Unix(0, at).UTC()
	return t.Format("2006-01-02T15_") + t.Format("04_") + t.Format("05.000000000Z") + ".rcd.gz"
}

func bloomOf(logs ...*types.Log) types.Bloom { return types.CreateBloom(&types.Receipt{Logs: logs}) }
