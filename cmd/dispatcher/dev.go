package main

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/chain/hedera"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/daemon"
	"github.com/dispatcher/dispatcher/internal/devnet"
	localhedera "github.com/dispatcher/dispatcher/internal/devnet/hedera"
	"github.com/dispatcher/dispatcher/internal/signer"
)

// dev holds these accounts of the test mnemonic, which leaves the first ten to wallets.
const firstDevSender, lastDevSender = 10, 14

func devSenderName(account int) string { return fmt.Sprint("dev-", account-firstDevSender+1) }

type devCommand struct {
	RPC    string        `name:"rpc" default:"127.0.0.1:8545" help:"The JSON-RPC address, for wallets."`
	NATS   string        `name:"nats" default:"127.0.0.1:4222" help:"The NATS address, for services."`
	Admin  string        `default:"127.0.0.1:9545" help:"The address of /metrics, /healthz and /readyz."`
	Devnet devnetCommand `embed:""`
}

// Validate keeps the public keys and token of dev off the network.
func (c devCommand) Validate() error {
	for _, address := range []string{c.RPC, c.NATS, c.Admin, c.Devnet.EVM, c.Devnet.Mirror, c.Devnet.Consensus} {
		if _, _, err := net.SplitHostPort(address); err != nil || !config.IsLoopback(address) {
			return fmt.Errorf("dev listens only on loopback addresses such as 127.0.0.1:8545, not on %q", address)
		}
	}
	return nil
}

func (c devCommand) Run(ctx context.Context) (err error) {
	local, err := c.Devnet.start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, local.close()) }()

	evm, network := config.DefaultChain(devnet.EVMChainID), config.DefaultHederaChain()
	evm.URLs, evm.FinalityTag, evm.Confirmations = []string{local.evm.URL()}, "", 1
	network.ID, network.Hedera.Mirror.URL, network.Hedera.Nodes = localhedera.ChainID, local.hedera.MirrorURL(), local.hedera.Nodes()
	network.Hedera.Payer, err = hedera.NewPayer(localhedera.PayerID, hex.EncodeToString(crypto.FromECDSA(devnet.Key(0))), hedera.FormatECDSA)
	if err != nil {
		return err
	}
	for i := firstDevSender; i <= lastDevSender; i++ {
		evm.Senders = append(evm.Senders, config.Sender{Name: devSenderName(i), Signer: signer.New(devnet.Key(i))})
	}
	network.Senders = evm.Senders
	settings := config.Default()
	settings.Dev = true
	settings.RPCListen, settings.NATSListen, settings.AdminListen = c.RPC, c.NATS, c.Admin
	settings.Storage.Backend, settings.Pool.Enabled, settings.Chains = config.Memory, true, []config.Chain{evm, network}
	settings.Callers = []*access.Caller{{Name: "dev", Tokens: []access.Digest{access.Hash("dev")}, Role: access.Send, AllSenders: true}}
	return daemon.Run(ctx, settings, func(urls daemon.URLs) { c.printWelcome(urls, local) })
}

func (c devCommand) printWelcome(urls daemon.URLs, local localChains) {
	fmt.Printf(`The dispatcher is ready. Nothing is kept when it stops.

  JSON-RPC   %s/%d (EVM), %s/%d (Hedera)
  NATS       %s (caller dev, token dev)
  Status     %s, and /metrics there
  EVM node   %s
  Mirror     %s

Senders: %s to %s, which are accounts %d to %d of "%s".
Accounts 0 to 9 are funded too, for wallets. On both chains, all hold the token %s.

Try, in another terminal:
`, urls.RPC, devnet.EVMChainID, urls.RPC, localhedera.ChainID, urls.NATS, urls.Admin, local.evm.URL(), local.hedera.MirrorURL(),
		devSenderName(firstDevSender), devSenderName(lastDevSender), firstDevSender, lastDevSender, devnet.Mnemonic, localhedera.TokenAddress)
	if c.NATS != config.Default().NATSListen {
		fmt.Printf("  export DISPATCHER_NATS=%s\n", urls.NATS)
	}
	const payment = "  %s send --id first --chain %d --from %s --to %s --value %s\n"
	from, to := devSenderName(firstDevSender), devnet.Address(1)
	fmt.Printf(payment, os.Args[0], devnet.EVMChainID, from, to, "0.5ether")
	fmt.Printf(payment, os.Args[0], localhedera.ChainID, from, to, "3hbar")
	fmt.Printf("  %s status\n", os.Args[0])
}
