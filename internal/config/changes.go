package config

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/dispatcher/dispatcher/internal/access"
)

// Changes describes how next, which Reloaded has returned, differs. It names what changed and never a value, which may be secret.
// What the files of keys and certificates hold is not compared.
func (c Config) Changes(next Config) []string {
	changes := compare(c.Callers, next.Callers, func(caller *access.Caller) string { return "caller " + caller.Name }, sameCaller)
	for i, chain := range next.Chains {
		if !chain.SameConnection(c.Chains[i]) || !slices.Equal(chain.ownSettings(), c.Chains[i].ownSettings()) {
			changes = append(changes, fmt.Sprintf("changed chain %d", chain.ID))
		}
		changes = append(changes, compare(c.Chains[i].Senders, chain.Senders,
			func(s Sender) string { return fmt.Sprintf("sender %s on chain %d", s.Address(), chain.ID) },
			func(a, b Sender) bool {
				a.Signer, b.Signer = nil, nil
				return reflect.DeepEqual(a, b)
			})...)
		changes = append(changes, compare(c.Chains[i].Groups, chain.Groups,
			func(g access.Group) string { return fmt.Sprintf("group %s on chain %d", g.Name, chain.ID) },
			func(a, b access.Group) bool { return reflect.DeepEqual(a, b) })...)
	}
	if c.Unsafe != next.Unsafe {
		changes = append(changes, "changed [unsafe]")
	}
	return changes
}

func sameCaller(a, b *access.Caller) bool {
	restOfA, restOfB := *a, *b
	restOfA.Webhooks, restOfB.Webhooks = nil, nil
	return reflect.DeepEqual(restOfA, restOfB) && slices.EqualFunc(a.Webhooks, b.Webhooks, sameWebhook)
}

// sameWebhook compares the authorities apart, since a tls.Config holds functions, which are never equal.
func sameWebhook(a, b access.Webhook) bool {
	if a.TLS != nil && b.TLS != nil && a.TLS.RootCAs.Equal(b.TLS.RootCAs) {
		a.TLS, b.TLS = nil, nil
	}
	return reflect.DeepEqual(a, b)
}

// ownSettings digests the table without its senders, its groups and its connection.
func (c Chain) ownSettings() []Setting {
	c.Senders = nil
	c.Groups = nil
	return Config{Chains: []Chain{c}}.Settings()
}

// compare matches the items of two lists by their labels.
func compare[T any](before, after []T, label func(T) string, same func(a, b T) bool) (changes []string) {
	unmatched := make(map[string]T, len(before))
	for _, item := range before {
		unmatched[label(item)] = item
	}
	for _, item := range after {
		if old, known := unmatched[label(item)]; !known {
			changes = append(changes, "added "+label(item))
		} else if !same(old, item) {
			changes = append(changes, "changed "+label(item))
		}
		delete(unmatched, label(item))
	}
	for _, item := range before {
		if _, gone := unmatched[label(item)]; gone {
			changes = append(changes, "removed "+label(item))
		}
	}
	return changes
}
