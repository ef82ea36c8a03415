package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// awaitWebhook waits until the status of the endpoint of that name meets the condition.
func awaitWebhook(t *testing.T, c *client.Client, name string, condition func(client.Webhook) bool) {
	t.Helper()
	h.Eventually(t, "webhook "+name+" has the expected status", func() bool {
		return slices.ContainsFunc(h.Must(c.Webhooks(patient(t)))(t), func(w client.Webhook) bool { return w.Name == name && condition(w) })
	})
}

func awaitPost(t *testing.T, r *h.Receiver, id string, state client.State, count int) {
	t.Helper()
	h.Eventually(t, fmt.Sprintf("%s is posted as %s %d times", id, state, count), func() bool { return r.Taken(id, state) >= count })
}

func caughtUp(w client.Webhook) bool { return w.LagSeconds == 0 && w.Retrying == 0 }

func TestWebhooksSurviveAKillAndANewURLAndReachOnlyTheirCaller(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	picky := h.NewReceiver(t, func(p h.Post) int {
		if p.Data.ID == "refused" && !mended.Load() {
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	moved, late, others, to := h.NewReceiver(t, nil), h.NewReceiver(t, nil), h.NewReceiver(t, nil), h.NewAddress()
	d := h.Configure(t, h.On(h.Geth(t, fastBlocks), "confirmations = 3"))
	d.Keys = append(d.Keys, devnet.Key(h.SenderIndex+1))
	d.WithCaller("other", fmt.Sprintf(`senders = ["%s"]`, h.Address(d.Keys[1])), others.Table(d, "theirs"))
	d.WithCaller("oncall", `senders = ["*"]`, `role = "operate"`).WithCaller("viewer", `senders = ["*"]`, `role = "read"`)
	callers, dead := d.Tables, &h.Receiver{URL: "http://" + h.FreeAddress(t), Secret: h.WebhookSecret()}
	own := picky.Table(d, "picky") + "\nstates = [\"included\", \"final\"]\n"
	d.Tables = own + dead.Table(d, "moving") + "\n" + callers
	sender := d.Start().Sender()
	for _, id := range []string{"refused", "paid"} {
		submit(t, sender, payment(id, to, 1))
	}
	awaitPost(t, picky, "paid", client.StateIncluded, 1)
	awaitPost(t, picky, "paid", client.StateSucceeded, 1)
	awaitWebhook(t, d.Connect(), "picky", func(w client.Webhook) bool { return w.Retrying == 2 && w.LagSeconds > 0 })
	awaitWebhook(t, d.Connect(), "moving", func(w client.Webhook) bool { return w.Retrying == 2 })
	expectEqual(t, "the metric", d.Metric(`dispatcher_webhook_retrying{caller="worker",webhook="picky"}`), 2)
	expectExit(t, command(t, d, "webhooks"), 0, "picky", "HTTP 422", "the connection was refused")

	d.Crash()
	mended.Store(true)
	rotating := strings.NewReplacer("secret = ", fmt.Sprintf("secrets = [%q, ", d.Secret("old", dead.Secret))).Replace(moved.Table(d, "moving")) + "]\n"
	d.Tables = own + rotating + late.Table(d, "late") + "\n" + callers
	expectWords(t, d.Reload(), reloaded)
	c := d.Connect()
	submit(t, d.Sender(), payment("new", to, 1))
	submit(t, c.Sender(d.Chains[0].ID, client.Address(h.Address(d.Keys[1]))), payment("shared", to, 1))
	for r, ids := range map[*h.Receiver][]string{picky: {"refused"}, moved: {"refused", "paid"}, late: {"new", "shared"}, others: {"shared"}} {
		for _, id := range ids {
			awaitPost(t, r, id, client.StateSucceeded, 1)
		}
	}
	awaitWebhook(t, c, "picky", caughtUp)
	expectEqual(t, "posts to the new endpoint", len(late.Posts()), 2)
	ids := map[string]bool{}
	for _, post := range picky.Posts() {
		if post.Data.ID == "refused" {
			ids[post.ID] = true
		}
	}
	expectEqual(t, "the webhook-ids of an operation's two events", len(ids), 2)

	as := func(name string) *client.Client {
		connected := h.Must(client.Connect(d.NATS, name, h.TokenOf(name)))(t)
		t.Cleanup(connected.Close)
		return connected
	}
	anHourAgo := time.Now().Add(-time.Hour)
	_, err := as("viewer").Replay(patient(t), client.ReplayRequest{Since: anHourAgo})
	expectCode(t, err, client.Unauthorized, "")
	_, err = as("other").Replay(patient(t), client.ReplayRequest{Since: anHourAgo, Caller: h.Caller})
	expectCode(t, err, client.NotFound, "no such webhook")
	expectEqual(t, "the endpoints that another caller sees", len(h.Must(as("other").Webhooks(patient(t)))(t)), 1)
	h.Must(as("oncall").Replay(patient(t), client.ReplayRequest{Since: anHourAgo, Caller: "other"}))(t)
	awaitPost(t, others, "shared", client.StateSucceeded, 2)
	expectExit(t, command(t, d, "webhooks", "replay", "--since", "2020-01-01"), 1, "not kept")
	expectExit(t, command(t, d, "webhooks", "replay", "--since", "1h", "--name", "late"), 0, "late of worker")
	awaitPost(t, late, "paid", client.StateSucceeded, 1)
	expectEqual(t, "posts to the other caller", len(others.Posts()), 2)
}

func TestAnotherMemberTakesOverWhatAWebhookIsOwed(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	r := h.NewReceiver(t, func(p h.Post) int {
		if p.Data.ID == "refused" && !mended.Load() {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	c := h.ConfigureCluster(t, nil, false, h.On(h.Geth(t, fastBlocks)))
	for _, d := range c.Members {
		d.With(r.Table(d, "app"))
	}
	sender := c.Start().Members[0].Sender()
	submit(t, sender, payment("refused", h.NewAddress(), 1))
	submit(t, sender, payment("paid", h.NewAddress(), 1))
	awaitPost(t, r, "paid", client.StateSucceeded, 1)
	for _, d := range c.Members {
		awaitWebhook(t, d.Connect(), "app", func(w client.Webhook) bool { return w.Retrying == 1 && w.LastError == "HTTP 500" })
	}
	serving := slices.IndexFunc(c.Members, func(d *h.Dispatcher) bool {
		return d.Metric(`dispatcher_webhook_posts_total{caller="worker",result="delivered",webhook="app"}`) > 0
	})
	c.Members[serving].Kill()
	mended.Store(true)
	awaitPost(t, r, "refused", client.StateSucceeded, 1)
	before := r.Taken("paid", client.StateSucceeded)
	for _, d := range slices.Delete(c.Members, serving, serving+1) {
		awaitWebhook(t, d.Connect(), "app", caughtUp)
		h.Must(d.Connect().Replay(patient(t), client.ReplayRequest{Since: time.Now().Add(-time.Hour)}))(t)
		before++
		awaitPost(t, r, "paid", client.StateSucceeded, before)
	}
}
