package rpcgate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"
)

// maxHistoryCalls bounds the ranges that a new filter's earlier logs are asked for in.
const maxHistoryCalls = 64

func (s *session) newLogFilter(ctx context.Context, args params) (json.RawMessage, error) {
	wanted, err := parseCriteria(args, 0)
	if err == nil {
		err = wanted.checkBlocks()
	}
	if err != nil {
		return nil, err
	}
	return s.newFeedFilter(ctx, wanted)
}

// newFeedFilter takes nil for blocks.
func (s *session) newFeedFilter(ctx context.Context, wanted *criteria) (json.RawMessage, error) {
	f, size := &filter{chain: s.chain.ID, room: s.room(), client: s.client}, 0
	f.listener = &listener{
		criteria: wanted, ofCaller: !s.caller.IsAnonymous(),
		give: func(change json.RawMessage) bool { return s.filters.give(f, change) },
		end:  func(error) { s.filters.forget(f) },
	}
	if wanted != nil {
		size = wanted.size()
		f.listener.hasHistory = wanted.From != nil
	}
	if err := s.filters.install(f, size); err != nil {
		return nil, err
	}
	head, err := s.feeds[s.chain.ID].add(ctx, f.listener)
	if err == nil && f.listener.hasHistory {
		var logs []json.RawMessage
		if logs, err = s.history(ctx, wanted, head); err == nil && !s.filters.giveHistory(f, logs) {
			err = errTooMuchHistory
		}
	}
	if err != nil {
		s.filters.uninstall(f)
		return nil, err
	}
	return encode("0x" + f.id), nil
}

var errTooMuchHistory = errorf(codeLimitExceeded, "the logs since fromBlock are over the limit of %d MiB or %d calls to the provider: read them with eth_getLogs", maxBytesPerFilter>>20, maxHistoryCalls)

// history reads the logs from the filter's first block through the head. viem gives a fromBlock to go on where a lost filter ended.
func (s *session) history(ctx context.Context, wanted *criteria, head block) (found []json.RawMessage, err error) {
	from, through := hexutil.Uint64(*wanted.From), head.Number
	if wanted.To != nil {
		through = min(through, hexutil.Uint64(*wanted.To))
	}
	// The newest blocks are read by hash, since a replica that lacks them may leave them out of a range.
	young := max(from, head.Number+1-min(head.Number+1, stride))
	if s.chain.ListsLate || young > through {
		return s.logsBetween(ctx, wanted, from, through+1)
	}
	if err := s.spend(2 * stride); err != nil {
		return nil, err
	}
	if found, err = s.logsBetween(ctx, wanted, from, young); err != nil {
		return nil, err
	}
	reader := s.feeds[s.chain.ID].reader
	blocks, err := reader.run(ctx, young, head.Number)
	if err == nil {
		blocks, err = reader.withLogs(ctx, blocks, 0)
	}
	if err != nil || blocks[len(blocks)-1].Hash != head.Hash {
		return nil, errorf(codeInternal, "the provider does not have the newest blocks: try again")
	}
	for _, b := range blocks {
		for _, log := range b.logs {
			if wanted.matches(log) {
				found = append(found, log.raw)
			}
		}
	}
	return found, nil
}

// logsBetween leaves out the block end. It halves a range that the provider refuses, whose limits and words for them vary.
func (s *session) logsBetween(ctx context.Context, wanted *criteria, from, end hexutil.Uint64) (found []json.RawMessage, err error) {
	for span, calls := end-from, 0; from < end; calls++ {
		if calls == maxHistoryCalls || sizeOf(found) > maxBytesPerFilter {
			return nil, errTooMuchHistory
		}
		if err := s.spend(1); err != nil {
			return nil, err
		}
		span = min(span, end-from)
		logs, err := readAs[[]json.RawMessage](ctx, s.chain.Upstream, "eth_getLogs", encode(wanted.between(from, from+span-1)))
		switch _, refused := errors.AsType[rpc.Error](err); {
		case refused && span > 1:
			span /= 2
		case err != nil:
			return nil, err
		default:
			if err := s.held.take(sizeOf(logs)); err != nil {
				return nil, err
			}
			found = append(found, logs...)
			from += span
		}
	}
	return found, nil
}

