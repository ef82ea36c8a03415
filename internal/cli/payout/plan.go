package payout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/erc20"
)

const (
	// workers is how many requests are in hand at once.
	workers = 64
	// requestTimeout is how long one request is repeated before the run gives up.
	requestTimeout = time.Minute
	pageSize       = 1000
)

// Sender is the part of client.Sender that a payout uses.
type Sender interface {
	Submit(context.Context, client.SubmitRequest) (client.Operation, error)
	Get(context.Context, client.GetRequest) (client.Operation, error)
	List(context.Context, client.ListRequest) (client.Page, error)
	Estimate(context.Context, client.EstimateRequest) (client.Estimate, error)
	Status(context.Context) (client.Status, error)
}

// Plan is a file, compared with its results file and with what the dispatcher holds.
type Plan struct {
	Sender Sender
	Status client.Status
	// ResultsPath need not exist.
	ResultsPath string

	batch string
	rows  []*row
	// queues holds the rows again. Those of one queue are submitted in order.
	queues [][]*row
	// results also keeps the rows of earlier runs that have left the file.
	results []*Result
}

type row struct {
	Payment
	result *Result
	// held is set once the dispatcher has the operation, mined once the chain has, and final once there is no more to wait for.
	held, mined, final bool
	// sender has the row's nonce.
	sender client.Address
	// absent is set if the dispatcher has been found not to know the id.
	absent bool
	// earlier is set if another run submitted the row.
	earlier bool
	// untried is set while this run has marked the row open, and is sure that it has taken no nonce.
	untried bool
	// repeats is a row of another payout that paid the same.
	repeats *Result
	mistake error
}

func (r *row) unsent() bool { return !r.held && (r.result.State == Refused || r.result.State == Open) }

// Load changes nothing. Its error lists every row that could be paid twice.
func (p *Plan) Load(ctx context.Context, file File) error {
	results, err := readResults(p.ResultsPath)
	if err != nil {
		return err
	}
	earlier := make(map[string]*Result, len(results))
	for _, result := range results {
		earlier[result.ID] = result
	}
	p.batch = file.Batch
	for _, payment := range file.Payments {
		p.rows = append(p.rows, &row{Payment: payment})
	}
	if err := p.giveIDs(ctx, earlier); err != nil {
		return err
	}
	var added []*Result
	for _, r := range p.rows {
		old := earlier[r.ID]
		if r.mistake = errors.Join(r.mistake, p.compareWithResult(r, old)); old == nil {
			added = append(added, r.result)
		}
		delete(earlier, r.ID)
	}
	if err := each(ctx, p.rows, p.compareWithDispatcher); err != nil {
		return err
	}
	gone := slices.DeleteFunc(slices.Clone(results), func(r *Result) bool { return earlier[r.ID] == nil || !r.mayHavePaid() })
	if err := p.compareWithGone(ctx, gone, added); err != nil {
		return err
	}
	p.results = append(slices.DeleteFunc(results, func(r *Result) bool { return earlier[r.ID] != nil && r.State == Refused }), added...)
	// The backlog and the balance must not be older than what is known of the rows.
	asking, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if p.Status, err = p.Sender.Status(asking); err != nil {
		return err
	}
	var mistakes []error
	for _, r := range p.rows {
		if r.earlier = !r.unsent(); r.mistake != nil {
			mistakes = append(mistakes, fmt.Errorf("line %d: %w", r.Line, r.mistake))
		}
	}
	return errors.Join(mistakes...)
}

// origin has the columns that say where this run sends its rows.
func (p *Plan) origin() Result {
	origin := Result{Chain: strconv.FormatUint(p.Status.ChainID, 10)}
	if p.Status.Group != nil {
		origin.Group = p.Status.Name
	} else {
		origin.From = p.Status.Address.String()
	}
	return origin
}

func (p *Plan) owns(result *Result) bool {
	return strings.EqualFold(result.owner(), new(p.origin()).owner())
}

