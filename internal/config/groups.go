package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/access"
)

// maxMembers is for one group, which asks each member how it stands several times a second.
const maxMembers = 100

type groupTable struct {
	Name    string      `toml:"name"`
	Senders []string    `toml:"senders"`
	Policy  policyTable `toml:"policy"`
}

func hasGroup(tables []groupTable, name string) bool {
	return slices.ContainsFunc(tables, func(table groupTable) bool { return strings.EqualFold(table.Name, name) })
}

// group adds the group to the chains that its senders share.
func (c *checker) group(at string, table groupTable, earlier []groupTable, chains []Chain) {
	switch holder, isSenders := addressNamed(chains, table.Name); {
	case !access.IsSenderName(table.Name):
		c.failf(at+"name", nameRule)
	case isSenders:
		c.failf(at+"name", "%q is already the name of %s", table.Name, holder)
	case hasGroup(earlier, table.Name):
		c.failf(at+"name", "%q is already the name of a group", table.Name)
	}
	members, sound := c.members(at+"senders", table.Senders, chains)
	var shared []Chain
	for _, chain := range chains {
		if !slices.ContainsFunc(members, func(member common.Address) bool { return chain.sender(member) == nil }) {
			shared = append(shared, chain)
		}
	}
	if sound && len(shared) == 0 {
		c.failf(at+"senders", "they have no chain in common, so the group could send nowhere")
	}
	if table.Policy.Sign != nil {
		c.failf(at+"policy.sign", "a group has no key, so it signs no message: give this to a sender or a caller")
	}
	group := access.Group{Name: strings.ToLower(table.Name), Senders: members, Policy: c.policy(at+"policy.", table.Policy, chains, shared)}
	for _, chain := range shared {
		i := chainIndex(chains, int64(chain.ID))
		chains[i].Groups = append(chains[i].Groups, group)
	}
}

func (c *checker) members(key string, listed []string, chains []Chain) (members []common.Address, sound bool) {
	before := len(c.mistakes)
	if len(listed) == 0 || len(listed) > maxMembers {
		c.failf(key, "list the names or addresses of 1 to %d senders", maxMembers)
	}
	for i, text := range listed {
		switch address, err := configuredAddress(chains, text); {
		case err != nil:
			c.failf(key, "entry %d: %s", i+1, err)
		case slices.Contains(members, address):
			c.failf(key, "entry %d: %s is listed twice", i+1, address)
		default:
			members = append(members, address)
		}
	}
	return members, len(c.mistakes) == before
}

// checkGroupsStay refuses a reload in which a new member would take a whole group off this chain, with its waiting work.
func (c Chain) checkGroupsStay(next Chain, whole Config) error {
	for _, was := range c.Groups {
		for _, other := range whole.Chains {
			i := slices.IndexFunc(other.Groups, func(group access.Group) bool { return group.Name == was.Name })
			if i < 0 {
				continue
			}
			for _, member := range other.Groups[i].Senders {
				if next.sender(member) == nil && !slices.Contains(was.Senders, member) {
					return fmt.Errorf("groups.senders: %s does not send on chain %d, so group %q would stop working there: add %[2]d to its chains",
						other.sender(member).label(), c.ID, was.Name)
				}
			}
		}
	}
	return nil
}
