package config

import (
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/message"
	"github.com/dispatcher/dispatcher/internal/policy"
	"github.com/dispatcher/dispatcher/storage"
)

type signTable struct {
	Type   string       `toml:"type"`
	Domain *domainTable `toml:"domain"`
}

// domainTable has the names of EIP-712. It has no chainId, which must be that of the chain that is asked.
type domainTable struct {
	Name              *string `toml:"name"`
	Version           *string `toml:"version"`
	VerifyingContract *string `toml:"verifyingContract"`
	Salt              *string `toml:"salt"`
}

// signRules returns nil only for a list that was left out.
func (c *checker) signRules(key string, given *[]signTable) []policy.SignRule {
	if given == nil {
		return nil
	}
	rules := make([]policy.SignRule, len(*given))
	for i, table := range *given {
		at, domain := fmt.Sprintf("%s.%d.", key, i), table.Domain
		rules[i].Type = table.Type
		switch {
		case table.Type == storage.Personal && domain != nil:
			c.failf(at+"domain", "a personal message has none")
		case table.Type == storage.Personal:
		case !message.IsTypeName(table.Type):
			c.failf(at+"type", `must be "personal", or the name of a primary type such as "Permit"`)
		case domain == nil || (domain.VerifyingContract == nil && (domain.Name == nil || *domain.Name == "")):
			c.failf(at+"domain", `needs a verifyingContract or a name, or the type could be signed for any contract (plain text has the type "personal", and no domain)`)
		default:
			c.domain(at+"domain.", *domain, &rules[i])
		}
	}
	return rules
}

func (c *checker) domain(at string, table domainTable, rule *policy.SignRule) {
	rule.Name = table.Name
	rule.Version = table.Version
	if text := table.VerifyingContract; text != nil {
		address, err := parseAddress(*text)
		if rule.VerifyingContract = &address; err != nil {
			c.failf(at+"verifyingContract", "%s", err)
		}
	}
	if text := table.Salt; text != nil {
		if rule.Salt = new(common.Hash); rule.Salt.UnmarshalText([]byte(*text)) != nil {
			c.failf(at+"salt", "must be 0x and 64 hex digits")
		}
	}
}
