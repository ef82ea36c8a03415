package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
)

// senderFlag is the name of a sender or a group, or else an address. It only selects: a command then goes by the address in a sender's status.
type senderFlag struct {
	name    string
	address client.Address
}

func (f *senderFlag) UnmarshalText(text []byte) error {
	if access.IsSenderName(string(text)) {
		f.name = string(text)
	} else if err := f.address.UnmarshalText(text); err != nil {
		return fmt.Errorf("give a sender's name or its address, or a group's name: %w", err)
	}
	return nil
}

func (f *senderFlag) String() string { return cmp.Or(f.name, f.address.String()) }

func (f *senderFlag) on(c *client.Client, chain uint64) client.Sender {
	if f.name != "" {
		return c.SenderNamed(chain, f.name)
	}
	return c.Sender(chain, f.address)
}

func (f *senderFlag) matches(sender client.Status) bool {
	if f.name != "" {
		return strings.EqualFold(sender.Name, f.name)
	}
	return sender.Group == nil && sender.Address == f.address
}