func (s *session) newPendingFilter(args params) (_ json.RawMessage, err error) {
	f := &filter{chain: s.chain.ID, room: s.room(), client: s.client, viewer: s.caller.Name()}
	if len(args) > 0 && !bytes.Equal(args[0], null) {
		if f.inFull, err = arg[bool](args, 0, "full transactions"); err != nil {
			return nil, err
		}
	}
	if err := s.filters.install(f, 0); err != nil {
		return nil, err
	}
	return encode("0x" + f.id), nil
}

// askFilter puts the request to the home of the filter that the first argument names.
func (s *session) askFilter(ctx context.Context, args params, request filterRequest) (answer filterAnswer, err error) {
	id, err := arg[string](args, 0, "filter id")
	if err != nil {
		return answer, err
	}
	request.Chain = s.chain.ID
	request.ID = strings.TrimPrefix(strings.ToLower(id), "0x")
	request.Viewer = s.caller.Name()
	switch _, notHex := hexutil.Decode("0x" + request.ID); {
	case notHex != nil || len(request.ID) != 2*idBytes:
	case strings.HasPrefix(request.ID, s.filters.home):
		answer = s.filters.serve(ctx, request)
	default:
		if answer, err = s.peers.ask(ctx, request.ID[:2*homeBytes], request); err != nil {
			return answer, errorf(codeUnavailable, "the member that holds the filter does not answer: try again")
		}
	}
	if !answer.Found {
		return answer, errNoFilter
	}
	return answer, nil
}

// filterChanges holds room for its result before it takes the changes, so the result is never withheld.
func (s *session) filterChanges(ctx context.Context, args params) (json.RawMessage, error) {
	seen, err := s.askFilter(ctx, args, filterRequest{Verb: verbLook, Limit: maxPageBytes})
	none := json.RawMessage("[]")
	switch {
	case err != nil:
		return nil, err
	case len(seen.Changes) == 0 && seen.Failure != "":
		return nil, errorf(codeUnavailable, "the chain cannot be read, and the filter keeps its place: %s", seen.Failure)
	case ctx.Err() != nil:
		return nil, errorf(codeUnavailable, "%s", ctx.Err())
	case len(seen.Changes) == 0:
		return none, nil
	}
	result := encode(seen.Changes)
	if err := s.held.take(len(result)); err != nil {
		return nil, errorf(codeLimitExceeded, "%s", err)
	}
	// If the home falls silent now, the changes are better given twice than never.
	taking, err := s.askFilter(context.WithoutCancel(ctx), args, filterRequest{Verb: verbTake, First: seen.First, Count: len(seen.Changes)})
	if err == nil && !taking.Taken {
		return none, nil
	}
	return result, nil
}

func (s *session) filterLogs(ctx context.Context, args params) (json.RawMessage, error) {
	found, err := s.askFilter(ctx, args, filterRequest{Verb: verbCriteria})
	if err != nil {
		return nil, err
	}
	if len(found.Criteria) == 0 {
		return nil, errNoFilter
	}
	logs, err := s.chain.Upstream.Read(ctx, "eth_getLogs", params{found.Criteria})
	if err == nil {
		_, err = s.askFilter(ctx, args, filterRequest{Verb: verbSkipHistory})
	}
	return logs, err
}

func (s *session) uninstallFilter(ctx context.Context, args params) (json.RawMessage, error) {
	found, err := s.askFilter(ctx, args, filterRequest{Verb: verbUninstall})
	if errors.Is(err, errNoFilter) {
		err = nil
	}
	return encode(found.Found), err
}
