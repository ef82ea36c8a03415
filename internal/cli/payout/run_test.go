package payout

import (
	"testing"

	"github.com/dispatcher/dispatcher/client"
)

func TestASupersededRowIsNotProvedUnpaid(t *testing.T) {
	for superseded, want := range map[bool]client.Verdict{false: client.VerdictNever, true: client.VerdictOpen} {
		for _, state := range []client.State{client.StateCancelled, client.StateDisplaced} {
			r := &row{result: &Result{}}
			r.note(client.Operation{State: state, Final: true, Verdict: client.VerdictNever, Expired: true, Superseded: superseded})
			if got := r.result.verdict(); got != want {
				t.Errorf("%s, superseded %t: the verdict is %s, want %s", state, superseded, got, want)
			}
		}
	}
}
