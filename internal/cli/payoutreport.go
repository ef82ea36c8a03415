package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/cli/payout"
)

// maxRemarks is how many rows are shown of those that the results file has too.
const maxRemarks = 20

const mayBeForgotten = "Those transactions may have paid rows of this file. Before you resume, take such rows out, or give the --results file of the run that paid them"

func describeFile(file payout.File) {
	var used, unused []string
	for _, column := range file.Columns {
		switch {
		case column.Used():
			used = append(used, fmt.Sprintf("%s = %q", column.Role, column.Name))
		case column.Name != "":
			unused = append(unused, fmt.Sprintf("%q", column.Name))
		}
	}
	if len(used) == 0 {
		return
	}
	if file.Sheet != "" {
		fmt.Printf("Sheet     %q\n", file.Sheet)
	}
	for _, name := range file.OtherSheets {
		unused = append(unused, fmt.Sprintf("the sheet %q", name))
	}
	for _, line := range file.Skipped {
		unused = append(unused, fmt.Sprint("line ", line))
	}
	fmt.Printf("Columns   %s\nNot used  %s\n", strings.Join(used, ", "), cmp.Or(strings.Join(unused, ", "), "-"))
}

func printRemarks(remarks []payout.Remark, limit int) {
	for _, remark := range remarks[:min(len(remarks), limit)] {
		fmt.Printf("          line %d, %s: %s\n", remark.Line, printable(remark.ID), printable(remark.Text))
	}
	if len(remarks) > limit {
		fmt.Printf("          and %d more\n", len(remarks)-limit)
	}
}

// describePayout refuses a payout that the sender cannot afford, since it would stop half way.
func (c SendCommand) describePayout(ctx context.Context, s session, plan *payout.Plan) error {
	tally := plan.Tally()
	from, holder := plan.Status.Address.String(), "the sender has"
	if group := plan.Status.Group; group != nil {
		from, holder = fmt.Sprintf("the group %s, of %d senders,", plan.Status.Name, len(group.Senders)), "its members have"
	}
	fmt.Printf("From      %s on chain %d\n", from, plan.Status.ChainID)
	fmt.Printf("Earlier   %d rows paid, %d under way, %d in doubt, %d failed\n", tally.PaidEarlier, tally.UnderWay, tally.Doubtful, tally.Failed)
	printRemarks(tally.Earlier, maxRemarks)
	if tally.Waiting > 0 {
		fmt.Printf("Waiting   %d of those under way have no nonce yet\n", tally.Waiting)
	}
	if c.DryRun {
		printRemarks(tally.Outcomes, maxRemarks)
	}
	for _, sum := range tally.Sums {
		fmt.Printf("To pay    %d rows, %s\n", sum.Rows, sum.Asset.Format(sum.Due))
		if sum.Asset.Token != nil {
			fmt.Printf("          of %s, of which %s %s\n", sum.Asset, holder, sum.Asset.Format(sum.Asset.Balance()))
		}
	}
	printRemarks(tally.Repeats, maxRemarks)
	if tally.Unsent == 0 {
		if tally.UnderWay > 0 {
			fmt.Println("Every row has been sent. Those under way go on by themselves, and need no other command.")
		} else if tally.PaidEarlier > 0 && c.Batch == "" {
			fmt.Println("Nothing new is in this file. If it is another payout with the same ids, give it a --batch of its own.")
		}
		return nil
	}
	if mayHaveForgotten(plan.Status) {
		return exitRefused.errorf("paused: %s\n%s", orEmpty(plan.Status.BlockedDetail), mayBeForgotten)
	}
	if plan.Status.Paused {
		fmt.Println("Paused    it takes no new row until it is resumed")
	}
	progress := func() {}
	if c.DryRun {
		progress = (&progressBar{label: "tried", total: tally.Unsent}).advance
	}
	trial, err := plan.Try(ctx, c.Gas, c.DryRun, progress)
	if err != nil {
		return err
	}
	if len(trial.Refused) > 0 {
		fmt.Printf("Failing   %d of the rows that were tried\n", len(trial.Refused))
		printRemarks(trial.Refused, len(trial.Refused))
	}
	if err := s.checkFunds(ctx, plan, tally, trial.Fees); err != nil || !c.DryRun || len(trial.Refused) == 0 {
		return err
	}
	return exitOtherOutcome.errorf("%d rows would fail", len(trial.Refused))
}

// isPausedInDoubt reports whether the error is a pause for ids that may be forgotten. Without a status it assumes so.
func (s session) isPausedInDoubt(ctx context.Context, from client.Status, refusal error) bool {
	switch {
	case !errors.Is(refusal, client.Paused):
		return false
	case from.Group == nil && (strings.Contains(refusal.Error(), "pay again") || strings.Contains(refusal.Error(), "forgotten")):
		return true // a sender's status has no field for a doubt that names no nonces
	}
	ctx, cancel := context.WithTimeout(ctx, remoteTimeout)
	defer cancel()
	status, err := s.sender(from).Status(ctx)
	return err != nil || mayHaveForgotten(status)
}

func concludePayout(plan *payout.Plan, err error, pausedInDoubt bool) error {
	tally := plan.Tally()
	fmt.Printf("%d rows are paid by this run, and %d by an earlier one; %d under way, %d in doubt, %d failed and %d not sent. The results are in %s.\n",
		tally.Paid, tally.PaidEarlier, tally.UnderWay, tally.Doubtful, tally.Failed, tally.Unsent, plan.ResultsPath)
	if tally.Waiting > 0 {
		fmt.Printf("%d of those under way are waiting for a nonce, and go on by themselves.\n", tally.Waiting)
	}
	printRemarks(tally.Outcomes, maxRemarks)
	switch {
	case pausedInDoubt:
		return exitOpen.errorf("%w\n%s", err, mayBeForgotten)
	case err != nil:
		return exitOpen.errorf("%w\nRun the same command again to go on: it pays no row twice", err)
	case tally.Doubtful > 0:
		return exitOpen.errorf("%d rows are final, and may have paid: look on the chain, and do not send them under other ids", tally.Doubtful)
	case tally.Failed+tally.Unsent > 0:
		return exitOtherOutcome.errorf("not every row was paid")
	case tally.OtherAmount > 0:
		return exitOtherOutcome.errorf("every row was paid, and %d of them arrived as another amount: do not pay those again in full", tally.OtherAmount)
	}
	return nil
}
