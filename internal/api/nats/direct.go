package nats

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
)

// These are verbs for an entrance in the same process, under the same rules. Their errors are *client.Error.

// Senders is the senders subject.
func (a *API) Senders(ctx context.Context, caller *access.Caller) (client.SenderList, error) {
	return withCode(a.senders(ctx, call{caller: caller}))
}

// Operation is get, by id.
func (a *API) Operation(ctx context.Context, caller *access.Caller, chain, sender, id string) (client.Operation, error) {
	body, _ := json.Marshal(client.GetRequest{ID: id}) // it is plain data
	token := func(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), ".", "_") }
	return withCode(a.get(ctx, call{caller: caller, subject: "dispatcher.v1." + token(chain) + "." + token(sender) + ".get", body: body}))
}

func withCode[T any](value T, err error) (T, error) {
	if err != nil {
		return value, asError(err)
	}
	return value, nil
}
