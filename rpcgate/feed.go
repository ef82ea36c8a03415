package rpcgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

const (
	feedInterval = 500 * time.Millisecond
	feedTimeout  = 15 * time.Second
	// feedMemory is how deep a reorg can be and still have its logs taken back.
	feedMemory = 64
	// feedPatience is how long the feed may fail before its wallets are told, so that they can catch up elsewhere.
	feedPatience = time.Minute
	// maxLogFailures is for one block, whose logs may be more than the provider will give.
	maxLogFailures = 10
)

type subscription struct {
	id     string
	socket *socket
	// filter is nil for newHeads.
	filter *filter
	// active is set once the wallet has been given the id.
	active bool
}

type feedBlock struct {
	Number           hexutil.Uint64
	Hash, ParentHash common.Hash
	header           json.RawMessage
	logs             []eventLog
}

// feed reads a chain's blocks once for all its subscribers, and only while there are some.
type feed struct {
	upstream Upstream
	// logFailures belongs to run.
	logFailures int

	mu      sync.Mutex
	sockets map[*socket][]*subscription
	running bool
}

func (f *feed) add(ctx context.Context, sub *subscription) error {
	head, err := f.block(ctx, "latest")
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.sockets[sub.socket]) >= maxSubscriptions {
		return errorf(codeRefused, "the connection is at its limit of %d subscriptions", maxSubscriptions)
	}
	if f.sockets[sub.socket] = append(f.sockets[sub.socket], sub); !f.running {
		f.running = true
		go f.run(context.WithoutCancel(ctx), head)
	}
	return nil
}

// activate lets no notification come before the reply, and none be missed after it.
func (f *feed) activate(subs []*subscription, reply func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	reply()
	for _, sub := range subs {
		sub.active = true
	}
}

func (f *feed) remove(c *socket, id string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := len(f.sockets[c])
	left := slices.DeleteFunc(f.sockets[c], func(sub *subscription) bool { return sub.id == id })
	if f.sockets[c] = left; len(left) == 0 {
		delete(f.sockets, c)
	}
	return len(left) < before
}

func (f *feed) leave(c *socket) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.sockets, c)
}

func (f *feed) each(visit func(*subscription)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, subs := range f.sockets {
		for _, sub := range subs {
			visit(sub)
		}
	}
}

// goesOn with giveUp ends every connection. The next subscriber then starts anew, past the block that cannot be read.
func (f *feed) goesOn(giveUp bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if giveUp {
		for c := range f.sockets {
			c.end(errors.New("the chain's blocks cannot be read"))
		}
		clear(f.sockets)
	}
	f.running = len(f.sockets) > 0
	return f.running
}

func (f *feed) run(ctx context.Context, head feedBlock) {
	recent := []feedBlock{head}
	for workedAt := time.Now(); f.goesOn(time.Since(workedAt) > feedPatience); {
		stepping, cancel := context.WithTimeout(ctx, feedTimeout)
		next, moved, err := f.step(stepping, recent)
		cancel()
		if recent = next; err == nil {
			workedAt = time.Now()
		}
		if !moved {
			time.Sleep(feedInterval)
		}
	}
}

// step announces the next block, or takes back the last if the next does not follow it.
func (f *feed) step(ctx context.Context, recent []feedBlock) (_ []feedBlock, moved bool, err error) {
	last := recent[len(recent)-1]
	height, err := readAs[hexutil.Uint64](ctx, f.upstream, "eth_blockNumber")
	if height < last.Number && err == nil {
		err = errors.New("the provider is behind")
	}
	if err != nil || height == last.Number {
		return recent, false, err
	}
	next, err := f.block(ctx, (last.Number + 1).String())
	if err != nil {
		return recent, false, err
	}
	if next.ParentHash != last.Hash {
		if recent = recent[:len(recent)-1]; len(recent) == 0 {
			// Nothing older is remembered, so the new chain is taken from the block that was replaced.
			parent, err := f.block(ctx, (last.Number - 1).String())
			if err != nil {
				return []feedBlock{last}, false, err
			}
			recent = append(recent, parent)
		}
		for _, log := range last.logs {
			f.announce(&log, withFields(log.raw, func(fields map[string]json.RawMessage) { fields["removed"] = encode(true) }))
		}
		return recent, true, nil
	}
	if next.logs, err = f.logs(ctx, next.Hash); err != nil {
		if f.logFailures++; f.logFailures < maxLogFailures {
			return recent, false, err
		}
		// Heads go on. Those who would miss logs are told.
		next.logs = nil
		f.each(func(sub *subscription) {
			if sub.filter != nil {
				sub.socket.end(fmt.Errorf("the logs of block %d cannot be read", next.Number))
			}
		})
	}
	f.logFailures = 0
	f.announce(nil, next.header)
	for _, log := range next.logs {
		f.announce(&log, log.raw)
	}
	return append(recent[max(0, len(recent)+1-feedMemory):], next), next.Number < height, nil
}

// announce takes nil for a head.
func (f *feed) announce(log *eventLog, result json.RawMessage) {
	f.each(func(sub *subscription) {
		if sub.active && (log == nil) == (sub.filter == nil) && (log == nil || sub.filter.matches(*log)) {
			sub.socket.send(fmt.Appendf(nil, `{"jsonrpc":"2.0","method":"eth_subscription","params":{"subscription":%q,"result":%s}}`, sub.id, result))
		}
	})
}

func (f *feed) block(ctx context.Context, tag string) (b feedBlock, err error) {
	raw, err := f.upstream.Read(ctx, "eth_getBlockByNumber", params{encode(tag), encode(false)})
	if err != nil {
		return b, err
	}
	if json.Unmarshal(raw, &b) != nil || b.Hash == (common.Hash{}) {
		return b, fmt.Errorf("the provider does not have block %s", tag)
	}
	b.header = withFields(raw, func(fields map[string]json.RawMessage) {
		for _, body := range []string{"transactions", "uncles", "withdrawals"} {
			delete(fields, body)
		}
	})
	return b, nil
}

func (f *feed) logs(ctx context.Context, block common.Hash) ([]eventLog, error) {
	wanted := false
	if f.each(func(sub *subscription) { wanted = wanted || sub.filter != nil }); !wanted {
		return nil, nil
	}
	raws, err := readAs[[]json.RawMessage](ctx, f.upstream, "eth_getLogs", fmt.Appendf(nil, `{"blockHash":"%s"}`, block))
	logs := make([]eventLog, len(raws))
	for i, raw := range raws {
		logs[i].raw, err = raw, errors.Join(err, json.Unmarshal(raw, &logs[i]))
	}
	return logs, err
}

func readAs[T any](ctx context.Context, upstream Upstream, method string, args ...json.RawMessage) (value T, err error) {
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
