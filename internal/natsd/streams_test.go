package natsd

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func TestAnAccountWithoutJetStreamIsAwaitedOnlyBriefly(t *testing.T) {
	for lasts, want := range map[time.Duration]error{time.Second: nil, time.Hour: jetstream.ErrJetStreamNotEnabledForAccount} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			err := AwaitQuorum(t.Context(), slog.New(slog.DiscardHandler), func(context.Context) error {
				if time.Since(start) < lasts {
					return &jetstream.APIError{Code: 503, ErrorCode: 10039, Description: "JetStream not enabled for account"}
				}
				return nil
			})
			if !errors.Is(err, want) {
				t.Errorf("a denial of %s gave %v, want %v", lasts, err, want)
			}
		})
	}
}
