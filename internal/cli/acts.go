package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/dispatcher/dispatcher/client"
)

// CancelCommand is `dispatcher cancel`.
type CancelCommand struct {
	operationFlags
	Nonce *uint64 `help:"A nonce that no operation has, to fill it."`
	Wait  string  `enum:"none,included,final" default:"none" help:"What to wait for: ${enum}."`
	waitFlags
	remote
}

// Run is called by the parser.
func (c CancelCommand) Run(ctx context.Context) error {
	if (c.Nonce == nil) == (c.operationFlags == operationFlags{}) {
		return errors.New("give an operation's id or hash, or --nonce")
	}
	return c.run(ctx, c.WaitTimeout, func(ctx context.Context, s session) error {
		operation, sender, err := c.target(ctx, s)
		// One that is final is judged as it stands, so that the command can be run again.
		if err == nil && !operation.Final {
			operation, err = sender.Cancel(ctx, client.CancelRequest{ID: operation.ID, Nonce: c.Nonce, Wait: c.asWait(c.Wait), WaitTimeout: client.Duration(c.WaitTimeout)})
		}
		if err == nil {
			err = show(c.JSON, operation, s.printOperation)
		}
		switch {
		case err != nil:
			return err
		case c.Nonce != nil:
		case operation.Verdict == client.VerdictPaid:
			return exitOtherOutcome.errorf("the cancel came too late: the operation is %s, and was paid", operation.State)
		case operation.Final && operation.Verdict != client.VerdictNever:
			return inDoubt(operation)
		case operation.State == client.StateReverted || operation.State == client.StateNoTransfer:
			return exitOtherOutcome.errorf("the cancel came too late: the operation is %s, and paid nothing", operation.State)
		case ran(operation):
			return exitOpen.errorf("the cancel came too late, unless a reorg undoes the operation's block")
		case !operation.Final:
			fmt.Fprintln(os.Stderr, "An attempt that is already out may still be mined. Only a final state says whether it ran.")
		}
		return checkWait(c.Wait, operation)
	})
}

// ran reports whether the operation's receipt is that of the operation itself.
func ran(operation client.Operation) bool {
	return operation.Receipt != nil && slices.ContainsFunc(operation.Attempts, func(a client.Attempt) bool {
		return a.Hash == operation.Receipt.Hash && a.Kind != "cancel"
	})
}

// target returns no operation for a bare nonce.
func (c CancelCommand) target(ctx context.Context, s session) (client.Operation, client.Sender, error) {
	if c.Nonce == nil {
		return c.find(ctx, s)
	}
	status, err := s.only("several senders have that nonce")
	return client.Operation{}, s.sender(status), err
}

// BumpCommand is `dispatcher bump`.
type BumpCommand struct {
	operationFlags
	MaxFeePerGas ceilingFlag `placeholder:"AMOUNT" help:"Raise the operation's ceiling to this, at most the chain's."`
	Wait         string      `enum:"none,included,final" default:"none" help:"What to wait for: ${enum}."`
	waitFlags
	remote
}

// Run is called by the parser.
func (c BumpCommand) Run(ctx context.Context) error {
	return c.run(ctx, c.WaitTimeout, func(ctx context.Context, s session) error {
		operation, sender, err := c.find(ctx, s)
		if err == nil {
			operation, err = sender.Bump(ctx, client.BumpRequest{
				ID: operation.ID, MaxFeePerGas: c.MaxFeePerGas.wei, Wait: c.asWait(c.Wait), WaitTimeout: client.Duration(c.WaitTimeout),
			})
		}
		if err != nil {
			return err
		}
		return s.showAwaited(c.JSON, c.Wait, operation)
	})
}

// PauseCommand is `dispatcher pause`.
type PauseCommand struct{ pauseFlags }

// ResumeCommand is `dispatcher resume`.
type ResumeCommand struct{ pauseFlags }

type pauseFlags struct {
	All bool `help:"Every sender that --chain and --from leave, where that is more than one."`
	remote
}

// Run is called by the parser.
func (c PauseCommand) Run(ctx context.Context) error { return c.apply(ctx, client.Sender.Pause) }

// Run is called by the parser.
func (c ResumeCommand) Run(ctx context.Context) error { return c.apply(ctx, client.Sender.Resume) }

func (c pauseFlags) apply(ctx context.Context, act func(client.Sender, context.Context) (client.Status, error)) error {
	return c.run(ctx, 0, func(ctx context.Context, s session) error {
		senders := s.configured()
		if !c.All || len(senders) == 0 {
			if _, err := s.only("there are several senders, and --all was not given"); err != nil {
				return err
			}
		}
		for i, status := range senders {
			var err error
			if senders[i], err = act(s.sender(status), ctx); err != nil {
				return fmt.Errorf("%s on chain %d, after %d others: %w", status.Address, status.ChainID, i, err)
			}
		}
		if !c.All {
			return show(c.JSON, senders[0], func(t *table, _ client.Status) { s.printSenders(t, client.SenderList{Senders: senders}) })
		}
		return show(c.JSON, client.SenderList{Senders: senders}, s.printSenders)
	})
}
