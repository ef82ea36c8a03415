package payout

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/dispatcher/dispatcher/internal/sheet"
	"github.com/dispatcher/dispatcher/internal/wholefile"
)

// The states of a row, beside an operation's own final ones.
const (
	// Open is written before a row is submitted, so it may or may not have been.
	Open = "open"
	Paid = "paid"
	// Refused took no nonce, and is tried again by the next run.
	Refused = "refused"
	// NoTransfer is a token's call that succeeded without the log of that transfer.
	NoTransfer = "no_transfer"
)

// Result is a line of the results file, which outlasts ids and knows every sender that was used.
type Result struct {
	ID, State, To, Amount, Asset, Chain, From, Hash, Detail string
	// StartedAt is before the row was first submitted.
	StartedAt time.Time
}

var resultColumns = []string{"id", "state", "to", "amount", "asset", "chain_id", "from", "hash", "detail", "started_at"}

func (r *Result) settled() bool { return r.State != Open && r.State != Refused }

// readResults returns none for a file that does not exist.
func readResults(path string) ([]*Result, error) {
	table, err := sheet.Read(path, resultColumns...)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	results := make([]*Result, len(table.Rows))
	for i, row := range table.Rows {
		cell := func(column string) string { return sheet.Untext(table.Cell(row, column)) }
		r := &Result{
			ID: cell("id"), State: cell("state"), To: cell("to"), Amount: cell("amount"), Asset: cell("asset"),
			Chain: cell("chain_id"), From: cell("from"), Hash: cell("hash"), Detail: cell("detail"),
		}
		if r.StartedAt.UnmarshalText([]byte(cell("started_at"))) != nil || r.State == "" {
			return nil, fmt.Errorf("%s, line %d: its state or started_at has been changed, so what was paid is not known: put the file back as it was written", path, row.Line)
		}
		results[i] = r
	}
	return results, err
}

func writeResults(path string, results []*Result) error {
	return wholefile.Write(path, func(file *os.File) error {
		out := csv.NewWriter(file)
		_ = out.Write(resultColumns) // the writer keeps its first error
		for _, r := range results {
			_ = out.Write([]string{sheet.Text(r.ID), r.State, r.To, r.Amount, r.Asset, r.Chain, r.From, r.Hash, sheet.Text(r.Detail), sheet.Text(r.StartedAt.Format(time.RFC3339))})
		}
		out.Flush()
		return out.Error()
	})
}
