package payout

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/client"
)

// Remark is something to tell a person about one row.
type Remark struct {
	Line     int
	ID, Text string
}

// Tally counts the file's rows. Each is in one of the counts.
type Tally struct {
	// Paid leaves out what an earlier run submitted. Doubtful rows are final, and may have paid.
	Paid, PaidEarlier, UnderWay, Doubtful, Failed, Unsent int
	// Waiting counts those of the rows under way that have no nonce.
	Waiting int
	// OtherAmount counts those of the paid rows whose recipient got another amount.
	OtherAmount int
	// Sums are in the order of the file.
	Sums []*Sum
	// Earlier dates the rows of PaidEarlier, Repeats names the unsent ones that pay what another payout paid, and Outcomes explains what was not simply paid.
	Earlier, Repeats, Outcomes []Remark
}

// Tally must not be called during Run.
func (p *Plan) Tally() (t Tally) {
	for _, r := range p.rows {
		i := slices.IndexFunc(t.Sums, func(sum *Sum) bool { return sum.Asset == r.Asset })
		if i < 0 {
			i, t.Sums = len(t.Sums), append(t.Sums, &Sum{Asset: r.Asset, Due: new(big.Int), Waiting: new(big.Int), committed: map[client.Address]*big.Int{}})
		}
		switch sum, verdict := t.Sums[i], r.result.verdict(); {
		case verdict == client.VerdictPaid && r.earlier:
			t.PaidEarlier++
			t.Earlier = append(t.Earlier, Remark{r.Line, r.ID, fmt.Sprintf("%s, paid on %s by an earlier run", r.result.Amount, r.result.date())})
		case verdict == client.VerdictPaid:
			t.Paid++
		case verdict == client.VerdictNever:
			t.Failed++
		case r.unsent():
			t.Unsent, sum.Rows = t.Unsent+1, sum.Rows+1
			sum.amounts = append(sum.amounts, r.Amount)
			if sum.Due.Add(sum.Due, r.Amount); r.repeats != nil {
				t.Repeats = append(t.Repeats, Remark{r.Line, r.ID, fmt.Sprintf("pays again what %q paid on %s", r.repeats.ID, r.repeats.date())})
			}
		case r.final || r.result.State != Open:
			t.Doubtful++
		case r.result.Nonce == noNonce:
			t.UnderWay, t.Waiting = t.UnderWay+1, t.Waiting+1
			sum.Waiting.Add(sum.Waiting, r.Amount)
		default:
			if t.UnderWay++; !r.mined {
				sum.committed[r.sender] = new(big.Int).Add(sum.CommittedAt(r.sender), r.Amount)
			}
		}
		if r.result.State == PaidOtherAmount {
			t.OtherAmount++
		}
		if detail := r.result.Detail; detail != "" && detail != notSubmitted || r.result.verdict() == client.VerdictNever {
			t.Outcomes = append(t.Outcomes, Remark{r.Line, r.ID, fmt.Sprintf("%s: %s", r.result.State, cmp.Or(detail, "it paid nothing"))})
		}
	}
	return t
}

func (r *Result) date() string {
	return cmp.Or(r.FinalAt, r.StartedAt).UTC().Format(time.DateOnly)
}
