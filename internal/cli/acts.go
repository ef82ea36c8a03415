package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/cli/sweep"
)

// CancelCommand is `dispatcher cancel`.
type CancelCommand struct {
	operationFlags
	Nonce *uint64 `help:"A nonce that no operation has, to fill it."`
	All   bool    `xor:"many" help:"Every open operation that --chain and --from leave, after showing them."`
	Batch *string `xor:"many" placeholder:"NAME" help:"The open rows of the payout that was sent with this --batch, after showing them."`
	Yes   bool    `help:"With --all or --batch, do not ask."`
	Wait  string  `enum:"none,included,final" default:"none" help:"What to wait for: ${enum}."`
	waitFlags
	remote
}

// Run is called by the parser.
func (c CancelCommand) Run(ctx context.Context) error {
	if c.All || c.Batch != nil {
		return c.cancelMany(ctx)
	}
	if (c.Nonce == nil) == (c.operationFlags == operationFlags{}) {
		return errors.New("give an operation's id or hash, or --nonce, --batch or --all")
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
		case operation.State == client.StateSigned:
			return exitOtherOutcome.errorf("the operation records a signed message, and no cancel takes a signature back")
		case operation.Verdict == client.VerdictPaid:
			return exitOtherOutcome.errorf("the cancel came too late: the operation is %s, and was paid", operation.State)
		case operation.Final && operation.Verdict != client.VerdictNever:
			return inDoubt(operation)
		case operation.State == client.StateReverted || operation.State == client.StateNoTransfer:
			return exitOtherOutcome.errorf("the cancel came too late: the operation is %s, and paid nothing", operation.State)
		case sweep.Ran(operation):
			return exitOpen.errorf("the cancel came too late, unless a reorg undoes the operation's block")
		case operation.Superseded || operation.Reason == "too_late":
			return lostToRival(ctx, sender, operation)
		case operation.ReplacedBy != "":
			fmt.Fprintf(os.Stderr, "Operation %q replaces it, and is not cancelled by this command.\n", operation.ReplacedBy)
		case !operation.Final:
			fmt.Fprintln(os.Stderr, "An attempt that is already out may still be mined. Only a final state says whether it ran.")
		}
		return checkWait(c.Wait, operation)
	})
}

// lostToRival is for a cancelled operation of a replacement, in whose place another ran or may have.
func lostToRival(ctx context.Context, sender client.Sender, operation client.Operation) error {
	for _, id := range []string{operation.Replaces, operation.ReplacedBy} {
		if id == "" {
			continue
		}
		// A rival that cannot be read only goes unnamed.
		if rival, err := sender.Get(ctx, client.GetRequest{ID: id}); err == nil && (rival.Verdict == client.VerdictPaid || sweep.Ran(rival)) {
			return exitOtherOutcome.errorf("the cancel came too late: operation %q ran in its place, and is %s", id, rival.State)
		}
	}
	return exitOtherOutcome.errorf("the cancel came too late: one that it replaced, or that replaced it, ran or may have")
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
