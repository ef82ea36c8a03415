package payout

import (
	"bytes"
	"context"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/client"
)

// maxDecimals is the most for which one whole token fits in 256 bits.
const maxDecimals = 77

var transferTopic = crypto.Keccak256Hash([]byte("Transfer(address,address,uint256)"))

func word(address client.Address) common.Hash { return common.BytesToHash(address[:]) }

func selector(signature string) []byte { return crypto.Keccak256([]byte(signature))[:4:4] }

var transferSelector = selector("transfer(address,uint256)")

func transferCall(to client.Address, units *big.Int) []byte {
	return slices.Concat(transferSelector, word(to).Bytes(), common.BigToHash(units).Bytes())
}

// hasTransfer is the proof of a token's payment: some return false, and do not revert.
func hasTransfer(operation client.Operation, to client.Address, units *big.Int) bool {
	return slices.ContainsFunc(operation.Receipt.Logs, func(log client.Log) bool {
		return log.Address == *operation.To && slices.Equal(log.Topics, []common.Hash{transferTopic, word(operation.From), word(to)}) &&
			bytes.Equal(log.Data, common.BigToHash(units).Bytes())
	})
}

// ReadToken returns the token's decimals, and the holder's balance of it.
func ReadToken(ctx context.Context, sender client.Sender, holder, token client.Address) (decimals int, balance *big.Int, err error) {
	var answers [2]*big.Int
	for i, data := range [][]byte{selector("decimals()"), append(selector("balanceOf(address)"), word(holder).Bytes()...)} {
		estimate, err := sender.Estimate(ctx, client.EstimateRequest{To: &token, Data: data})
		if err != nil {
			return 0, nil, fmt.Errorf("reading the token %s: %w", token, err)
		}
		answers[i] = new(big.Int).SetBytes(estimate.Output)
		if len(estimate.Output) != common.HashLength || answers[0].Cmp(big.NewInt(maxDecimals)) > 0 {
			return 0, nil, fmt.Errorf("%s is not an ERC-20 token with decimals on this chain", token)
		}
	}
	return int(answers[0].Int64()), answers[1], nil
}
