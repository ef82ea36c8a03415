package payout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/cli/sheet"
	"github.com/dispatcher/dispatcher/internal/erc20"
)

// batchReach is how long before and after a batch's known rows its other rows are looked for.
const batchReach = time.Hour

// compareWithGone refuses a new row that may be one of an earlier run, edited. That looks like one row gone and another added.
func (p *Plan) compareWithGone(ctx context.Context, gone, added []*Result) error {
	isAdded := make(map[*Result]bool, len(added))
	for _, result := range added {
		isAdded[result] = true
	}
	fresh := slices.DeleteFunc(slices.Clone(p.rows), func(r *row) bool { return !isAdded[r.result] || !r.unsent() || r.mistake != nil })
	if len(fresh) == 0 {
		return nil
	}
	var ofBatch *Result
	byTransfer, byRecipient := map[transfer][]*Result{}, map[string]*Result{}
	for _, old := range gone {
		byTransfer[old.transfer()] = append(byTransfer[old.transfer()], old)
		if isContentID.MatchString(old.ID) {
			byRecipient[old.transfer().to] = old
		} else if p.madeForBatch(old.ID) {
			ofBatch = old
		}
	}
	// A copy's results file knows none of the earlier rows, but the dispatcher may.
	listed, err := p.listGone(ctx, isAdded)
	switch expired := errors.Is(err, client.InvalidRequest); {
	case expired && ofBatch == nil && p.madeForBatch(fresh[0].ID):
		return errors.New("this batch is older than the dispatcher's history, so a new row cannot be told from a correction: " +
			"give the batch's first --results file, or pay a file of only the new rows under a new --batch")
	case err != nil && !expired:
		return err
	}
	byListedTransfer := map[transfer][]*Result{}
	for _, old := range listed {
		if byListedTransfer[old.transfer()] = append(byListedTransfer[old.transfer()], old); ofBatch == nil && p.madeForBatch(old.ID) {
			ofBatch = old
		}
	}
	for _, r := range fresh {
		same, edited := byTransfer[r.transfer()], byRecipient[r.transfer().to]
		if i := slices.IndexFunc(same, func(old *Result) bool { return p.mayHaveBecome(old, r.ID) }); i >= 0 {
			edited = same[i]
		}
		elsewhere := byListedTransfer[r.transfer()]
		switch i := slices.IndexFunc(elsewhere, func(old *Result) bool { return p.mayHaveBecome(old, r.ID) }); {
		case ofBatch != nil && p.madeForBatch(r.ID):
			r.mistake = correction(ofBatch)
		case edited == nil && i >= 0:
			r.mistake = fmt.Errorf("%s was sent %s together with other rows of this file, as %q, and that row is gone: put its id back. If this is another payment, pay it from a file of its own",
				r.To, elsewhere[i].Amount, elsewhere[i].ID)
		case edited != nil:
			r.mistake = fmt.Errorf("%s was sent %s by an earlier run, as %q, and that row is gone: put it back as it was. If this is another payout, give a new --results file",
				r.To, edited.Amount, edited.ID)
		case len(same) > 0:
			r.repeats = same[len(same)-1]
		}
	}
	return nil
}

func correction(old *Result) error {
	return fmt.Errorf("is new to this batch, which has sent %s as %q, and that row is gone: a correction would be paid on top of it. "+
		"Put that row back as it was, and pay what is still owed under a new --batch", cmp.Or(old.Amount, "a payment"), old.ID)
}

func (p *Plan) madeForBatch(id string) bool {
	parts := isBatchID.FindStringSubmatch(id)
	return parts != nil && parts[1] == p.batch
}

// mayHaveBecome reports whether the id may stand for the old row, which paid the same. Next month's invoice does not.
func (p *Plan) mayHaveBecome(old *Result, id string) bool {
	if old.State == Open || compact(old.ID) == compact(id) {
		return true // a payout is unfinished, or an id or a batch is spelled another way
	}
	was, inBatch := old.ID, true
	if p.batch != "" {
		was, inBatch = strings.CutPrefix(was, p.batch+"/")
	}
	is := strings.TrimPrefix(id, p.batch+"/")
	wholeNumber := func(text string) string {
		return strings.TrimLeft(compact(strings.TrimSuffix(strings.TrimSuffix(text, ".00"), ".0")), "0")
	}
	return inBatch && (isBatchID.MatchString(old.ID) || isBatchID.MatchString(id) || // a column of ids has come or gone
		strings.HasSuffix(was, "/"+is) || // --batch has been left out
		sheet.MayRewrite(was) || wholeNumber(was) == wholeNumber(is))
}

// listGone finds the operations that this file lacks, from around the time when another run sent the rows that it shares.
func (p *Plan) listGone(ctx context.Context, isAdded map[*Result]bool) (gone []*Result, err error) {
	coin, tokens := p.rows[0].Asset, map[client.Address]*Asset{}
	var times []time.Time
	inFile := make(map[string]bool, len(p.rows))
	for _, r := range p.rows {
		if r.Asset.Token == nil {
			coin = r.Asset
		} else {
			tokens[*r.Asset.Token] = r.Asset
		}
		if inFile[r.ID] = true; r.held && isAdded[r.result] {
			times = append(times, r.result.StartedAt)
		}
	}
	if len(times) == 0 {
		return nil, nil
	}
	request := client.ListRequest{Limit: pageSize, Since: slices.MinFunc(times, time.Time.Compare).Add(-batchReach), Until: slices.MaxFunc(times, time.Time.Compare).Add(batchReach)}
	for {
		listing, cancel := context.WithTimeout(ctx, requestTimeout)
		page, err := p.Sender.List(listing, request)
		if cancel(); err != nil {
			return nil, err
		}
		for _, operation := range page.Operations {
			if !inFile[operation.ID] && operation.State != client.StateSigned && !paidNothing(operation) && operation.To != nil {
				old := resultOf(operation, cmp.Or(tokens[*operation.To], coin))
				old.State, gone = Paid, append(gone, old)
			}
		}
		if request.Cursor = page.Cursor; page.Cursor == "" {
			return gone, nil
		}
	}
}

// resultOf describes an operation that no row may have. It gives the transfer if that is in the asset.
func resultOf(operation client.Operation, asset *Asset) *Result {
	result := &Result{ID: operation.ID, State: Open, Asset: asset.Name()}
	if paidNothing(operation) {
		result.State = Cancelled
	}
	if payment, ok := erc20.DecodePayment(operation.Data); ok && asset.Token != nil && operation.To != nil && *operation.To == *asset.Token {
		result.To, result.Amount = payment.Recipient.Hex(), asset.Format(payment.Amount)
	} else if operation.To != nil && len(operation.Data) == 0 && asset.Token == nil {
		result.To, result.Amount = operation.To.String(), asset.Format(operation.Value.Int())
	}
	return result
}
