package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// operations is a sender as a worker reaches it, over NATS or over HTTP.
type operations interface {
	Submit(context.Context, client.SubmitRequest) (client.Operation, error)
	Get(context.Context, client.GetRequest) (client.Operation, error)
}

// httpSender does what docs/http-api.md asks of a client: while the outcome is open, it sends the same request to the next member.
type httpSender struct {
	addresses []string
	path      string
}

func (s httpSender) Submit(ctx context.Context, request client.SubmitRequest) (client.Operation, error) {
	return s.persist(ctx, func(ctx context.Context, api h.API) (client.Operation, error) {
		return api.Submit(ctx, s.path, request)
	})
}

func (s httpSender) Get(ctx context.Context, request client.GetRequest) (client.Operation, error) {
	return s.persist(ctx, func(ctx context.Context, api h.API) (client.Operation, error) {
		return h.Ask[client.Operation](ctx, api, http.MethodGet, s.path+"/operations/"+url.PathEscape(request.ID), "")
	})
}

func (s httpSender) persist(ctx context.Context, ask func(context.Context, h.API) (client.Operation, error)) (client.Operation, error) {
	for turn := 0; ; turn++ {
		try, cancel := context.WithTimeout(ctx, readPatience)
		operation, err := ask(try, h.API{Address: s.addresses[turn%len(s.addresses)], Token: h.Token})
		cancel()
		if refusal, refused := errors.AsType[*client.Error](err); err == nil || (refused && !refusal.Retryable) {
			return operation, err
		}
		if ctx.Err() != nil {
			return operation, fmt.Errorf("no member answered over HTTP: %w", err)
		}
		time.Sleep(pace / 4)
	}
}
