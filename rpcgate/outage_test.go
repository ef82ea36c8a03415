package rpcgate_test

import (
	"context"
	"encoding/hex"
	"errors"
	"log/slog"
	"math/big"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethclient"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/chain/hedera"
	"github.com/dispatcher/dispatcher/internal/devnet"
	localhedera "github.com/dispatcher/dispatcher/internal/devnet/hedera"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/internal/service"
	"github.com/dispatcher/dispatcher/mirror"
	"github.com/dispatcher/dispatcher/rpcgate"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/memory"
)

var errDown = errors.New("storage is down")

// failing is a store that can be switched off.
type failing struct {
	storage.Storage
	down atomic.Bool
}

type failingClaim struct {
	storage.Claim
	store *failing
}

func (f *failing) Claim(ctx context.Context, shard int) (storage.Claim, []storage.Live, error) {
	if f.down.Load() {
		return nil, nil, errDown
	}
	claim, live, err := f.Storage.Claim(ctx, shard)
	return failingClaim{claim, f}, live, err
}

func (c failingClaim) Commit(ctx context.Context, changes []storage.Change) error {
	if c.store.down.Load() {
		return errDown
	}
	return c.Claim.Commit(ctx, changes)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve returns a wallet's client of a gate with the pool on.
func serve(t *testing.T, network *localhedera.Network, store storage.Storage, onFallback func(uint64)) *ethclient.Client {
	log, directory := slog.New(slog.DiscardHandler), access.NewDirectory(nil, nil, nil)
	server, err := natsd.Start(natsd.Config{StoreDir: t.TempDir(), Directory: directory, Logger: log})
	check(t, err)
	t.Cleanup(server.Close)
	conn, err := server.ConnectInternal()
	check(t, err)
	payer, err := hedera.NewPayer(localhedera.PayerID, hex.EncodeToString(crypto.FromECDSA(devnet.Key(0))), hedera.FormatECDSA)
	check(t, err)
	chain, err := hedera.New(hedera.Config{
		ID: localhedera.ChainID, Mirror: mirror.Options{URL: network.MirrorURL()}, Nodes: network.Nodes(), Payer: payer,
		MaxGas: 15_000_000, PollInterval: 100 * time.Millisecond, Logger: log,
		Bind: func(_ context.Context, seen storage.Chain) (storage.Chain, error) { return seen, nil },
	})
	check(t, err)
	t.Cleanup(chain.Close)
	member, err := actors.Start(t.Context(), actors.Config{Name: "a", Conn: conn, Storage: store, Logger: log, MaxWallets: 10, MaxPooled: 10, Chains: []actors.ChainConfig{{
		ID: localhedera.ChainID, Chain: chain, MaxWalletBacklog: 10,
		Rules: sender.Config{Window: 128, RebroadcastAfter: 10 * time.Second, MaxAge: time.Hour},
	}}})
	check(t, err)
	t.Cleanup(member.Close)
	behind := service.New(service.Config{
		Chains: map[uint64]service.Chain{localhedera.ChainID: {Node: chain, HasPayer: true}}, Router: member.Router(), Directory: directory,
		Pool: true, FallbackAfter: 2 * time.Second, OnFallback: onFallback, Logger: log,
	})
	handler, err := rpcgate.New(rpcgate.Config{Chains: []rpcgate.Chain{{ID: localhedera.ChainID, Upstream: chain}}, Service: behind, Logger: log})
	check(t, err)
	gate := httptest.NewServer(handler)
	t.Cleanup(gate.Close)
	wallet, err := ethclient.Dial(gate.URL)
	check(t, err)
	return wallet
}

func TestRule7WithStorageDownPendingFailsAndASendFallsBack(t *testing.T) {
	network, err := localhedera.Start(localhedera.Config{MirrorListen: "127.0.0.1:0", ConsensusListen: "127.0.0.1:0", BlockTime: 100 * time.Millisecond})
	check(t, err)
	t.Cleanup(func() { check(t, network.Close()) })
	store := &failing{Storage: memory.New(memory.Options{Shards: 1, Retention: time.Hour})}
	var fallbacks atomic.Int64
	wallet := serve(t, network, store, func(uint64) { fallbacks.Add(1) })
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()
	from, to := devnet.Address(1), devnet.Address(2)
	send := func(tinybar int64) error {
		return wallet.SendTransaction(ctx, types.MustSignNewTx(devnet.Key(1), types.LatestSignerForChainID(big.NewInt(localhedera.ChainID)),
			&types.LegacyTx{To: &to, Value: big.NewInt(tinybar * 1e10), Gas: 21000, GasPrice: big.NewInt(71e10)}))
	}
	await := func(count func() (uint64, error), want uint64) {
		for got, err := count(); err != nil || got != want; got, err = count() {
			check(t, ctx.Err())
		}
	}
	pending := func() (uint64, error) { return wallet.PendingNonceAt(ctx, from) }
	await(pending, 0)

	store.down.Store(true)
	if _, err := pending(); err == nil || !strings.Contains(err.Error(), "the pending nonce is not known") {
		t.Fatalf("pending gave %v", err)
	}
	check(t, send(1))
	if network.Nonce(from) != 1 || fallbacks.Load() != 1 {
		t.Fatalf("when the wallet was answered, %d nonces were used and %d fallbacks counted", network.Nonce(from), fallbacks.Load())
	}
	await(func() (uint64, error) { return wallet.NonceAt(ctx, from, nil) }, 1)
	if err := send(2); err == nil || !strings.Contains(err.Error(), "nonce too low") || network.Stats().Calls != 1 {
		t.Fatalf("a used nonce gave %v, after %d calls to a node", err, network.Stats().Calls)
	}

	store.down.Store(false)
	await(pending, 1)
}
