package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/devnet"
	localhedera "github.com/dispatcher/dispatcher/internal/devnet/hedera"
)

type devnetCommand struct {
	EVM       string        `name:"evm" default:"127.0.0.1:8546" help:"The local EVM node's address."`
	Mirror    string        `default:"127.0.0.1:5551" help:"The local Hedera mirror's address."`
	Consensus string        `default:"127.0.0.1:50211" help:"The first Hedera node's address. Others take the ports after it."`
	Nodes     int           `default:"1" help:"How many Hedera nodes there are."`
	BlockTime time.Duration `default:"1s" help:"The time between blocks."`
	Finality  time.Duration `default:"3s" help:"Hedera's time to consensus."`
	MirrorLag time.Duration `default:"2s" help:"How far the mirror is behind consensus."`
	Throttle  float64       `default:"12" help:"What each Hedera node admits in a second, after a burst of 15 seconds' worth. 0 is no limit."`

	Fund []common.Address `placeholder:"ADDRESS" help:"Gives an address of yours what a test account has, on the EVM chain. It may be repeated."`
}

// localChains is one chain of each kind.
type localChains struct {
	evm    *devnet.EVM
	hedera *localhedera.Network
}

func (c devnetCommand) start() (chains localChains, err error) {
	const maxNodes = 100
	switch {
	case c.BlockTime <= 0:
		return chains, errors.New("--block-time: must be above 0")
	case c.Nodes < 1 || c.Nodes > maxNodes:
		return chains, fmt.Errorf("--nodes: must be between 1 and %d", maxNodes)
	case c.Finality < 0 || c.MirrorLag < 0 || c.Throttle < 0:
		return chains, errors.New("--finality, --mirror-lag and --throttle cannot be negative")
	}
	if chains.evm, err = devnet.StartEVM(devnet.EVMConfig{Listen: c.EVM, BlockTime: c.BlockTime, FinalAtOnce: true, Fund: c.Fund}); err != nil {
		return chains, err
	}
	chains.hedera, err = localhedera.Start(localhedera.Config{
		MirrorListen: c.Mirror, ConsensusListen: c.Consensus, Nodes: c.Nodes,
		BlockTime: c.BlockTime, Finality: c.Finality, MirrorLag: c.MirrorLag, Throttle: c.Throttle,
	})
	if err != nil {
		return chains, errors.Join(err, chains.evm.Close())
	}
	return chains, nil
}

func (c localChains) close() error { return errors.Join(c.evm.Close(), c.hedera.Close()) }

func (c devnetCommand) Run(ctx context.Context) error {
	chains, err := c.start()
	if err != nil {
		return err
	}
	fmt.Printf("EVM chain %d is ready at %s.\nHedera network %d is ready, with its mirror at %s.\n",
		devnet.EVMChainID, chains.evm.URL(), localhedera.ChainID, chains.hedera.MirrorURL())
	for address, account := range chains.hedera.Nodes() {
		fmt.Printf("  node %s is at %s\n", account, address)
	}
	fmt.Printf("  the native token %s is at %s, and the EVM chain has an ERC-20 of that name there\n", localhedera.TokenSymbol, localhedera.TokenAddress)
	fmt.Printf("  payer %s has the key of account 0, as HEX_ECDSA\nBoth fund the first %d accounts of this mnemonic:\n  %s\n",
		localhedera.PayerID, devnet.FundedAccounts, devnet.Mnemonic)
	<-ctx.Done()
	return chains.close()
}
