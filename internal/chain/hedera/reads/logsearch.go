package reads

import (
	"context"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/mirror"
)

const (
	// youngBlocks is how many of the newest blocks a replica may lack: a minute's.
	youngBlocks = 30
	// maxHeaderRequests bounds what the blocks of one answer's logs may cost.
	maxHeaderRequests = 100
)

// logSearch is one search of the mirror, and the blocks that it spans.
type logSearch struct {
	mirror.LogFilter
	first, last uint64
}

// wholeSearch fails with mirror.ErrBehind if a young block has a log that the search should have listed.
// Only the blocks after the last listed log are in doubt, and of those only the ones whose bloom allows a match.
func (r *Reader) wholeSearch(ctx context.Context, search logSearch) ([]mirror.Log, error) {
	logs, err := r.client.Logs(ctx, search.LogFilter)
	if err != nil && (search.Address == nil || unlessMissing(err) != nil) {
		return nil, err
	}
	r.mu.Lock()
	from := max(search.first, r.newest.Number+1-min(r.newest.Number+1, youngBlocks))
	r.mu.Unlock()
	if len(logs) > 0 {
		from = max(from, logs[len(logs)-1].BlockNumber+1)
	}
	var doubted []uint64
	for number := from; number <= search.last; number++ {
		doubted = append(doubted, number)
	}
	headers, _, err := r.someHeaders(ctx, doubted)
	if err != nil {
		return nil, err
	}
	var suspects []mirror.Block
	for _, header := range headers {
		if header.Bloom != (types.Bloom{}) && search.allowsTopics(func(_ int, topic common.Hash) bool { return header.Bloom.Test(topic[:]) }) {
			suspects = append(suspects, header)
		}
	}
	if search.Address != nil && len(suspects) > 0 {
		own, err := r.resolve(ctx, *search.Address)
		if err != nil {
			return nil, err
		}
		suspects = slices.DeleteFunc(suspects, func(b mirror.Block) bool { return !b.Bloom.Test(own[:]) && !b.Bloom.Test(search.Address[:]) })
	}
	for _, header := range suspects {
		all, err := r.client.Logs(ctx, mirror.LogFilter{After: header.From - 1, Through: header.To})
		if err != nil {
			return nil, err
		}
		if len(all) == 0 || slices.ContainsFunc(all, search.selects) {
			return nil, mirror.ErrBehind
		}
	}
	return logs, nil
}

func (s logSearch) allowsTopics(isThere func(position int, topic common.Hash) bool) bool {
	for position, wanted := range s.Topics {
		if len(wanted) > 0 && !slices.ContainsFunc(wanted, func(topic common.Hash) bool { return isThere(position, topic) }) {
			return false
		}
	}
	return true
}

func (s logSearch) selects(log mirror.Log) bool {
	return (s.Address == nil || isFrom(anyOf[common.Address]{*s.Address}, log)) &&
		s.allowsTopics(func(position int, topic common.Hash) bool {
			return position < len(log.Topics) && log.Topics[position] == topic
		})
}

// someHeaders takes rising numbers, and reads neighbours in one request. It stops at maxHeaderRequests, and has the newest then.
// lacking reports that the mirror was asked for a block, and did not list it.
func (r *Reader) someHeaders(ctx context.Context, numbers []uint64) (headers map[uint64]mirror.Block, lacking bool, err error) {
	headers = map[uint64]mirror.Block{}
	var runs [][]uint64
	for _, number := range slices.Backward(numbers) {
		if header, cached := r.headers.get(number); cached {
			headers[number] = header
		} else if last := len(runs) - 1; last >= 0 && runs[last][0]-number < mirror.BlocksAtOnce {
			runs[last] = append(runs[last], number)
		} else if len(runs) < maxHeaderRequests {
			runs = append(runs, []uint64{number})
		}
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLookups)
	for _, run := range runs {
		group.Go(func() error {
			listed, err := r.client.Blocks(ctx, run[len(run)-1], run[0])
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			for _, number := range run {
				if at := slices.IndexFunc(listed, func(b mirror.Block) bool { return b.Number == number }); at >= 0 {
					headers[number] = listed[at]
					r.remember(listed[at])
				} else {
					lacking = true
				}
			}
			return nil
		})
	}
	err = group.Wait()
	return headers, lacking, err
}
