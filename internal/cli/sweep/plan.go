// Package sweep cancels many operations, in the order that costs the fewest no-ops.
//
// An operation ends for nothing if it has no nonce, or has the highest of its sender and was never signed. A cancel of
// any other signs a no-op, and then all below that need one too. So nonces are given back one at a time, from the top.
package sweep

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// requestTimeout is how long one request is repeated before the sweep gives up.
	requestTimeout = time.Minute
	pageSize       = 1000
)

// Sender is the part of client.Sender that a sweep uses.
type Sender interface {
	Get(context.Context, client.GetRequest) (client.Operation, error)
	List(context.Context, client.ListRequest) (client.Page, error)
	Cancel(context.Context, client.CancelRequest) (client.Operation, error)
}

// Source is a sender or a group.
type Source struct {
	Sender Sender
	Status client.Status
}

// key is the same for a group's operation and for its member's copy.
type key struct {
	chain     uint64
	owner, id string
}

func keyOf(o client.Operation, source *Source) key {
	switch {
	case source.Status.Group != nil:
		return key{source.Status.ChainID, source.Status.Name, o.ID}
	case o.Group != "":
		return key{source.Status.ChainID, o.Group, storage.IDAtGroup(o.Group, o.ID)}
	}
	return key{source.Status.ChainID, source.Status.Address.String(), o.ID}
}

// item is an operation as it was last seen.
type item struct {
	client.Operation
	key    key
	source *Source
	// asked is set once the cancel is stored, which a group may not show before its member has heard.
	asked bool
}

// Plan is the operations that were open when it was read.
type Plan struct {
	// open has them all, since the others decide what the chosen ones cost.
	open   map[key]*item
	chosen map[key]*item
}

// Read changes nothing. It chooses the open rows of the batch and their replacements, or with an empty name all that callers have submitted.
func Read(ctx context.Context, sources []*Source, batch string) (*Plan, error) {
	p := &Plan{open: map[key]*item{}, chosen: map[key]*item{}}
	// The states are read in the order in which an operation passes them, so that none slips between two.
	for _, state := range []client.State{client.StateWaiting, client.StateReserved, client.StateSent, client.StateIncluded} {
		for _, source := range sources {
			if err := p.list(ctx, source, state); err != nil {
				return nil, fmt.Errorf("listing the %s operations: %w", state, err)
			}
		}
	}
	for k, it := range p.open {
		if !isOwn(k) && (batch == "" || strings.HasPrefix(k.id, batch+"/") || strings.HasPrefix(it.keyOf(it.Replaces).id, batch+"/")) {
			p.chooseLine(it)
		}
	}
	return p, nil
}

// chooseLine chooses an operation and its replacements, since only a cancel of the last stops them.
func (p *Plan) chooseLine(it *item) {
	for ; it != nil && p.chosen[it.key] == nil; it = p.open[it.keyOf(it.ReplacedBy)] {
		p.chosen[it.key] = it
	}
}

// keyOf is for an id that the operation names.
func (it *item) keyOf(id string) key {
	return keyOf(client.Operation{ID: id, Group: it.Group}, it.source)
}

// isOwn is true of a filler, which is a no-op already, and of a top-up, which would only be sent again.
func isOwn(k key) bool { return strings.HasPrefix(k.id, storage.OwnPrefix) }

func (p *Plan) list(ctx context.Context, source *Source, state client.State) error {
	for request := (client.ListRequest{State: state, Limit: pageSize}); ; {
		listing, cancel := context.WithTimeout(ctx, requestTimeout)
		page, err := source.Sender.List(listing, request)
		if cancel(); err != nil {
			return err
		}
		for _, o := range page.Operations {
			// A group's own is preferred to the copy, so that the cancel is stored even if the member is away.
			k := keyOf(o, source)
			if known := p.open[k]; known == nil || known.source.Status.Group == nil || source.Status.Group != nil {
				p.open[k] = &item{Operation: o, key: k, source: source}
			}
		}
		if request.Cursor = page.Cursor; page.Cursor == "" {
			return nil
		}
	}
}

// Len counts the chosen operations.
func (p *Plan) Len() int { return len(p.chosen) }

// Since counts the chosen operations that an earlier plan did not have, and that can still be cancelled.
func (p *Plan) Since(earlier *Plan) (count int) {
	for k, it := range p.chosen {
		if earlier.chosen[k] == nil && it.needsCancel() {
			count++
		}
	}
	return count
}

func (it *item) needsCancel() bool {
	return !it.asked && !it.Final && it.Receipt == nil && it.ReplacedBy == "" && it.Cancelling != "requested"
}

// lane is one sender's chosen operations that have a nonce, from the highest down.
type lane struct {
	items []*item
	// free counts the first of them, which give their nonces back if nothing is signed in the meantime.
	free int
}

func (p *Plan) lanes() (lanes []lane) {
	type account struct {
		chain uint64
		from  client.Address
	}
	bySender := map[account][]*item{}
	for _, it := range p.open {
		if it.Nonce != nil {
			from := account{it.key.chain, it.From}
			bySender[from] = append(bySender[from], it)
		}
	}
	for _, items := range bySender {
		slices.SortFunc(items, func(a, b *item) int { return cmp.Compare(*b.Nonce, *a.Nonce) })
		var l lane
		for i, it := range items {
			if p.chosen[it.key] == nil {
				continue
			}
			shared := i+1 < len(items) && *items[i+1].Nonce == *it.Nonce
			if l.free == i && *it.Nonce+uint64(i) == *items[0].Nonce && len(it.Attempts) == 0 && !shared {
				l.free++
			}
			l.items = append(l.items, it)
		}
		lanes = append(lanes, l)
	}
	return lanes
}

// waves has the chosen operations without a nonce. Each comes in an earlier wave than its predecessors, and within one the newest come first.
func (p *Plan) waves() [][]*item {
	depths := map[*item]int{}
	var depthOf func(*item) int
	depthOf = func(it *item) int {
		depth, known := depths[it]
		if !known {
			for _, predecessor := range p.predecessors(it) {
				depth = max(depth, depthOf(predecessor)+1)
			}
			depths[it] = depth
		}
		return depth
	}
	var waves [][]*item
	for _, it := range p.newestFirst() {
		if it.Nonce == nil {
			depth := depthOf(it)
			waves = append(waves, make([][]*item, max(0, depth+1-len(waves)))...)
			waves[depth] = append(waves[depth], it)
		}
	}
	slices.Reverse(waves)
	return waves
}

// predecessors are the open ones for which the operation waits.
func (p *Plan) predecessors(it *item) (found []*item) {
	for _, id := range it.WaitingFor {
		if predecessor := p.open[key{it.key.chain, it.key.owner, id}]; predecessor != nil {
			found = append(found, predecessor)
		}
	}
	return found
}

// newestFirst lists the chosen operations.
func (p *Plan) newestFirst() []*item {
	return slices.SortedFunc(maps.Values(p.chosen), func(a, b *item) int { return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), cmp.Compare(b.ID, a.ID)) })
}
