package http

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/service"
)

const (
	streamType   = "text/event-stream"
	resumeHeader = "Last-Event-ID"
	// maxStreams bounds each caller's streams on a member.
	maxStreams = 100
	// keepAlive is the longest silence of a stream. Proxies commonly give up after a minute.
	keepAlive = 15 * time.Second
)

// pageOrStream lets the request choose.
func (a *API) pageOrStream(page func(context.Context, *exchange) error) func(context.Context, *exchange) error {
	return func(ctx context.Context, x *exchange) error {
		if strings.Contains(strings.ToLower(strings.Join(x.r.Header.Values("Accept"), ",")), streamType) {
			return a.stream(ctx, x)
		}
		return page(ctx, x)
	}
}

// stream writes one page of events after another. Each is a request of its own to the service, so a
// stream shows what pages would, holds nothing for a slow client, and ends when its token does.
func (a *API) stream(ctx context.Context, x *exchange) error {
	if !a.streams.Take(x.caller.Name(), maxStreams) {
		return service.Refusef(client.BacklogFull, "the caller is at its limit of %d event streams at once", maxStreams)
	}
	defer a.streams.Give(x.caller.Name())
	request, err := decode[client.EventsRequest](x)
	if err != nil {
		return err
	}
	// A client that reconnects repeats its first URL, so the header is the newer of the two.
	request.Body.Cursor = cmp.Or(x.r.Header.Get(resumeHeader), request.Body.Cursor)
	// The first page does not wait, so that a refusal has its status and a stream its headers at once.
	request.Body.WaitTimeout = 0
	page, err := a.config.Service.Events(ctx, request)
	if err != nil {
		return err
	}
	x.w.Header().Set("X-Accel-Buffering", "no") // nginx would hold the events back
	x.writeHeader(http.StatusOK, streamType)
	request.Body.WaitTimeout = client.Duration(keepAlive)
	for err == nil && x.push(framesOf(page)) && ctx.Err() == nil {
		request.Caller = a.config.Service.Authenticate(x.token)
		request.Body.Cursor = page.Cursor
		page, err = a.config.Service.Events(ctx, request)
	}
	if err != nil && ctx.Err() == nil {
		body, _ := json.Marshal(client.ErrorReply{Error: service.Classify(err)}) // these errors hold only text
		x.push(fmt.Appendf(nil, "event: error\ndata: %s\n\n", body))
	}
	return nil
}

// framesOf relies on an event's JSON having no line break. A page with no event is a keep-alive,
// whose id moves a quiet caller's cursor on, so that it does not fall behind what is kept.
func framesOf(page service.EventPage) []byte {
	var frames bytes.Buffer
	for _, event := range page.Events {
		var operation struct {
			State client.State `json:"state"`
		}
		_ = json.Unmarshal(event.Body, &operation) // the log holds only operations
		fmt.Fprintf(&frames, "id: %s\nevent: operation.%s\ndata: %s\n\n", event.Cursor(), operation.State, event.Body)
	}
	if len(page.Events) == 0 {
		fmt.Fprintf(&frames, ": keep-alive\nid: %s\n\n", page.Cursor)
	}
	return frames.Bytes()
}

// push reports whether the client is still there.
func (x *exchange) push(frames []byte) bool {
	x.setWriteDeadline(time.Now().Add(writeTimeout))
	_, err := x.w.Write(frames)
	return err == nil && http.NewResponseController(x.w).Flush() == nil
}
