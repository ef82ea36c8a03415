package actors

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"time"
)

// layout says where every shard is, and where it belongs. It never changes: a new one replaces it.
type layout struct {
	places []place
	// majority is set while more than half of the members are heard. minoritySince is set while fewer than half are.
	majority      bool
	minoritySince time.Time
	// outdated is closed once it has been replaced.
	outdated chan struct{}
}

type place struct {
	// home is the instance that should own the shard, or empty if none is willing.
	home string
	// mine is set when that is this member, and contested when another says that it owns the shard.
	mine, contested bool
	*route
}

// route leads to a shard's owner, or while it has none, to its home.
type route struct {
	instance string
	// token is 0 without an owner. A request is served only in the tenure that it was meant for, so
	// one that was delayed cannot take effect after its repeat has been refused elsewhere.
	token uint64
	// valid ends when the shard has moved on, and with it the wait for a member that may be frozen.
	valid context.Context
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

// replan needs r.mu.
func (r *roster) replan() {
	members, old := r.members(), r.layout.Load()
	if old == nil {
		old = &layout{places: make([]place, r.shards), outdated: make(chan struct{})}
	}
	next := &layout{places: make([]place, r.shards), majority: len(members) > len(r.silent), outdated: make(chan struct{})}
	if len(members) < len(r.silent) {
		next.minoritySince = cmp.Or(old.minoritySince, time.Now())
	}
	for shard := range next.places {
		next.places[shard] = r.place(members, shard, old.places[shard].route)
	}
	if next.majority == old.majority && next.minoritySince.Equal(old.minoritySince) && slices.Equal(next.places, old.places) {
		return
	}
	r.layout.Store(next)
	for shard, was := range old.places {
		if was.route != nil && was.route != next.places[shard].route {
			was.end()
		}
	}
	close(old.outdated)
}

func (r *roster) place(members []*heartbeat, shard int, old *route) (p place) {
	home := slices.MaxFunc(members, func(a, b *heartbeat) int {
		return cmp.Or(cmp.Compare(a.Standing, b.Standing), cmp.Compare(weight(a.Name, shard), weight(b.Name, shard)))
	})
	if home.Standing >= aside {
		p.home, p.mine = home.Instance, home == &r.self
	}
	owner := home
	for _, m := range members {
		if m.Tenures[shard] != 0 {
			p.contested = p.contested || m != &r.self
			if owner.Tenures[shard] == 0 {
				owner = m
			}
		}
	}
	if p.route = old; old == nil || old.instance != owner.Instance || old.token != owner.Tenures[shard] {
		p.route = &route{instance: owner.Instance, token: owner.Tenures[shard]}
		p.valid, p.end = context.WithCancel(context.Background())
	}
	return p
}

// Setting is a part of a member's configuration, as a digest that others compare with their own.
type Setting struct {
	Name   string
	Digest [sha256.Size]byte
}

// MemberStatus describes a member of the cluster.
type MemberStatus struct {
	Name string
	// State is "serving", "joining", "leaving", "no_storage", or "silent" for one that went without a goodbye.
	State  string
	Shards []int
	// Differs names the settings in which it departs from most members.
	Differs []string
}

func (r *roster) describe() (statuses []MemberStatus) {
	r.mu.Lock()
	defer r.mu.Unlock()
	members, places := r.members(), r.layout.Load().places
	for _, m := range members {
		status := MemberStatus{Name: m.Name, State: "serving", Differs: differences(m, members)}
		switch {
		case m.Standing == joining:
			status.State = "joining"
		case m.Standing == leaving:
			status.State = "leaving"
		case m.Standing == aside || !m.StorageUp:
			status.State = "no_storage"
		}
		for shard, p := range places {
			if p.instance == m.Instance && p.token != 0 {
				status.Shards = append(status.Shards, shard)
			}
		}
		statuses = append(statuses, status)
	}
	for name := range r.silent {
		statuses = append(statuses, MemberStatus{Name: name, State: "silent"})
	}
	slices.SortStableFunc(statuses, func(a, b MemberStatus) int { return cmp.Compare(a.Name, b.Name) })
	return statuses
}

// differences names the settings in which no more than half of the members agree with this one.
func differences(member *heartbeat, members []*heartbeat) (names []string) {
	digest := func(m *heartbeat, name string) (found [sha256.Size]byte) {
		if i := slices.IndexFunc(m.Settings, func(s Setting) bool { return s.Name == name }); i >= 0 {
			found = m.Settings[i].Digest
		}
		return found
	}
	for _, other := range members {
		for _, setting := range other.Settings {
			agreeing := 0
			for _, m := range members {
				if digest(m, setting.Name) == digest(member, setting.Name) {
					agreeing++
				}
			}
			if 2*agreeing <= len(members) && !slices.Contains(names, setting.Name) {
				names = append(names, setting.Name)
			}
		}
	}
	return names
}
