package client

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
)

// The client has no NATS connection, so each try that is let through fails at once, with another error.
func TestOnlyAClosedClientGivesUpAsClosed(t *testing.T) {
	open, cancel := context.WithCancel(t.Context())
	c := &Client{close: cancel}
	end := c.renewConnection(open)
	var reconnects sync.WaitGroup
	reconnects.Go(func() {
		for open.Err() == nil {
			previous := end
			end = c.renewConnection(open)
			previous()
		}
	})
	givesUp := func() bool {
		_, err := c.try(t.Context(), "any", nil, 0)
		return errors.Is(err, nats.ErrConnectionClosed)
	}
	for range 50_000 {
		if givesUp() {
			t.Error("a reconnect was taken for a closed client")
			break
		}
	}
	c.Close()
	reconnects.Wait()
	if !givesUp() {
		t.Error("a closed client tried a request")
	}
}
