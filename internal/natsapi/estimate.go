package natsapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const estimateTimeout = 10 * time.Second

// Reader answers questions about one chain.
type Reader interface {
	Gas(ctx context.Context, from common.Address, order sender.Order) (uint64, error)
	GasPrice(ctx context.Context) (*big.Int, error)
	Read(ctx context.Context, method string, params []json.RawMessage) (json.RawMessage, error)
}

func (a *API) estimate(ctx context.Context, c call) (estimate client.Estimate, err error) {
	key, body, err := parse[client.EstimateRequest](ctx, a, c)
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
	order := sender.Order{ID: "estimate", Intent: storage.Intent{To: (*common.Address)(body.To), Value: cmp.Or(body.Value.Int(), new(big.Int)), Data: body.Data}}
	if refusal := order.Validate(); refusal != nil {
		return estimate, refusal
	}
	if estimate.Gas, err = chain.Gas(ctx, key.Address, order); err == nil && len(body.Data) > 0 {
		estimate.Output, err = read[hexutil.Bytes](ctx, chain, "eth_call", transaction, json.RawMessage(`"latest"`))
	}
	if err != nil {
		return estimate, err
	}
	price, err := chain.GasPrice(ctx)
	estimate.GasPrice = client.NewWei(price)
	return estimate, err
}

func read[T any](ctx context.Context, chain Reader, method string, params ...json.RawMessage) (value T, err error) {
	result, err := chain.Read(ctx, method, params)
	if err == nil && json.Unmarshal(result, &value) != nil {
		err = fmt.Errorf("the provider's answer to %s cannot be read", method)
	}
	return value, err
}
