package harness

import (
	"crypto/ecdsa"
	"crypto/rand"
	"fmt"
	"math/big"
	"net"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/ethereum/go-ethereum/params"
	"github.com/holiman/uint256"

	"github.com/dispatcher/dispatcher/internal/devnet"
)

// Chain is a real node, reached directly. It is the judge of what was paid.
type Chain struct {
	*ethclient.Client
	t   testing.TB
	ID  uint64
	URL string
	// Geth is nil for anvil.
	Geth *devnet.EVM
}

// Manual is the block time of a chain that mines only when told to.
const Manual time.Duration = 0

// Geth starts a go-ethereum node.
func Geth(t testing.TB, blockTime time.Duration) *Chain {
	t.Helper()
	return GethWith(t, devnet.EVMConfig{BlockTime: blockTime})
}

// GethWith starts a go-ethereum node with those settings, on a free port.
func GethWith(t testing.TB, config devnet.EVMConfig) *Chain {
	t.Helper()
	config.Listen = "127.0.0.1:0"
	node := Must(devnet.StartEVM(config))(t)
	t.Cleanup(func() { Check(t, node.Close()) })
	chain := Dial(t, node.URL())
	chain.Geth = node
	return chain
}

// Anvil starts anvil with a block each second, unless the arguments say --no-mining or give a --block-time.
func Anvil(t testing.TB, args ...string) *Chain {
	t.Helper()
	address := FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	if !slices.Contains(args, "--no-mining") && !slices.Contains(args, "--block-time") {
		args = append(args, "--block-time", "1")
	}
	args = append(args, "--port", port, "--host", "127.0.0.1", "--accounts", fmt.Sprint(devnet.FundedAccounts), "--quiet")
	Spawn(t, exec.CommandContext(t.Context(), Foundry(t, "anvil"), args...))
	return Dial(t, "http://"+address)
}

// Dial waits until a JSON-RPC endpoint answers.
func Dial(t testing.TB, url string) *Chain {
	t.Helper()
	c := &Chain{Client: Must(ethclient.Dial(url))(t), t: t, URL: url}
	t.Cleanup(c.Close)
	Eventually(t, url+" answers", func() bool {
		id, err := c.ChainID(t.Context())
		if err == nil {
			c.ID = id.Uint64()
		}
		return err == nil
	})
	return c
}

// Mine seals that many blocks.
func (c *Chain) Mine(blocks int) {
	c.t.Helper()
	for range blocks {
		if c.Geth != nil {
			c.Geth.Mine()
		} else {
			Check(c.t, c.Client.Client().CallContext(c.t.Context(), nil, "evm_mine"))
		}
	}
}

// MineUntil seals blocks until the condition holds.
func (c *Chain) MineUntil(what string, condition func() bool) {
	c.t.Helper()
	Eventually(c.t, what, func() bool {
		c.Mine(1)
		return condition()
	})
}

// Control calls one of anvil's own methods.
func (c *Chain) Control(method string, args ...any) {
	c.t.Helper()
	Check(c.t, c.Client.Client().CallContext(c.t.Context(), nil, method, args...))
}

// MineAt has anvil seal a block with that base fee.
func (c *Chain) MineAt(gwei int64) {
	c.t.Helper()
	c.Control("anvil_setNextBlockBaseFeePerGas", (*hexutil.Big)(big.NewInt(gwei*params.GWei)))
	c.Mine(1)
}

// Delegate has the first test account send the key's EIP-7702 authorisation for that nonce.
func (c *Chain) Delegate(key *ecdsa.PrivateKey, nonce uint64) *types.Transaction {
	c.t.Helper()
	authorization := Must(types.SignSetCode(key, types.SetCodeAuthorization{Address: NewAddress(), Nonce: nonce}))(c.t)
	tx := &types.SetCodeTx{Nonce: c.Nonce(devnet.Address(0)), To: devnet.Address(0), Gas: 100_000, AuthList: []types.SetCodeAuthorization{authorization}}
	tx.GasFeeCap, tx.GasTipCap = uint256.NewInt(10*params.GWei), uint256.NewInt(params.GWei)
	signed := types.MustSignNewTx(devnet.Key(0), types.LatestSignerForChainID(new(big.Int).SetUint64(c.ID)), tx)
	Check(c.t, c.SendTransaction(c.t.Context(), signed))
	return signed
}

// Nonce is the address's count in the latest block.
func (c *Chain) Nonce(address common.Address) uint64 {
	c.t.Helper()
	return Must(c.NonceAt(c.t.Context(), address, nil))(c.t)
}

// Balance is the address's wei in the latest block.
func (c *Chain) Balance(address common.Address) *big.Int {
	c.t.Helper()
	return Must(c.BalanceAt(c.t.Context(), address, nil))(c.t)
}

// AwaitPending waits until the node's pending count for the address is that number.
func (c *Chain) AwaitPending(address common.Address, count uint64) {
	c.t.Helper()
	Eventually(c.t, fmt.Sprintf("the node's pending count is %d", count), func() bool {
		return Must(c.PendingNonceAt(c.t.Context(), address))(c.t) == count
	})
}

// Expect checks how many nonces the sender has used and how many wei the recipient holds.
func (c *Chain) Expect(from common.Address, nonces uint64, to common.Address, wei int64) {
	c.t.Helper()
	if used, received := c.Nonce(from), c.Balance(to); used != nonces || received.Cmp(big.NewInt(wei)) != 0 {
		c.t.Fatalf("the chain shows %d nonces used and %d wei received, want %d and %d", used, received, nonces, wei)
	}
}

// Transfer signs a payment. Its price is in gwei.
func (c *Chain) Transfer(key *ecdsa.PrivateKey, nonce uint64, to common.Address, wei *big.Int, price int64) *types.Transaction {
	fee := big.NewInt(price * params.GWei)
	return types.MustSignNewTx(key, types.LatestSignerForChainID(new(big.Int).SetUint64(c.ID)), &types.DynamicFeeTx{
		Nonce: nonce, To: &to, Value: wei, Gas: params.TxGas, GasFeeCap: fee, GasTipCap: fee,
	})
}

// Send signs a payment at 10 gwei and hands it to this endpoint.
func (c *Chain) Send(key *ecdsa.PrivateKey, nonce uint64, to common.Address, wei int64) *types.Transaction {
	c.t.Helper()
	tx := c.Transfer(key, nonce, to, big.NewInt(wei), 10)
	Check(c.t, c.SendTransaction(c.t.Context(), tx))
	return tx
}

// NewAddress returns an address that holds nothing.
func NewAddress() common.Address {
	var address common.Address
	rand.Read(address[:])
	return address
}
