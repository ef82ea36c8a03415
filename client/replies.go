package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
)

// refusals are the codes that are known to mean that nothing was stored.
var refusals = []Code{
	InvalidRequest, IntentMismatch, WouldRevert, InsufficientFunds, PolicyDenied, UnknownSender, Unauthorized, NotFound, Conflict, Paused, BacklogFull,
}

// Refused reports whether the dispatcher turned the call down, and no try of it stored anything. An earlier call with the same ID may have.
// After any other error the call may have been carried out: repeat it with the same ID and sender, and never under another ID.
func Refused(err error) bool {
	code, _ := errors.AsType[Code](err)
	return slices.Contains(refusals, code)
}

func unavailablef(format string, args ...any) *Error {
	return &Error{Code: Unavailable, Message: fmt.Sprintf(format, args...), Retryable: true}
}

// leaveOpen puts Unavailable before a refusal, so that errors.As finds that first. errors.Is still finds both.
func leaveOpen(err error, why string) error {
	if !Refused(err) {
		return err
	}
	return fmt.Errorf("%w: %w", unavailablef("%s", why), err)
}

// afterTries judges the last try's error. An ID keeps its intent for good, so a mismatch speaks for the earlier tries too. No other refusal does.
func afterTries(err error, unsure bool) error {
	if !unsure || errors.Is(err, IntentMismatch) {
		return err
	}
	return leaveOpen(err, "an earlier try may have been carried out, and the last was refused")
}

// decodeReply takes what it does not recognise as Unavailable. Any JSON object would decode without an error.
func decodeReply[Reply any](answer []byte) (reply Reply, _ error) {
	var decoded Reply
	recognised := json.Unmarshal(answer, &decoded) == nil
	switch known := any(decoded).(type) {
	case Operation:
		recognised = recognised && known.ID != ""
	case Status:
		recognised = recognised && known.ChainID != 0
	case EventPage:
		recognised = recognised && known.Cursor != ""
	case Page:
		recognised = recognised && known.Operations != nil
	}
	if !recognised {
		return reply, unavailablef("the reply is not understood: %.300q", answer)
	}
	return decoded, nil
}

// decodeError takes a code that it does not know as Unavailable.
func decodeError(code Code, msg *nats.Msg) *Error {
	var reply ErrorReply
	if err := json.Unmarshal(msg.Data, &reply); err != nil || reply.Error == nil {
		reply.Error = &Error{Code: code, Message: msg.Header.Get(micro.ErrorHeader)}
	}
	if reply.Error.Code != Unavailable && !Refused(reply.Error) {
		return unavailablef("the error is not understood: %s", reply.Error)
	}
	return reply.Error
}
