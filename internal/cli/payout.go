package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/cli/payout"
)

type payoutFlags struct {
	File    string          `group:"Payouts" placeholder:"FILE" help:"Pay the rows of a CSV file or an .xlsx workbook, with a recipient, an amount and an id in each. It is safe to run again."`
	Sheet   string          `group:"Payouts" placeholder:"NAME" help:"The workbook's sheet, where several hold addresses."`
	Column  []payout.Column `group:"Payouts" sep:"none" placeholder:"USE=HEADER" help:"Name a column, as in to=Wallet. The uses are to, amount, id, token, unit, decimals, chain, from and ignore."`
	ERC20   *client.Address `name:"erc20" placeholder:"ADDRESS" help:"Pay in this token. Amounts are then whole tokens."`
	Unit    string          `enum:",wei,gwei,ether,tinybar,hbar,base" default:"" help:"With --erc20, base is the token's smallest unit. For a file's amounts that name none, also wei, gwei, ether, tinybar or hbar."`
	Batch   string          `group:"Payouts" placeholder:"NAME" help:"Tells this payout from an earlier one with the same rows or ids, such as last week's. A file without ids needs it."`
	Results string          `group:"Payouts" placeholder:"CSV" help:"The results file. The default is beside the file, as NAME.results.csv."`
	Yes     bool            `group:"Payouts" help:"Do not ask."`
	DryRun  bool            `group:"Payouts" help:"Check the file, try every row, and show what would be paid."`
}

func (f payoutFlags) needFile() bool {
	return f.Sheet+f.Batch+f.Results != "" || f.Column != nil || (f.Unit != "" && f.ERC20 == nil) || f.DryRun
}

var errTokenUnit = errors.New("--unit: with --erc20, amounts are whole tokens, or with --unit base its smallest unit")

func (c SendCommand) pay(ctx context.Context, options client.SubmitRequest) error {
	if c.ID != nil || c.NewID || c.To != nil || c.Value.wei != nil || c.Amount != nil || c.Data != nil || c.Call != nil || c.RetryOf != "" ||
		c.After != nil || c.Replaces != nil || c.JSON {
		return errors.New("--file: does not go with --id, --new-id, --to, --value, --amount, --data, --call, --retry-of, --after, --replaces or --json")
	}
	if c.ERC20 != nil && c.Unit != "" && c.Unit != payout.BaseUnit {
		return errTokenUnit
	}
	results := cmp.Or(c.Results, strings.TrimSuffix(c.File, filepath.Ext(c.File))+".results.csv")
	if !c.DryRun {
		// The results file itself is replaced at each write, and so cannot hold the lock.
		lock := flock.New(results + ".lock")
		if locked, err := lock.TryLock(); !locked {
			return cmp.Or(err, fmt.Errorf("another run is using %s: let it end first", results))
		}
		defer func() { _ = lock.Unlock() }()
	}
	// Only finding the sender is bounded by the command's own timeout.
	return c.run(ctx, 0, func(_ context.Context, s session) error {
		from, err := s.only("several senders could pay this")
		if err != nil {
			return err
		}
		plan := &payout.Plan{Sender: s.sender(from), Status: from, ResultsPath: results}
		file, err := payout.ReadFile(c.File, payout.Terms{
			Chain: from.ChainID, From: fromOf(from), Coin: coinOf(from), Token: c.ERC20, Unit: c.Unit, Batch: c.Batch, Sheet: c.Sheet, Columns: c.Column,
			ReadToken: func(token client.Address) (*payout.Asset, error) {
				return payout.ReadToken(ctx, plan.Sender, payout.Payers(from), token)
			},
		})
		if describeFile(file); err == nil {
			err = plan.Load(ctx, file)
		}
		if err == nil {
			err = c.describePayout(ctx, s, plan)
		}
		if err != nil {
			return fmt.Errorf("nothing was sent:\n%w", err)
		}
		if c.DryRun {
			return nil
		}
		if plan.Tally().Unsent > 0 && !c.Yes && !confirmed(ctx, "Pay?") {
			return errors.New("nothing was sent: answer yes, or give --yes")
		}
		submitted, settled := &progressBar{label: "submitted", total: len(file.Payments)}, &progressBar{label: "final", total: len(file.Payments)}
		err = plan.Run(ctx, options, c.Wait != noWait, payout.Progress{Submitted: submitted.advance, Settled: settled.advance})
		return concludePayout(plan, err, s.isPausedInDoubt(ctx, from, err))
	})
}
