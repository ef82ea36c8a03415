package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/cli/sweep"
	"github.com/dispatcher/dispatcher/storage"
)

// maxCancelsShown is how many operations are shown by name.
const maxCancelsShown = 10

// cancelMany is `cancel --all` and `cancel --batch`.
func (c CancelCommand) cancelMany(ctx context.Context) error {
	switch {
	case c.Nonce != nil || c.operationFlags != operationFlags{} || c.JSON:
		return errors.New("--all and --batch do not go with an id, a hash, --nonce or --json")
	case c.Batch != nil && *c.Batch == "":
		return errors.New("--batch: is empty")
	}
	// Only finding the senders is bounded by the command's own timeout.
	return c.run(ctx, 0, func(_ context.Context, s session) error {
		var sources []*sweep.Source
		for _, status := range s.configured() {
			sources = append(sources, &sweep.Source{Sender: s.sender(status), Status: status})
		}
		read := func() (*sweep.Plan, error) { return sweep.Read(ctx, sources, orEmpty(c.Batch)) }
		plan, err := c.agree(ctx, s, sources, read)
		if err != nil {
			return fmt.Errorf("nothing was cancelled: %w", err)
		}
		if plan.Len() == 0 {
			return c.reportNothing(ctx, s)
		}
		var later *sweep.Plan
		if err = plan.Run(ctx, (&progressBar{label: "cancelled", total: plan.Len()}).advance); err == nil {
			err = plan.Settle(ctx, c.asWait(c.Wait), c.WaitTimeout)
		}
		if err == nil {
			later, err = read()
		}
		reportCancels(plan)
		switch {
		case client.Refused(err) && errors.Is(err, client.Unauthorized):
			return err
		case err != nil:
			return exitOpen.errorf("%w\nRun the same command again to go on", err)
		}
		return c.judgeCancels(plan, later.Since(plan))
	})
}

// reportNothing fails for a batch that has no row at all, since a mistyped name would pass for a cancel that is done.
func (c CancelCommand) reportNothing(ctx context.Context, s session) error {
	known := c.Batch == nil
	for _, status := range s.configured() {
		if known {
			break
		}
		if err := (ListCommand{}).walk(ctx, s.sender(status), 1, func(o client.Operation) bool {
			known = known || strings.HasPrefix(storage.IDAtGroup(o.Group, o.ID), *c.Batch+"/")
			return known
		}); err != nil {
			return err
		}
	}
	if !known {
		return exitRefused.errorf("--batch: no operation of a batch %q is known, so nothing was cancelled: check its name", *c.Batch)
	}
	fmt.Println("No such operation is open, so there is nothing to cancel.")
	return nil
}

// agree returns a plan that is as new as the answer, and has nothing to cancel that was not shown.
func (c CancelCommand) agree(ctx context.Context, s session, sources []*sweep.Source, read func() (*sweep.Plan, error)) (*sweep.Plan, error) {
	plan, err := read()
	for err == nil && plan.ToCancel() > 0 {
		if err := s.describeCancels(sources, plan); err != nil || c.Yes {
			return plan, err
		}
		if !confirmed(ctx, "Cancel them?") {
			return nil, errors.New("answer yes, or give --yes")
		}
		shown := plan
		if plan, err = read(); err != nil || plan.Since(shown) == 0 {
			break
		}
		fmt.Printf("\n%d more have come since, so nothing is cancelled yet. A pause keeps new ones out.\n", plan.Since(shown))
	}
	return plan, err
}

func (s session) describeCancels(sources []*sweep.Source, plan *sweep.Plan) error {
	operations, forecast := plan.Operations(), plan.Forecast()
	err := show(false, client.Page{Operations: operations[:min(len(operations), maxCancelsShown)]}, func(t *table, newest client.Page) {
		s.printOperations(t, newest)
		if more := len(operations) - maxCancelsShown; more > 0 {
			t.row(fmt.Sprintf("and %d more", more))
		}
		var rows [][]string
		for _, source := range sources {
			if count, has := forecast[source]; has {
				rows = append(rows, []string{
					fmt.Sprint(source.Status.ChainID), labelOf(source.Status),
					fmt.Sprint(count.Free + count.Ending), fmt.Sprint(count.NoOp), fmt.Sprint(count.TooLate), fmt.Sprint(count.Replaced),
				})
			}
		}
		t.section([]string{"CHAIN", "FROM", "FREE", "NEED A NO-OP", "TOO LATE", "REPLACED"}, rows)
	})
	if dependents := plan.Dependents(); dependents > 0 {
		fmt.Printf("%d other operations wait for these, and will be cancelled with them.\n", dependents)
	}
	if slices.ContainsFunc(operations, func(o client.Operation) bool { return o.State != client.StateIncluded && !s.isStopped(o) }) {
		fmt.Println("Operations are still signed and paid while this runs, unless their senders and groups are paused: see `dispatcher pause`.")
	}
	return err
}

// isStopped reports whether whoever would move the operation next is known to be paused.
func (s session) isStopped(o client.Operation) bool {
	return slices.ContainsFunc(s.senders, func(status client.Status) bool {
		return status.Paused && status.ChainID == o.ChainID && status.Address == o.From && (status.Group == nil || status.Name == o.Group)
	})
}

func reportCancels(plan *sweep.Plan) {
	count := plan.Outcome()
	fmt.Printf("%d were free, %d need a no-op, and %d were too late.\n", count.Free, count.NoOp, count.TooLate)
	late := slices.DeleteFunc(plan.Operations(), func(o client.Operation) bool {
		return o.Verdict != client.VerdictPaid && !sweep.Ran(o) && !o.Superseded
	})
	for _, o := range late[:min(len(late), maxCancelsShown)] {
		outcome := string(o.State)
		if o.Superseded {
			outcome += ", but " + supersededMeaning
		}
		fmt.Printf("  too late: %s is %s\n", printable(o.ID), outcome)
	}
	if more := len(late) - maxCancelsShown; more > 0 {
		fmt.Printf("  and %d more\n", more)
	}
	for _, other := range []struct {
		count int
		words string
	}{
		{count.Replaced, "are replaced, and end with their replacements"},
		{count.Ending, "have no nonce, and are not final yet"},
		{count.Doubtful, "are final, and may have paid"},
		{count.Left, "are not known to be cancelled"},
	} {
		if other.count > 0 {
			fmt.Printf("%d %s.\n", other.count, other.words)
		}
	}
}

func (c CancelCommand) judgeCancels(plan *sweep.Plan, newcomers int) error {
	count, operations := plan.Outcome(), plan.Operations()
	if slices.ContainsFunc(operations, func(o client.Operation) bool { return !o.Final && !sweep.Ran(o) }) {
		fmt.Println("An attempt that is already out may still be mined. Only a final state says whether it ran.")
	} else if count.NoOp > 0 {
		fmt.Printf("All %d no-ops are final, so those operations will never run.\n", count.NoOp)
	}
	switch {
	case newcomers+count.Left > 0:
		return exitOpen.errorf("%d operations came or changed while this ran, and are not cancelled: pause, and run the command again", newcomers+count.Left)
	case count.Doubtful > 0:
		return exitOpen.errorf("%d operations may have paid: look on the chain, and do not send them under other ids", count.Doubtful)
	}
	for _, o := range operations {
		if err := checkWait(c.Wait, o); err != nil {
			return err
		}
	}
	if count.TooLate > 0 {
		return exitOtherOutcome.errorf("the cancel came too late for %d operations", count.TooLate)
	}
	return nil
}
