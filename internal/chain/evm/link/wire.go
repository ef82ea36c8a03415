package link

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

func appendCall(out []byte, id uint64, e *entry) []byte {
	out = strconv.AppendUint(append(out, `{"jsonrpc":"2.0","id":`...), id, 10)
	out = strconv.AppendQuote(append(out, `,"method":`...), e.method)
	return append(append(append(out, `,"params":`...), e.params...), '}')
}

// message is an answer, or a notification.
type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Result json.RawMessage `json:"result"`
	Error  json.RawMessage `json:"error"`
}

// id is 0 for a message that names none of our calls. Some gateways quote it.
func (m message) id() uint64 {
	id, _ := strconv.ParseUint(strings.Trim(string(m.ID), `"`), 10, 64)
	return id
}

func (m message) hasError() bool { return len(m.Error) > 0 && !bytes.Equal(m.Error, []byte("null")) }

// read takes the HTTP status that the message came with, or 0.
func (l *Link) read(m message, status int) answer {
	switch {
	case m.hasError():
	case m.Result == nil:
		return answer{err: l.failure(Trouble, "its answer has neither a result nor an error")}
	default:
		return answer{result: m.Result}
	}
	var fields struct {
		Code    int             `json:"code"`
		Message string          `json:"message"`
		Data    json.RawMessage `json:"data"`
	}
	if json.Unmarshal(m.Error, &fields) != nil || fields.Message == "" {
		fields.Message = string(m.Error)
	}
	var data string
	_ = json.Unmarshal(fields.Data, &data) // only text can be a revert's bytes
	return answer{err: l.classify(&Error{Status: status, Code: fields.Code, Message: l.mask.Text(fields.Message), Data: l.mask.Secrets(data)}, true)}
}

var markup = regexp.MustCompile(`(?is)<(style|script).*?</(style|script)>|<[^>]*>`)

// notRPC is the error for a body that is not JSON-RPC, such as a gateway's page.
func (l *Link) notRPC(status int, body []byte) *Error {
	const mostRead = 64 << 10
	text := strings.ToValidUTF8(l.mask.Secrets(string(body[:min(len(body), mostRead)])), "")
	words := l.mask.Text(strings.Join(strings.Fields(markup.ReplaceAllString(text, " ")), " "))
	if status < http.StatusMultipleChoices {
		words = "its answer is not JSON-RPC: " + words
	}
	return l.classify(&Error{Status: status, Message: words}, false)
}

// undelivered is the error for a request that got no answer at all.
func (l *Link) undelivered(err error) *Error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		failure := l.failure(Trouble, "its reply is larger than the limit of %d MiB", tooLarge.Limit>>20)
		failure.tooLarge = true
		return failure
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // without the URL
	}
	failure := l.failure(Trouble, "%s", err)
	failure.timedOut = errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	return failure
}

func replyLimit(calls []*entry) int64 {
	if calls[0].job.lane == anonymousWork {
		return maxAnonymousReplyBytes
	}
	return maxReplyBytes
}
