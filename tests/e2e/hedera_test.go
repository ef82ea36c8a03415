package e2e

import (
	"crypto/ecdsa"
	"math/big"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const (
	networkPrice = 71
	transferGas  = 30_000
)

// quick is a network that takes little of a test's time.
var quick = hedera.Config{Finality: 100 * time.Millisecond, MirrorLag: 100 * time.Millisecond, BlockTime: 100 * time.Millisecond}

// onHedera is a local network with a dispatcher in front of it.
type onHedera struct {
	h.Network
	t    *testing.T
	d    *h.Dispatcher
	gate *h.Chain
	// to exists and holds nothing. A payment to a new account needs far more gas.
	to common.Address
}

// prepareHedera leaves the dispatcher to be started.
func prepareHedera(t *testing.T, config hedera.Config, settings ...string) *onHedera {
	t.Helper()
	t.Parallel()
	network := h.Hedera(t, config)
	o := &onHedera{Network: network, t: t, d: h.Configure(t, network.Setup(settings...)), to: devnet.Address(19)}
	o.SetBalance(o.to, 0)
	return o
}

func (o *onHedera) start(tables string) *onHedera {
	o.t.Helper()
	o.gate = h.Dial(o.t, o.d.With(tables).Start().URL())
	return o
}

// startHedera has the pool on.
func startHedera(t *testing.T, config hedera.Config, settings ...string) *onHedera {
	t.Helper()
	return prepareHedera(t, config, settings...).start(poolOn)
}

// signed is a payment of that many tinybar at the network's price, after any changes.
func (o *onHedera) signed(key *ecdsa.PrivateKey, nonce uint64, tinybar int64, changes ...func(*types.DynamicFeeTx)) *types.Transaction {
	tx := &types.DynamicFeeTx{Nonce: nonce, To: &o.to, Value: h.Tinybar(tinybar), Gas: transferGas, GasFeeCap: h.Tinybar(networkPrice)}
	for _, change := range changes {
		change(tx)
	}
	return types.MustSignNewTx(key, types.LatestSignerForChainID(big.NewInt(hedera.ChainID)), tx)
}

func (o *onHedera) try(tx *types.Transaction) error { return o.gate.SendTransaction(patient(o.t), tx) }

// send has the wallet pay one tinybar.
func (o *onHedera) send(nonce uint64) *types.Transaction {
	o.t.Helper()
	tx := o.signed(walletKey, nonce, 1)
	h.Check(o.t, o.try(tx))
	return tx
}

func (o *onHedera) sendElsewhere(key *ecdsa.PrivateKey, nonce uint64, tinybar int64) {
	o.SubmitElsewhere(h.Must(o.signed(key, nonce, tinybar).MarshalBinary())(o.t))
}

// pay is an operation of one tinybar.
func (o *onHedera) pay(id string) client.SubmitRequest {
	return client.SubmitRequest{ID: id, To: new(client.Address(o.to)), Value: client.NewWei(h.Tinybar(1)), Gas: transferGas}
}

func (o *onHedera) awaitAdmitted(count int) {
	o.t.Helper()
	h.Eventually(o.t, "the nodes have admitted the envelopes", func() bool { return o.Stats().Accepted >= count })
}

func (o *onHedera) awaitEmptyPool() {
	o.t.Helper()
	h.Eventually(o.t, "the pool is empty", func() bool { return poolCounts(o.t, o.gate) == `{"pending":"0x0","queued":"0x0"}` })
}

func (o *onHedera) awaitLatest(nonce uint64) {
	o.t.Helper()
	h.Eventually(o.t, "the mirror has the nonce", func() bool { return o.gate.Nonce(wallet) == nonce })
}

func (o *onHedera) awaitFate(tx *types.Transaction, want string) {
	o.t.Helper()
	h.Eventually(o.t, "the transaction is "+want, func() bool { return fate(o.t, o.gate, tx.Hash()) == want })
}

func (o *onHedera) expectCounts(latest, pending uint64) {
	o.t.Helper()
	expectEqual(o.t, "latest", o.gate.Nonce(wallet), latest)
	expectEqual(o.t, "pending", pendingNonce(o.t, o.gate), pending)
}
