package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
)

// Call is one JSON-RPC call, alone or from a batch.
type Call struct {
	Version string            `json:"jsonrpc"`
	ID      json.RawMessage   `json:"id"`
	Method  string            `json:"method"`
	Params  []json.RawMessage `json:"params,omitempty"`
}

// NewCall takes each parameter as JSON.
func NewCall(method string, params ...string) Call {
	call := Call{Version: "2.0", ID: []byte("1"), Method: method}
	for _, param := range params {
		call.Params = append(call.Params, []byte(param))
	}
	return call
}

// Param is a parameter without its quotes, or empty if the call has none there.
func (c Call) Param(i int) string {
	if i >= len(c.Params) {
		return ""
	}
	return string(bytes.Trim(c.Params[i], `"`))
}

// Sent returns the transaction of an eth_sendRawTransaction, and nil for any other call.
func (c Call) Sent() *types.Transaction {
	var raw hexutil.Bytes
	tx := new(types.Transaction)
	if c.Method != "eth_sendRawTransaction" || len(c.Params) == 0 || json.Unmarshal(c.Params[0], &raw) != nil || tx.UnmarshalBinary(raw) != nil {
		return nil
	}
	return tx
}

// Answer has a result or an error.
type Answer struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

// Result is an answer of that JSON.
func Result(format string, args ...any) Answer {
	return Answer{Result: fmt.Appendf(nil, format, args...)}
}

// Refusal is an error as geth gives them.
func Refusal(message string) Answer { return Failure(-32000, message) }

// Failure is an error with that code.
func Failure(code int, message string) Answer {
	return Answer{Error: fmt.Appendf(nil, `{"code": %d, "message": %s}`, code, encode(message))}
}

// With sets fields in a result that is an object, or in each object of one that is a list. Its text is JSON without the braces.
func (a Answer) With(format string, args ...any) Answer {
	var list []json.RawMessage
	var object map[string]json.RawMessage
	if json.Unmarshal(a.Result, &list) == nil && list != nil {
		for i, item := range list {
			list[i] = Answer{Result: item}.With(format, args...).Result
		}
		a.Result = encode(list)
	} else if json.Unmarshal(a.Result, &object) == nil && object != nil {
		if err := json.Unmarshal(fmt.Appendf(nil, "{"+format+"}", args...), &object); err != nil {
			panic(err)
		}
		a.Result = encode(object)
	}
	return a
}

// Block is the number and hash of the block that a result is or is in. For a list it is those of the first item.
func (a Answer) Block() (number uint64, hash common.Hash, found bool) {
	type place struct {
		Number, BlockNumber *hexutil.Uint64
		Hash, BlockHash     common.Hash
	}
	var p place
	var list []place
	if json.Unmarshal(a.Result, &p) != nil && json.Unmarshal(a.Result, &list) == nil && len(list) > 0 {
		p = list[0]
	}
	switch {
	case p.BlockNumber != nil:
		return uint64(*p.BlockNumber), p.BlockHash, true
	case p.Number != nil:
		return uint64(*p.Number), p.Hash, true
	}
	return 0, common.Hash{}, false
}

// parseCalls reads a request's body, which is one call or a batch.
func parseCalls(body []byte) (calls []Call, batch bool, err error) {
	if batch = bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")); !batch {
		body = fmt.Appendf(nil, "[%s]", body)
	}
	err = json.Unmarshal(body, &calls)
	return calls, batch, err
}

// Tamper answers a call in the node's place. It may ask the node, for that call or for another.
type Tamper func(call Call, node func(Call) Answer) Answer

// SetTamper applies to later calls. With nil the proxy is honest again.
func (p *Proxy) SetTamper(tamper Tamper) {
	if tamper == nil {
		p.tamper.Store(nil)
	} else {
		p.tamper.Store(&tamper)
	}
}

func (p *Proxy) serveTampered(w http.ResponseWriter, r *http.Request, body []byte, tamper Tamper) {
	calls, batch, err := parseCalls(body)
	answers := make([]Answer, len(calls))
	for i, call := range calls {
		answers[i] = tamper(call, func(call Call) Answer { return p.askNode(r, call) })
		answers[i].Version, answers[i].ID = call.Version, call.ID
	}
	if err == nil {
		body, err = json.Marshal(answers)
	}
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	if !batch {
		body = body[1 : len(body)-1]
	}
	_, _ = w.Write(body)
}

func (p *Proxy) askNode(r *http.Request, call Call) (answer Answer) {
	body, _ := json.Marshal(call)
	request, _ := http.NewRequestWithContext(r.Context(), http.MethodPost, p.target.Load().String(), bytes.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err == nil {
		defer func() { _ = response.Body.Close() }()
		err = json.NewDecoder(response.Body).Decode(&answer)
	}
	if err != nil {
		return Refusal("upstream: " + err.Error())
	}
	return answer
}

// Sequencer makes a node refuse an early nonce, as a chain with no mempool does.
func Sequencer(call Call, node func(Call) Answer) Answer {
	if tx := call.Sent(); tx != nil {
		from, _ := types.Sender(types.LatestSignerForChainID(tx.ChainId()), tx)
		count := call
		count.Method, count.Params = "eth_getTransactionCount", []json.RawMessage{fmt.Appendf(nil, `"%s"`, from), []byte(`"pending"`)}
		var next hexutil.Uint64
		if json.Unmarshal(node(count).Result, &next) == nil && tx.Nonce() > uint64(next) {
			return Refusal(fmt.Sprintf("nonce too high: address %s, tx: %d state: %d", from, tx.Nonce(), next))
		}
	}
	return node(call)
}
