package payout

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
)

const (
	// workers is how many requests are in hand at once.
	workers = 64
	// requestTimeout is how long one request is repeated before the run gives up.
	requestTimeout = time.Minute
	pageSize       = 1000
)

// Plan is a file, compared with its results file and with what the dispatcher holds.
type Plan struct {
	Sender client.Sender
	Status client.Status
	Asset  Asset
	// ResultsPath need not exist.
	ResultsPath string

	rows []*row
	// results also keeps the rows of earlier runs that have left the file.
	results []*Result
}

type row struct {
	Payment
	result *Result
	// held is set once the dispatcher has the operation, and mined once the chain has.
	held, mined bool
	// untried is set while this run has marked the row open, and is sure that it has taken no nonce.
	untried bool
}

type transfer struct{ to, amount string }

// Load changes nothing. Its error lists every row that could be paid twice.
func (p *Plan) Load(ctx context.Context, payments []Payment) (err error) {
	if p.results, err = readResults(p.ResultsPath); err != nil {
		return err
	}
	earlier := make(map[string]*Result, len(p.results))
	for _, result := range p.results {
		earlier[result.ID] = result
	}
	for _, payment := range payments {
		p.rows = append(p.rows, &row{Payment: payment, result: earlier[payment.ID]})
		delete(earlier, payment.ID)
	}
	// An id that was edited looks like one row gone and another added. Without ids, so does an amount.
	gone := map[transfer]*Result{}
	for _, result := range earlier {
		if result.State != Paid && result.State != Open && result.State != NoTransfer {
			continue
		}
		if gone[transfer{strings.ToLower(result.To), result.Amount}] = result; madeID.MatchString(result.ID) {
			gone[transfer{to: strings.ToLower(result.To)}] = result
		}
	}
	mistakes := make([]error, len(p.rows))
	for i, r := range p.rows {
		mistakes[i] = p.compareWithResult(r, gone)
	}
	if err := p.compareWithDispatcher(ctx, mistakes); err != nil {
		return err
	}
	// The backlog and the balance must not be older than what is known of the rows.
	asking, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if p.Status, err = p.Sender.Status(asking); err != nil {
		return err
	}
	for i, err := range mistakes {
		if err != nil {
			mistakes[i] = fmt.Errorf("line %d: %w", p.rows[i].Line, err)
		}
	}
	return errors.Join(mistakes...)
}

func (p *Plan) compareWithResult(r *row, gone map[transfer]*Result) error {
	to, old := r.To.String(), r.result
	fresh := Result{
		ID: r.ID, State: Refused, Detail: "not submitted", To: to, Amount: p.Asset.Format(r.Amount), Asset: p.Asset.Name(),
		Chain: strconv.FormatUint(p.Status.ChainID, 10), From: p.Status.Address.String(),
	}
	switch {
	case old == nil:
		r.result = &fresh
		p.results = append(p.results, r.result)
		if edited := cmp.Or(gone[transfer{strings.ToLower(to), fresh.Amount}], gone[transfer{to: strings.ToLower(to)}]); edited != nil {
			return fmt.Errorf("%s was sent %s by an earlier run, as %q, and that row is gone: put it back as it was. If this is another payout, give a new --results file",
				to, edited.Amount, edited.ID)
		}
	case old.State == Refused:
		*old = fresh
	case !strings.EqualFold(old.To, to) || old.Amount != fresh.Amount || !strings.EqualFold(old.Asset, fresh.Asset):
		return fmt.Errorf("id %q was used for %s to %s (%s): put that back, or give this row a new id", r.ID, old.Amount, old.To, old.State)
	case old.Chain != fresh.Chain:
		return fmt.Errorf("an earlier run sent this row on chain %s: use --chain %[1]s, or to pay it again, --batch", old.Chain)
	case !old.settled() && !strings.EqualFold(old.From, fresh.From):
		return fmt.Errorf("an earlier run may have paid this row from another sender: finish that run, with --from %s", old.From)
	}
	return nil
}

