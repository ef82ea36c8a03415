package main

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/chain/evm"
	"github.com/dispatcher/dispatcher/internal/chain/hedera"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/rpcgate"
	"github.com/dispatcher/dispatcher/sender"
)

const startProbeTimeout = 3 * time.Second

// connection is a chain of either kind.
type connection interface {
	actors.Chain
	rpcgate.Upstream
	Probe(ctx context.Context) []chain.Probe
	Health() chain.Health
	Close()
}

// newChains returns the chains in the order of the configuration.
func newChains(settings config.Config, bind chain.Binder) ([]connection, error) {
	chains := make([]connection, len(settings.Chains))
	for i, c := range settings.Chains {
		var err error
		if h := c.Hedera; h != nil {
			chains[i], err = hedera.New(hedera.Config{
				ID: c.ID, Mirror: h.Mirror, Nodes: h.Nodes, TLS: h.TLS, Payer: h.Payer,
				MaxGas: c.MaxGas, PollInterval: c.PollInterval, Bind: bind, Logger: slog.Default(),
			})
		} else {
			chains[i], err = evm.New(evm.Config{
				ID: c.ID, URLs: c.URLs, FinalityTag: c.FinalityTag, Confirmations: c.Confirmations, LegacyFees: c.LegacyFees, NoMempool: c.NoMempool,
				MaxGas: c.MaxGas, PollInterval: c.PollInterval, BatchSize: c.BatchSize, Bind: bind, Logger: slog.Default(),
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return chains, nil
}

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

func healthOf(chains []connection) []chain.Health {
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
			Rules: sender.Config{
				Window: c.MaxInFlight, MaxBacklog: c.MaxBacklog, MaxFeePerGas: c.MaxFeePerGas, MaxFee: c.MaxFee,
				RebroadcastAfter: c.RebroadcastAfter, BumpAfter: c.BumpAfter, BumpPercent: c.BumpPercent,
				MaxCancelFeePerGas: c.CancelCeiling(), GapFillAfter: c.GapFillAfter, NoMempool: c.NoMempool,
				MaxAge: settings.Pool.MaxAge, ReplyHold: settings.Pool.ReplyHold, ReorderWindow: settings.Pool.ReorderWindow,
			},
		}
		for _, key := range c.Signers {
			configs[i].Signers = append(configs[i].Signers, key)
		}
	}
	return configs
}
