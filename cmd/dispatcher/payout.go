package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
	"golang.org/x/term"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/payout"
)

type payoutFlags struct {
	File    string          `group:"Payouts" placeholder:"CSV" help:"Pay the rows of a file with the columns to, amount and optionally id. It is safe to run again."`
	ERC20   *client.Address `group:"Payouts" name:"erc20" placeholder:"ADDRESS" help:"Pay in this token. Amounts are then whole tokens."`
	Unit    string          `group:"Payouts" enum:",wei,gwei,ether,tinybar,hbar" default:"" help:"The unit of amounts that name none. The default is wei."`
	Batch   string          `group:"Payouts" placeholder:"NAME" help:"Tells this payout from an earlier one with the same rows or ids, such as last week's."`
	Results string          `group:"Payouts" placeholder:"CSV" help:"The results file. The default is beside the file, as NAME.results.csv."`
	Yes     bool            `group:"Payouts" help:"Do not ask."`
	DryRun  bool            `group:"Payouts" help:"Check the file and show what would be paid."`
}

func (c sendCommand) pay(ctx context.Context, options client.SubmitRequest) error {
	if c.ID != nil || c.To != nil || c.Value.wei != nil || c.Data != nil || c.RetryOf != "" || c.JSON {
		return errors.New("--file: does not go with --id, --to, --value, --data, --retry-of or --json")
	}
	if c.ERC20 != nil && c.Unit != "" {
		return errors.New("--unit: does not go with --erc20, whose amounts are whole tokens")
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
	return c.run(ctx, 0, func(finding context.Context, s session) error {
		from, err := s.only("several senders could pay this")
		if err != nil {
			return err
		}
		plan := &payout.Plan{
			Sender: s.sender(from), Status: from, Asset: payout.Asset{Coin: coinOf(from), Unit: c.Unit, Token: c.ERC20},
			ResultsPath: results,
		}
		var tokens *big.Int
		if c.ERC20 != nil {
			if plan.Asset.Decimals, tokens, err = payout.ReadToken(finding, plan.Sender, from.Address, *c.ERC20); err != nil {
				return err
			}
		}
		payments, err := payout.ReadFile(c.File, plan.Asset, c.Batch)
		if err == nil {
			err = plan.Load(ctx, payments)
		}
		if err == nil {
			err = describePayout(ctx, plan, tokens, c.Gas)
		}
		if err != nil {
			return fmt.Errorf("nothing was sent:\n%w", err)
		}
		if c.DryRun {
			return nil
		}
		if plan.Tally().Unsent > 0 && !c.Yes && !confirmed(ctx) {
			return errors.New("nothing was sent: answer yes, or give --yes")
		}
		submitted, settled := &progressBar{label: "submitted", total: len(payments)}, &progressBar{label: "final", total: len(payments)}
		err = plan.Run(ctx, options, c.Wait != noWait, payout.Progress{Submitted: submitted.advance, Settled: settled.advance})
		return concludePayout(plan, err)
	})
}

// describePayout refuses a payout that the sender cannot afford, since it would stop half way and hold up all behind it.
func describePayout(ctx context.Context, plan *payout.Plan, tokens *big.Int, gas uint64) error {
	tally, coin, balance := plan.Tally(), plan.Asset.Coin, plan.Status.Balance.Int()
	fmt.Printf("From      %s on chain %d\n", plan.Status.Address, plan.Status.ChainID)
	fmt.Printf("Earlier   %d rows paid, %d under way, %d failed\n", tally.Paid, tally.UnderWay, tally.Failed)
	fmt.Printf("To pay    %d rows, %s\n", tally.Unsent, plan.Asset.Format(tally.Due))
	if others := plan.Status.Backlog - tally.UnderWay; others > 0 {
		fmt.Printf("Also      %d other operations wait, whose cost is not counted here\n", others)
	}
	if tally.Unsent == 0 {
		return nil
	}
	needed := new(big.Int).Add(tally.Due, tally.Committed)
	if tokens != nil {
		fmt.Printf("Token     %s, of which the sender has %s\n", plan.Asset.Name(), plan.Asset.Format(tokens))
		if tokens.Cmp(needed) < 0 {
			return fmt.Errorf("the sender has too few tokens: it needs %s", plan.Asset.Format(needed))
		}
		needed = new(big.Int)
	}
	if balance == nil {
		return errors.New("the sender's balance is not known yet: see `dispatcher status`")
	}
	fmt.Printf("Balance   %s\n", coin.Format(balance))
	if balance.Cmp(needed) >= 0 {
		fees, err := plan.EstimateFees(ctx, gas)
		if err != nil {
			return err
		}
		fmt.Printf("Fees      about %s\n", coin.Format(fees))
		needed = fees.Add(fees, needed)
	}
	if balance.Cmp(needed) < 0 {
		return fmt.Errorf("the sender needs %s", coin.Format(needed))
	}
	return nil
}

func confirmed(ctx context.Context) bool {
	fmt.Print("Pay? Type yes: ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // the end of input is a no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "yes" || answer == "y"
	case <-ctx.Done():
		return false
	}
}

func concludePayout(plan *payout.Plan, err error) error {
	tally := plan.Tally()
	fmt.Printf("%d rows are paid, %d under way, %d failed and %d not sent. The results are in %s.\n", tally.Paid, tally.UnderWay, tally.Failed, tally.Unsent, plan.ResultsPath)
	switch {
	case err != nil:
		return exitOpen.errorf("%w\nRun the same command again to go on: it pays no row twice", err)
	case tally.Failed+tally.Unsent > 0:
		return exitOtherOutcome.errorf("not every row was paid")
	}
	return nil
}

// progressBar draws only on a terminal.
type progressBar struct {
	label       string
	mu          sync.Mutex
	done, total int
}

func (b *progressBar) advance() {
	const width, steps = 40, 1000
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.done++; b.done*steps/b.total == (b.done-1)*steps/b.total || !term.IsTerminal(int(os.Stderr.Fd())) {
		return
	}
	fmt.Fprintf(os.Stderr, "\r[%-*s] %d of %d %s", width, strings.Repeat("#", b.done*width/b.total), b.done, b.total, b.label)
	if b.done == b.total {
		fmt.Fprintln(os.Stderr)
	}
}
