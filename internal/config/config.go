// Package config reads and checks the dispatcher's configuration.
package config

import (
	"cmp"
	"math/big"
	"net/netip"
	"time"

	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/chain/profile"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/internal/sealed"
)

// Config is a configuration that has passed every check, with its secrets read.
type Config struct {
	DataDir                            string
	RPCListen, AdminListen, NATSListen string
	TLS                                Certificates
	Pprof                              bool
	Endpoint                           Endpoint
	Node                               string
	// Cluster joins embedded servers, and External replaces them. At most one is set.
	Cluster  *natsd.Cluster
	External *natsd.External
	Storage  Storage
	Pool     Pool
	Chains   []Chain
	Callers  []*access.Caller
	Unsafe   Unsafe
	// File is the absolute path that it was loaded from, if it came from one.
	File string
	// Dev is set by the dev command, whose keys are public. No file can set it.
	Dev bool
	// exposed lists the files of secrets that every user of the host may read.
	exposed []string
	// warnings are about the relay's settings.
	warnings []string
}

// Endpoint is the rest of the [rpc] table.
type Endpoint struct {
	RepeatWindow   time.Duration
	Debug          bool
	CORSOrigins    []string
	TrustedProxies []netip.Prefix
	// RateLimit is in calls a second, for each client address.
	RateLimit, RateBurst int
}

// The storage backends.
const (
	JetStream = "jetstream"
	Memory    = "memory"
	Redis     = "redis"
	Postgres  = "postgres"
)

// Storage is the [storage] table.
type Storage struct {
	Backend string
	// URL is set for a store that lies outside NATS.
	URL, ClusterID string
	// Replicas is 0 for the default.
	Replicas    int
	Retention   time.Duration
	MaxRetained int
	Shards      int
	Keys        sealed.Keys
}

// Pool is the [pool] table.
type Pool struct {
	Enabled        bool
	ClearOnRestart bool
	MaxAge         time.Duration
	ReplyHold      time.Duration
	ReorderWindow  time.Duration
	FallbackAfter  time.Duration
	MaxPerWallet   int
	// MaxTotal and MaxWallets are for each member.
	MaxTotal, MaxWallets int
}

// Chain is a [[chains]] table, with the senders that name it, and the groups whose senders all do.
type Chain struct {
	ID uint64
	// Hedera is nil for an EVM chain.
	Hedera *Hedera
	Coin   amount.Coin
	URLs   []string
	// FinalityTag is "safe" or "finalized", or empty when Confirmations counts blocks.
	FinalityTag   string
	Confirmations uint64
	LegacyFees    bool
	NoMempool     bool
	MaxInFlight   int
	MaxBacklog    int
	MaxFeePerGas  *big.Int
	// MaxCancelFeePerGas is nil for the default. See CancelCeiling.
	MaxCancelFeePerGas *big.Int
	MaxFee             *big.Int
	// MinPriorityFeePerGas may be nil.
	MinPriorityFeePerGas *big.Int
	MaxGas               uint64
	BumpAfter            time.Duration
	BumpPercent          int
	GapFillAfter         time.Duration
	RebroadcastAfter     time.Duration
	// PollInterval and CallsPerSecond are 0 where they follow the chain and its provider.
	PollInterval   time.Duration
	CallsPerSecond int
	BatchSize      int
	// Learns names the settings above that hold only until the chain has shown better ones.
	Learns      chain.Learnable
	Senders     []Sender
	Groups      []access.Group `json:",omitempty"`
	PayerBudget PayerBudget
	ABIs        []ABI `json:",omitempty"`
}

// The kinds of chain.
const (
	KindEVM    = "evm"
	KindHedera = "hedera"
)

// Kind returns the chain's kind.
func (c Chain) Kind() string {
	if c.Hedera != nil {
		return KindHedera
	}
	return KindEVM
}

// CancelCeiling is the most that a no-op may offer: by default twice the chain's ceiling, so that it can replace any attempt.
func (c Chain) CancelCeiling() *big.Int {
	return cmp.Or(c.MaxCancelFeePerGas, new(big.Int).Lsh(c.MaxFeePerGas, 1))
}

// Default returns the settings that a file need not give.
func Default() Config {
	return Config{
		DataDir: "data", Node: hostNode(), Endpoint: Endpoint{CORSOrigins: []string{"*"}, RateLimit: 500, RateBurst: 20_000, RepeatWindow: 2 * time.Minute},
		RPCListen: "127.0.0.1:8545", AdminListen: "127.0.0.1:9545", NATSListen: "127.0.0.1:4222",
		Storage: Storage{Backend: JetStream, Retention: 168 * time.Hour, MaxRetained: 10_000_000, Shards: 16},
		Pool: Pool{
			MaxAge: 3 * time.Hour, ReplyHold: 300 * time.Millisecond, ReorderWindow: 2 * time.Second, FallbackAfter: 5 * time.Second, MaxPerWallet: 4096,
			MaxTotal: 50_000, MaxWallets: 10_000,
		},
	}
}

// DefaultChain returns the settings that the [[chains]] table of that EVM chain need not give.
func DefaultChain(id uint64) Chain {
	known := profile.Of(id)
	defaults := Chain{
		ID: id, Coin: known.Coin, FinalityTag: "finalized", NoMempool: known.NoMempool, MaxInFlight: cmp.Or(known.MaxInFlight, 4096), MaxBacklog: 100_000,
		MaxFeePerGas: profile.Gwei(cmp.Or(known.MaxFeePerGas, profile.UsualCeiling)), MaxFee: profile.Coins(cmp.Or(known.MaxFee, 1)), MaxGas: known.MaxGas,
		BumpAfter: 45 * time.Second, BumpPercent: cmp.Or(known.BumpPercent, 13), RebroadcastAfter: 10 * time.Second, GapFillAfter: time.Minute, BatchSize: 100,
		Learns: chain.Learnable{
			Mempool: known.Name == "", MaxFeePerGas: known.MaxFeePerGas == 0, MaxFee: known.MaxFeePerGas == 0, BumpAfter: true, RebroadcastAfter: true,
		},
	}
	if known.LeastTip > 0 {
		defaults.MinPriorityFeePerGas = profile.Gwei(known.LeastTip)
	}
	return defaults
}

// Directory returns who may use which sender.
func (c Config) Directory() *access.Directory {
	senders, groups := map[uint64][]access.Sender{}, map[uint64][]access.Group{}
	for _, table := range c.Chains {
		senders[table.ID] = nil
		groups[table.ID] = table.Groups
		for _, s := range table.Senders {
			senders[table.ID] = append(senders[table.ID], access.Sender{Address: s.Address(), Name: s.Name, Policy: s.Policy})
		}
	}
	return access.NewDirectory(c.Callers, senders, groups)
}
