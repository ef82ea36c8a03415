package console

import (
	"fmt"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/client"
)

// concern needs a person, although it blocks no sender or group.
type concern struct {
	// Kind is "lost", "top_up" or "held".
	Kind     string    `json:"kind"`
	Detail   string    `json:"detail"`
	Since    time.Time `json:"since,omitzero"`
	Remedies []remedy  `json:"remedies"`
}

// concerns takes the caller's senders, to tell whether a group's members are being topped up.
func (p Page) concerns(s client.Status, senders []client.Status) (found []concern) {
	if s.Group != nil && s.Group.Lost > 0 {
		found = append(found, concern{
			Kind: "lost", Detail: fmt.Sprintf("A member's store has forgotten %d of the operations that had a nonce. Each may have been paid.", s.Group.Lost),
			Remedies: []remedy{on(s, `Each has a detail that says "lost". Look up its attempts in an explorer, mark what was paid in your records, and then cancel it:`, "list", "--json", "--limit", "1000")},
		})
	}
	if t := s.TopUp; t != nil && t.Error != "" {
		found = append(found, concern{Kind: "top_up", Detail: t.Error, Since: t.ErrorSince, Remedies: []remedy{
			target{s.ChainID, t.From.String()}.run("See whether its funder is paused, blocked or short of coin:", "status"),
			p.onHost(s, "If the funder's budget or policy refuses it, wait or raise that, and then:", "reload"),
		}})
	}
	if s.Held != nil && s.Blocked == nil && !awaitsTopUp(s, senders) {
		found = append(found, concern{Kind: "held", Detail: s.Held.Detail, Since: s.Held.Since, Remedies: []remedy{
			listWaiting(s, "Supply what it lacks, and it goes on by itself. Or cancel it, which is free while it waits. These are waiting:"),
			p.onHost(s, "If a budget or a ceiling is too low, raise it, and then:", "reload"),
		}})
	}
	return found
}

func awaitsTopUp(s client.Status, senders []client.Status) bool {
	if s.Group == nil {
		return s.TopUp != nil && s.TopUp.ID != "" && s.TopUp.Error == ""
	}
	return slices.ContainsFunc(senders, func(member client.Status) bool {
		return member.ChainID == s.ChainID && awaitsTopUp(member, nil) && slices.Contains(s.Group.Senders, member.Address)
	})
}