// compareWithDispatcher adds to the mistakes, which are indexed as the rows are.
func (p *Plan) compareWithDispatcher(ctx context.Context, mistakes []error) error {
	find, err := p.finder(ctx)
	if err != nil {
		return err
	}
	retention := time.Duration(p.Status.RetentionSeconds * float64(time.Second))
	return p.each(ctx, func(ctx context.Context, i int, r *row) error {
		if mistakes[i] != nil || r.result.settled() {
			return nil //nolint:nilerr // the row has its mistake, and the others are still checked
		}
		operation, err := find(ctx, r.ID)
		switch request := p.request(r); {
		case errors.Is(err, client.NotFound):
			if r.result.State == Open && time.Since(r.result.StartedAt) >= retention {
				mistakes[i] = fmt.Errorf("an earlier run may have paid this row, and ids are kept for only %s: look on the chain, and set its state in %s to %q or %q",
					retention, p.ResultsPath, Paid, Refused)
			}
		case err != nil:
			return err
		case operation.To == nil || *operation.To != *request.To || operation.Value.Int().Cmp(request.Value.Int()) != 0 || !bytes.Equal(operation.Data, request.Data):
			mistakes[i] = fmt.Errorf("id %q belongs to an operation with another recipient or amount (%s): put that back, or give this row a new id", r.ID, operation.State)
		default:
			r.result.StartedAt = operation.CreatedAt
			p.note(r, operation)
		}
		return nil
	})
}

// finder lists the sender's history if that is shorter than the file, and otherwise asks for each id.
func (p *Plan) finder(ctx context.Context) (func(context.Context, string) (client.Operation, error), error) {
	get := func(ctx context.Context, id string) (client.Operation, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return p.Sender.Get(ctx, client.GetRequest{ID: id})
	}
	if p.Status.NextNonce > uint64(len(p.rows)) {
		return get, nil
	}
	known := map[string]bool{}
	for request := (client.ListRequest{Limit: pageSize}); ; {
		listing, cancel := context.WithTimeout(ctx, requestTimeout)
		page, err := p.Sender.List(listing, request)
		if cancel(); err != nil {
			return nil, err
		}
		for _, operation := range page.Operations {
			known[operation.ID] = true
		}
		if request.Cursor = page.Cursor; page.Cursor == "" {
			break
		}
	}
	return func(ctx context.Context, id string) (client.Operation, error) {
		if !known[id] {
			return client.Operation{}, client.NotFound
		}
		return get(ctx, id)
	}, nil
}

// each stops at the first error.
func (p *Plan) each(ctx context.Context, do func(ctx context.Context, i int, r *row) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range workers {
		group.Go(func() (err error) {
			for i := int(next.Add(1)) - 1; i < len(p.rows) && err == nil; i = int(next.Add(1)) - 1 {
				if err = ctx.Err(); err == nil {
					err = do(ctx, i, p.rows[i])
				}
			}
			return err
		})
	}
	return group.Wait()
}

// Tally counts the file's rows.
type Tally struct {
	// Unsent rows are those that a run would submit, and Due is their sum.
	Paid, Failed, UnderWay, Unsent int
	Due                            *big.Int
	// Committed is the sum of the rows under way that the balance has yet to pay.
	Committed *big.Int
}

// Tally must not be called during Run.
func (p *Plan) Tally() Tally {
	t := Tally{Due: new(big.Int), Committed: new(big.Int)}
	for _, r := range p.rows {
		switch {
		case r.result.State == Paid:
			t.Paid++
		case r.result.settled():
			t.Failed++
		case r.held:
			if t.UnderWay++; !r.mined {
				t.Committed.Add(t.Committed, r.Amount)
			}
		default:
			t.Unsent++
			t.Due.Add(t.Due, r.Amount)
		}
	}
	return t
}

// EstimateFees goes by the first unsent row that would not be refused, as if all cost the same.
// With gas given, or with no such row among the first few, it asks only for the price.
func (p *Plan) EstimateFees(ctx context.Context, gas uint64) (*big.Int, error) {
	const maxSamples = 20
	var samples []client.EstimateRequest
	count := uint64(0)
	for _, r := range p.rows {
		if r.mined || r.result.settled() {
			continue
		}
		if count++; gas == 0 && !r.held && len(samples) < maxSamples {
			request := p.request(r)
			samples = append(samples, client.EstimateRequest{To: request.To, Value: request.Value, Data: request.Data})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var err error
	for _, sample := range append(samples, client.EstimateRequest{To: &p.Status.Address}) {
		var estimate client.Estimate
		if estimate, err = p.Sender.Estimate(ctx, sample); err == nil {
			return new(big.Int).Mul(estimate.GasPrice.Int(), new(big.Int).SetUint64(cmp.Or(gas, estimate.Gas)*count)), nil
		}
		if !isRefusal(err) {
			break
		}
	}
	return nil, fmt.Errorf("the fees cannot be estimated: %w", err)
}

// isRefusal reports whether the error is about that one row.
func isRefusal(err error) bool {
	return errors.Is(err, client.WouldRevert) || errors.Is(err, client.InvalidRequest) || errors.Is(err, client.PolicyDenied)
}
