package rpcgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"
)

const (
	readTimeout = 15 * time.Second
	// stride is how many blocks are read at once. One at a time, a distant provider would never keep up with a fast chain.
	stride = 8
	// lateBlocks is how far a replica of Hedera's mirror is taken to lag at most: a minute.
	lateBlocks = 30
)

var errBehind = errors.New("the provider is behind")

type block struct {
	Number           hexutil.Uint64
	Hash, ParentHash common.Hash
	Timestamp        hexutil.Uint64

	header       json.RawMessage
	transactions int
	// hasBloom is set when the header says that there are logs. Some chains leave logs out of it.
	hasBloom bool
	logs     []eventLog
	// logsThrough is the newest block up to which no log can come late.
	logsThrough hexutil.Uint64
}

// blockReader reads blocks and their logs from a provider whose every answer may come from another replica.
type blockReader struct{ Chain }

func (r blockReader) block(ctx context.Context, method string, name string) (b block, err error) {
	raw, err := readAs[json.RawMessage](ctx, r.Upstream, method, encode(name), encode(false))
	if err != nil {
		return b, err
	}
	var body struct {
		LogsBloom    string
		Transactions []json.RawMessage
	}
	if json.Unmarshal(raw, &b) != nil || json.Unmarshal(raw, &body) != nil {
		return b, fmt.Errorf("the provider's block %s is unreadable", name)
	}
	if b.Hash == (common.Hash{}) {
		return b, fmt.Errorf("%w: it does not have block %s", errBehind, name)
	}
	b.transactions = len(body.Transactions)
	b.hasBloom = strings.Trim(body.LogsBloom, "0x") != ""
	b.header = withFields(raw, func(fields map[string]json.RawMessage) {
		for _, body := range []string{"transactions", "uncles", "withdrawals"} {
			delete(fields, body)
		}
	})
	return b, nil
}

func (r blockReader) latest(ctx context.Context) (block, error) {
	return r.block(ctx, "eth_getBlockByNumber", "latest")
}

func (r blockReader) parent(ctx context.Context, child block) (block, error) {
	parent, err := r.block(ctx, "eth_getBlockByHash", child.ParentHash.Hex())
	if err == nil && (parent.Hash != child.ParentHash || parent.Number+1 != child.Number) {
		err = fmt.Errorf("the provider gave another block as the parent of block %d", child.Number)
	}
	return parent, err
}

// run returns as many of the blocks as could be read and follow from the first, which is at least one without an error.
func (r blockReader) run(ctx context.Context, first, last hexutil.Uint64) ([]block, error) {
	blocks, err := whileRead(make([]block, last-first+1), func(i int, b *block) (err error) {
		number := first + hexutil.Uint64(i)
		if *b, err = r.block(ctx, "eth_getBlockByNumber", number.String()); err == nil && b.Number != number {
			err = fmt.Errorf("the provider gave block %d for block %d", b.Number, number)
		}
		return err
	})
	for i := 1; i < len(blocks); i++ {
		if blocks[i].ParentHash != blocks[i-1].Hash {
			return blocks[:i], nil
		}
	}
	return blocks, err
}

// withLogs is run for the logs of blocks. None is missing from the blocks before them, up to logsThrough.
func (r blockReader) withLogs(ctx context.Context, blocks []block, logsThrough hexutil.Uint64) ([]block, error) {
	if r.ListsLate {
		return r.withLateLogs(ctx, blocks, logsThrough)
	}
	return whileRead(blocks, func(_ int, b *block) (err error) {
		b.logs, err = r.logs(ctx, *b)
		return err
	})
}

// logs asks by hash. A range may be over the provider's limit, be of another fork, or be cut short at a replica's head.
func (r blockReader) logs(ctx context.Context, b block) ([]eventLog, error) {
	logs, err := readAs[[]eventLog](ctx, r.Upstream, "eth_getLogs", encode(criteria{BlockHash: &b.Hash}))
	if _, refused := errors.AsType[rpc.Error](err); err != nil && !refused {
		return nil, err
	}
	if err == nil {
		// Some replicas list nothing for a block that they lack.
		if (len(logs) > 0 || !b.hasBloom || b.transactions == 0) && !slices.ContainsFunc(logs, func(log eventLog) bool { return log.BlockNumber != b.Number }) {
			return logs, nil
		}
		err = fmt.Errorf("%w: it does not list the logs of block %d", errBehind, b.Number)
	}
	// Receipts can be counted, and have no limit on their logs.
	receipts, failure := readAs[[]struct{ Logs []eventLog }](ctx, r.Upstream, "eth_getBlockReceipts", encode(b.Hash))
	if failure != nil || len(receipts) < max(b.transactions, 1) {
		return nil, err
	}
	logs = nil
	for _, receipt := range receipts {
		logs = append(logs, receipt.Logs...)
	}
	return logs, nil
}

// withLateLogs asks again for every block since the last that had a log. A replica that lags lists the logs
// up to its own head, so only a log proves that none before it is missing. One that comes late goes with the first block.
func (r blockReader) withLateLogs(ctx context.Context, blocks []block, logsThrough hexutil.Uint64) ([]block, error) {
	first, last := blocks[0].Number, &blocks[len(blocks)-1]
	from := max(logsThrough+1, first-min(first, lateBlocks))
	logs, err := readAs[[]eventLog](ctx, r.Upstream, "eth_getLogs", encode(criteria{}.between(from, last.Number)))
	if err != nil {
		return nil, err
	}
	last.logsThrough = logsThrough
	for _, log := range logs {
		if log.BlockNumber >= from && log.BlockNumber <= last.Number {
			b := &blocks[max(log.BlockNumber, first)-first]
			b.logs = append(b.logs, log)
			last.logsThrough = max(last.logsThrough, log.BlockNumber)
		}
	}
	return blocks, nil
}

// whileRead reads into the blocks concurrently, and returns those before the first failure. It fails only if there are none.
func whileRead(blocks []block, read func(int, *block) error) ([]block, error) {
	failures := make([]error, len(blocks))
	var reading sync.WaitGroup
	for i := range blocks {
		if reading.Go(func() { failures[i] = read(i, &blocks[i]) }); (i+1)%stride == 0 {
			reading.Wait()
		}
	}
	reading.Wait()
	if failed := slices.IndexFunc(failures, func(err error) bool { return err != nil }); failed >= 0 {
		return blocks[:failed], failures[0]
	}
	return blocks, nil
}

func readAs[T any](ctx context.Context, upstream Node, method string, args ...json.RawMessage) (value T, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	raw, err := upstream.Read(ctx, method, args)
	if err == nil {
		err = json.Unmarshal(raw, &value)
	}
	return value, err
}

// withFields edits an object that has been parsed once. Its fields differ from chain to chain.
func withFields(object json.RawMessage, edit func(map[string]json.RawMessage)) json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(object, &fields) == nil && fields != nil {
		edit(fields)
	}
	return encode(fields)
}
