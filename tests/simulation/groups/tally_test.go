package groups

import (
	"fmt"
	"slices"
	"strings"
)

type happening struct{ kind, name string }

// tally counts the faults and states that runs have reached.
type tally map[happening]int

func (w *world) reach(kind, name string) {
	if name != "" {
		w.tally[happening{kind, name}]++
	}
}

func (t tally) add(other tally) {
	for h, count := range other {
		t[h] += count
	}
}

func (t tally) String() string {
	var lines []string
	for h, count := range t {
		lines = append(lines, fmt.Sprintf("%s: %s: %d", h.kind, h.name, count))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// missed lists what a full run must reach, and has not.
func (t tally) missed() (missed []string) {
	takeovers := []string{"between commits", "the commit landed", "the commit was lost"}
	wanted := map[string][]string{
		"message":               {string(lost), string(repeated), string(late)},
		"chain":                 {"a transaction was reorged out"},
		"takeover of the group": takeovers,
		"takeover of a sender":  takeovers,
		"a sender is blocked":   {"insufficient_funds", "fee_ceiling", "signer", "paused"},
		"the group is blocked":  {"paused", "members"},
		"refusal":               {"conflict", "not_found", "invalid_request", "paused", "unavailable", "insufficient_funds", "policy_denied", "would_revert"},
		"outcome":               {"succeeded", "reverted", "cancelled", "displaced"},
		"verdict":               {"paid", "never", "open"},
		"cancelled":             {"requested", "deadline", "invalid", "dependency", "replaced", "too_late"},
		"operation": {
			"a repeat was answered", "a dependent ran", "a retry ran", "a replacement took a nonce", "a replacement of one that waited ran",
			"bumped at its member", "taken back from a member", "offered late, after it had moved",
		},
		"rollback": {
			string(restored), string(putBack), string(wiped), "the group is ahead of a member", "the group is behind a member",
			"an id is learned from a member", "what was paid is cancelled", "a lost operation is cancelled",
		},
		"top-up":      {"paid", "a read lacked one that was final", "a number was given again"},
		"true reason": {"its member's signer is gone"},
	}
	for _, f := range faults {
		wanted["fault"] = append(wanted["fault"], f.name)
	}
	for kind, names := range wanted {
		for _, name := range names {
			if t[happening{kind, name}] == 0 {
				missed = append(missed, kind+": "+name)
			}
		}
	}
	slices.Sort(missed)
	return missed
}
