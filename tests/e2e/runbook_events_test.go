package e2e

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func moveTheWebhook(t *testing.T) {
	const lag = `dispatcher_webhook_lag_seconds{caller="worker",webhook="app"}`
	gone, moved := &h.Receiver{URL: "http://" + h.FreeAddress(t), Secret: h.WebhookSecret()}, h.NewReceiver(t, nil)
	d := h.Configure(t, h.On(h.Geth(t, fastBlocks)))
	d.Tables = gone.Table(d, "app")
	payAll(t, d.Start().Sender(), 0, 1)
	awaitWebhook(t, d.Connect(), "app", func(w client.Webhook) bool { return w.Retrying == 1 })
	h.Eventually(t, "the lag shows", func() bool { return d.Metric(lag) > 0 })
	expectExit(t, command(t, d, "webhooks"), 0, "the connection was refused")

	d.Tables = moved.Table(d, "app")
	expectWords(t, d.Reload(), reloaded)
	awaitPost(t, moved, "0", client.StateSucceeded, 1)
	h.Eventually(t, "the lag ends", func() bool { return d.Metric(lag) == 0 })
}

func giveTheStreamRoom(t *testing.T) {
	const lag = `dispatcher_stream_lag_seconds{caller="*"}`
	server := h.NATS(t, "", "")
	d := h.Configure(t, h.On(h.Geth(t, fastBlocks))).With("[unsafe]\nshared_nats_account = true\nvolatile_store = true")
	d.NATS, d.External = server.Address, fmt.Sprintf("url = %q", server.URL(server.Address))
	js := h.Must(jetstream.New(connect(t, d.Start(), h.Caller, h.Token)))(t)
	roomy := h.Must(js.Stream(patient(t), client.EventStream))(t).CachedInfo().Config
	full := roomy
	full.MaxMsgSize = 1
	h.Must(js.UpdateStream(patient(t), full))(t)
	payAll(t, d.Sender(), 0, 1)
	h.Eventually(t, "the lag shows", func() bool { return d.Metric(lag) > 0 })
	awaitLog(t, d, "events are held up")

	h.Must(js.UpdateStream(patient(t), roomy))(t)
	expectFinalEvents(t, d.Connect(), "ledger", 0, 1)
	h.Eventually(t, "the lag ends", func() bool { return d.Metric(lag) == 0 })
}
