package http

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/service"
)

const (
	jsonType = "application/json"
	// writeTimeout is how long a client has to take a reply, or one page of a stream.
	writeTimeout = 2 * time.Minute
)

// statuses has the HTTP status of each code.
var statuses = map[client.Code]int{
	client.InvalidRequest:    http.StatusBadRequest,
	client.Unauthorized:      http.StatusForbidden,
	client.PolicyDenied:      http.StatusForbidden,
	client.NotFound:          http.StatusNotFound,
	client.UnknownSender:     http.StatusNotFound,
	client.IntentMismatch:    http.StatusConflict,
	client.Conflict:          http.StatusConflict,
	client.Paused:            http.StatusConflict,
	client.WouldRevert:       http.StatusUnprocessableEntity,
	client.InsufficientFunds: http.StatusUnprocessableEntity,
	client.BacklogFull:       http.StatusTooManyRequests,
	client.Unavailable:       http.StatusServiceUnavailable,
}

// statusError is a refusal for which HTTP has a more exact status than its code's.
type statusError struct {
	status  int
	refusal *client.Error
}

func (e statusError) Error() string { return e.refusal.Error() }
func (e statusError) Unwrap() error { return e.refusal }

func refuse(status int, code client.Code, format string, args ...any) error {
	return statusError{status, service.Refusef(code, format, args...)}
}

func (x *exchange) fail(err error, hasCaller bool) {
	refusal := service.Classify(err)
	// A code that has no status must not read as a refusal.
	status := cmp.Or(statuses[refusal.Code], http.StatusServiceUnavailable)
	if exact, ok := errors.AsType[statusError](err); ok {
		status = exact.status
	} else if refusal.Code == client.Unauthorized && !hasCaller {
		status = http.StatusUnauthorized
		x.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if err := writeJSON(x, status, client.ErrorReply{Error: refusal}); err != nil {
		x.fail(err, hasCaller)
	}
}

// writeJSON has written nothing if it fails.
func writeJSON[Reply any](x *exchange, status int, reply Reply) error {
	body, err := json.Marshal(reply)
	if err == nil {
		x.write(status, append(body, '\n'))
	}
	return err
}

func (x *exchange) write(status int, body []byte) {
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.writeHeader(status, jsonType)
	_, _ = x.w.Write(body) // it fails only when the client has gone
}

func (x *exchange) writeHeader(status int, contentType string) {
	header := x.w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	if x.unread {
		header.Set("Connection", "close") // or the server would read on before it answers
	}
	x.setWriteDeadline(time.Now().Add(writeTimeout))
	x.w.WriteHeader(status)
}

func (x *exchange) setWriteDeadline(deadline time.Time) {
	_ = http.NewResponseController(x.w).SetWriteDeadline(deadline) // it fails only with the connection, and then so does the write
}
