package reads

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/mirror"
)

var (
	tokenService    = common.HexToAddress("0x167")
	scheduleService = common.HexToAddress("0x16b")

	systemContracts = map[string]common.Address{
		"HEDERA_TOKEN_SERVICE":    tokenService,
		"HEDERA_EXCHANGE_RATE":    common.HexToAddress("0x168"),
		"HEDERA_PRNG":             common.HexToAddress("0x169"),
		"HEDERA_ACCOUNT_SERVICE":  common.HexToAddress("0x16a"),
		"HEDERA_SCHEDULE_SERVICE": scheduleService,
	}
)

// invalidOpcode stands for a system contract's code, so that a tool that runs it locally fails and is not misled.
const invalidOpcode = 0xfe

func (r *Reader) getCode(ctx context.Context, args arguments) (hexutil.Bytes, error) {
	address, at, err := r.subject(ctx, args, 1)
	if err != nil {
		return nil, err
	}
	return r.code(ctx, address, at)
}

// code caches nothing, since a contract's administrator can delete it. What runs without
// code gets the relay's stand-in, because bindings refuse to send to an address that has none.
func (r *Reader) code(ctx context.Context, address common.Address, at mirror.Timestamp) ([]byte, error) {
	if slices.Contains(slices.Collect(maps.Values(systemContracts)), address) {
		return []byte{invalidOpcode}, nil
	}
	contract, err := r.client.Contract(ctx, address)
	if errors.Is(err, mirror.ErrNotFound) {
		contract.Code = types.AddressToDelegation(tokenService)
		contract.Created, err = r.client.TokenCreated(ctx, address)
	}
	if errors.Is(err, mirror.ErrNotFound) {
		contract.Code = types.AddressToDelegation(scheduleService)
		contract.Created, err = r.client.ScheduleCreated(ctx, address)
	}
	if err != nil || at == 0 && contract.Deleted || at != 0 && at < contract.Created {
		return nil, unlessMissing(err)
	}
	return contract.Code, nil
}
