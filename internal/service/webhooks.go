package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
)

// Webhooks is what delivers events to callers' endpoints.
type Webhooks interface {
	// Statuses describes every endpoint, whichever member serves it.
	Statuses(ctx context.Context) ([]client.Webhook, error)
	// Replay delivers an endpoint's events again, from that time on.
	Replay(ctx context.Context, caller, name string, since time.Time) error
}

// Webhooks describes the caller's endpoints, and for an operator everyone's. It reads no Target.
func (s *Service) Webhooks(ctx context.Context, request Request[NoBody]) (_ client.WebhookList, err error) {
	defer classifyResult(&err)
	rights, err := s.checkRole(request.Caller, toLook)
	if err := cmp.Or(err, request.checkDecoded()); err != nil {
		return client.WebhookList{}, err
	}
	seen, err := s.webhooksOf(ctx, rights)
	return client.WebhookList{Webhooks: seen}, err
}

// Replay has events delivered again, and returns the endpoints that will get them. It reads no Target.
func (s *Service) Replay(ctx context.Context, request Request[client.ReplayRequest]) (_ client.WebhookList, err error) {
	defer classifyResult(&err)
	rights, err := s.checkRole(request.Caller, toAct)
	if err := cmp.Or(err, request.checkDecoded()); err != nil {
		return client.WebhookList{}, err
	}
	body := request.Body
	if body.Since.IsZero() {
		return client.WebhookList{}, Refusef(client.InvalidRequest, "since: is required")
	}
	chosen, err := s.webhooksOf(ctx, rights)
	if err != nil {
		return client.WebhookList{}, err
	}
	chosen = slices.DeleteFunc(chosen, func(w client.Webhook) bool {
		return cmp.Or(body.Caller, w.Caller) != w.Caller || cmp.Or(body.Name, w.Name) != w.Name
	})
	if len(chosen) == 0 {
		return client.WebhookList{}, Refusef(client.NotFound, "caller %q sees no such webhook", rights.Name)
	}
	for _, w := range chosen {
		if err := s.config.Webhooks.Replay(ctx, w.Caller, w.Name, body.Since); err != nil {
			return client.WebhookList{}, err
		}
	}
	return client.WebhookList{Webhooks: chosen}, nil
}

func (s *Service) webhooksOf(ctx context.Context, rights *access.Caller) ([]client.Webhook, error) {
	seen := []client.Webhook{}
	if s.config.Webhooks == nil {
		return seen, nil
	}
	all, err := s.config.Webhooks.Statuses(ctx)
	for _, w := range all {
		if rights.Role == access.Operate || w.Caller == rights.Name {
			seen = append(seen, w)
		}
	}
	return seen, err
}
