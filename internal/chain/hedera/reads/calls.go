package reads

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/mirror"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// maxCallData is the most that the mirror simulates, and that a transaction may carry.
	maxCallData = 128 << 10
	// leastCreationEstimate is well below the 483,526 that the mirror has given for a payment to a new address.
	// Both an account and gas are priced in dollars, so that does not move with the exchange rate.
	leastCreationEstimate = 400_000
)

// callArguments leaves out prices, which change no outcome: the network sets its own.
type callArguments struct {
	From  *common.Address `json:"from"`
	To    *common.Address `json:"to"`
	Gas   *hexutil.Uint64 `json:"gas"`
	Value *hexutil.Big    `json:"value"`
	Data  *hexutil.Bytes  `json:"data"`
	Input *hexutil.Bytes  `json:"input"`
}

func (r *Reader) parseCall(args arguments) (mirror.Call, error) {
	given, err := required[callArguments](args, 0, "transaction")
	if err != nil {
		return mirror.Call{}, err
	}
	for i, name := range []string{"state overrides", "block overrides"} {
		overrides, err := optional[map[string]json.RawMessage](args, 2+i, name, nil)
		if err != nil || len(overrides) > 0 {
			return mirror.Call{}, invalid(2+i, name, errors.New("not supported on Hedera"))
		}
	}
	if given.Data != nil && given.Input != nil && !bytes.Equal(*given.Data, *given.Input) {
		return mirror.Call{}, invalid(0, "transaction", errors.New(`both "data" and "input" are set and not equal`))
	}
	intent := storage.Intent{To: given.To, Value: given.Value.ToInt()}
	if data := cmp.Or(given.Input, given.Data); data != nil {
		intent.Data = *data
	}
	call, err := newCall(*cmp.Or(given.From, new(common.Address)), intent)
	if given.Gas != nil {
		call.Gas = min(uint64(*given.Gas), r.maxGas)
	}
	return call, err
}

func newCall(from common.Address, intent storage.Intent) (mirror.Call, error) {
	call := mirror.Call{To: intent.To, Data: intent.Data}
	// Clients send the zero address to mean nobody, and the mirror would look for its account.
	if from != (common.Address{}) {
		call.From = &from
	}
	if len(call.Data) > maxCallData {
		return call, invalid(0, "data", fmt.Errorf("%d bytes, and the limit is %d", len(call.Data), maxCallData))
	}
	if call.To == nil && len(call.Data) == 0 {
		return call, invalid(0, "to", errors.New("contract creation without any data provided"))
	}
	if intent.Value == nil || intent.Value.Sign() == 0 {
		return call, nil
	}
	if call.From == nil {
		call.From = &treasury
	}
	tinybar := new(big.Int).Quo(intent.Value, wei(1))
	if tinybar.Sign() <= 0 {
		return call, invalid(0, "value", fmt.Errorf("%s wei is less than one tinybar, which is %s wei", intent.Value, wei(1)))
	}
	if !tinybar.IsInt64() {
		return call, errorf(codeRefused, "insufficient funds for transfer: %s wei is more than all HBAR", intent.Value)
	}
	call.Value = tinybar.Int64()
	return call, nil
}

func (r *Reader) call(ctx context.Context, args arguments) (hexutil.Bytes, error) {
	call, err := r.parseCall(args)
	if err != nil {
		return nil, err
	}
	name, err := optional(args, 1, "block", latest)
	if err != nil {
		return nil, err
	}
	if call.Gas > 0 && call.Gas < params.TxGas {
		return nil, errorf(codeRefused, "intrinsic gas too low: have %d, want %d", call.Gas, params.TxGas)
	}
	if !isHead(name) {
		header, err := r.existingHeader(ctx, name)
		if err != nil {
			return nil, err
		}
		call.Block = hexutil.EncodeUint64(header.Number)
	}
	output, err := r.simulateForAnyone(ctx, call)
	return r.outcome(ctx, call, output, err)
}

// Call runs on the state after that block, or with nil after the latest. Unlike eth_call, it fails for a sender with no account.
func (r *Reader) Call(ctx context.Context, from common.Address, intent storage.Intent, block *uint64) ([]byte, error) {
	call, err := newCall(from, intent)
	if err != nil {
		return nil, err
	}
	if block != nil {
		call.Block = hexutil.EncodeUint64(*block)
	}
	output, err := r.client.Call(ctx, call)
	return r.outcome(ctx, call, output, err)
}

// IsContract is false for an account, and for a native token, whose calls all return something.
func (r *Reader) IsContract(ctx context.Context, address common.Address) (bool, error) {
	_, err := r.client.Contract(ctx, address)
	return err == nil, unlessMissing(err)
}

func (r *Reader) outcome(ctx context.Context, call mirror.Call, output []byte, err error) ([]byte, error) {
	// On Ethereum a call to an address without code succeeds, with no output.
	if hasStatus(err, "INVALID_CONTRACT_ID") && call.To != nil {
		if code, err := r.code(ctx, *call.To, 0); err == nil && len(code) == 0 {
			return nil, nil
		}
	}
	return output, inGethsWords(err)
}

// estimateGas checks the block but does not pass it on: the mirror estimates only at its head.
func (r *Reader) estimateGas(ctx context.Context, args arguments) (hexutil.Uint64, error) {
	call, err := r.parseCall(args)
	if err != nil {
		return 0, err
	}
	if _, err := optional(args, 1, "block", latest); err != nil {
		return 0, err
	}
	// Geth takes a limit that no transaction could have for none, and the mirror would refuse it.
	if call.Gas < params.TxGas {
		call.Gas = 0
	}
	call.Estimate = true
	gas, err := r.sufficientGas(r.simulateForAnyone(ctx, call))
	return hexutil.Uint64(gas), err
}

// Estimate is eth_estimateGas, with no margin for a change of state. It fails for a sender with no account.
func (r *Reader) Estimate(ctx context.Context, from common.Address, intent storage.Intent) (uint64, error) {
	call, err := newCall(from, intent)
	if err != nil {
		return 0, err
	}
	call.Estimate = true
	return r.sufficientGas(r.client.Call(ctx, call))
}

// sufficientGas mends the mirror's estimate, which is a sixth too low for each account that the call creates.
// The mirror does not say whether it creates any, so every estimate that is large enough for one is raised.
func (r *Reader) sufficientGas(output []byte, err error) (uint64, error) {
	if err != nil {
		return 0, inGethsWords(err)
	}
	gas := new(big.Int).SetBytes(output)
	if gas.Sign() == 0 {
		return 0, fmt.Errorf("mirror %s: the reply has no estimate", r.client.Host())
	}
	if !gas.IsUint64() || gas.Uint64() > r.maxGas {
		return 0, errorf(codeRefused, "gas required exceeds allowance (%d): the call needs %.30s", r.maxGas, gas.String())
	}
	estimate := gas.Uint64()
	if estimate >= leastCreationEstimate {
		estimate += estimate / 4
	}
	return min(estimate, r.maxGas), nil
}
