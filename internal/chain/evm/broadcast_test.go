package evm

import (
	"log/slog"
	"testing"

	"github.com/dispatcher/dispatcher/sender"
)

func TestOnlyAProviderThatForgotATransactionLosesItsRank(t *testing.T) {
	for outcome, keepsRank := range map[sender.Outcome]bool{sender.AlreadyKnown: true, sender.Accepted: false} {
		c, err := New(Config{URLs: []string{"http://127.0.0.1:1", "http://127.0.0.1:2"}, BatchSize: 1, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		primary, first := c.providers[0], sender.Response{Outcome: outcome}
		c.sent.Add(first.Hash, primary)
		c.weigh(t.Context(), primary, first, sender.Response{Outcome: sender.Accepted})
		if _, trusted := primary.standing(); trusted != keepsRank {
			t.Errorf("after outcome %d, trusted is %t", outcome, trusted)
		}
	}
}
