package rpcgate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// longestLookBack bounds the history that a sender reads to judge a late repeat.
const longestLookBack = time.Hour

// generatedID is the id of a call that gave none. It holds the time of that call.
var generatedID = regexp.MustCompile(`^rpc-(\d{10})-[A-Z2-7]{26}$`)

func generatedAt(id string) (at time.Time, generated bool) {
	match := generatedID.FindStringSubmatch(id)
	if match == nil {
		return time.Time{}, false
	}
	seconds, err := strconv.ParseInt(match[1], 10, 64)
	return time.Unix(seconds, 0), err == nil
}

func (s *session) operationID(given *string, required bool) (string, error) {
	switch key := s.idempotencyKey; {
	case given != nil && key != "" && !s.inBatch && *given != key:
		return "", errors.New("differs from the Idempotency-Key header")
	case given != nil:
		return *given, nil
	case key != "" && s.inBatch:
		return "", errors.New("Idempotency-Key cannot name the calls of a batch; give each transaction an id")
	case key != "":
		return key, nil
	case required:
		return "", errors.New("require_id: this caller must give one, in the transaction or as the Idempotency-Key header")
	}
	return fmt.Sprintf("rpc-%d-%s", time.Now().Unix(), rand.Text()), nil
}

// guardRepeats has the sender look for an earlier call, unless the caller chose the order's id.
// An id that an error handed out is no such choice: the call that failed may itself have been a retry,
// whose first try has another id. So that id is judged as of the time of its call.
func (s *session) guardRepeats(ctx context.Context, key storage.Key, order *sender.Order) error {
	at, generated := generatedAt(order.ID)
	if order.Unnamed = generated; !generated || order.Nonce != nil || s.RepeatWindow == 0 {
		return nil
	}
	// A sender reads its history again for each wider window, so a new id must not widen it.
	age := max(0, time.Since(at)-time.Second).Truncate(time.Second)
	if age <= longestLookBack {
		order.RepeatWindow = s.RepeatWindow + age
		return nil
	}
	_, err := s.Router.Get(ctx, key, order.ID, actors.Wait{})
	if refusal, ok := errors.AsType[*sender.Refusal](err); ok && refusal.Code == sender.NotFound {
		return errorData{Code: client.Conflict}.mayBePaidf("id: %q was handed out over an hour ago, and has no operation. An earlier try of its call may have been paid: "+
			"look among the sender's operations, and if it is not there, send it with an id of your own", order.ID)
	} else if err != nil {
		return stillOpen(order.ID, err.Error())
	}
	return nil
}
