package mirror

import (
	"cmp"
	"context"
	"encoding/json"
	"math/big"
	"net/http"
	"net/url"
	"slices"

	"github.com/ethereum/go-ethereum/common"
)

// Result is the outcome of an Ethereum transaction, or of a contract call or creation made
// through Hedera's own API. Amounts are in weibar, and no *big.Int is nil.
type Result struct {
	Hash, BlockHash common.Hash
	BlockNumber     uint64
	// Index is its place among the block's transactions of every kind.
	Index     uint64
	Timestamp Timestamp
	// Status is Hedera's name for the outcome, such as SUCCESS or WRONG_NONCE.
	Status string
	// Partial is set when the mirror said (HTTP 206) that some of the record is missing.
	Partial bool

	// From, and often To, is an account's number padded to 20 bytes, not its key-derived address.
	From common.Address
	To   *common.Address
	// Address is the EVM address of the contract that was called or created.
	Address *common.Address
	// Created is set when that contract is among those that the transaction created.
	Created bool
	GasUsed uint64
	// ErrorMessage is a revert's data in hex, or words.
	ErrorMessage string
	Logs         []Log

	// The fields of the signed transaction. V is the full value or the parity, as the mirror gave it.
	Type                                         uint8
	Nonce, GasLimit                              uint64
	Input                                        []byte
	ChainID, Value, V, R, S                      *big.Int
	GasPrice, MaxFeePerGas, MaxPriorityFeePerGas *big.Int
	// AccessList is as given: RLP in a hex string from older mirrors, an array from newer ones.
	AccessList json.RawMessage
	// AuthorizationList is as given, for a transaction of type 4.
	AuthorizationList json.RawMessage

	placed bool
}

// neverRan lists the outcomes that come before the EVM starts. Older mirrors give them an index in the block.
var neverRan = []string{
	"WRONG_NONCE", "DUPLICATE_TRANSACTION", "TRANSACTION_EXPIRED", "WRONG_CHAIN_ID", "INVALID_ACCOUNT_ID",
	"INVALID_ETHEREUM_TRANSACTION", "INVALID_FILE_ID", "CONSENSUS_GAS_EXHAUSTED", "THROTTLED_AT_CONSENSUS", "BUSY",
	"MAX_GAS_LIMIT_EXCEEDED",
}

// Executed reports whether the transaction reached the EVM. It is false
// for a failure before that, after which the same hash may still execute, and for a reply too
// partial to say in which block it ran.
func (r Result) Executed() bool {
	if !r.placed || r.Status == "" || slices.Contains(neverRan, r.Status) {
		return false
	}
	// Some outcomes arise on both sides of the nonce's increment: a contract that reverts with the bytes INSUFFICIENT_TX_FEE gets that status.
	return r.Succeeded() || r.Status == "CONTRACT_REVERT_EXECUTED" || r.GasUsed > 0
}

// UsedNonce is Executed, but for a call through Hedera's own API, which has no signature of this kind and no nonce.
func (r Result) UsedNonce() bool { return r.Executed() && r.R.Sign() != 0 }

// Succeeded reports whether the outcome is SUCCESS.
func (r Result) Succeeded() bool { return r.Status == "SUCCESS" }

// Result reads the outcome of a hash, with its logs. Of several outcomes the mirror prefers one that executed.
func (c *Client) Result(ctx context.Context, hash common.Hash) (Result, error) {
	// A failure that the mirror cached would hide a later success, from others too.
	answer, err := c.exchange(ctx, "contracts/results/"+hash.Hex(), setFreshly(url.Values{"hbar": {"false"}}, "nonce", 0), nil)
	if err != nil {
		return Result{}, err
	}
	wire, err := decode[wireResult](c, answer)
	if err != nil {
		return Result{}, err
	}
	if len(wire.Hash) == 0 {
		wire.Hash = hash[:]
	}
	result := wire.result()
	if result.Hash != hash {
		return Result{}, c.errorf("asked for the result of %s, got that of %s", hash, result.Hash)
	}
	result.Partial = answer.status == http.StatusPartialContent
	return result, nil
}

