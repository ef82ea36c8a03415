package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// happening is a fault or a state that a run can reach.
type happening struct{ kind, name string }

func (h happening) String() string { return h.kind + ": " + h.name }

type tally map[happening]int

func (t tally) add(other tally) {
	for h, count := range other {
		t[h] += count
	}
}

func (t tally) String() string {
	var text strings.Builder
	for _, h := range slices.SortedFunc(maps.Keys(t), func(a, b happening) int { return strings.Compare(a.String(), b.String()) }) {
		fmt.Fprintf(&text, "%12d  %s\n", t[h], h)
	}
	return text.String()
}

// everything lists what a long run must reach.
func everything() (all []happening) {
	for kind, names := range map[string][]string{
		"chain":               {string(withMempool), string(withSequencer), string(withEnvelopes)},
		"message":             {"lost", "repeated", "delayed"},
		"crash":               {"between commits", "the commit landed", "the commit was lost"},
		"state":               {"reserved", "sent", "included", "reorged out", "succeeded", "reverted", "cancelled", "displaced", "no_transfer"},
		"cancelled":           {"requested", "deadline", "invalid", "nonce_gap", "unsigned", "replaced", "too_late"},
		"ended with no nonce": {"requested", "deadline", "invalid", "unsigned", "dependency", "replaced", "in doubt"},
		"given back":          {"the highest nonce", "several at once", "by a line"},
		"released":            {"after one", "after several", "after an inclusion", "after one that had waited", "a call that reverted before", "held back first"},
		"replaced":            {"waiting", "reserved", "sent", "a replacement", "refused as too late", "refused as too cheap"},
		"outcome": {
			"a bump was mined", "an earlier attempt was mined", "a cancel lost the race", "displaced by an authorisation", "a retry ran",
			"a raised gas limit ran", "a gap that the node counts over was filled", "a forgotten attempt was adopted", "paid by another transaction",
			"a token returned false", "the retry of what may have paid was refused", "the retry of a loser was refused",
			"a dependent ran", "a replacement ran", "a replaced one ran", "a line was displaced", "one of two with the same intent ran",
		},
		"pause":   {"an id was marked as paid", "resumed after a review", "lifted unasked", "none for an authorisation"},
		"funds":   {"a refusal was judged", "an admission was judged", "a budget was half spent"},
		"repeat":  {"known by its intent", "known by its nonce"},
		"refusal": {"intent_mismatch", "invalid_request", "conflict", "not_found", "paused", "unavailable", "insufficient_funds", "policy_denied", "would_revert"},
		"blocked": {
			"insufficient_funds", "fee_ceiling", "signer", "provider", "payer_funds", "throttled",
			"foreign_pending", "nonce_gap", "nonce_unexplained", "paused",
		},
		"confirmed reason": {
			"insufficient_funds", "fee_ceiling", "signer", "provider", "payer_funds", "foreign_pending", "nonce_gap", "nonce_unexplained", "paused",
		},
	} {
		for _, name := range names {
			all = append(all, happening{kind, name})
		}
	}
	for _, f := range faults {
		all = append(all, happening{"fault", f.name})
	}
	return all
}
