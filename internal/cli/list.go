package cli

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/cli/sheet"
)

// ListCommand is `dispatcher list`.
type ListCommand struct {
	State string   `help:"Only operations in this state."`
	Since timeFlag `placeholder:"TIME" help:"From this time: RFC 3339, a UTC date, or a duration ago such as 2h."`
	Until timeFlag `placeholder:"TIME" help:"Before this time."`
	Limit *int     `help:"The most operations to show: 50 by default, and with --csv all."`
	CSV   bool     `name:"csv" help:"Print CSV, for bookkeeping."`
	remote
}

type timeFlag struct{ time time.Time }

func (t *timeFlag) UnmarshalText(text []byte) (err error) {
	if ago, err := time.ParseDuration(string(text)); err == nil {
		t.time = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t.time, err = time.Parse(layout, string(text)); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%q is not a time such as 2026-01-05T10:00:00Z, 2026-01-05 or 2h", text)
}

// Run is called by the parser.
func (c ListCommand) Run(ctx context.Context) error {
	limit := 50
	if c.CSV {
		limit = math.MaxInt
	}
	switch limit = *cmp.Or(c.Limit, &limit); {
	case limit < 1:
		return errors.New("--limit: must be at least 1")
	case c.CSV && c.JSON:
		return errors.New("give --csv or --json")
	}
	return c.run(ctx, 0, func(_ context.Context, s session) error {
		if c.CSV {
			if err := s.checkNoncesKnown(); err != nil {
				return err
			}
			return printWhole(func(w io.Writer) error { return c.export(ctx, s, w, limit) })
		}
		operations := []client.Operation{}
		for _, status := range s.configured() {
			// A copy counts towards the limit, since its group has listed one for it.
			err := c.walk(ctx, s.sender(status), limit, func(o client.Operation) bool {
				if !s.isCopy(status, o) {
					operations = append(operations, o)
				}
				return true
			})
			if err != nil {
				return err
			}
		}
		slices.SortStableFunc(operations, func(a, b client.Operation) int { return b.CreatedAt.Compare(a.CreatedAt) })
		return show(c.JSON, client.Page{Operations: operations[:min(len(operations), limit)]}, s.printOperations)
	})
}

// checkNoncesKnown refuses an export from a store that may have lost operations.
func (s session) checkNoncesKnown() error {
	for _, status := range s.configured() {
		if unknown := status.UnknownNonces; unknown != nil {
			return fmt.Errorf("the export would be short: the store does not know nonces %d to %d of %s on chain %d. Take those from the chain, and run `dispatcher resume`",
				unknown.First, unknown.Last, status.Address, status.ChainID)
		}
	}
	if i := slices.IndexFunc(s.senders, mayHaveForgotten); i >= 0 && s.senders[i].Group != nil {
		return fmt.Errorf("the export may be short: the group %s is %s", s.senders[i].Name, blockage(s.senders[i]))
	}
	return nil
}

// checkWhole has the service refuse a period from which operations have expired. It must follow the walk, during which more can.
func (c ListCommand) checkWhole(ctx context.Context, sender client.Sender) error {
	if c.Since.time.Before(time.Unix(0, 0)) {
		c.Since.time = time.Unix(0, 0)
	}
	return c.walk(ctx, sender, 1, func(client.Operation) bool { return true })
}

// export goes sender by sender, so that a long history is never held whole.
func (c ListCommand) export(ctx context.Context, s session, w io.Writer, limit int) error {
	out := csv.NewWriter(w)
	// The writer keeps its first error.
	_ = out.Write(slices.Concat([]string{
		"id", "state", "chain_id", "from", "nonce", "to", "value", "fee", "hash", "created_at", "final_at", "data", "metadata", "detail", "verdict", "paid_by",
	}, bookColumns, []string{"group", "reason", "replaces"}))
	assets := s.assets()
	// Without a token's decimals its sum would be short, so that failure ends the walk.
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	for _, status := range s.configured() {
		err := c.walkWhole(ctx, s.sender(status), limit, func(o client.Operation) bool {
			if s.isCopy(status, o) {
				return false
			}
			var to, fee, hash, finalAt string
			if o.To != nil {
				to = o.To.String()
			}
			if o.Receipt != nil {
				fee, hash = s.coins(o.ChainID, o.Receipt.Fee), o.Receipt.Hash.Hex()
			}
			if o.Final {
				finalAt = o.FinalAt.Format(time.RFC3339)
			}
			books, err := assets.bookCells(ctx, o)
			if err != nil {
				stop(err)
			}
			limit--
			_ = out.Write(slices.Concat([]string{
				sheet.Text(o.ID), string(o.State), fmt.Sprint(o.ChainID), addressCell(o.From), orEmpty(o.Nonce), to, s.coins(o.ChainID, o.Value), fee, hash,
				o.CreatedAt.Format(time.RFC3339), finalAt, o.Data.String(), sheet.Text(string(o.Metadata)), sheet.Text(o.Detail), string(o.Verdict), orEmpty(o.PaidBy),
			}, books, []string{sheet.Text(o.Group), o.Reason, sheet.Text(o.Replaces)}))
			return true
		})
		err = cmp.Or(context.Cause(ctx), err)
		// An export that ends at its limit claims nothing of what came earlier.
		if err == nil && limit > 0 {
			err = c.checkWhole(ctx, s.sender(status))
		}
		if err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}
