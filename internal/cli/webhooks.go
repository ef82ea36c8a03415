package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/dispatcher/dispatcher/client"
)

// WebhooksCommand is `dispatcher webhooks`.
type WebhooksCommand struct {
	List   listWebhooksCommand `cmd:"" default:"withargs" help:"Show each endpoint's lag and last error. This is the default."`
	Replay replayCommand       `cmd:"" help:"Have events sent again, and retry at once those that wait."`
}

type listWebhooksCommand struct{ remote }

// Run is called by the parser.
func (c listWebhooksCommand) Run(ctx context.Context) error {
	return c.runForWebhooks(ctx, func(ctx context.Context, s session) error {
		webhooks, err := s.Webhooks(ctx)
		if err != nil {
			return err
		}
		return show(c.JSON, client.WebhookList{Webhooks: webhooks}, printWebhooks)
	})
}

type replayCommand struct {
	Since timeFlag `required:"" placeholder:"TIME" help:"From this time: RFC 3339, a UTC date, or a duration ago such as 2h."`
	Of    string   `placeholder:"CALLER" help:"Only this caller's endpoints. An operator otherwise replays everyone's."`
	Name  string   `help:"Only the endpoints of this name."`
	remote
}

// Run is called by the parser.
func (c replayCommand) Run(ctx context.Context) error {
	return c.runForWebhooks(ctx, func(ctx context.Context, s session) error {
		webhooks, err := s.Replay(ctx, client.ReplayRequest{Since: c.Since.time, Caller: c.Of, Name: c.Name})
		if err != nil {
			return err
		}
		return show(c.JSON, client.WebhookList{Webhooks: webhooks}, func(t *table, list client.WebhookList) {
			for _, w := range list.Webhooks {
				t.row(fmt.Sprintf("Webhook %s of %s will be sent its events since %s.", w.Name, w.Caller, c.Since.time.UTC().Format(time.RFC3339)))
			}
		})
	})
}

// runForWebhooks refuses the flags that would seem to narrow a replay, and do not.
func (r remote) runForWebhooks(ctx context.Context, command func(context.Context, session) error) error {
	if r.Chain != 0 || r.From != nil {
		return fmt.Errorf("%w: --chain and --from do not apply: a webhook has the events of all its caller's senders", client.InvalidRequest)
	}
	return r.run(ctx, 0, command)
}

func printWebhooks(t *table, list client.WebhookList) {
	t.row("CALLER", "WEBHOOK", "LAG", "RETRYING", "LAST DELIVERED", "LAST ERROR")
	for _, w := range list.Webhooks {
		delivered, failure := "-", "-"
		if !w.DeliveredAt.IsZero() {
			delivered = w.DeliveredAt.Format(time.RFC3339)
		}
		if w.LastError != "" {
			failure = w.LastErrorAt.Format(time.RFC3339) + " " + w.LastError
		}
		t.row(w.Caller, w.Name, (time.Duration(w.LagSeconds) * time.Second).String(), fmt.Sprint(w.Retrying), delivered, failure)
	}
}
