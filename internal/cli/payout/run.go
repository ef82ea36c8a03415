package payout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dispatcher/dispatcher/client"
)

const (
	fullPause    = time.Second
	notSubmitted = "not submitted"
)

// Progress is told of each row, from several goroutines.
type Progress struct{ Submitted, Settled func() }

// Run submits what is unsent and, with wait, follows every row until it is final. The results file is
// written before the first submit, and again however the run ends. Each request gets options' ceiling, speed and deadline.
func (p *Plan) Run(ctx context.Context, options client.SubmitRequest, wait bool, progress Progress) (err error) {
	for _, r := range p.rows {
		if r.unsent() {
			r.untried = r.result.State == Refused
			r.result.State, r.result.Detail, r.result.StartedAt = Open, "", time.Now().UTC()
		}
	}
	defer func() {
		for _, r := range p.rows {
			if r.untried && r.result.State == Open {
				r.result.State, r.result.Detail = Refused, notSubmitted
			}
		}
		err = errors.Join(err, writeResults(p.ResultsPath, p.results))
	}()
	if err := writeResults(p.ResultsPath, p.results); err != nil {
		return fmt.Errorf("nothing was sent, because the results cannot be written: %w", err)
	}
	err = each(ctx, p.queues, func(ctx context.Context, queue []*row) error {
		var refused *row
		for _, r := range queue {
			if refused != nil && r.unsent() {
				r.result.State, r.result.Detail = Refused, fmt.Sprintf("it comes after line %d, which has the same recipient and was refused", refused.Line)
			} else if err := p.submit(ctx, r, options); err != nil {
				return err
			} else if r.result.State == Refused {
				refused = r
			}
			progress.Submitted()
		}
		return nil
	})
	if err != nil || !wait {
		return err
	}
	return each(ctx, p.rows, func(ctx context.Context, r *row) error {
		defer progress.Settled()
		for r.result.State == Open && !r.final {
			waiting, cancel := context.WithTimeout(ctx, requestTimeout+client.DefaultWaitTimeout)
			operation, err := p.Sender.Get(waiting, client.GetRequest{ID: r.ID, Wait: client.WaitFinal})
			if cancel(); err != nil {
				return r.stoppedBy(err)
			}
			r.note(operation)
		}
		return nil
	})
}

func (p *Plan) submit(ctx context.Context, r *row, options client.SubmitRequest) error {
	request := r.request()
	request.Gas, request.MaxFeePerGas, request.Deadline, request.Metadata = options.Gas, options.MaxFeePerGas, options.Deadline, options.Metadata
	request.Speed = options.Speed
	for !r.held && r.result.State == Open {
		try, cancel := context.WithTimeout(ctx, requestTimeout)
		operation, err := p.Sender.Submit(try, request)
		r.untried = r.untried && client.Refused(err) && (errors.Is(err, client.Paused) || errors.Is(err, client.BacklogFull) || errors.Is(err, client.Unauthorized))
		switch cancel(); {
		case err == nil:
			r.note(operation)
		case isRefusal(err):
			r.result.State, r.result.Detail = Refused, err.Error()
		case errors.Is(err, client.BacklogFull) && ctx.Err() == nil:
			time.Sleep(fullPause)
		default:
			return r.stoppedBy(err)
		}
	}
	return nil
}

// stoppedBy does not blame the row for a dispatcher that is away.
func (r *row) stoppedBy(err error) error {
	if _, answered := errors.AsType[*client.Error](err); !answered && errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the dispatcher stopped answering, at line %d: %w", r.Line, err)
	}
	return fmt.Errorf("line %d: %w", r.Line, err)
}

// isRefusal reports whether the error is about that one row, which has taken no nonce.
func isRefusal(err error) bool {
	code, _ := errors.AsType[client.Code](err)
	return slices.Contains([]client.Code{client.WouldRevert, client.InvalidRequest, client.PolicyDenied, client.InsufficientFunds, client.IntentMismatch}, code)
}

// note takes paid and unpaid from the verdict. The state only names the outcome.
func (r *row) note(operation client.Operation) {
	result := r.result
	r.held, r.mined, r.final = true, operation.Receipt != nil, operation.Final
	result.State, result.Detail, result.FinalAt, result.provedUnpaid = Open, "", operation.FinalAt, paidNothing(operation)
	result.StartedAt = cmp.Or(operation.CreatedAt, result.StartedAt, operation.FinalAt)
	if r.sender = operation.From; r.sender != (client.Address{}) {
		result.From = r.sender.String()
	} else if result.Group != "" {
		result.From = ""
	}
	if result.Nonce = noNonce; operation.Nonce != nil {
		result.Nonce = strconv.FormatUint(*operation.Nonce, 10)
	}
	if operation.PaidBy != nil {
		result.Hash = operation.PaidBy.Hex()
	} else if operation.Final && operation.Receipt != nil {
		result.Hash = operation.Receipt.Hash.Hex()
	}
	state, why := State(operation.State), cmp.Or(operation.Detail, operation.Reason, operation.Cancelling)
	switch {
	case operation.Verdict == client.VerdictPaid:
		r.notePaid(operation)
	case result.provedUnpaid && (state == Reverted || state == Displaced || state == NoTransfer):
		result.State, result.Detail = state, why
	case operation.Superseded:
		result.Detail = "it is superseded, so do not send it again: " + cmp.Or(operation.ReplacedBy, operation.Replaces, "another operation") + " has paid in its place, or may have"
	case result.provedUnpaid:
		result.State, result.Detail = Cancelled, why
	case operation.Final:
		if result.Detail = mayHavePaid + cmp.Or(why, "it is "+string(state)); state == Displaced || state == NoTransfer {
			result.State = state
		} else if operation.State == client.StateSucceeded { // as format 1 called a transfer that logged nothing
			result.State = NoTransfer
		}
	}
}

// paidNothing reports whether it is proved that neither the operation paid, nor another in its place.
func paidNothing(operation client.Operation) bool {
	return operation.Verdict == client.VerdictNever && !operation.Superseded
}

const mayHavePaid = "it may have paid, so look on the chain: "

func (r *row) notePaid(operation client.Operation) {
	result := r.result
	if result.State = Paid; operation.State == client.StateDisplaced {
		result.Detail = "a transaction that was sent elsewhere paid it"
	}
	switch delivery, known := DeliveryOf(operation); {
	case r.Asset.Token == nil:
	case !known:
		result.Detail = cmp.Or(result.Detail, "its logs are not kept") + ", so only the chain shows whether the token took a fee"
	case !delivery.Logged: // operations of format 1 succeeded without one
		result.State, result.Detail = NoTransfer, mayHavePaid+"the call succeeded, and the token logged no Transfer"
	case delivery.Arrived.Cmp(r.Amount) != 0:
		result.State, result.Detail = PaidOtherAmount, fmt.Sprintf("the recipient got %s for %s", r.Asset.Format(delivery.Arrived), result.Amount)
	}
}
