package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
)

// exitCode is promised to scripts. Go's runtime has 2, and the parser 80.
type exitCode int

const (
	exitFailed exitCode = 1
	// exitRefused means that the dispatcher turned the request down.
	exitRefused exitCode = 3
	// exitOpen means that the outcome is not known yet, and that the same command may be run again.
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

func exitCodeOf(err error) exitCode {
	if given, ok := errors.AsType[exitError](err); ok {
		return given.code
	}
	code, answered := errors.AsType[client.Code](err)
	switch {
	case code == client.Unavailable, errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrNoResponders):
		return exitOpen
	case answered:
		return exitRefused
	}
	return exitFailed
}

// checkWait fails for an operation that has not come as far as a command was told to wait for.
func checkWait(wait client.Wait, operation client.Operation) error {
	if operation.Final || wait == "" || wait == client.WaitIncluded && operation.Receipt != nil || wait == client.WaitSent && len(operation.Attempts) > 0 {
		return nil
	}
	return exitOpen.errorf("the wait ended while operation %q is %s, so it may still run", operation.ID, operation.State)
}
