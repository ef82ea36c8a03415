package payout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/client"
)

const fullPause = time.Second

// Progress is told of each row, from several goroutines.
type Progress struct{ Submitted, Settled func() }

// Run submits what is unsent and, with wait, follows every row until it is final. The results file is
// written before the first submit, and again however the run ends. Each request gets options' ceiling and deadline.
func (p *Plan) Run(ctx context.Context, options client.SubmitRequest, wait bool, progress Progress) (err error) {
	for _, r := range p.rows {
		if !r.held && !r.result.settled() {
			r.untried = r.result.State == Refused
			r.result.State, r.result.Detail, r.result.StartedAt = Open, "", time.Now().UTC()
		}
	}
	if err := writeResults(p.ResultsPath, p.results); err != nil {
		return fmt.Errorf("nothing was sent, because the results cannot be written: %w", err)
	}
	defer func() {
		for _, r := range p.rows {
			if r.untried && r.result.State == Open {
				r.result.State, r.result.Detail = Refused, "not submitted"
			}
		}
		err = errors.Join(err, writeResults(p.ResultsPath, p.results))
	}()
	err = p.each(ctx, func(ctx context.Context, _ int, r *row) error {
		defer progress.Submitted()
		return p.submit(ctx, r, options)
	})
	if err != nil || !wait {
		return err
	}
	return p.each(ctx, func(ctx context.Context, _ int, r *row) error {
		defer progress.Settled()
		for r.result.State == Open {
			waiting, cancel := context.WithTimeout(ctx, requestTimeout+client.DefaultWaitTimeout)
			operation, err := p.Sender.Get(waiting, client.GetRequest{ID: r.ID, Wait: client.WaitFinal})
			if cancel(); err != nil {
				return fmt.Errorf("line %d: %w", r.Line, err)
			}
			p.note(r, operation)
		}
		return nil
	})
}

func (p *Plan) submit(ctx context.Context, r *row, options client.SubmitRequest) error {
	request := p.request(r)
	request.Gas, request.MaxFeePerGas, request.Deadline, request.Metadata = options.Gas, options.MaxFeePerGas, options.Deadline, options.Metadata
	for !r.held && r.result.State == Open {
		try, cancel := context.WithTimeout(ctx, requestTimeout)
		operation, err := p.Sender.Submit(try, request)
		r.untried = r.untried && (errors.Is(err, client.Paused) || errors.Is(err, client.BacklogFull) || errors.Is(err, client.Unauthorized))
		switch cancel(); {
		case err == nil:
			p.note(r, operation)
		case isRefusal(err):
			r.result.State, r.result.Detail = Refused, err.Error()
		case errors.Is(err, client.BacklogFull) && ctx.Err() == nil:
			time.Sleep(fullPause)
		default:
			return fmt.Errorf("line %d: %w", r.Line, err)
		}
	}
	return nil
}

func (p *Plan) request(r *row) client.SubmitRequest {
	if p.Asset.Token == nil {
		return client.SubmitRequest{ID: r.ID, To: &r.To, Value: client.NewWei(r.Amount)}
	}
	return client.SubmitRequest{ID: r.ID, To: p.Asset.Token, Value: client.NewWei(new(big.Int)), Data: transferCall(r.To, r.Amount)}
}

func (p *Plan) note(r *row, operation client.Operation) {
	r.held, r.mined, r.result.State, r.result.Detail = true, operation.Receipt != nil, Open, ""
	if !operation.Final {
		return
	}
	if operation.Receipt != nil {
		r.result.Hash = operation.Receipt.Hash.Hex()
	}
	switch {
	case operation.State != client.StateSucceeded:
		r.result.State, r.result.Detail = string(operation.State), cmp.Or(operation.Detail, operation.Reason)
	case p.Asset.Token != nil && !hasTransfer(operation, r.To, r.Amount):
		r.result.State, r.result.Detail = NoTransfer, "the call succeeded, and the token logged no Transfer of that amount to the recipient"
	default:
		r.result.State = Paid
	}
}
