package payout

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/erc20"
)

var errNotToken = errors.New("is not an ERC-20 token with decimals on this chain")

// ReadToken also reads the holders' balances.
func ReadToken(ctx context.Context, sender Sender, holders []client.Address, token client.Address) (*Asset, error) {
	calls := [][]byte{erc20.Decimals.Call()}
	for _, holder := range holders {
		calls = append(calls, erc20.BalanceOf.Call(erc20.Word(common.Address(holder))))
	}
	required := len(calls)
	calls = append(calls, erc20.Symbol.Call(), erc20.MethodOf("name()").Call())
	outputs := make([][]byte, len(calls))
	for i, data := range calls {
		asking, cancel := context.WithTimeout(ctx, requestTimeout)
		estimate, err := sender.Estimate(asking, client.EstimateRequest{To: &token, Data: data})
		if cancel(); err != nil && !errors.Is(err, client.WouldRevert) {
			return nil, fmt.Errorf("reading the token %s: %w", token, err)
		}
		if outputs[i] = estimate.Output; i < required && len(outputs[i]) != common.HashLength {
			return nil, errNotToken
		}
	}
	decimals, ok := erc20.DecodeDecimals(outputs[0])
	if !ok {
		return nil, errNotToken
	}
	balances := make(map[client.Address]*big.Int, len(holders))
	for i, holder := range holders {
		balances[holder] = new(big.Int).SetBytes(outputs[1+i])
	}
	return &Asset{Token: &token, Decimals: decimals, Balances: balances, Symbol: erc20.DecodeText(outputs[required]), Title: erc20.DecodeText(outputs[required+1])}, nil
}

// Delivery compares a token's transfer with its receipt.
type Delivery struct {
	// Asked is the amount of the call, and Arrived the sum of the token's Transfer logs to its recipient.
	Asked, Arrived *big.Int
	// Logged is false if the token logged no Transfer at all.
	Logged bool
}

// namesByNumber allows for Hedera's native tokens, whose address is a number. Paid to an account's number, they log its EVM address.
func namesByNumber(token client.Address, payment erc20.Payment, moved *big.Int) bool {
	return common.Address(token).Big().IsUint64() && payment.Recipient.Big().IsUint64() && moved.Cmp(payment.Amount) == 0
}

// DeliveryOf reports false unless the operation is a token's transfer that ran, and all of its logs are at hand.
func DeliveryOf(operation client.Operation) (Delivery, bool) {
	payment, ok := erc20.DecodePayment(operation.Data)
	receipt := operation.Receipt
	if !ok || operation.To == nil || receipt == nil || receipt.Status != 1 || receipt.LogsTruncated || operation.Expired {
		return Delivery{}, false
	}
	d := Delivery{Asked: payment.Amount, Arrived: new(big.Int)}
	for _, log := range receipt.Logs {
		if log.Address != *operation.To || len(log.Topics) == 0 || log.Topics[0] != erc20.TransferTopic {
			continue
		}
		// Tokens differ in which of the three values they index.
		var values []byte
		for _, topic := range log.Topics[1:] {
			values = append(values, topic[:]...)
		}
		d.Logged = true
		words := slices.Collect(slices.Chunk(append(values, log.Data...), common.HashLength))
		if len(words) != 3 {
			continue
		}
		from, to, moved := common.BytesToAddress(words[0]), common.BytesToAddress(words[1]), new(big.Int).SetBytes(words[2])
		if to == payment.Recipient || namesByNumber(*operation.To, payment, moved) {
			d.Arrived.Add(d.Arrived, moved)
		} else if from == payment.Recipient { // some take their fee back from the recipient
			d.Arrived.Sub(d.Arrived, moved)
		}
	}
	if d.Arrived.Sign() < 0 {
		d.Arrived.SetInt64(0)
	}
	return d, true
}
