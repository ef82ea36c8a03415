package service

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// KeyIsGone explains the refusal of new work for a sender that has left the configuration too early.
const KeyIsGone = "its key is not in this member's configuration, and it may have operations that can still be paid: put the key back"

func isGone(key storage.Key) *client.Error {
	if key.Kind == storage.KindGroup {
		return Refusef(client.Unavailable, "sender: group %q is not in this member's configuration, and it may have operations that can still be paid: put it back", key.Name)
	}
	return Refusef(client.Unavailable, "sender: %s", KeyIsGone)
}

var retryable = []client.Code{client.Unavailable, client.BacklogFull, client.Paused, client.InsufficientFunds}

// Refusef returns an error of the service API. Its code decides whether it is retryable.
func Refusef(code client.Code, format string, args ...any) *client.Error {
	return &client.Error{Code: code, Message: fmt.Sprintf(format, args...), Retryable: slices.Contains(retryable, code)}
}

// Classify gives any error a code. One that is not a refusal leaves the outcome open, and so is unavailable.
func Classify(err error) *client.Error {
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		return refusal
	}
	if refusal, ok := asRefusal(err); ok {
		return Refusef(client.Code(refusal.Code), "%s", refusal.Message)
	}
	return Refusef(client.Unavailable, "%s; send the same request again", err)
}

// classifyResult is deferred by each verb, so that all their errors are a *client.Error.
func classifyResult(err *error) {
	if *err != nil {
		*err = Classify(*err)
	}
}

func asRefusal(err error) (*book.Refusal, bool) { return errors.AsType[*book.Refusal](err) }

func isRefusal(err error, code book.Code) bool {
	refusal, refused := asRefusal(err)
	return refused && refusal.Code == code
}
