package main

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/chain/evm"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const startProbeTimeout = 3 * time.Second

// newChains returns the chains in the order of the configuration.
func newChains(settings config.Config, bind func(context.Context, storage.Chain) (storage.Chain, error)) ([]*evm.Chain, error) {
	chains := make([]*evm.Chain, len(settings.Chains))
	for i, c := range settings.Chains {
		var err error
		chains[i], err = evm.New(evm.Config{
			ID: c.ID, URLs: c.URLs, FinalityTag: c.FinalityTag, Confirmations: c.Confirmations, LegacyFees: c.LegacyFees,
			MaxGas: c.MaxGas, PollInterval: c.PollInterval, BatchSize: c.BatchSize, Bind: bind, Logger: slog.Default(),
		})
		if err != nil {
			return nil, err
		}
	}
	return chains, nil
}

func probeChains(ctx context.Context, chains []*evm.Chain, timeout time.Duration) [][]evm.Probe {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	probes := make([][]evm.Probe, len(chains))
	var probing sync.WaitGroup
	for i, chain := range chains {
		probing.Go(func() { probes[i] = chain.Probe(ctx) })
	}
	probing.Wait()
	return probes
}

func actorChains(settings config.Config, chains []*evm.Chain) []actors.ChainConfig {
	configs := make([]actors.ChainConfig, len(chains))
	for i, c := range settings.Chains {
		configs[i] = actors.ChainConfig{
			ID: c.ID, Chain: chains[i], MaxWalletBacklog: settings.Pool.MaxPerWallet,
			Rules: sender.Config{
				Window: c.MaxInFlight, MaxBacklog: c.MaxBacklog, MaxFeePerGas: c.MaxFeePerGas, MaxFee: c.MaxFee,
				RebroadcastAfter: c.RebroadcastAfter, BumpAfter: c.BumpAfter,
				MaxAge: settings.Pool.MaxAge, ReplyHold: settings.Pool.ReplyHold, ReorderWindow: settings.Pool.ReorderWindow,
			},
		}
		for _, key := range c.Signers {
			configs[i].Signers = append(configs[i].Signers, key)
		}
	}
	return configs
}
