package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math/big"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/chain/evm"
	"github.com/dispatcher/dispatcher/internal/chain/hedera"
	"github.com/dispatcher/dispatcher/internal/chain/hedera/budget"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/service"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const startProbeTimeout = 3 * time.Second

// connection is a chain of either kind.
type connection interface {
	actors.Chain
	service.Node
	Probe(ctx context.Context) []chain.Probe
	ProbeCount(ctx context.Context, address common.Address) (uint64, error)
	Health() chain.Health
	Close()
}

func newConnection(c config.Chain, bind chain.Binder) (connection, error) {
	if h := c.Hedera; h != nil {
		return hedera.New(hedera.Config{
			ID: c.ID, Mirror: h.Mirror, Nodes: h.Nodes, TLS: h.TLS, Payer: h.Payer, Paymasters: h.Paymasters,
			MaxGas: c.MaxGas, PollInterval: c.PollInterval, Bind: bind, Logger: slog.Default(),
		})
	}
	return evm.New(evm.Config{
		ID: c.ID, URLs: c.URLs, FinalityTag: c.FinalityTag, Confirmations: c.Confirmations, LegacyFees: c.LegacyFees, NoMempool: c.NoMempool,
		MaxGas: c.MaxGas, PollInterval: c.PollInterval, BatchSize: c.BatchSize, CallsPerSecond: c.CallsPerSecond, LeastTip: c.MinPriorityFeePerGas,
		Learns: c.Learns, Bind: bind, Logger: slog.Default(),
	})
}

// newChains returns the chains in the order of the tables.
func newChains(tables []config.Chain, bind chain.Binder) (chains []connection, err error) {
	chains = make([]connection, len(tables))
	for i, table := range tables {
		if chains[i], err = newConnection(table, bind); err != nil {
			return nil, err
		}
	}
	return chains, nil
}

// connectChains refuses a provider of another chain, but at a start not one that has a sound one beside it: a refused start
// stops all work, and a refused reload none. One that does not answer now is checked by the watcher when it does.
func connectChains(ctx context.Context, tables []config.Chain, bind chain.Binder, starting bool) ([]connection, error) {
	chains, err := newChains(tables, bind)
	if err != nil {
		return nil, err
	}
	for i, probes := range probeChains(ctx, chains, startProbeTimeout) {
		dispensable := starting && slices.ContainsFunc(probes, func(p chain.Probe) bool { return !errors.Is(p.Err, chain.ErrWrongChain) })
		for _, probe := range probes {
			wrong := errors.Is(probe.Err, chain.ErrWrongChain) && (!dispensable || !errors.Is(probe.Err, evm.ErrOtherID))
			if wrong || errors.Is(probe.Err, chain.ErrWrongPayer) || errors.Is(probe.Err, chain.ErrWrongNode) || errors.Is(probe.Err, chain.ErrUnusableMirror) {
				closeChains(chains)
				return nil, probe.Err
			}
			if probe.Err != nil {
				slog.Warn("a check of the chain failed", "chain", tables[i].ID, "error", probe.Err)
			}
		}
	}
	return chains, nil
}

func closeChains(chains []connection) {
	for _, c := range chains {
		c.Close()
	}
}

// upstream leads the entrances to a chain's connection, which a reload may replace.
type upstream struct {
	chains *atomic.Pointer[[]connection]
	index  int
}

func (u upstream) current() connection { return (*u.chains.Load())[u.index] }

func (u upstream) Read(ctx context.Context, method string, params []json.RawMessage) (json.RawMessage, error) {
	return u.current().Read(ctx, method, params)
}

func (u upstream) Precheck(ctx context.Context, from common.Address, tx *types.Transaction) error {
	return u.current().Precheck(ctx, from, tx)
}

func (u upstream) Relay(ctx context.Context, from common.Address, tx sender.Transaction) sender.Response {
	return u.current().Relay(ctx, from, tx)
}

func (u upstream) Gas(ctx context.Context, from common.Address, order book.Order) (uint64, error) {
	return u.current().Gas(ctx, from, order)
}

func (u upstream) Call(ctx context.Context, from common.Address, intent storage.Intent, block *uint64) ([]byte, error) {
	return u.current().Call(ctx, from, intent, block)
}

func (u upstream) HasCode(ctx context.Context, address common.Address) (bool, error) {
	return u.current().HasCode(ctx, address)
}

func (u upstream) GasPrice(ctx context.Context) (*big.Int, error) { return u.current().GasPrice(ctx) }

func probeChains(ctx context.Context, chains []connection, timeout time.Duration) [][]chain.Probe {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	probes := make([][]chain.Probe, len(chains))
	var probing sync.WaitGroup
	for i, c := range chains {
		probing.Go(func() { probes[i] = c.Probe(ctx) })
	}
	probing.Wait()
	return probes
}

func (s *process) health() []chain.Health {
	chains := *s.chains.Load()
	healths := make([]chain.Health, len(chains))
	for i, c := range chains {
		healths[i] = c.Health()
	}
	return healths
}

func actorChains(settings config.Config, chains []connection) []actors.ChainConfig {
	configs := make([]actors.ChainConfig, len(chains))
	for i, c := range settings.Chains {
		configs[i] = actors.ChainConfig{
			ID: c.ID, Chain: chains[i], MaxWalletBacklog: settings.Pool.MaxPerWallet,
			Rules: rulesOf(c, settings.Pool), Terms: map[common.Address]sender.Terms{}, Groups: map[string][]common.Address{},
		}
		if paid, hasPayer := chains[i].(*hedera.Chain); hasPayer {
			configs[i].Payer = budget.Budget{Chain: paid, Limits: budget.Limits(c.PayerBudget)}
		}
		for _, s := range c.Senders {
			configs[i].Signers = append(configs[i].Signers, s.Signer)
			configs[i].Terms[s.Address()] = sender.Terms{SharedKey: s.Terms.SharedKey, QueueUnfunded: s.Terms.QueueUnfunded, TopUp: (*sender.TopUpRule)(s.Terms.TopUp)}
		}
		for _, group := range c.Groups {
			configs[i].Groups[group.Name] = group.Senders
		}
	}
	return configs
}

func rulesOf(c config.Chain, pool config.Pool) sender.Config {
	return sender.Config{
		Coin: c.Coin, Window: c.MaxInFlight, MaxBacklog: c.MaxBacklog, MaxFeePerGas: c.MaxFeePerGas, MaxFee: c.MaxFee,
		RebroadcastAfter: c.RebroadcastAfter, BumpAfter: c.BumpAfter, BumpPercent: c.BumpPercent,
		MaxCancelFeePerGas: c.CancelCeiling(), GapFillAfter: c.GapFillAfter, NoMempool: c.NoMempool,
		MaxAge: pool.MaxAge, ReplyHold: pool.ReplyHold, ReorderWindow: pool.ReorderWindow,
	}
}
