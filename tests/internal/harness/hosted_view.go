package harness

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/ethereum/go-ethereum/common"
)

// The methods that name a block: in their first parameter to read it, and in their second to read its state.
var (
	blockMethods = []string{"eth_getBlockByNumber", "eth_getBlockReceipts"}
	stateMethods = []string{"eth_getTransactionCount", "eth_getBalance", "eth_getCode", "eth_call", "eth_estimateGas"}
)

// view is the chain as the node that one request reaches shows it.
type view struct {
	backend Backend
	plan    Plan
	lag     uint64
	// head is read only if the node lags or prunes.
	head uint64
}

func newView(ctx context.Context, backend Backend, plan Plan, lagging bool) view {
	v := view{backend: backend, plan: plan}
	if lagging {
		v.lag = plan.LagBlocks
	}
	if v.lag > 0 || plan.States > 0 {
		v.head = v.tagged(ctx, "latest")
	}
	return v
}

func (v view) tagged(ctx context.Context, tag string) uint64 {
	number, _, _ := askOne(ctx, v.backend, NewCall("eth_getBlockByNumber", strconv.Quote(tag), "false")).Block()
	return number - min(number, v.lag)
}

func (v view) Answer(ctx context.Context, calls []Call) []Answer {
	answers := make([]Answer, len(calls))
	var forwarded []Call
	var places []int
	for i, call := range calls {
		if call, answers[i] = v.prepare(ctx, call); answers[i].Result == nil && answers[i].Error == nil {
			forwarded, places = append(forwarded, call), append(places, i)
		}
	}
	if len(forwarded) == 0 {
		return answers
	}
	for i, answer := range v.backend.Answer(ctx, forwarded) {
		answers[places[i]] = v.finish(ctx, forwarded[i], answer)
	}
	return answers
}

// prepare returns the call to forward, or an answer in the node's place.
func (v view) prepare(ctx context.Context, call Call) (Call, Answer) {
	state := slices.Contains(stateMethods, call.Method)
	switch {
	case slices.Contains(v.plan.Missing, call.Method):
		return call, noSuchMethod(call)
	case v.lag > 0 && call.Method == "eth_blockNumber":
		return call, quantity(v.head)
	case state && len(call.Params) > 0 && (v.lag > 0 || v.plan.States > 0):
		return v.pin(ctx, call, 1)
	case v.lag > 0 && slices.Contains(blockMethods, call.Method):
		return v.pin(ctx, call, 0)
	}
	return call, Answer{}
}

// pin holds the block in that parameter against what this node has, and replaces a lagging node's tag with its number.
func (v view) pin(ctx context.Context, call Call, param int) (Call, Answer) {
	number, state := v.head, param == 1
	switch name := call.Param(param); name {
	case "", "latest", "pending":
	case "safe", "finalized":
		number = v.tagged(ctx, name)
	default:
		var numbered bool
		if number, numbered = blockNumber(name); !numbered {
			return call, Answer{}
		}
	}
	switch {
	case state && v.plan.States > 0 && number+v.plan.States <= v.head:
		return call, Refusal(fmt.Sprintf("missing trie node %064x (path ) state is not available", number))
	case v.lag == 0:
		return call, Answer{}
	case number > v.head:
		return call, v.lacking(state)
	}
	call.Params = slices.Replace(slices.Clone(call.Params), param, min(param+1, len(call.Params)), quantity(number).Result)
	return call, Answer{}
}

func (v view) lacking(state bool) Answer {
	switch {
	case v.plan.LagRefusal.Error != nil:
		return v.plan.LagRefusal
	case state:
		return Refusal("header not found")
	}
	return Result("null")
}

// finish hides from a lagging node what it was asked for by hash, and makes blocks busy.
func (v view) finish(ctx context.Context, call Call, answer Answer) Answer {
	if v.lag > 0 {
		if number, _, found := answer.Block(); found && number > v.head {
			if call.Method == "eth_getTransactionReceipt" || call.Method == "eth_getTransactionByHash" {
				return Result("null")
			}
			return v.lacking(false)
		}
	}
	if v.plan.Busy > 0 {
		return v.crowd(ctx, call, answer)
	}
	return answer
}

// blockNumber is false for a hash or a tag.
func blockNumber(name string) (uint64, bool) {
	number, err := strconv.ParseUint(name, 0, 64)
	return number, err == nil && !isHash(name)
}

func isHash(name string) bool { return len(name) == len("0x")+2*common.HashLength }

func quantity(value uint64) Answer { return Result(`"0x%x"`, value) }

func noSuchMethod(call Call) Answer {
	return Failure(-32601, fmt.Sprintf("the method %s does not exist/is not available", call.Method))
}