// Results lists the outcomes after one moment and up to and including another, oldest first, without logs.
func (c *Client) Results(ctx context.Context, after, through Timestamp) ([]Result, error) {
	if through <= after {
		return nil, nil
	}
	query := between(after, through)
	query.Set("hbar", "false")
	rows, err := list[wireResult](ctx, c, "contracts/results", "results", query)
	if err != nil {
		return nil, err
	}
	results := make([]Result, len(rows))
	for i := range rows {
		results[i] = rows[i].result()
	}
	return results, nil
}

// WalkResultsFrom visits the outcomes of an account's transactions, newest first and without
// logs, until visit returns false. With before set, it begins before that moment.
func (c *Client) WalkResultsFrom(ctx context.Context, accountID string, before Timestamp, visit func(Result) bool) error {
	query := url.Values{"from": {accountID}, "order": {"desc"}, "hbar": {"false"}}
	if before > 0 {
		query.Set("timestamp", "lt:"+before.String())
	}
	return walk(ctx, c, "contracts/results", "results", query, maxPages, func(row *wireResult) bool { return visit(row.result()) })
}

type wireResult struct {
	Hash              hexBytes        `json:"hash"`
	BlockHash         hexBytes        `json:"block_hash"`
	BlockNumber       *uint64         `json:"block_number"`
	Index             *uint64         `json:"transaction_index"`
	Timestamp         Timestamp       `json:"timestamp"`
	Result            string          `json:"result"`
	From              hexBytes        `json:"from"`
	To                hexBytes        `json:"to"`
	Address           hexBytes        `json:"address"`
	ContractID        string          `json:"contract_id"`
	CreatedIDs        []string        `json:"created_contract_ids"`
	GasUsed           uint64          `json:"gas_used"`
	ErrorMessage      string          `json:"error_message"`
	Logs              []wireLog       `json:"logs"`
	Type              uint8           `json:"type"`
	Nonce             uint64          `json:"nonce"`
	GasLimit          uint64          `json:"gas_limit"`
	Input             hexBytes        `json:"function_parameters"`
	FailedInitcode    hexBytes        `json:"failed_initcode"`
	ChainID           hexBytes        `json:"chain_id"`
	Amount            *big.Int        `json:"amount"`
	V                 *big.Int        `json:"v"`
	R                 hexBytes        `json:"r"`
	S                 hexBytes        `json:"s"`
	GasPrice          hexBytes        `json:"gas_price"`
	MaxFee            hexBytes        `json:"max_fee_per_gas"`
	MaxPriorityFee    hexBytes        `json:"max_priority_fee_per_gas"`
	AccessList        json.RawMessage `json:"access_list"`
	AuthorizationList json.RawMessage `json:"authorization_list"`
}

func (w *wireResult) result() Result {
	r := Result{
		Hash: w.Hash.hash(), BlockHash: w.BlockHash.hash(), Timestamp: w.Timestamp, Status: w.Result,
		From: common.BytesToAddress(w.From), To: w.To.address(), Address: w.Address.address(),
		Created: w.ContractID != "" && slices.Contains(w.CreatedIDs, w.ContractID),
		GasUsed: w.GasUsed, ErrorMessage: w.ErrorMessage,
		Type: w.Type, Nonce: w.Nonce, GasLimit: w.GasLimit, Input: w.Input,
		ChainID: w.ChainID.number(), Value: cmp.Or(w.Amount, new(big.Int)),
		V: cmp.Or(w.V, new(big.Int)), R: w.R.number(), S: w.S.number(),
		GasPrice: w.GasPrice.number(), MaxFeePerGas: w.MaxFee.number(), MaxPriorityFeePerGas: w.MaxPriorityFee.number(),
		AccessList: w.AccessList, AuthorizationList: w.AuthorizationList,
		placed: w.BlockNumber != nil && w.Index != nil && len(w.BlockHash) > 0,
	}
	if len(r.Input) == 0 {
		r.Input = w.FailedInitcode
	}
	if w.BlockNumber != nil {
		r.BlockNumber = *w.BlockNumber
	}
	if w.Index != nil {
		r.Index = *w.Index
	}
	for _, wire := range w.Logs {
		log := wire.log()
		log.BlockHash, log.BlockNumber, log.Timestamp = r.BlockHash, r.BlockNumber, r.Timestamp
		log.TransactionHash, log.TransactionIndex = r.Hash, r.Index
		r.Logs = append(r.Logs, log)
	}
	return r
}
