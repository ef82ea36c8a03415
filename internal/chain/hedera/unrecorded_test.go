package hedera

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
	"google.golang.org/grpc"

	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/sender"
)

// silentNode may take what it is sent, and no answer of its arrives.
type silentNode struct {
	services.SmartContractServiceClient
}

func (silentNode) CallEthereum(context.Context, *services.Transaction, ...grpc.CallOption) (*services.TransactionResponse, error) {
	return nil, errors.New("the connection was lost")
}

// deafNode has heard of no envelope.
type deafNode struct{ services.CryptoServiceClient }

func (deafNode) GetTransactionReceipts(context.Context, *services.Query, ...grpc.CallOption) (*services.Response, error) {
	return &services.Response{}, nil
}

func TestASendThatANodeMayHaveIsNotRefusedWhenNoOtherCanFollow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Chain{config: Config{Payer: payerNamed("0.0.2")}}
		c.identified.Store(true)
		for _, account := range []string{"0.0.3", "0.0.4"} {
			c.network.nodes = append(c.network.nodes, &node{
				endpoint: endpoint{account: account}, contracts: silentNode{}, accounts: deafNode{}, door: make(anonymous.Turns, 1),
			})
		}
		before := must(c.newEnvelope(t.Context(), "0.0.3", nil))
		if _, response := c.admit(t.Context(), sender.Transaction{Raw: []byte{1}}, &before); response.Outcome != sender.Unknown {
			t.Errorf("the wallet is told %+v", response)
		}
	})
}
