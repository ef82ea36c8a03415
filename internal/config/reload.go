package config

import (
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/dispatcher/dispatcher/internal/chain/hedera"
)

// Reloaded returns the configuration with what can change in a running process taken from next.
// It also names the tables of next that differ, and wait for a restart.
func (c Config) Reloaded(next Config) (merged Config, waiting []string, err error) {
	if !slices.EqualFunc(c.Chains, next.Chains, func(a, b Chain) bool { return a.ID == b.ID && a.Kind() == b.Kind() }) {
		return c, nil, errors.New("chains: adding, removing or reordering them takes a restart")
	}
	for i, chain := range c.Chains {
		if err := chain.checkGroupsStay(next.Chains[i], next); err != nil {
			return c, nil, err
		}
	}
	for _, part := range []struct {
		name string
		same bool
	}{
		{"data_dir", c.DataDir == next.DataDir},
		{"rpc", c.RPCListen == next.RPCListen && reflect.DeepEqual(c.Endpoint, next.Endpoint) && (c.TLS.RPC == nil) == (next.TLS.RPC == nil)},
		{"admin", c.AdminListen == next.AdminListen && c.Pprof == next.Pprof && (c.TLS.Admin == nil) == (next.TLS.Admin == nil)},
		{"nats", c.NATSListen == next.NATSListen && reflect.DeepEqual(c.External, next.External) && (c.TLS.NATS == nil) == (next.TLS.NATS == nil)},
		{"cluster", c.Node == next.Node && c.Cluster.Equal(next.Cluster)},
		{"storage", digest("", c.Storage) == digest("", next.Storage)},
		{"pool", c.Pool == next.Pool},
	} {
		if !part.same {
			waiting = append(waiting, part.name)
		}
	}
	c.Chains, c.Callers, c.Unsafe = next.Chains, next.Callers, next.Unsafe
	return c, waiting, nil
}

// SameConnection reports whether a connection that was made for one table serves the other, of the same chain.
func (c Chain) SameConnection(other Chain) bool {
	if a, b := c.Hedera, other.Hedera; a != nil && (a.Mirror != b.Mirror || !maps.Equal(a.Nodes, b.Nodes) || a.TLS != b.TLS || !a.Payer.Equal(b.Payer) ||
		!slices.EqualFunc(a.Paymasters, b.Paymasters, hedera.Paymaster.Equal)) {
		return false
	}
	return slices.Equal(c.URLs, other.URLs) && c.FinalityTag == other.FinalityTag && c.Confirmations == other.Confirmations &&
		c.LegacyFees == other.LegacyFees && c.NoMempool == other.NoMempool && c.MaxGas == other.MaxGas &&
		c.PollInterval == other.PollInterval && c.BatchSize == other.BatchSize && c.CallsPerSecond == other.CallsPerSecond &&
		c.Learns == other.Learns && reflect.DeepEqual(c.MinPriorityFeePerGas, other.MinPriorityFeePerGas)
}
