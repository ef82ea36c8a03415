// Package devnet runs local chains for development and tests. They keep nothing on disk.
package devnet

import (
	"crypto/rand"
	"errors"
	"fmt"
	"math/big"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/eth"
	"github.com/ethereum/go-ethereum/eth/catalyst"
	"github.com/ethereum/go-ethereum/eth/ethconfig"
	"github.com/ethereum/go-ethereum/eth/filters"
	"github.com/ethereum/go-ethereum/node"
	"github.com/ethereum/go-ethereum/p2p"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rpc"
)

// EVMChainID is the local EVM chain's id.
const EVMChainID = 1337

// EVMConfig describes a local EVM chain.
type EVMConfig struct {
	// Listen is the JSON-RPC address. Port 0 takes a free one.
	Listen string
	// BlockTime of 0 leaves mining to Mine.
	BlockTime time.Duration
	// FinalAtOnce makes each block "finalized" as it is mined. Otherwise that tag moves every 32 blocks.
	FinalAtOnce bool
	// Fund lists addresses that start with what a test account has.
	Fund []common.Address
}

// EVM is a go-ethereum node that mines its own blocks.
type EVM struct {
	node        *node.Node
	ethereum    *eth.Ethereum
	finalAtOnce bool

	mu     sync.Mutex // the beacon is not safe for concurrent use
	beacon *catalyst.SimulatedBeacon

	stop   chan struct{}
	mining sync.WaitGroup
}

// StartEVM starts a new chain. No two have the same genesis, so a dispatcher can tell a reset.
func StartEVM(config EVMConfig) (*EVM, error) {
	host, portText, err := net.SplitHostPort(config.Listen)
	if err != nil {
		return nil, err
	}
	port, err := strconv.Atoi(portText)
	if err != nil || host == "" {
		return nil, fmt.Errorf("%q is not a host and a port, such as 127.0.0.1:8546", config.Listen)
	}
	nodeConfig := node.DefaultConfig
	nodeConfig.DataDir = ""
	nodeConfig.P2P = p2p.Config{NoDiscovery: true, NoDial: true}
	nodeConfig.HTTPHost, nodeConfig.HTTPPort = host, port
	nodeConfig.HTTPModules = []string{"eth", "net", "web3", "txpool"}
	stack, err := node.New(&nodeConfig)
	if err != nil {
		return nil, err
	}
	chain := &EVM{node: stack, finalAtOnce: config.FinalAtOnce, stop: make(chan struct{})}
	if err := chain.start(config.Fund); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the local EVM chain: %w", err), stack.Close())
	}
	if config.BlockTime > 0 {
		chain.mining.Go(func() { chain.mineEvery(config.BlockTime) })
	}
	return chain, nil
}

func (c *EVM) start(funded []common.Address) (err error) {
	config := ethconfig.Defaults
	config.NetworkId, config.SyncMode = EVMChainID, ethconfig.FullSync
	config.Genesis = core.DeveloperGenesisBlock(config.Miner.GasCeil, nil)
	config.Genesis.Config = mainnetRules()
	// Later forks begin at mainnet's own times, which the first block must be past. The next block is a second later at least.
	config.Genesis.Timestamp = uint64(time.Now().Unix() - 1)
	config.Genesis.ExtraData = []byte(rand.Text())
	allocate(config.Genesis.Alloc, funded)
	// Without this, geth hides some refusals and retries them privately.
	config.TxPool.NoLocals = true
	// As in geth's own dev mode. On an idle chain, wallets offer a tip of one wei.
	config.Miner.GasPrice = big.NewInt(1)
	config.LogNoHistory = true
	// Old states stay readable, and the caches stay small.
	config.StateScheme, config.NoPruning = "hash", true
	config.TrieCleanCache, config.SnapshotCache = 16, 0

	if c.ethereum, err = eth.New(c.node, &config); err != nil {
		return err
	}
	logs := filters.NewFilterAPI(filters.NewFilterSystem(c.ethereum.APIBackend, filters.Config{}))
	c.node.RegisterAPIs([]rpc.API{{Namespace: "eth", Service: logs}})
	if err := c.node.Start(); err != nil {
		return err
	}
	if c.beacon, err = catalyst.NewSimulatedBeacon(0, common.Address{}, c.ethereum); err != nil {
		return err
	}
	// Geth refuses lookups by hash until its index is built, which takes a first block.
	c.Mine()
	for {
		progress, err := c.ethereum.BlockChain().TxIndexProgress()
		if err != nil || progress.Done() {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

// mainnetRules replaces geth's developer rules, which include forks that mainnet lacks. Under those, tools' gas limits are too low.
func mainnetRules() *params.ChainConfig {
	rules := *params.MainnetChainConfig
	rules.ChainID = big.NewInt(EVMChainID)
	rules.DAOForkBlock = nil
	for _, threshold := range []**big.Int{
		&rules.HomesteadBlock, &rules.EIP150Block, &rules.EIP155Block, &rules.EIP158Block, &rules.ByzantiumBlock, &rules.ConstantinopleBlock,
		&rules.PetersburgBlock, &rules.IstanbulBlock, &rules.MuirGlacierBlock, &rules.BerlinBlock, &rules.LondonBlock,
		&rules.ArrowGlacierBlock, &rules.GrayGlacierBlock, &rules.TerminalTotalDifficulty,
	} {
		*threshold = new(big.Int)
	}
	return &rules
}

func (c *EVM) mineEvery(interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-c.stop:
			return
		case <-ticker.C:
			c.Mine()
		}
	}
}

// URL is the node's JSON-RPC endpoint.
func (c *EVM) URL() string { return c.node.HTTPEndpoint() }

// Mine seals one block and returns its hash.
func (c *EVM) Mine() common.Hash {
	c.mu.Lock()
	defer c.mu.Unlock()
	hash := c.beacon.Commit()
	// The beacon's epochs cannot be changed. While it seals a block it puts the tag back, so a reader then sees a node that lags.
	if c.finalAtOnce {
		blocks := c.ethereum.BlockChain()
		blocks.SetFinalized(blocks.CurrentBlock())
	}
	return hash
}

// Evict empties the node's pool.
func (c *EVM) Evict() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.beacon.Rollback()
}

// SetLeastTip has blocks pass by transactions that tip less. The pool still takes them.
func (c *EVM) SetLeastTip(wei *big.Int) error { return c.ethereum.Miner().SetGasTip(wei) }

// Close stops the chain.
func (c *EVM) Close() error {
	close(c.stop)
	c.mining.Wait()
	return errors.Join(c.beacon.Stop(), c.node.Close())
}
