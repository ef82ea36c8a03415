package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"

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

// Sent returns the transaction of an eth_sendRawTransaction, and nil for any other call.
func (c Call) Sent() *types.Transaction {
	var raw hexutil.Bytes
	tx := new(types.Transaction)
	if c.Method != "eth_sendRawTransaction" || json.Unmarshal(c.Params[0], &raw) != nil || tx.UnmarshalBinary(raw) != nil {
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
func Refusal(message string) Answer {
	return Answer{Error: fmt.Appendf(nil, `{"code": -32000, "message": %q}`, message)}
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
	var calls []Call
	single := !bytes.HasPrefix(body, []byte("["))
	if single {
		body = fmt.Appendf(nil, "[%s]", body)
	}
	err := json.Unmarshal(body, &calls)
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
	if single {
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
