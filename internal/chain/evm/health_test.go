package evm

import (
	"log/slog"
	"testing"

	"github.com/dispatcher/dispatcher/sender"
)

func twoProviders(t *testing.T) (c *Chain, primary, standby *provider) {
	c, err := New(Config{URLs: []string{"http://127.0.0.1:1", "http://127.0.0.1:2"}, BatchSize: 1, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	return c, c.providers[0], c.providers[1]
}

func TestAHeightThatNoProviderShowsAnyMoreIsNotOwed(t *testing.T) {
	c, primary, standby := twoProviders(t)
	primary.noteProbe(10, nil)
	for _, step := range []struct{ shown, owed uint64 }{{500, 500}, {12, 12}, {10, 0}} {
		standby.noteProbe(step.shown, nil)
		if c.compareHeights(); primary.health.owed != step.owed {
			t.Fatalf("with the standby at %d the primary owes %d, want %d", step.shown, primary.health.owed, step.owed)
		}
	}
}

func TestOnlyAProviderThatForgotATransactionLosesItsRank(t *testing.T) {
	for outcome, keepsRank := range map[sender.Outcome]bool{sender.AlreadyKnown: true, sender.Accepted: false} {
		c, primary, _ := twoProviders(t)
		first := sender.Verdict{Outcome: outcome}
		c.sent.Add(first.Hash, primary)
		c.weigh(t.Context(), primary, first, sender.Verdict{Outcome: sender.Accepted})
		if _, trusted := primary.standing(); trusted != keepsRank {
			t.Errorf("after outcome %d, trusted is %t", outcome, trusted)
		}
	}
}
