package harness

import (
	"slices"
	"time"
)

// Notification is the method under which a subscription's messages are billed.
const Notification = "eth_subscription"

// Billed is one call or notification, at the time when the provider counted it.
type Billed struct {
	At      time.Time
	Method  string
	Refused bool
}

// Bill lists calls in the order of their arrival. Its length is their count.
type Bill []Billed

// Bill is every call so far, with each entry of a batch, and those that a limit or an outage refused.
func (p *Hosted) Bill() Bill {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clip(p.bill)
}

// Calls counts the calls of a method so far.
func (p *Hosted) Calls(method string) int { return len(p.Bill().Of(method)) }

// Of keeps the calls of a method.
func (b Bill) Of(method string) Bill {
	return b.where(func(c Billed) bool { return c.Method == method })
}

// Refused keeps the calls that were turned away.
func (b Bill) Refused() Bill { return b.where(func(c Billed) bool { return c.Refused }) }

// Between keeps the calls from the first time up to, and without, the second.
func (b Bill) Between(from, to time.Time) Bill {
	return b.where(func(c Billed) bool { return !c.At.Before(from) && c.At.Before(to) })
}

// ByMethod counts the calls of each method.
func (b Bill) ByMethod() map[string]int {
	counts := map[string]int{}
	for _, call := range b {
		counts[call.Method]++
	}
	return counts
}

func (b Bill) where(keep func(Billed) bool) (kept Bill) {
	for _, call := range b {
		if keep(call) {
			kept = append(kept, call)
		}
	}
	return kept
}
