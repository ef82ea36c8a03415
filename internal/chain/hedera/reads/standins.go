package reads

import (
	"bytes"
	"context"
	"errors"
	"math/big"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/mirror"
)

// noPayer is the mirror's status for a caller that has no account, or is a contract.
const noPayer = "PAYER_ACCOUNT_NOT_FOUND"

// Every network has these two accounts. The mirror itself calls as the treasury when no caller is named.
var (
	treasury     = common.HexToAddress("0x02")
	feeCollector = common.HexToAddress("0x62")
)

func hasStatus(err error, status string) bool {
	failure, ok := errors.AsType[*mirror.CallError](err)
	return ok && failure.Status == status
}

// simulateForAnyone also serves a caller with no account, as which the mirror cannot run. Dapps name a new wallet in every read.
// Two accounts stand in for it, and they must get the same answer, so that neither's own standing is passed off as the caller's.
func (r *Reader) simulateForAnyone(ctx context.Context, call mirror.Call) ([]byte, error) {
	output, err := r.client.Call(ctx, call)
	if !hasStatus(err, noPayer) || call.From == nil {
		return output, err
	}
	caller := *call.From
	switch isContract, lookupErr := r.IsContract(ctx, caller); {
	case lookupErr != nil:
		return nil, lookupErr
	case isContract:
		return nil, errorf(codeRefused, "from: %s is a contract, and Hedera's mirror runs no call as one", caller)
	case call.Value > 0:
		return nil, err
	}
	first, err := r.simulateAs(ctx, call, treasury)
	if err != nil {
		return nil, err
	}
	second, err := r.simulateAs(ctx, call, feeCollector)
	if err != nil {
		return nil, err
	}
	if call.Estimate && first.failure == nil && second.failure == nil {
		if new(big.Int).SetBytes(first.data).Cmp(new(big.Int).SetBytes(second.data)) < 0 {
			return second.data, nil
		}
		return first.data, nil
	}
	data, agree := asSeenBy(caller, first.data, second.data)
	switch {
	case !agree || first.status() != second.status():
		return nil, errorf(codeRefused, "from: the result depends on the caller, and %s has no account on Hedera: send it some HBAR first", caller)
	case first.failure != nil:
		first.failure.Data = data
		return nil, first.failure
	}
	return data, nil
}

// simulation is a call that has run. Its data is the output, or what the failure returned.
type simulation struct {
	data    []byte
	failure *mirror.CallError
}

func (s simulation) status() string {
	if s.failure == nil {
		return ""
	}
	return s.failure.Status
}

func (r *Reader) simulateAs(ctx context.Context, call mirror.Call, from common.Address) (simulation, error) {
	call.From = &from
	output, err := r.client.Call(ctx, call)
	if failure, ok := errors.AsType[*mirror.CallError](err); ok {
		return simulation{failure.Data, failure}, nil
	}
	return simulation{data: output}, err
}

// asSeenBy puts the caller wherever the treasury and the fee collector each got its own address. Any other difference is a disagreement.
func asSeenBy(caller common.Address, treasurys, collectors []byte) (data []byte, agree bool) {
	if len(treasurys) != len(collectors) {
		return nil, false
	}
	data = bytes.Clone(treasurys)
	for i := range data {
		if treasurys[i] == collectors[i] {
			continue
		}
		// The two addresses differ only in their last byte.
		if !bytes.HasSuffix(treasurys[:i+1], treasury[:]) || !bytes.HasSuffix(collectors[:i+1], feeCollector[:]) {
			return nil, false
		}
		copy(data[i+1-common.AddressLength:], caller[:])
	}
	return data, true
}
