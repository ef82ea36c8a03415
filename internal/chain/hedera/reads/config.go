package reads

import (
	"context"
	"fmt"
	"maps"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/mirror"
)

// forks is the answer of EIP-7910. Hedera schedules none ahead.
type forks struct {
	Current fork  `json:"current"`
	Next    *fork `json:"next"`
	Last    *fork `json:"last"`
}

type fork struct {
	ActivationTime uint64            `json:"activationTime"`
	BlobSchedule   params.BlobConfig `json:"blobSchedule"`
	ChainID        *hexutil.Big      `json:"chainId"`
	// ForkID is zero, since it serves only Ethereum's peer-to-peer network.
	ForkID      hexutil.Bytes             `json:"forkId"`
	Precompiles map[string]common.Address `json:"precompiles"`
	// SystemContracts are those that Ethereum calls around a block, of which Hedera has none.
	SystemContracts struct{} `json:"systemContracts"`
}

// returnChainID is creation code whose result is the chain's id.
var returnChainID = program.New().Op(vm.CHAINID).Push(0).Op(vm.MSTORE).Return(0, common.HashLength).Bytes()

// config lists what every Hedera network has: Cancun's precompiles, its own, and room for no blobs.
func (r *Reader) config(ctx context.Context) (*forks, error) {
	id, err := r.client.Call(ctx, mirror.Call{Data: returnChainID})
	if err != nil {
		return nil, inGethsWords(err)
	}
	if len(id) != common.HashLength {
		return nil, fmt.Errorf("mirror %s: the reply has no chain id", r.client.Host())
	}
	precompiles := maps.Clone(systemContracts)
	for address, contract := range vm.PrecompiledContractsCancun {
		precompiles[contract.Name()] = address
	}
	return &forks{Current: fork{
		BlobSchedule: params.BlobConfig{UpdateFraction: params.DefaultCancunBlobConfig.UpdateFraction},
		ChainID:      hexBig(new(big.Int).SetBytes(id)), ForkID: make([]byte, 4), Precompiles: precompiles,
	}}, nil
}
