package hedera

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
	hiero "github.com/hiero-ledger/hiero-sdk-go/v2/sdk"

	"github.com/dispatcher/dispatcher/internal/anonymous"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// busyPause loses nothing: a node's throttle saves up what is not used.
	busyPause, maxBusySpread = 100 * time.Millisecond, time.Second
	// batchTime ends a Broadcast, after a pause that is under way, so that the sender hears its responses as they come.
	batchTime = 400 * time.Millisecond
)

// Wrap implements actors.Enveloping.
func (c *Chain) Wrap(ctx context.Context, wrap sender.Wrap) ([]storage.Envelope, error) {
	if err := c.whyNoSends(); err != nil {
		return nil, err
	}
	node := wrap.Node
	if node == "" {
		n, err := c.nextNode(ctx, wrap.After)
		if err != nil {
			return nil, err
		}
		node = n.account
	}
	envelopes := make([]storage.Envelope, len(wrap.Raws))
	for i, raw := range wrap.Raws {
		var err error
		if envelopes[i], err = c.newEnvelope(ctx, node, raw); err != nil {
			return nil, err
		}
	}
	return envelopes, nil
}

// Broadcast implements actors.Chain. Each envelope goes only after the one before was
// admitted, which is what keeps their order.
func (c *Chain) Broadcast(ctx context.Context, attempts []storage.Attempt) []sender.Response {
	var responses []sender.Response
	until := time.Now().Add(batchTime)
	for _, attempt := range attempts {
		response := c.submit(ctx, attempt, until)
		response.Hash, response.Envelope = attempt.Hash, attempt.Envelope.ID
		responses = append(responses, response)
		if response.Outcome != sender.Accepted && response.Outcome != sender.AlreadyKnown || time.Now().After(until) {
			break
		}
	}
	return responses
}

// submit offers an envelope to its node, again and again until then if the node is busy.
func (c *Chain) submit(ctx context.Context, attempt storage.Attempt, until time.Time) sender.Response {
	if !c.identified.Load() {
		return sender.Response{Message: "the mirror has not shown that this is the network that the stored data was written for"}
	}
	id, err := hiero.TransactionIdFromString(attempt.Envelope.ID)
	n := c.network.find(attempt.Envelope.Node)
	payer := c.payerOf(attempt)
	if err != nil || n == nil || payer == nil || id.AccountID.String() != payer.account.String() {
		return sender.Response{Outcome: sender.Stale, Message: fmt.Sprintf("node %s, or the envelope's payer, is out of use", attempt.Envelope.Node)}
	}
	// Before the door, where one paymaster's KMS would hold up the others' wallets.
	envelope, err := payer.envelope(ctx, id, n.id, attempt.Raw, termsOf(*attempt.Envelope))
	if err != nil {
		return unsigned(ctx, err)
	}
	// Waiting here spares the actors of many wallets from asking again and again.
	if !n.door.Take(ctx) {
		return n.busy()
	}
	defer n.door.Release(ctx)
	for {
		response := c.offer(ctx, n, envelope)
		if response.Outcome == sender.PayerFunds && payer != c.config.Payer {
			response.Message = fmt.Sprintf("the dispatcher's paymaster %s is out of funds", payer.account)
		}
		if response.Outcome == sender.PoolFull {
			response = c.explainBusy(ctx, n, attempt.Raw, response)
		}
		if response.Outcome != sender.PoolFull || response.Elsewhere || time.Now().After(until) || !n.awaitRoom(ctx) {
			return response
		}
	}
}

// unsigned keeps a KMS's words from wallets, since they name the key and the cloud's account.
func unsigned(ctx context.Context, err error) sender.Response {
	if anonymous.Is(ctx) {
		return sender.Response{Unsigned: true, Message: "the payer's key did not sign: `dispatcher check` shows its operator why"}
	}
	return sender.Response{Unsigned: true, Message: err.Error()}
}

// offer leaves most of a node's throttle to configured senders for as long as one of them finds it busy.
func (c *Chain) offer(ctx context.Context, n *node, envelope *services.Transaction) sender.Response {
	if anonymous.Is(ctx) && time.Now().UnixNano() < n.contendedUntil.Load() && !n.walletsShare.Allow() {
		return n.busy()
	}
	reply, err := ask(ctx, n, n.contracts.CallEthereum, envelope)
	if err != nil {
		return sender.Response{Message: err.Error()}
	}
	response := c.atTheDoor(n, reply.GetNodeTransactionPrecheckCode())
	if response.Outcome == sender.PoolFull && !anonymous.Is(ctx) {
		n.contendedUntil.Store(time.Now().Add(contentionMemory).UnixNano())
	}
	return response
}

// awaitRoom pauses the longer, the more senders wait for the node, so that together they ask little more often than one.
// Wallets are not counted: the door limits them, and they must not slow a configured sender.
func (n *node) awaitRoom(ctx context.Context) bool {
	others := n.waiting.Load()
	if !anonymous.Is(ctx) {
		n.waiting.Add(1)
		defer n.waiting.Add(-1)
	}
	return pause(ctx, busyPause+rand.N(1+min(time.Duration(2*others)*busyPause, maxBusySpread)))
}

func (n *node) busy() sender.Response {
	return sender.Response{Outcome: sender.PoolFull, Message: fmt.Sprintf("node %s is BUSY", n.account)}
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Outcomes implements actors.Enveloping. One node's envelopes are handled in order, so it
// stops at the first that is not.
func (c *Chain) Outcomes(ctx context.Context, attempts []storage.Attempt) []sender.Response {
	var responses []sender.Response
	for _, attempt := range attempts {
		response := atConsensus(c.receiptStatus(ctx, *attempt.Envelope))
		response.Hash, response.Envelope = attempt.Hash, attempt.Envelope.ID
		if responses = append(responses, response); response.Outcome == sender.Accepted {
			break
		}
	}
	return responses
}

// receiptStatus is UNKNOWN unless a node gives a receipt. Not finding one proves nothing.
func (c *Chain) receiptStatus(ctx context.Context, envelope storage.Envelope) status {
	id, err := hiero.TransactionIdFromString(envelope.ID)
	n, noNode := c.network.choose(envelope.Node)
	if err != nil || noNode != nil {
		return services.ResponseCodeEnum_UNKNOWN
	}
	reply, _ := ask(ctx, n, n.accounts.GetTransactionReceipts, receiptQuery(idProto(id)))
	if answer := reply.GetTransactionGetReceipt(); answer.GetReceipt() != nil && answer.GetHeader().GetNodeTransactionPrecheckCode() == services.ResponseCodeEnum_OK {
		n.record(true)
		return answer.GetReceipt().GetStatus()
	}
	return services.ResponseCodeEnum_UNKNOWN
}

func receiptQuery(id *services.TransactionID) *services.Query {
	return &services.Query{Query: &services.Query_TransactionGetReceipt{
		TransactionGetReceipt: &services.TransactionGetReceiptQuery{Header: &services.QueryHeader{}, TransactionID: id},
	}}
}
