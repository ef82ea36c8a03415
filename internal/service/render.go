package service

import (
	"cmp"
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/storage"
)

// each never returns nil, so that an empty list is [] in JSON.
func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// orNull turns a zero value into a JSON null.
func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// renderOperation is Renderer.Operation, with its revert not yet decoded.
func renderOperation(key storage.Key, e *storage.Entry) client.Operation {
	o := client.Operation{
		ID: e.ID, ChainID: key.Chain, From: client.Address(key.Address),
		To: (*client.Address)(e.Intent.To), Value: client.NewWei(e.Intent.Value), Data: e.Intent.Data, Transfer: renderTransfer(e.Intent),
		Gas: e.Gas, MaxFeePerGas: client.NewWei(e.MaxFeePerGas), Metadata: e.Metadata,
		State: client.State(e.State), Final: e.State.Final(), Revision: e.Revision,
		Verdict: client.Verdict(e.Verdict()), PaidBy: e.PaidBy(),
		CreatedAt: e.CreatedAt, FinalAt: e.FinalAt, Attempts: each(e.Attempts, renderAttempt), Receipt: renderReceipt(e.Receipt),
		Deadline: e.Deadline, RetryOf: cmp.Or(e.RetryNamed, e.RetryOf), Caller: e.Caller, Acts: each(e.Acts, renderAct), Expired: e.Expired != nil,
	}
	if e.HasNonce() {
		o.Nonce = new(e.Nonce)
	}
	renderTies(&o, key, e)
	o.Message = renderMessage(e.Message)
	for i := range o.Attempts {
		o.Attempts[i].AskedBy = askedBy(e, i)
	}
	if o.Expired && e.State == storage.Displaced {
		o.DisplacedBy = &e.Taker.Hash // its block is not kept
		return o
	}
	switch {
	case e.State == storage.Signed:
		o.Detail = "it records a signed message, and is no transaction"
	case e.State == storage.Displaced:
		o.DisplacedBy = &e.Taker.Hash
		o.Detail = describeTaker(e.Taker)
	case e.State == storage.NoTransfer && o.Verdict == client.VerdictNever:
		o.Detail = "the token returned false, and moved nothing"
	case e.State == storage.Cancelled && e.Assignment != nil && e.Assignment.Lost:
		o.Reason = string(e.Cancellation.Reason)
		o.Detail = e.Cancellation.Detail
	case o.Final && o.Verdict == client.VerdictOpen && e.Doubted:
		o.Reason = string(cmp.Or(e.Cancellation, &storage.Cancellation{}).Reason)
		o.Detail = "it was waiting when the store may have lost commits, so it may have been paid: look among the sender's transactions"
	case o.Final && o.Verdict == client.VerdictOpen:
		o.Detail = "the call succeeded, and the token logged no Transfer"
	case e.State == storage.Reverted:
		o.Detail = e.Receipt.RevertReason
	case e.State == storage.Cancelled:
		o.Reason = string(e.Cancellation.Reason)
		o.Detail = e.Cancellation.Detail
	case e.Assignment != nil && e.Assignment.Lost && !o.Final:
		o.Detail = "its member's store has lost it, and it may have been paid: look for its attempts on the chain, and then cancel it"
	case e.Cancellation != nil && !o.Final:
		o.Cancelling = string(e.Cancellation.Reason)
		o.Detail = e.Cancellation.Detail
	}
	return o
}

// renderTies adds what links the operation to others, and to a group.
func renderTies(o *client.Operation, key storage.Key, e *storage.Entry) {
	o.Group = cmp.Or(key.Name, e.Group())
	if e.Assignment != nil && e.HasNonce() {
		o.From = client.Address(e.Assignment.Sender)
	}
	if e.State == storage.Waiting && e.Estimated {
		o.Gas = 0 // it is estimated at its release
	}
	o.Speed = client.Speed(e.Speed)
	o.After = e.After
	o.WaitingFor = e.Awaited
	if e.AfterIncluded {
		o.AfterState = client.WaitIncluded
	}
	o.Replaces = e.Replaces
	o.ReplacedBy = e.ReplacedBy
	o.Superseded = e.Superseded && o.Final
}

func renderAct(a storage.Act) client.Act {
	return client.Act{Kind: string(a.Kind), Caller: a.Caller, At: a.At, MaxFeePerGas: client.NewWei(a.MaxFeePerGas)}
}

// askedBy names the caller at whose request an attempt was signed. It is empty for an attempt that the dispatcher made by itself.
func askedBy(e *storage.Entry, index int) string {
	kind, wanted := e.Attempts[index].Kind, storage.ActBump
	if kind == storage.Original {
		return e.Caller
	}
	if kind == storage.Cancel && (index == 0 || e.Attempts[index-1].Kind != storage.Cancel) {
		wanted = storage.ActCancel
	}
	for _, act := range e.Acts {
		if act.Kind == wanted && act.Attempts == index {
			return act.Caller
		}
	}
	return ""
}

func describeTaker(taker *storage.Taker) string {
	switch {
	case taker.Doubted && taker.Outcome != storage.Succeeded:
		return "a transaction that was sent elsewhere took the nonce, and one at another nonce may have paid this: look among the sender's transactions"
	case taker.Authorization:
		return fmt.Sprintf("an EIP-7702 authorisation in that transaction took the nonce, in block %d", taker.BlockNumber)
	case taker.SameIntent && taker.Outcome == storage.Succeeded:
		return fmt.Sprintf("it was paid by a transaction with the same recipient, value and data, which took the nonce in block %d", taker.BlockNumber)
	case taker.SameIntent && taker.Outcome == storage.Reverted:
		return fmt.Sprintf("a transaction with the same recipient, value and data took the nonce in block %d, and reverted", taker.BlockNumber)
	case taker.SameIntent:
		return fmt.Sprintf("a transaction with the same recipient, value and data took the nonce in block %d, and may have paid", taker.BlockNumber)
	}
	return fmt.Sprintf("a transaction that was sent elsewhere took the nonce, in block %d", taker.BlockNumber)
}

func renderAttempt(a storage.Attempt) client.Attempt {
	return client.Attempt{
		TransactionID: cmp.Or(a.Envelope, &storage.Envelope{}).ID,
		Hash:          a.Hash, Kind: string(a.Kind), CreatedAt: a.CreatedAt,
		MaxFeePerGas: client.NewWei(a.Fees.Cap), MaxPriorityFeePerGas: client.NewWei(a.Fees.Tip),
	}
}

func renderReceipt(r *storage.Receipt) *client.Receipt {
	if r == nil {
		return nil
	}
	return &client.Receipt{
		Hash: r.Hash, BlockNumber: r.BlockNumber, BlockHash: r.BlockHash, BlockTime: r.BlockTime,
		Status: r.Status, GasUsed: r.GasUsed, EffectiveGasPrice: client.NewWei(r.EffectiveGasPrice), Fee: client.NewWei(r.Fee),
		ContractAddress: (*client.Address)(r.ContractAddress), LogsTruncated: r.LogsTruncated,
		RevertReason: r.RevertReason, RevertData: r.RevertData, Transfers: renderTransfers(r.Logs),
		Logs: each(r.Logs, func(l storage.Log) client.Log {
			return client.Log{Address: client.Address(l.Address), Topics: append([]common.Hash{}, l.Topics...), Data: l.Data, Index: l.Index}
		}),
	}
}
