package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/signer"
)

// dev holds these accounts of the test mnemonic, which leaves the first ten to wallets.
const firstDevSender, lastDevSender = 10, 14

type devnetCommand struct {
	EVM       string        `name:"evm" default:"127.0.0.1:8546" help:"The local EVM node's address."`
	BlockTime time.Duration `default:"1s" help:"The time between blocks."`
}

func (c devnetCommand) start() (*devnet.EVM, error) {
	if c.BlockTime <= 0 {
		return nil, errors.New("--block-time: must be above 0")
	}
	return devnet.StartEVM(devnet.EVMConfig{Listen: c.EVM, BlockTime: c.BlockTime})
}

func (c devnetCommand) Run(ctx context.Context) error {
	chain, err := c.start()
	if err != nil {
		return err
	}
	fmt.Printf("EVM chain %d is ready at %s, with a block every %s.\nThe first %d accounts of this mnemonic hold 10,000 ether each:\n  %s\n",
		devnet.EVMChainID, chain.URL(), c.BlockTime, devnet.FundedAccounts, devnet.Mnemonic)
	<-ctx.Done()
	return chain.Close()
}

type devCommand struct {
	RPC    string        `name:"rpc" default:"127.0.0.1:8545" help:"The JSON-RPC address, for wallets."`
	NATS   string        `name:"nats" default:"127.0.0.1:4222" help:"The NATS address, for services."`
	Admin  string        `default:"127.0.0.1:9545" help:"The address of /metrics, /healthz and /readyz."`
	Devnet devnetCommand `embed:""`
}

// Validate keeps the public keys and token of dev off the network.
func (c devCommand) Validate() error {
	for _, address := range []string{c.RPC, c.NATS, c.Admin, c.Devnet.EVM} {
		host, _, err := net.SplitHostPort(address)
		if err != nil || host != "localhost" && !net.ParseIP(host).IsLoopback() {
			return fmt.Errorf("dev listens only on loopback addresses such as 127.0.0.1:8545, not on %q", address)
		}
	}
	return nil
}

func (c devCommand) Run(ctx context.Context) (err error) {
	node, err := c.Devnet.start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()

	chain := config.DefaultChain()
	chain.ID, chain.URLs, chain.FinalityTag, chain.Confirmations = devnet.EVMChainID, []string{node.URL()}, "", 1
	for i := firstDevSender; i <= lastDevSender; i++ {
		chain.Signers = append(chain.Signers, signer.New(devnet.Key(i)))
	}
	settings := config.Default()
	settings.RPCListen, settings.NATSListen, settings.AdminListen = c.RPC, c.NATS, c.Admin
	settings.Storage.Backend, settings.Pool.Enabled, settings.Chains = config.Memory, true, []config.Chain{chain}
	settings.Callers = []*access.Caller{{Name: "dev", Tokens: []access.Digest{access.Hash("dev")}, Role: access.Send, AllSenders: true}}
	s, err := startService(ctx, settings)
	if err != nil {
		return err
	}
	printWelcome(s, node.URL())
	return s.wait(ctx)
}

func printWelcome(s *service, nodeURL string) {
	fmt.Printf(`The dispatcher is ready. Nothing is kept when it stops.

  JSON-RPC   %s/%d
  NATS       %s (caller dev, token dev)
  Metrics    %s/metrics
  EVM node   %s

Senders: accounts %d to %d of "%s".
Accounts 0 to 9 are funded too, for wallets.

Try, in another terminal:
`, s.rpcURL, devnet.EVMChainID, s.natsURL, s.adminURL, nodeURL, firstDevSender, lastDevSender, devnet.Mnemonic)
	if s.settings.NATSListen != config.Default().NATSListen {
		fmt.Printf("  export DISPATCHER_NATS=%s\n", s.natsURL)
	}
	fmt.Printf("  %[1]s send --id first --from %[2]s --to %[3]s --value 0.5ether\n  %[1]s status\n",
		os.Args[0], devnet.Address(firstDevSender), devnet.Address(1))
}
