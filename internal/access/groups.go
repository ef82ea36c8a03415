package access

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/policy"
	"github.com/dispatcher/dispatcher/storage"
)

// Group is a configured group on one chain.
type Group struct {
	// Name is in lower case.
	Name    string
	Senders []common.Address
	Policy  policy.Policy
}

// SeesKey reports whether the caller has access to a sender or a group. A nil caller has none.
func (c *Caller) SeesKey(key storage.Key) bool {
	if key.Kind == storage.KindGroup {
		return c != nil && (c.AllSenders || slices.Contains(c.Groups, key.Name))
	}
	return c.Sees(key.Address)
}

func (l *listing) addGroups(groups map[uint64][]Group) {
	l.groups = map[storage.Key]Group{}
	l.groupNames = map[string]bool{}
	for chain, configured := range groups {
		for _, group := range configured {
			l.groups[storage.GroupKey(chain, group.Name)] = group
			l.groupNames[group.Name] = true
		}
	}
}

// IsGroupName reports whether a group has or had that name, in any letter case.
func (d *Directory) IsGroupName(name string) bool {
	return d.current.Load().groupNames[strings.ToLower(name)]
}

// Members is empty for all but a configured group.
func (d *Directory) Members(key storage.Key) []common.Address {
	return d.current.Load().groups[key].Senders
}

// Groups lists the configured groups that the caller sees, on every chain.
func (d *Directory) Groups(caller *Caller) (keys []storage.Key) {
	for key := range d.current.Load().groups {
		if caller.SeesKey(key) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b storage.Key) int { return cmp.Or(cmp.Compare(a.Chain, b.Chain), cmp.Compare(a.Name, b.Name)) })
	return keys
}
