package hedera

import (
	"context"
	"fmt"
	"time"

	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
	hiero "github.com/hiero-ledger/hiero-sdk-go/v2/sdk"
	"google.golang.org/protobuf/proto"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// busyPause loses nothing: a node's throttle saves up what is not used.
	busyPause = 100 * time.Millisecond
	// batchTime bounds one Broadcast, so that the sender hears its verdicts as they come.
	batchTime = 400 * time.Millisecond
)

// Wrap implements actors.Enveloping.
func (c *Chain) Wrap(_ context.Context, node string, count int) ([]storage.Envelope, error) {
	if node == "" {
		n, err := c.network.choose("")
		if err != nil {
			return nil, err
		}
		node = n.account
	}
	envelopes := make([]storage.Envelope, count)
	for i := range envelopes {
		envelopes[i] = storage.Envelope{ID: c.config.Payer.newID().String(), Node: node}
	}
	return envelopes, nil
}

// Broadcast implements actors.Chain. Each envelope goes only after the one before was
// admitted, which is what keeps their order.
func (c *Chain) Broadcast(ctx context.Context, attempts []storage.Attempt) []sender.Verdict {
	var verdicts []sender.Verdict
	until := time.Now().Add(batchTime)
	for _, attempt := range attempts {
		verdict := c.submit(ctx, attempt, until)
		verdict.Hash, verdict.Envelope = attempt.Hash, attempt.Envelope.ID
		verdicts = append(verdicts, verdict)
		if verdict.Outcome != sender.Accepted && verdict.Outcome != sender.AlreadyKnown || time.Now().After(until) {
			break
		}
	}
	return verdicts
}

// submit offers an envelope to its node, again and again until then if the node is busy.
func (c *Chain) submit(ctx context.Context, attempt storage.Attempt, until time.Time) sender.Verdict {
	if !c.identified.Load() {
		return sender.Verdict{Message: "the mirror has not shown that this is the network that the stored data was written for"}
	}
	id, err := hiero.TransactionIdFromString(attempt.Envelope.ID)
	n := c.network.find(attempt.Envelope.Node)
	if err != nil || n == nil || id.AccountID.String() != c.config.Payer.account.String() {
		return sender.Verdict{Outcome: sender.Stale, Message: fmt.Sprintf("node %s, or the envelope's payer, is out of use", attempt.Envelope.Node)}
	}
	envelope, err := c.config.Payer.envelope(id, n.id, attempt.Raw)
	if err != nil {
		return sender.Verdict{Outcome: sender.Rejected, Message: "the envelope could not be built: " + err.Error()}
	}
	for {
		reply, err := ask(ctx, n, n.contracts.CallEthereum, envelope)
		if err != nil {
			return sender.Verdict{Message: err.Error()}
		}
		verdict := c.atTheDoor(n, reply.GetNodeTransactionPrecheckCode())
		if verdict.Outcome != sender.PoolFull || time.Now().After(until) || !pause(ctx, busyPause) {
			return verdict
		}
	}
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
func (c *Chain) Outcomes(ctx context.Context, attempts []storage.Attempt) []sender.Verdict {
	var verdicts []sender.Verdict
	for _, attempt := range attempts {
		verdict := atConsensus(c.receiptStatus(ctx, *attempt.Envelope))
		verdict.Hash, verdict.Envelope = attempt.Hash, attempt.Envelope.ID
		if verdicts = append(verdicts, verdict); verdict.Outcome == sender.Accepted {
			break
		}
	}
	return verdicts
}

// receiptStatus is UNKNOWN unless a node gives a receipt. Not finding one proves nothing.
func (c *Chain) receiptStatus(ctx context.Context, envelope storage.Envelope) status {
	id, err := hiero.TransactionIdFromString(envelope.ID)
	var asked services.TransactionID
	if err == nil {
		err = proto.Unmarshal(id.ToBytes(), &asked)
	}
	n, noNode := c.network.choose(envelope.Node)
	if err != nil || noNode != nil {
		return services.ResponseCodeEnum_UNKNOWN
	}
	reply, _ := ask(ctx, n, n.accounts.GetTransactionReceipts, receiptQuery(&asked))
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
