package hedera

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
	hiero "github.com/hiero-ledger/hiero-sdk-go/v2/sdk"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// A node admits one payment to a new address in about ten seconds, so a run of them must go from node to node.
// Nodes share no order. But what one node has heard of another is almost always ordered before what it takes afterwards,
// and if it is not, the run breaks and mends as usual.

const (
	// creationPause is how long a node that refused a new account is passed over. It saves up for longer than that.
	creationPause = 2 * time.Second
	// newAccountAge is how long an address is taken to have no account, for the choice of a node.
	newAccountAge = time.Minute
	// gossipPatience is longer than consensus takes, by which time every node that is well has heard.
	gossipPatience, gossipInterval = 10 * time.Second, 50 * time.Millisecond
)

// explainBusy says whether another node may have room, if the throttle was that on new accounts.
func (c *Chain) explainBusy(ctx context.Context, n *node, raw []byte, response sender.Response) sender.Response {
	if !c.createsAccount(ctx, raw) {
		return response
	}
	n.refusedCreationAt.Store(time.Now().UnixNano())
	response.Message += ": it admits about one payment to a new address in ten seconds"
	response.Elsewhere = slices.ContainsFunc(c.network.usable(), (*node).mayCreate)
	return response
}

// createsAccount follows the nodes, which also count a deployment with a value.
func (c *Chain) createsAccount(ctx context.Context, raw []byte) bool {
	var tx types.Transaction
	if tx.UnmarshalBinary(raw) != nil || tx.Value().Sign() == 0 {
		return false
	}
	if tx.To() == nil {
		return true
	}
	if cached, _ := c.accounts.Get(*tx.To()); cached.ID != "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, recipientPatience)
	defer cancel()
	recipient, err := c.account(ctx, *tx.To(), newAccountAge)
	return err == nil && recipient.ID == ""
}

func (n *node) mayCreate() bool {
	return time.Since(time.Unix(0, n.refusedCreationAt.Load())) > creationPause
}

// nextNode takes each node in turn. After an envelope in flight it takes the one that has gone longest without
// refusing a new account, and waits until that has heard of the envelope.
func (c *Chain) nextNode(ctx context.Context, after *storage.Envelope) (*node, error) {
	n, err := c.network.choose("")
	if err != nil || after == nil {
		return n, err
	}
	for _, other := range c.network.usable() {
		if other.refusedCreationAt.Load() < n.refusedCreationAt.Load() {
			n = other
		}
	}
	id, err := hiero.TransactionIdFromString(after.ID)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, gossipPatience)
	defer cancel()
	for {
		reply, err := ask(ctx, n, n.accounts.GetTransactionReceipts, receiptQuery(idProto(id)))
		if answer := reply.GetTransactionGetReceipt(); answer.GetReceipt() != nil && answer.GetHeader().GetNodeTransactionPrecheckCode() == services.ResponseCodeEnum_OK {
			return n, nil
		}
		if err != nil || !pause(ctx, gossipInterval) {
			n.refusedCreationAt.Store(time.Now().UnixNano())
			return nil, fmt.Errorf("node %s has not heard of the envelope that node %s took", n.account, after.Node)
		}
	}
}
