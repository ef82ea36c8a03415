package daemon

import (
	"github.com/dispatcher/dispatcher/internal/api/console"
	"github.com/dispatcher/dispatcher/internal/chain/profile"
)

func (s *process) newConsole() console.Page {
	page := console.Page{Service: s.service, Providers: s.pageProviders, ConfigFile: s.settings.File}
	for _, c := range s.settings.Chains {
		name := profile.Of(c.ID).Name
		if c.Hedera != nil {
			name = "Hedera"
		}
		page.Chains = append(page.Chains, console.Chain{ID: c.ID, Name: name, Coin: c.Coin})
	}
	return page
}
