package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"time"
)

// Layout says where every shard is, and where it belongs. It never changes: a new one replaces it.
type Layout struct {
	// Places is indexed by shard.
	Places []Place
	// Majority is set while more than half of the members are heard. MinoritySince is set while fewer than half are.
	Majority      bool
	MinoritySince time.Time
	// Outdated is closed once the layout has been replaced.
	Outdated chan struct{}

	storeLevel int
}

// Place is one shard's part of a Layout.
type Place struct {
	// Home is the instance that should own the shard, or empty if none is willing and able.
	Home string
	// Mine is set when the home is this member, and Contested when another member says that it owns the shard.
	Mine, Contested bool
	*Route
}

// Route leads to a shard's owner, or while it has none, to its home.
type Route struct {
	Instance string
	// Token names the owner's claim, and is 0 without an owner. A request is served only under the claim that
	// it was meant for, so one that was delayed cannot take effect after its repeat has been refused elsewhere.
	Token uint64
	// Valid ends when the shard has moved on, and with it the wait for a member that may be frozen.
	Valid context.Context
	end   context.CancelFunc
}

// weight is the rendezvous hash. It goes by name, so a member that restarts gets its shards back.
func weight(name string, shard int) uint64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d", name, shard))
	return binary.BigEndian.Uint64(sum[:])
}

// members needs r.mu. It lists this member too, in an order that all agree on.
func (r *roster) members() []*heartbeat {
	members := []*heartbeat{&r.self}
	for _, p := range r.peers {
		members = append(members, &p.heartbeat)
	}
	slices.SortFunc(members, func(a, b *heartbeat) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), b.StartedAt.Compare(a.StartedAt), cmp.Compare(a.Instance, b.Instance))
	})
	return members
}

// replan replaces the layout if it would differ. It needs r.mu.
func (r *roster) replan() {
	members := r.members()
	silent := len(r.silent())
	old := r.layout.Load()
	if old == nil {
		old = &Layout{Places: make([]Place, r.shards), Outdated: make(chan struct{})}
	}
	next := &Layout{Places: make([]Place, r.shards), Majority: len(members) > silent, Outdated: make(chan struct{}), storeLevel: r.storeLevel}
	if len(members) < silent {
		next.MinoritySince = cmp.Or(old.MinoritySince, time.Now())
	}
	for shard := range next.Places {
		next.Places[shard] = r.place(members, shard, old.Places[shard].Route)
	}
	r.noteCommonLevel(r.commonLevel(members, next.Places))
	if next.equal(old) {
		return
	}
	r.layout.Store(next)
	for shard, was := range old.Places {
		if was.Route != nil && was.Route != next.Places[shard].Route {
			was.end()
		}
	}
	close(old.Outdated)
}

func (l *Layout) equal(other *Layout) bool {
	return l.Majority == other.Majority && l.MinoritySince.Equal(other.MinoritySince) && l.storeLevel == other.storeLevel && slices.Equal(l.Places, other.Places)
}

// fitness is a member's standing, or none at all if it is below the store's level.
func (r *roster) fitness(member *heartbeat) standing {
	if member.Level < r.storeLevel {
		return gone
	}
	return member.Standing
}

// place keeps the old route if it still leads to the same claim, so that requests on it go on waiting.
func (r *roster) place(members []*heartbeat, shard int, old *Route) Place {
	p := Place{Route: old}
	home := slices.MaxFunc(members, func(a, b *heartbeat) int {
		return cmp.Or(cmp.Compare(r.fitness(a), r.fitness(b)), cmp.Compare(weight(a.Name, shard), weight(b.Name, shard)))
	})
	if r.fitness(home) >= aside {
		p.Home = home.Instance
		p.Mine = home == &r.self
	}
	// Of several that say they own the shard, the home is believed first.
	owner := home
	for _, m := range members {
		if m.Claims[shard] != 0 {
			p.Contested = p.Contested || m != &r.self
			if owner.Claims[shard] == 0 {
				owner = m
			}
		}
	}
	if old == nil || old.Instance != owner.Instance || old.Token != owner.Claims[shard] {
		p.Route = &Route{Instance: owner.Instance, Token: owner.Claims[shard]}
		p.Valid, p.end = context.WithCancel(context.Background())
	}
	return p
}
