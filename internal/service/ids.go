package service

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// longestLookBack bounds the history that a sender reads to judge a late repeat.
const longestLookBack = time.Hour

// generatedID is the id of a Send that gave none. It holds the time of that request, and ends with nonceMark if that gave a nonce.
var generatedID = regexp.MustCompile(`^rpc-(\d{10})-[A-Z2-7]{26}(?:` + nonceMark + `)?$`)

const nonceMark = "-n"

func generatedAt(id string) (at time.Time, generated bool) {
	match := generatedID.FindStringSubmatch(id)
	if match == nil {
		return time.Time{}, false
	}
	seconds, err := strconv.ParseInt(match[1], 10, 64)
	return time.Unix(seconds, 0), err == nil
}

func generateID(hasNonce bool) string {
	id := fmt.Sprintf("rpc-%d-%s", time.Now().Unix(), rand.Text())
	if hasNonce {
		id += nonceMark
	}
	return id
}

// guardRepeats has the sender look for an earlier request with the order's intent, unless the caller chose the order's id.
// An id that a failure handed out is no such choice: the request that failed may itself have been a retry,
// whose first try has another id. So that id is judged as of the time when it was generated.
func (s *Service) guardRepeats(ctx context.Context, key storage.Key, order *book.Order) *SendFailure {
	at, generated := generatedAt(order.ID)
	order.Unnamed = generated
	if !generated || order.Nonce != nil || s.config.RepeatWindow == 0 {
		return nil
	}
	// A sender reads its history again for each wider window, so a new id must not widen it.
	age := max(0, time.Since(at)-time.Second).Truncate(time.Second)
	if age <= longestLookBack {
		order.RepeatWindow = s.config.RepeatWindow + age
		return nil
	}
	switch _, err := s.config.Router.Get(ctx, key, order.ID, actors.Wait{}); {
	case isRefusal(err, book.NotFound):
		return &SendFailure{Reason: StaleID, Code: client.Conflict, Operation: order.ID}
	case err != nil:
		return undecided(order.ID, err.Error())
	}
	return nil
}
