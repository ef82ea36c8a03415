package reads

import (
	"errors"
	"fmt"

	"github.com/dispatcher/dispatcher/mirror"
)

const (
	codeReverted      = 3
	codeRefused       = -32000
	codeLimit         = -32005
	codeNoMethod      = -32601
	codeInvalidParams = -32602
)

var errNoHeader = errorf(codeRefused, "header not found")

// nodeError implements go-ethereum's rpc.Error and rpc.DataError.
type nodeError struct {
	code          int
	message, data string
}

func (e *nodeError) Error() string  { return e.message }
func (e *nodeError) ErrorCode() int { return e.code }
func (e *nodeError) ErrorData() any { return e.data }

func errorf(code int, format string, args ...any) error {
	return &nodeError{code: code, message: fmt.Sprintf(format, args...)}
}

func invalid(index int, name string, reason error) error {
	return errorf(codeInvalidParams, "invalid argument %d (%s): %.200s", index, name, reason)
}

// inGethsWords rewords a failed simulation, since clients recognise failures by their text.
func inGethsWords(err error) error {
	failure, ok := errors.AsType[*mirror.CallError](err)
	if !ok {
		return err
	}
	switch failure.Status {
	case "CONTRACT_REVERT_EXECUTED":
		return reverted(failure)
	case noPayer:
		return errorf(codeRefused, "insufficient funds: the sender has no account that could pay (%s)", failure)
	case "INSUFFICIENT_PAYER_BALANCE", "INSUFFICIENT_ACCOUNT_BALANCE":
		return errorf(codeRefused, "insufficient funds for transfer (%s)", failure)
	case "INSUFFICIENT_GAS":
		return errorf(codeRefused, "out of gas (%s)", failure)
	}
	// A revert whose data spells one of some statuses gets that status.
	if len(failure.Data) > 0 {
		return reverted(failure)
	}
	return errorf(codeRefused, "execution error: %s", failure)
}

// unlessMissing is for what Ethereum reports as empty where the mirror says 404.
func unlessMissing(err error) error {
	if errors.Is(err, mirror.ErrNotFound) {
		return nil
	}
	return err
}
