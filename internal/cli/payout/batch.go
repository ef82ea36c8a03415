package payout

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatcher/dispatcher/client"
)

// batchID is that of a recipient's nth payment in a file without ids. It leaves out the amount,
// so that a corrected copy of the file meets the payment that it corrects, however late and wherever it is saved.
func batchID(batch string, to client.Address, n int) string {
	return fmt.Sprintf("%s/0x%x/%d", batch, to[:], n)
}

var (
	isBatchID = regexp.MustCompile(`(?s)^(.*)/0x[0-9a-f]{40}/[0-9]+$`)
	// isContentID matches the ids that stores and results files of format 1 have for a file without ids.
	isContentID = regexp.MustCompile(`^payout-[0-9a-f]{32}-[0-9]+$`)
)

// giveIDs also forms the queues.
func (p *Plan) giveIDs(ctx context.Context, earlier map[string]*Result) error {
	if err := p.adoptContentIDs(ctx, earlier); err != nil {
		return err
	}
	var nameless [][]*row
	index := map[client.Address]int{}
	for i, r := range p.rows {
		if r.ID != "" {
			p.queues = append(p.queues, p.rows[i:i+1])
		} else if known, ok := index[r.To]; ok {
			nameless[known] = append(nameless[known], r)
		} else {
			index[r.To], nameless = len(nameless), append(nameless, []*row{r})
		}
	}
	p.queues = append(p.queues, nameless...)
	return each(ctx, nameless, func(ctx context.Context, rows []*row) error { return p.number(ctx, rows, earlier) })
}

// adoptContentIDs gives a row the id under which its batch has already paid it.
func (p *Plan) adoptContentIDs(ctx context.Context, earlier map[string]*Result) error {
	if p.batch == "" {
		return nil
	}
	ids, repeats := make(map[*row]string, len(p.rows)), map[[sha256.Size]byte]int{}
	for _, r := range p.rows {
		content := sha256.Sum256(fmt.Appendf(nil, "%q %s %x %s", p.batch, asEther(r.Asset.Name()), r.To[:], r.Amount))
		repeats[content]++
		ids[r] = fmt.Sprintf("payout-%x-%d", content[:16], repeats[content])
	}
	return each(ctx, p.rows, func(ctx context.Context, r *row) (err error) {
		found := earlier[ids[r]] != nil && earlier[ids[r]].State != Refused
		if !found && earlier[r.ID] == nil {
			_, found, err = p.find(ctx, ids[r])
		}
		if found {
			r.ID = ids[r]
		}
		return err
	})
}

// number matches one recipient's rows with the payments that it has had in this batch, gives the others the next numbers, and sorts them by number.
// A queue stops at its first refusal, so the numbers that the dispatcher knows have no gap.
func (p *Plan) number(ctx context.Context, rows []*row, earlier map[string]*Result) error {
	slices.SortStableFunc(rows, func(a, b *row) int {
		return cmp.Or(a.Amount.Cmp(b.Amount), strings.Compare(a.Asset.Name(), b.Asset.Name()))
	})
	var missing error
	n, left := 1, rows
	for ; len(left) > 0; n++ {
		id := batchID(p.batch, rows[0].To, n)
		match, old, err := p.match(ctx, id, earlier[id], left)
		if err != nil {
			return err
		}
		if old == nil {
			break
		}
		if match >= 0 {
			r := left[match]
			copy(left[1:], left[:match])
			left[0], r.ID, left = r, id, left[1:]
		} else if old.mayHavePaid() {
			missing = correction(old)
		}
	}
	for i, r := range left {
		r.ID, r.mistake = batchID(p.batch, r.To, n+i), missing
		r.absent = i == 0
	}
	return nil
}

// match returns what is known of the id, or nil, and the first of the rows that has its intent, or -1.
func (p *Plan) match(ctx context.Context, id string, old *Result, rows []*row) (int, *Result, error) {
	if old != nil && old.State != Refused {
		return slices.IndexFunc(rows, func(r *row) bool { return r.matches(old) }), old, nil
	}
	operation, found, err := p.find(ctx, id)
	if !found {
		return -1, nil, err
	}
	old = resultOf(operation, rows[0].Asset)
	for i, r := range rows {
		if same, err := p.hasIntent(ctx, operation, r.Payment); same || err != nil {
			return i, old, err
		}
	}
	return -1, old, nil
}
