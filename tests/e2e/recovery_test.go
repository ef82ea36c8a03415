package e2e

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/client"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// awaitPendingNonce returns the first answer. Shards come back one by one after an outage or
// a takeover, so one sender's reply says nothing of another's shard.
func awaitPendingNonce(t *testing.T, endpoint *h.Chain, address common.Address) (nonce uint64) {
	t.Helper()
	h.Eventually(t, "the pending nonce is known", func() bool {
		var err error
		if nonce, err = endpoint.PendingNonceAt(t.Context(), address); err != nil {
			expectError(t, err, "the pending nonce is not known")
		}
		return err == nil
	})
	return nonce
}

// awaitConsumer creates a consumer of the caller's events. A request for one is lost during the election that follows the loss of a member.
func awaitConsumer(t *testing.T, d *h.Dispatcher, caller, token, consumer string) {
	t.Helper()
	js := h.Must(jetstream.New(connect(t, d, caller, token)))(t)
	h.Eventually(t, "the consumer exists", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		_, err := js.CreateOrUpdateConsumer(ctx, client.EventStream, jetstream.ConsumerConfig{Durable: consumer, AckPolicy: jetstream.AckExplicitPolicy})
		return err == nil
	})
}

// awaitLog allows for the pipe, through which a line can come later than the reply that followed it.
func awaitLog(t *testing.T, d *h.Dispatcher, words string) {
	t.Helper()
	h.Eventually(t, "the log has "+words, func() bool { return strings.Contains(d.Output(), words) })
}
