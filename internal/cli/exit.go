package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/cli/payout"
)

// exitCode is promised to scripts. Go's runtime has 2, and the parser 80.
type exitCode int

const (
	exitFailed exitCode = 1
	// exitRefused means that the dispatcher turned the request down.
	exitRefused exitCode = 3
	// exitOpen means that the outcome is not known, and that the same command may be run again.
	exitOpen exitCode = 4
	// exitOtherOutcome means that the operation did not end as the command intended.
	exitOtherOutcome exitCode = 5
)

type exitError struct {
	error
	code exitCode
}

func (e exitError) Unwrap() error { return e.error }

func (c exitCode) errorf(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), c}
}

// ExitCode is the status with which a command that failed ends.
func ExitCode(err error) int { return int(exitCodeOf(err)) }

func exitCodeOf(err error) exitCode {
	if given, ok := errors.AsType[exitError](err); ok {
		return given.code
	}
	code, answered := errors.AsType[client.Code](err)
	switch {
	case code == client.Unavailable, errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled), errors.Is(err, nats.ErrNoResponders):
		return exitOpen
	case answered:
		return exitRefused
	}
	return exitFailed
}

// checkOutcome fails for an operation that is not on its way to succeed, or has not come as far as --wait says.
func checkOutcome(wait string, operation client.Operation) error {
	switch {
	case operation.Verdict == client.VerdictPaid, operation.State == client.StateSigned:
		return nil
	case operation.Verdict == client.VerdictNever && rivalOf(operation) != "":
		return exitOtherOutcome.errorf("the operation is %s, and will never be paid. Operation %q may have been paid in its place", operation.State, rivalOf(operation))
	case operation.Verdict == client.VerdictNever && operation.Superseded:
		return exitOtherOutcome.errorf("the operation is %s, and %s", operation.State, supersededMeaning)
	case operation.Verdict == client.VerdictNever:
		return exitOtherOutcome.errorf("the operation is %s, and will never be paid", operation.State)
	case operation.Final:
		return inDoubt(operation)
	case operation.Cancelling != "":
		return exitOpen.errorf("the operation is being cancelled (%s), and is not final yet", operation.Cancelling)
	case operation.Receipt != nil && operation.Receipt.Status != 1:
		return exitOpen.errorf("the operation reverted, in a block that is not final yet")
	}
	if delivery, known := payout.DeliveryOf(operation); known && !delivery.Logged {
		return exitOpen.errorf("the token logged no Transfer, in a block that is not final yet")
	}
	return checkWait(wait, operation)
}

const supersededMeaning = "one that it replaced, or that replaced it, has paid or may have"

// rivalOf names the operation to which one of a replacement has given way, or is empty.
func rivalOf(operation client.Operation) string {
	if operation.Reason == "too_late" {
		return operation.Replaces
	}
	if operation.State == client.StateCancelled {
		return operation.ReplacedBy
	}
	return ""
}

// inDoubt is for an operation that is final, and whose verdict is open.
func inDoubt(operation client.Operation) error {
	return exitOpen.errorf("the operation is %s, and may have paid: look on the chain, and do not send it under another id", operation.State)
}

// showAwaited judges the operation only if it was waited for.
func (s session) showAwaited(asJSON bool, wait string, operation client.Operation) error {
	if err := show(asJSON, operation, s.printOperation); err != nil || wait == noWait {
		return err
	}
	return checkOutcome(wait, operation)
}

func checkWait(flag string, operation client.Operation) error {
	if wait := client.Wait(flag); operation.Final || flag == noWait ||
		wait == client.WaitIncluded && operation.Receipt != nil || wait == client.WaitSent && len(operation.Attempts) > 0 {
		return nil
	}
	return exitOpen.errorf("the wait ended while operation %q is %s, so it may still run", operation.ID, operation.State)
}
