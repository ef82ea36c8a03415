package actors

import (
	"maps"
	"reflect"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/group"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// setup is the part of a member's configuration that can be replaced while it runs. It never changes.
type setup struct {
	chains map[uint64]*chainSetup
	// configured lists each shard's configured senders and groups.
	configured [][]storage.Key
	// versions rise for the shards whose actors would behave differently than under the setup before.
	versions []uint64
}

type chainSetup struct {
	ChainConfig
	feed    *chainFeed
	signers map[common.Address]Signer
	// spare is the Payer's share for unrecorded sends whose shard has no owner, or nil without a Payer.
	spare PayerShare
}

func (m *Member) newSetup(chains []ChainConfig, old *setup) *setup {
	shards := m.host.Shards()
	next := &setup{chains: map[uint64]*chainSetup{}, configured: make([][]storage.Key, shards), versions: make([]uint64, shards)}
	sameChains := len(chains) == len(old.chains)
	for _, config := range chains {
		chain, same := m.newChainSetup(config, old.chains[config.ID])
		next.chains[config.ID] = chain
		sameChains = sameChains && same
		for _, signer := range config.Signers {
			key := storage.Key{Chain: config.ID, Address: signer.Address()}
			shard := m.host.ShardOf(key)
			next.configured[shard] = append(next.configured[shard], key)
		}
		for _, name := range slices.Sorted(maps.Keys(config.Groups)) {
			key := storage.GroupKey(config.ID, name)
			shard := m.host.ShardOf(key)
			next.configured[shard] = append(next.configured[shard], key)
		}
	}
	copy(next.versions, old.versions)
	for shard := range old.versions {
		regrouped := slices.ContainsFunc(next.configured[shard], func(key storage.Key) bool { return !slices.Equal(next.members(key), old.members(key)) })
		if !sameChains || regrouped || !slices.Equal(next.configured[shard], old.configured[shard]) {
			next.versions[shard]++
		}
	}
	return next
}

// newChainSetup keeps the feed of a chain that is still reached through the same connection, and reports
// whether its senders' machines would behave as before. was is nil for a new chain.
func (m *Member) newChainSetup(config ChainConfig, was *chainSetup) (c *chainSetup, same bool) {
	if was == nil {
		was = &chainSetup{}
	}
	c = &chainSetup{ChainConfig: config, feed: was.feed, signers: map[common.Address]Signer{}}
	if c.Chain != was.Chain {
		c.feed = newChainFeed(m, config.ID)
	}
	sameBudget := was.Payer == nil
	if c.Payer != nil {
		c.spare, sameBudget = c.Payer.Spare(m.host.Shards(), was.spare)
	}
	same = sameBudget && c.feed == was.feed && reflect.DeepEqual(c.Rules, was.Rules) && c.MaxWalletBacklog == was.MaxWalletBacklog
	for _, signer := range config.Signers {
		address := signer.Address()
		c.signers[address] = signer
		same = same && reflect.DeepEqual(c.Terms[address], was.Terms[address])
	}
	return c, same
}

// signer is nil for a wallet.
func (s *setup) signer(key storage.Key) Signer {
	if chain := s.chains[key.Chain]; chain != nil {
		return chain.signers[key.Address]
	}
	return nil
}

func (s *setup) holdsKey(key storage.Key) bool { return s.signer(key) != nil }

// members is empty for all but a configured group.
func (s *setup) members(key storage.Key) []common.Address {
	if chain := s.chains[key.Chain]; chain != nil {
		return chain.Groups[key.Name]
	}
	return nil
}

func (s *setup) isConfigured(key storage.Key) bool { return s.holdsKey(key) || len(s.members(key)) > 0 }

func (c *chainSetup) groupConfig(key storage.Key) group.Config {
	return group.Config{Key: key, Coin: c.Rules.Coin, Members: c.Groups[key.Name], MaxWaiting: c.Rules.MaxBacklog, MaxFeePerGas: c.Rules.MaxFeePerGas}
}

func (c *chainSetup) rulesFor(address common.Address) sender.Config {
	rules := c.Rules
	rules.Key = storage.Key{Chain: c.ID, Address: address}
	_, rules.Envelopes = c.Chain.(Enveloping)
	rules.HoldsKey = c.signers[address] != nil
	rules.Terms = c.Terms[address]
	if !rules.HoldsKey {
		rules.MaxBacklog = c.MaxWalletBacklog
	}
	return rules
}

// adopt swaps the setup, and the feeds that differ.
func (m *Member) adopt(chains []ChainConfig) {
	old := m.setup.Load()
	next := m.newSetup(chains, old)
	for id, was := range old.chains {
		if c := next.chains[id]; c == nil || c.feed != was.feed {
			was.feed.stop()
		}
	}
	m.setup.Store(next)
	for id, c := range next.chains {
		if was := old.chains[id]; was == nil || c.feed != was.feed {
			c.feed.start(c.Chain)
		}
	}
}
