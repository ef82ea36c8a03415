package cluster

import (
	"cmp"
	"crypto/sha256"
	"slices"
)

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

// Members describes the cluster as this member sees it, by name.
func (m *Membership) Members() []MemberStatus { return m.roster.describe() }

func (r *roster) describe() (statuses []MemberStatus) {
	r.mu.Lock()
	defer r.mu.Unlock()
	members := r.members()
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
		for shard, p := range r.layout.Load().Places {
			if p.Instance == m.Instance && p.Token != 0 {
				status.Shards = append(status.Shards, shard)
			}
		}
		statuses = append(statuses, status)
	}
	for _, name := range r.silent() {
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
