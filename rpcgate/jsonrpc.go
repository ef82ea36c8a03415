package rpcgate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/internal/redact"
	"github.com/dispatcher/dispatcher/internal/strictjson"
)

const (
	codeParse          = -32700
	codeInvalidRequest = -32600
	codeNoMethod       = -32601
	codeInvalidParams  = -32602
	// codeRefused is geth's code for everything else. Wallets repeat a call that fails with
	// -32603 or -32005, which is of no use after a refusal.
	codeRefused  = -32000
	codeReverted = 3
	// codeMayBePaid is for a payment that was or may be made. No library knows it, and so none words it as a
	// failure, as viem does -32000 ("Missing or invalid parameters") and -32003 ("Transaction creation failed").
	codeMayBePaid = -32050
	// codeLimitExceeded is only for a call that was not begun.
	codeLimitExceeded = -32005
	// codeUnavailable is EIP-1474's. It is for a filter that is still there, which viem would abandon on codeRefused.
	codeUnavailable = -32002
	codeInternal    = -32603
)

var null = json.RawMessage("null")

type rpcError struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

func (e *rpcError) Error() string { return e.Message }

func errorf(code int, format string, args ...any) *rpcError {
	return &rpcError{Code: code, Message: fmt.Sprintf(format, args...)}
}

type request struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params"`
}

type response struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *rpcError       `json:"error,omitempty"`
}

type dispatcher func(ctx context.Context, method string, args params) (json.RawMessage, error)

// serve answers a call or a batch. It returns nothing when there were only notifications.
func (s *session) serve(ctx context.Context, body []byte, dispatch dispatcher) []byte {
	elements, err := strictjson.CheckShape(body)
	if s.inBatch = bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")); s.inBatch && elements > maxBatch {
		return failure(nil, errorf(codeInvalidRequest, "batch too large: more calls than the limit of %d", maxBatch))
	}
	if err != nil {
		return failure(nil, errorf(codeInvalidRequest, "%s", err))
	}
	if s.caller.IsAnonymous() {
		ctx = anonymous.Mark(ctx)
	}
	var whole json.RawMessage
	if err := json.Unmarshal(body, &whole); err != nil {
		return failure(nil, errorf(codeParse, "parse error: %s", err))
	}
	var replyBytes atomic.Int64
	var calls []json.RawMessage
	if !s.inBatch {
		return s.serveCall(ctx, whole, dispatch, &replyBytes)
	}
	if err := json.Unmarshal(whole, &calls); err != nil || len(calls) == 0 {
		return failure(nil, errorf(codeInvalidRequest, "empty batch"))
	}

	replies := make([][]byte, len(calls))
	var running sync.WaitGroup
	for i, call := range calls {
		running.Go(func() { replies[i] = s.serveCall(ctx, call, dispatch, &replyBytes) })
	}
	running.Wait()
	if replies = slices.DeleteFunc(replies, func(reply []byte) bool { return reply == nil }); len(replies) == 0 {
		return nil
	}
	return slices.Concat([]byte("["), bytes.Join(replies, []byte(",")), []byte("]"))
}

func (s *session) serveCall(ctx context.Context, raw json.RawMessage, dispatch dispatcher, replyBytes *atomic.Int64) []byte {
	var call request
	err := json.Unmarshal(raw, &call)
	if len(call.ID) > 0 && bytes.ContainsAny(call.ID[:1], "{[tf") {
		return failure(nil, errorf(codeInvalidRequest, "invalid request: id must be a string or a number"))
	}
	if err != nil || call.Version != "2.0" || call.Method == "" {
		return failure(call.ID, errorf(codeInvalidRequest, `invalid request: expected an object with "jsonrpc": "2.0" and a method`))
	}
	result, err := s.run(ctx, call, dispatch)
	if call.ID == nil {
		return nil
	}
	// A send's result, a hash or a receipt, is never withheld: the send has happened. Nor are a filter's changes, which have been taken.
	const smallResult = 128
	withholdable := len(result) > smallResult && call.Method != "eth_sendRawTransactionSync" && call.Method != "eth_getFilterChanges"
	if s.inBatch && withholdable && replyBytes.Add(int64(len(result))) > maxBatchReplyBytes {
		err = errorf(codeRefused, "response too large: the results of a batch are limited to %d MiB", maxBatchReplyBytes>>20)
	} else if err == nil && withholdable {
		err = s.held.take(len(result))
	}
	if err != nil {
		return failure(call.ID, asRPCError(err))
	}
	if len(result) == 0 {
		result = null
	}
	return encode(response{Version: "2.0", ID: call.ID, Result: result})
}

func (s *session) run(ctx context.Context, call request, dispatch dispatcher) (result json.RawMessage, err error) {
	if err := s.spend(1); err != nil {
		return nil, err
	}
	calls := &s.room().calls
	if who, limit := calls.take(s.client, 1, false); who != "" {
		return nil, errorf(codeLimitExceeded, "%s is at its limit of %d calls at once", who, limit)
	}
	defer calls.give(s.client, 1)
	// net/http recovers only its own goroutine, and a batch's calls have theirs.
	defer func() {
		if r := recover(); r != nil {
			s.Logger.Error("a JSON-RPC call panicked", "method", call.Method, "panic", redact.Panic(r), "stack", string(debug.Stack()))
			err = errorf(codeRefused, "internal error; the outcome is unknown")
		}
	}()
	var args params
	if len(call.Params) > 0 && json.Unmarshal(call.Params, &args) != nil {
		return nil, errorf(codeInvalidParams, "params: expected an array")
	}
	return dispatch(ctx, call.Method, args)
}

func asRPCError(err error) *rpcError {
	if own, ok := errors.AsType[*rpcError](err); ok {
		return own
	}
	converted := errorf(codeRefused, "%s", err)
	if node, ok := errors.AsType[rpc.Error](err); ok {
		converted.Code = node.ErrorCode()
	}
	if node, ok := errors.AsType[rpc.DataError](err); ok && node.ErrorData() != "" {
		converted.Data = encode(node.ErrorData())
	}
	return converted
}

func failure(id json.RawMessage, err *rpcError) []byte {
	return encode(response{Version: "2.0", ID: id, Error: err})
}

// encode is for our own types, and for JSON that has been parsed once, so it cannot fail.
func encode[T any](value T) json.RawMessage {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

type params []json.RawMessage

// arg reads a required argument.
func arg[T any](args params, index int, name string) (T, error) {
	var value T
	if index >= len(args) || bytes.Equal(args[index], null) {
		return value, errorf(codeInvalidParams, "missing value for required argument %d (%s)", index, name)
	}
	if err := json.Unmarshal(args[index], &value); err != nil {
		return value, errorf(codeInvalidParams, "invalid argument %d (%s): %.200s", index, name, err)
	}
	return value, nil
}

// isPending reports whether the argument names the pending block, in either form that nodes accept.
func (args params) isPending(index int) bool {
	block, err := arg[rpc.BlockNumberOrHash](args, index, "block")
	number, ok := block.Number()
	return err == nil && ok && number == rpc.PendingBlockNumber
}