func (p *Plan) compareWithResult(r *row, old *Result) error {
	fresh := p.origin()
	fresh.ID, fresh.State, fresh.Detail = r.ID, Refused, notSubmitted
	fresh.To, fresh.Amount, fresh.Asset = r.To.String(), r.Asset.Format(r.Amount), r.Asset.Name()
	switch r.result = old; {
	case old == nil:
		r.result = &fresh
	case old.State == Refused:
		*old = fresh
	case !r.matches(old):
		return fmt.Errorf("id %q was used for %s to %s (%s): put that back, or give this row a new id", r.ID, old.Amount, old.To, old.State)
	case old.Chain != fresh.Chain:
		return fmt.Errorf("an earlier run sent this row on chain %s: use --chain %[1]s, or to pay it again, a new --batch", old.Chain)
	case old.State == Open && !p.owns(old):
		return fmt.Errorf("an earlier run may have paid this row from another sender or group: finish that run, with --from %s", old.owner())
	}
	return nil
}

// transfer is a payment as the results file spells it.
type transfer struct{ to, asset, amount string }

func (p Payment) transfer() transfer {
	return (&Result{To: p.To.String(), Asset: p.Asset.Name(), Amount: p.Asset.Format(p.Amount)}).transfer()
}

func (r *Result) transfer() transfer {
	number, _, _ := strings.Cut(r.Amount, " ")
	return transfer{strings.ToLower(r.To), strings.ToLower(asEther(r.Asset)), number}
}

// asEther gives every EVM coin one name, as results files and ids of format 1 do.
func asEther(asset string) string {
	if strings.HasPrefix(asset, "0x") || asset == string(amount.Hbar) {
		return asset
	}
	return string(amount.Ether)
}

func (p Payment) matches(result *Result) bool { return p.transfer() == result.transfer() }

func (p *Plan) compareWithDispatcher(ctx context.Context, r *row) error {
	if r.mistake != nil || r.absent || r.result.settled() || !p.owns(r.result) {
		return nil //nolint:nilerr // the row has its mistake, and the others are still checked
	}
	operation, found, err := p.find(ctx, r.ID)
	if err != nil {
		return err
	}
	if !found {
		if r.result.State == Open && r.result.Nonce != "" {
			r.mistake = fmt.Errorf("an earlier run submitted this row, with nonce %s, and the dispatcher has lost it: look on the chain, and set its state in %s to %q or %q",
				r.result.Nonce, p.ResultsPath, Paid, Refused)
		}
		return nil
	}
	switch same, err := p.hasIntent(ctx, operation, r.Payment); {
	case err != nil:
		return err
	case !same:
		r.mistake = fmt.Errorf("id %q belongs to an operation with another recipient, asset or amount (%s): put that back, or give this row a new id", r.ID, operation.State)
	default:
		r.note(operation)
	}
	return nil
}

func (p *Plan) find(ctx context.Context, id string) (operation client.Operation, found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if operation, err = p.Sender.Get(ctx, client.GetRequest{ID: id}); errors.Is(err, client.NotFound) {
		return operation, false, nil
	}
	return operation, err == nil, err
}

// hasIntent asks the dispatcher about a short record, which shows no intent but still refuses another.
func (p *Plan) hasIntent(ctx context.Context, operation client.Operation, payment Payment) (bool, error) {
	request := payment.request()
	if !operation.Expired {
		return operation.To != nil && *operation.To == *request.To && operation.Value.Int().Cmp(request.Value.Int()) == 0 && bytes.Equal(operation.Data, request.Data), nil
	}
	// With a deadline that has passed, the request can repeat an operation, and never make one.
	request.ID, request.Deadline = operation.ID, time.Unix(1, 0)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := p.Sender.Submit(ctx, request)
	if err != nil && !errors.Is(err, client.IntentMismatch) {
		return false, fmt.Errorf("line %d: comparing it with the expired operation %q: %w", payment.Line, operation.ID, err)
	}
	return err == nil, nil
}

func (p Payment) request() client.SubmitRequest {
	if p.Asset.Token == nil {
		return client.SubmitRequest{ID: p.ID, To: &p.To, Value: client.NewWei(p.Amount)}
	}
	data := erc20.Transfer.Call(erc20.Word(common.Address(p.To)), common.BigToHash(p.Amount))
	return client.SubmitRequest{ID: p.ID, To: p.Asset.Token, Value: client.NewWei(new(big.Int)), Data: data}
}

// each stops at the first error.
func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range workers {
		group.Go(func() (err error) {
			for i := int(next.Add(1)) - 1; i < len(items) && err == nil; i = int(next.Add(1)) - 1 {
				if err = ctx.Err(); err == nil {
					err = do(ctx, items[i])
				}
			}
			return err
		})
	}
	return group.Wait()
}
