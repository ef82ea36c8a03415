package payout

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/cli/sheet"
	"github.com/dispatcher/dispatcher/internal/wholefile"
)

// State is a row's.
type State string

// The states of a row.
const (
	// Open is written before a row is submitted, so it may or may not have been.
	Open State = "open"
	// Refused took no nonce, and is tried again by the next run.
	Refused State = "refused"
	Paid    State = "paid"
	// PaidOtherAmount is a token's transfer by which the recipient got another amount, as when the token keeps a fee.
	PaidOtherAmount State = "paid_other_amount"
	Reverted              = State(client.StateReverted)
	Cancelled             = State(client.StateCancelled)
	// Displaced and NoTransfer are final, and only the verdict says whether they may have paid.
	Displaced  = State(client.StateDisplaced)
	NoTransfer = State(client.StateNoTransfer)
)

var states = []State{Open, Refused, Paid, PaidOtherAmount, Reverted, Cancelled, Displaced, NoTransfer}

// Result is a line of the results file, which knows every sender that was used.
type Result struct {
	ID                                   string
	State                                State
	To, Amount, Asset, Chain, From, Hash string
	// Group is set for a row that went to one. From is then empty until a member has given it a nonce.
	Group string
	// Nonce is set once the dispatcher has had the row, if only to noNonce.
	Nonce, Detail string
	// StartedAt is before the row was first submitted.
	StartedAt, FinalAt time.Time
	// provedUnpaid is the verdict of a state that does not imply one.
	provedUnpaid bool
}

// noNonce is the nonce of a row that waits, or that has ended without one.
const noNonce = "none"

// owner is the --from under which the row's id counts. A group's ids are not its members'.
func (r *Result) owner() string { return cmp.Or(r.Group, r.From) }

// verdict is empty for a row that has no operation.
func (r *Result) verdict() client.Verdict {
	switch {
	case r.State == Refused:
		return ""
	case r.State == Paid || r.State == PaidOtherAmount:
		return client.VerdictPaid
	case r.State == Reverted || r.State == Cancelled || r.State != Open && r.provedUnpaid:
		return client.VerdictNever
	}
	return client.VerdictOpen
}

func (r *Result) settled() bool {
	return r.verdict() == client.VerdictPaid || r.verdict() == client.VerdictNever
}

func (r *Result) mayHavePaid() bool {
	return r.verdict() == client.VerdictPaid || r.verdict() == client.VerdictOpen
}

var (
	requiredColumns = []string{"id", "state", "to", "amount", "asset", "chain_id", "from", "hash", "detail", "started_at"}
	resultColumns   = append(slices.Clone(requiredColumns), "verdict", "nonce", "final_at", "group")
)

func columnOf(header sheet.Row, name string) int {
	return slices.IndexFunc(header.Cells, func(cell sheet.Cell) bool { return strings.EqualFold(cell.Text, name) })
}

// readResults returns none for a file that does not exist.
func readResults(path string) ([]*Result, error) {
	const fix = "so what was paid is not known: put the file back as it was written"
	table, err := sheet.ReadCSV(path, func(row sheet.Row) bool {
		return !slices.ContainsFunc(requiredColumns, func(name string) bool { return columnOf(row, name) < 0 })
	})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case errors.Is(err, sheet.ErrNoTable):
		return nil, fmt.Errorf("%w of a results file, %s", err, fix)
	case err != nil:
		return nil, err
	case len(table.Above) > 0:
		return nil, fmt.Errorf("%s, line %d: is above the header, %s", path, table.Above[0].Line, fix)
	}
	results, lines := make([]*Result, 0, len(table.Rows)), map[string]int{}
	for _, row := range table.Rows[1:] {
		cell := func(column string) string { return sheet.Untext(row.Cell(columnOf(table.Rows[0], column)).Text) }
		r := &Result{
			ID: cell("id"), State: State(cell("state")), To: cell("to"), Amount: cell("amount"), Asset: cell("asset"), Chain: cell("chain_id"),
			From: cell("from"), Group: cell("group"), Hash: cell("hash"), Nonce: cell("nonce"), Detail: cell("detail"), provedUnpaid: cell("verdict") == string(client.VerdictNever),
		}
		switch {
		case !slices.Contains(states, r.State):
			return nil, fmt.Errorf("%s, line %d: the state %.50q is unknown, %s", path, row.Line, r.State, fix)
		case lines[r.ID] != 0:
			return nil, fmt.Errorf("%s, line %d: its id is also on line %d, %s", path, row.Line, lines[r.ID], fix)
		case r.StartedAt.UnmarshalText([]byte(cell("started_at"))) != nil, cell("final_at") != "" && r.FinalAt.UnmarshalText([]byte(cell("final_at"))) != nil:
			return nil, fmt.Errorf("%s, line %d: its started_at or final_at has been changed, %s", path, row.Line, fix)
		}
		results, lines[r.ID] = append(results, r), row.Line
	}
	return results, nil
}

func writeResults(path string, results []*Result) error {
	return wholefile.Write(path, func(file *os.File) error {
		out := csv.NewWriter(file)
		_ = out.Write(resultColumns) // the writer keeps its first error
		for _, r := range results {
			finalAt := ""
			if !r.FinalAt.IsZero() {
				finalAt = r.FinalAt.Format(time.RFC3339)
			}
			_ = out.Write([]string{
				sheet.Text(r.ID), string(r.State), r.To, r.Amount, r.Asset, r.Chain, r.From, r.Hash, sheet.Text(r.Detail),
				sheet.Text(r.StartedAt.Format(time.RFC3339)), string(r.verdict()), r.Nonce, sheet.Text(finalAt), sheet.Text(r.Group),
			})
		}
		out.Flush()
		return out.Error()
	})
}
