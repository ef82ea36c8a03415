package mirror

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// Contract is a deployed contract.
type Contract struct {
	// Code is the runtime bytecode.
	Code    []byte
	Created Timestamp
	Deleted bool
}

func contractPath(address common.Address) string { return "contracts/" + hexutil.Encode(address[:]) }

// Contract reads a contract. Any other address is ErrNotFound.
func (c *Client) Contract(ctx context.Context, address common.Address) (Contract, error) {
	wire, err := get[struct {
		Code    hexBytes  `json:"runtime_bytecode"`
		Created Timestamp `json:"created_timestamp"`
		Deleted bool      `json:"deleted"`
	}](ctx, c, contractPath(address), nil)
	return Contract{Code: wire.Code, Created: wire.Created, Deleted: wire.Deleted}, err
}

// Storage reads a contract's slot at a moment, or now if that is zero.
func (c *Client) Storage(ctx context.Context, address common.Address, slot common.Hash, at Timestamp) (common.Hash, error) {
	query := setFreshly(url.Values{"slot": {slot.Hex()}}, "limit", 1)
	if at != 0 {
		query.Set("timestamp", at.String())
	}
	got, err := page[struct {
		Value hexBytes `json:"value"`
	}](ctx, c, contractPath(address)+"/state", "state", query)
	if err != nil || len(got.rows) == 0 {
		return common.Hash{}, err
	}
	return common.BytesToHash(got.rows[0].Value), nil
}

// Call is an execution for the mirror to simulate.
type Call struct {
	// To is nil for a creation.
	From, To *common.Address
	Data     []byte
	// Value is in tinybar.
	Value int64
	// Gas is the mirror's default, 15 million, when zero.
	Gas uint64
	// Block is "latest" (the default), "earliest" or a number in 0x hex.
	Block string
	// Estimate asks for the gas needed, as a big-endian number, instead of the output.
	Estimate bool
}

// CallError is a simulated execution that failed.
type CallError struct {
	// Status is Hedera's name for the failure, such as CONTRACT_REVERT_EXECUTED.
	Status, Detail string
	// Data is what a revert returned.
	Data []byte
}

func (e *CallError) Error() string { return strings.TrimSuffix(e.Status+": "+e.Detail, ": ") }

// statusName tells a failed execution from a malformed request, since both are HTTP 400.
var statusName = regexp.MustCompile(`^[A-Z][A-Z0-9_]+$`)

// Call simulates an execution and returns its output. One that fails is a *CallError.
func (c *Client) Call(ctx context.Context, call Call) ([]byte, error) {
	body, err := json.Marshal(struct {
		From     *common.Address `json:"from,omitempty"`
		To       *common.Address `json:"to,omitempty"`
		Data     hexutil.Bytes   `json:"data,omitempty"`
		Value    int64           `json:"value,omitempty"`
		Gas      uint64          `json:"gas,omitempty"`
		Block    string          `json:"block,omitempty"`
		Estimate bool            `json:"estimate"`
	}{call.From, call.To, call.Data, call.Value, call.Gas, call.Block, call.Estimate})
	if err != nil {
		return nil, err
	}
	answer, err := c.exchange(ctx, "contracts/call", nil, body)
	if err != nil {
		return nil, err
	}
	if answer.status == http.StatusBadRequest {
		if said := answer.complaint(); statusName.MatchString(said.Message) {
			data, _ := hexutil.Decode(said.Data) // a halt has no data
			return nil, &CallError{Status: c.quote(said.Message), Detail: c.quote(said.Detail), Data: data}
		}
	}
	wire, err := decode[struct {
		Result hexBytes `json:"result"`
	}](c, answer)
	return wire.Result, err
}
