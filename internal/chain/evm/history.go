package evm

import (
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/chain/evm/link"
)

// ancestors asks one node, in one call, for the hashes of those blocks on its own chain. It runs init code that reads them
// from the contract of EIP-2935. A block that the contract lacks gets no hash but its number, and a call that fails gives nil.
func ancestors(ctx context.Context, p *provider, numbers []uint64) (hashes []common.Hash) {
	const word = common.HashLength
	code, size := program.New(), word*(len(numbers)+1)
	for i, number := range numbers {
		// The first word stays zero, since init code may not return what begins with 0xEF.
		place := word * (i + 1)
		code.Push(number).Push(place).Op(vm.MSTORE).StaticCall(nil, params.HistoryStorageAddress, place, word, place, word).Op(vm.POP)
	}
	creation := struct {
		Data hexutil.Bytes `json:"data"`
	}{code.Return(0, size).Bytes()}
	var output hexutil.Bytes
	if p.One(ctx, link.Read, link.NewCall(&output, "eth_call", creation, "latest")) != nil || len(output) != size {
		return nil
	}
	for hash := range slices.Chunk(output[word:], word) {
		hashes = append(hashes, common.Hash(hash))
	}
	return hashes
}
