package chaos

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/anishathalye/porcupine"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// history is what one account's callers were told.
type history struct {
	calls []call
	// nonces has every id that was acknowledged. For a group only its keys count.
	nonces map[string]uint64
}

// readHistories fails if an id was given two nonces, or a nonce two ids.
func readHistories(t *testing.T, workers []*h.Process) map[account]*history {
	type slot struct {
		account
		nonce uint64
	}
	histories, ids := map[account]*history{}, map[slot]string{}
	for _, worker := range workers {
		for line := range strings.Lines(worker.Output()) {
			var c call
			if json.Unmarshal([]byte(line), &c) != nil {
				t.Fatalf("VIOLATION: a request failed: %s", line)
			}
			if histories[c.account] == nil {
				histories[c.account] = &history{nonces: map[string]uint64{}}
			}
			its := histories[c.account]
			if c.isGroup() {
				its.nonces[c.ID] = c.Nonce
			}
			if its.calls = append(its.calls, c); c.Kind != take {
				continue
			}
			if nonce, known := its.nonces[c.ID]; known && nonce != c.Nonce {
				t.Fatalf("VIOLATION: %s of %v was given the nonces %d and %d", c.ID, c.account, nonce, c.Nonce)
			}
			if id, known := ids[slot{c.account, c.Nonce}]; known && id != c.ID {
				t.Fatalf("VIOLATION: nonce %d of %v was given to %s and to %s", c.Nonce, c.account, id, c.ID)
			}
			its.nonces[c.ID], ids[slot{c.account, c.Nonce}] = c.Nonce, c.ID
		}
	}
	return histories
}

// counter is an account as one machine would keep it. Its state is the next nonce.
var counter = porcupine.Model{
	Init: func() any { return uint64(0) },
	Step: func(state, input, _ any) (bool, any) {
		next, c := state.(uint64), input.(call)
		switch c.Kind {
		case take:
			return c.Nonce <= next, max(next, c.Nonce+1)
		case found:
			return c.Nonce < next, next
		case missing:
			return c.Nonce >= next, next
		}
		return c.Nonce == next, next
	},
}

func (its *history) check() porcupine.CheckResult {
	var operations []porcupine.Operation
	for _, c := range its.calls {
		if c.Kind == found || c.Kind == missing {
			c.Nonce = its.nonces[c.ID]
		}
		operations = append(operations, porcupine.Operation{Input: c, Call: c.Begin, Return: c.End})
	}
	return porcupine.CheckOperationsTimeout(counter, operations, h.Patience)
}

func TestTheModelRefusesAStaleAnswer(t *testing.T) {
	for _, stale := range []call{{Kind: pending}, {Kind: missing, ID: "pay"}, {Kind: take, Nonce: 2}} {
		stale.Begin, stale.End = 3, 4
		its := history{[]call{{Kind: take, ID: "pay", Begin: 1, End: 2}, stale}, map[string]uint64{"pay": 0}}
		if its.check() != porcupine.Illegal {
			t.Errorf("%+v passed", stale)
		}
	}
}
