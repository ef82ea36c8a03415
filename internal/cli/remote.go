// Package cli holds the commands that need no store. Those that act on senders are clients of the NATS API, like any other
// caller, so they can do nothing that a caller cannot. The tags of their fields are their flags.
package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
)

// remoteTimeout is how long a command keeps trying, beside the time that it waits on purpose.
const remoteTimeout = 15 * time.Second

// remote is what the commands that call a running dispatcher have in common.
type remote struct {
	NATS        string      `name:"nats" env:"DISPATCHER_NATS" default:"nats://127.0.0.1:4222" help:"The dispatcher's NATS URL, or several with commas between them."`
	Caller      string      `env:"DISPATCHER_CALLER" default:"dev" help:"The caller's name."`
	Token       string      `env:"DISPATCHER_TOKEN" default:"dev" help:"The caller's token. Prefer the variable: others can read a command line."`
	Credentials string      `name:"nats-credentials" env:"DISPATCHER_NATS_CREDENTIALS" placeholder:"FILE" help:"A .creds file, for your own NATS."`
	CA          string      `name:"nats-ca" env:"DISPATCHER_NATS_CA" placeholder:"FILE" help:"The certificate authority of your own NATS."`
	Chain       uint64      `placeholder:"ID" help:"The chain's id."`
	From        *senderFlag `placeholder:"SENDER" help:"The sender's name or address, or a group's name."`
	JSON        bool        `name:"json" help:"Print JSON, for scripts."`
}

// session is a connection, and the groups and senders that --chain and --from select. The groups come first.
type session struct {
	*client.Client
	senders []client.Status
}

func (r remote) run(ctx context.Context, wait time.Duration, command func(context.Context, session) error) error {
	var options []nats.Option
	if r.Credentials != "" {
		options = append(options, nats.UserCredentials(r.Credentials))
	}
	if r.CA != "" {
		options = append(options, nats.RootCAs(r.CA))
	}
	c, err := client.Connect(r.NATS, r.Caller, r.Token, options...)
	if errors.Is(err, nats.ErrAuthorization) {
		return fmt.Errorf("%w: the dispatcher does not know caller %q with that token: set DISPATCHER_CALLER and DISPATCHER_TOKEN", client.Unauthorized, r.Caller)
	}
	if err != nil {
		return exitOpen.errorf("cannot reach the dispatcher (%w): start it, or set DISPATCHER_NATS", err)
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, remoteTimeout+wait)
	defer cancel()
	senders, err := r.selected(ctx, c)
	if err != nil {
		return err
	}
	return command(ctx, session{c, senders})
}

func (r remote) selected(ctx context.Context, c *client.Client) ([]client.Status, error) {
	if r.Chain != 0 && r.From != nil {
		status, err := r.From.on(c, r.Chain).Status(ctx)
		return []client.Status{status}, err
	}
	senders, err := c.Senders(ctx)
	if err != nil {
		return nil, err
	}
	groups, err := c.Groups(ctx)
	if err != nil {
		return nil, err
	}
	senders = slices.DeleteFunc(append(groups, senders...), func(s client.Status) bool {
		return (r.Chain != 0 && s.ChainID != r.Chain) || (r.From != nil && !r.From.matches(s))
	})
	switch {
	case len(senders) == 0 && r.From != nil:
		return nil, fmt.Errorf("%w: --from: caller %q has no sender %s", client.UnknownSender, r.Caller, r.From)
	case len(senders) == 0 && r.Chain != 0:
		return nil, fmt.Errorf("%w: --chain: caller %q has no sender on chain %d", client.UnknownSender, r.Caller, r.Chain)
	}
	return senders, nil
}

// configured leaves out wallets, which have no operations.
func (s session) configured() []client.Status {
	return slices.DeleteFunc(slices.Clone(s.senders), func(status client.Status) bool { return status.Wallet })
}

func (s session) sender(status client.Status) client.Sender {
	if status.Group != nil {
		return s.SenderNamed(status.ChainID, status.Name)
	}
	return s.Sender(status.ChainID, status.Address)
}

// only returns the one group or configured sender that is selected.
func (s session) only(problem string) (client.Status, error) {
	switch senders := s.configured(); len(senders) {
	case 0:
		return client.Status{}, fmt.Errorf("%w: the caller has no configured sender here", client.UnknownSender)
	case 1:
		return senders[0], nil
	default:
		return client.Status{}, chooseOne(problem, senders)
	}
}

// chooseOne never guesses: an id protects against a second payment only under the same sender.
func chooseOne(problem string, senders []client.Status) error {
	const maxShown = 10
	var choices strings.Builder
	for _, s := range senders[:min(len(senders), maxShown)] {
		fmt.Fprintf(&choices, "\n  --chain %d --from %s", s.ChainID, labelOf(s))
	}
	return fmt.Errorf("%s; choose one, such as:%s", problem, choices.String())
}

const noWait = "none"

type waitFlags struct {
	WaitTimeout time.Duration `default:"30s" help:"How long to wait before showing the operation as it stands."`
}

func (w waitFlags) asWait(flag string) client.Wait {
	if flag == noWait || w.WaitTimeout == 0 {
		return ""
	}
	return client.Wait(flag)
}
