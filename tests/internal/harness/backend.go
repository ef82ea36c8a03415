package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

// Backend is the node behind a hosted provider.
type Backend interface {
	// Answer runs the calls in order, and returns an answer for each, in that order. Ids are the caller's concern.
	Answer(ctx context.Context, calls []Call) []Answer
}

// Answer asks the node in one batch.
func (c *Chain) Answer(ctx context.Context, calls []Call) []Answer {
	numbered := slices.Clone(calls)
	for i := range numbered {
		numbered[i].Version, numbered[i].ID = "2.0", strconv.AppendInt(nil, int64(i), 10)
	}
	replies, err := postBatch(ctx, c.URL, numbered)
	answers := slices.Repeat([]Answer{Refusal(fmt.Sprint("no answer upstream: ", err))}, len(calls))
	for _, reply := range replies {
		if i, err := strconv.Atoi(string(reply.ID)); err == nil {
			answers[i] = reply
		}
	}
	return answers
}

func postBatch(ctx context.Context, url string, calls []Call) (answers []Answer, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(encode(calls)))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	err = json.NewDecoder(response.Body).Decode(&answers)
	return answers, err
}

func askOne(ctx context.Context, backend Backend, call Call) Answer {
	return backend.Answer(ctx, []Call{call})[0]
}

// encode is for plain data, which cannot fail to marshal.
func encode[T any](value T) json.RawMessage {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}
