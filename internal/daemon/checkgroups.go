package daemon

import (
	"fmt"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/config"
)

func (r *report) groups(chain config.Chain) {
	for _, group := range chain.Groups {
		var members []string
		for _, address := range group.Senders {
			members = append(members, labelOf(chain, address))
		}
		r.line("group "+group.Name, fmt.Sprintf("sends on chain %d through %s", chain.ID, strings.Join(members, ", ")), nil)
	}
}

func (r *report) topUps(chain config.Chain) {
	for _, needy := range chain.Senders {
		if rule := needy.Terms.TopUp; rule != nil {
			r.line("sender "+needy.Address().Hex(), fmt.Sprintf("below %s on chain %d, it is topped up to %s from %s",
				chain.Coin.Format(rule.Below), chain.ID, chain.Coin.Format(rule.To), labelOf(chain, rule.Funder)), nil)
		}
	}
}

// labelOf is a sender's name, or its address if it has none.
func labelOf(chain config.Chain, address common.Address) string {
	for _, sender := range chain.Senders {
		if sender.Address() == address && sender.Name != "" {
			return sender.Name
		}
	}
	return address.Hex()
}
