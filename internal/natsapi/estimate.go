package natsapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/client"
)

const estimateTimeout = 10 * time.Second

// Reader answers Ethereum's JSON-RPC reads for one chain.
type Reader interface {
	Read(ctx context.Context, method string, params []json.RawMessage) (json.RawMessage, error)
}

var callFailed = regexp.MustCompile(`(?i)revert|insufficient|out ?of ?(gas|fund)|invalid (opcode|jump)|evm error`)

func (a *API) estimate(ctx context.Context, c call) (estimate client.Estimate, err error) {
	key, body, err := parse[client.EstimateRequest](a, c)
	if err != nil {
		return estimate, err
	}
	ctx, cancel := context.WithTimeout(ctx, estimateTimeout)
	defer cancel()
	transaction, _ := json.Marshal(struct { // these are plain data
		From  common.Address  `json:"from"`
		To    *common.Address `json:"to,omitempty"`
		Value *hexutil.Big    `json:"value,omitempty"`
		Data  hexutil.Bytes   `json:"data,omitempty"`
	}{key.Address, (*common.Address)(body.To), (*hexutil.Big)(body.Value.Int()), body.Data})
	chain := a.Chains[key.Chain]
	gas, err := read[hexutil.Uint64](ctx, chain, "eth_estimateGas", transaction)
	if err == nil && len(body.Data) > 0 {
		estimate.Output, err = read[hexutil.Bytes](ctx, chain, "eth_call", transaction, json.RawMessage(`"latest"`))
	}
	if _, refused := errors.AsType[rpc.Error](err); refused && callFailed.MatchString(err.Error()) {
		return estimate, refusef(client.WouldRevert, "%s", err)
	}
	if err != nil {
		return estimate, err
	}
	price, err := read[hexutil.Big](ctx, chain, "eth_gasPrice")
	estimate.Gas, estimate.GasPrice = uint64(gas), client.NewWei(price.ToInt())
	return estimate, err
}

func read[T any](ctx context.Context, chain Reader, method string, params ...json.RawMessage) (value T, err error) {
	result, err := chain.Read(ctx, method, params)
	if err == nil && json.Unmarshal(result, &value) != nil {
		err = fmt.Errorf("the provider's answer to %s cannot be read", method)
	}
	return value, err
}
