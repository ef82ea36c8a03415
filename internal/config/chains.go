package config

import (
	"cmp"
	"math"
	"math/big"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/chain/hedera"
)

const (
	maxBatchSize      = 1000
	maxBumpPercent    = 1000
	maxCallsPerSecond = 1_000_000
	// hederaLocalID is that of Hedera's local networks.
	hederaLocalID = 298
)

func (c *checker) chain(at string, table chainTable, earlier []Chain) Chain {
	chain, kind := DefaultChain(uint64(*cmp.Or(table.ID, new(int64)))), c.choice(at+"kind", table.Kind, KindEVM, KindHedera)
	if kind == KindHedera {
		chain = DefaultHederaChain()
	}
	c.refuseOtherKind(at, kind, table)
	setNumber(c, at+"id", table.ID, math.MaxInt64, &chain.ID)
	if table.ID == nil {
		c.failf(at+"id", "is required")
	} else if slices.ContainsFunc(earlier, func(other Chain) bool { return other.ID == chain.ID }) {
		c.failf(at+"id", "chain %d is listed twice", chain.ID)
	}
	if kind == KindHedera {
		chain.Hedera = c.hedera(at, table.hederaKeys, chain.ID)
		c.payerBudget(at, table.hederaKeys, &chain.PayerBudget)
	} else {
		chain.URLs = c.urls(at+"urls", table.URLs, "http", "https", "ws", "wss")
		c.refuseHederaID(at+"id", chain.ID)
	}
	if given := table.Confirmations; given != nil {
		if chain.FinalityTag = given.text; given.text != "safe" && given.text != "finalized" {
			depth, err := strconv.ParseUint(given.text, 10, 32)
			if err != nil || depth == 0 {
				c.failf(at+"confirmations", `must be a number of blocks from 1, or "safe", or "finalized"`)
			}
			chain.FinalityTag, chain.Confirmations = "", depth
		}
	}
	if table.Mempool != nil {
		chain.NoMempool = !*table.Mempool
	}
	c.fees(at, table, &chain)
	setNumber(c, at+"max_in_flight", table.MaxInFlight, math.MaxInt32, &chain.MaxInFlight)
	setNumber(c, at+"max_backlog", table.MaxBacklog, math.MaxInt32, &chain.MaxBacklog)
	setNumber(c, at+"max_gas", table.MaxGas, math.MaxInt64, &chain.MaxGas)
	if chain.MaxGas < params.TxGas {
		c.failf(at+"max_gas", "must be at least the %d of a transfer", params.TxGas)
	}
	setNumber(c, at+"batch_size", table.BatchSize, maxBatchSize, &chain.BatchSize)
	c.setDuration(at+"gap_fill_after", table.GapFillAfter, shortestTime, &chain.GapFillAfter)
	c.setDuration(at+"rebroadcast_after", table.RebroadcastAfter, shortestTime, &chain.RebroadcastAfter)
	c.setDuration(at+"poll_interval", table.PollInterval, shortestTime, &chain.PollInterval)
	setNumber(c, at+"calls_per_second", table.CallsPerSecond, maxCallsPerSecond, &chain.CallsPerSecond)
	chain.ABIs = c.abis(at+"abis", table.ABIs)
	keepGiven(table, &chain)
	return chain
}

// keepGiven leaves to the chain only what the table does not say.
func keepGiven(table chainTable, chain *Chain) {
	learns := &chain.Learns
	learns.Mempool = learns.Mempool && table.Mempool == nil
	learns.MaxFeePerGas = learns.MaxFeePerGas && table.MaxFeePerGas == nil && table.MaxCancelFeePerGas == nil
	learns.MaxFee = learns.MaxFee && table.MaxFee == nil
	learns.BumpAfter = learns.BumpAfter && table.BumpAfter == nil
	learns.RebroadcastAfter = learns.RebroadcastAfter && table.RebroadcastAfter == nil
}

// refuseHederaID is for an EVM table. A Hedera relay has no mempool, and its counts lag, so senders would jam on it.
func (c *checker) refuseHederaID(key string, id uint64) {
	if id == hederaLocalID || slices.ContainsFunc(hedera.PublicNetworks(), func(public hedera.PublicNetwork) bool { return public.ChainID == id }) {
		c.failf(key, `chain %d is Hedera's, whose relay is not an EVM node: set kind = "hedera", and give its network and payer in place of urls`, id)
	}
}

func (c *checker) fees(at string, table chainTable, chain *Chain) {
	chain.LegacyFees = c.choice(at+"fees", table.Fees, "auto", "legacy") == "legacy"
	c.setCeiling(at+"max_fee_per_gas", table.MaxFeePerGas, &chain.MaxFeePerGas)
	c.setCeiling(at+"max_fee", table.MaxFee, &chain.MaxFee)
	c.setCeiling(at+"max_cancel_fee_per_gas", table.MaxCancelFeePerGas, &chain.MaxCancelFeePerGas)
	if chain.CancelCeiling().Cmp(chain.MaxFeePerGas) < 0 {
		c.failf(at+"max_cancel_fee_per_gas", "is below max_fee_per_gas, so a cancel could not replace every attempt")
	}
	if given := table.MinPriorityFeePerGas; given != nil {
		if wei, err := amount.Parse(*given); err == nil && wei.Sign() == 0 {
			chain.MinPriorityFeePerGas = nil
		} else {
			c.setCeiling(at+"min_priority_fee_per_gas", given, &chain.MinPriorityFeePerGas)
		}
	}
	if cmp.Or(chain.MinPriorityFeePerGas, new(big.Int)).Cmp(chain.MaxFeePerGas) > 0 {
		c.failf(at+"max_fee_per_gas", "is below the least tip of %s (min_priority_fee_per_gas), so nothing could be mined", amount.Gwei(chain.MinPriorityFeePerGas))
	}
	c.setDuration(at+"bump_after", table.BumpAfter, shortestTime, &chain.BumpAfter)
	setNumber(c, at+"bump_percent", table.BumpPercent, maxBumpPercent, &chain.BumpPercent)
}

// urls never quotes one: it may hold an API key.
func (c *checker) urls(key string, given []string, schemes ...string) []string {
	if len(given) == 0 {
		c.failf(key, "give at least one JSON-RPC URL")
	}
	var urls []string
	for i, text := range given {
		reference := text
		if text = c.maybeSecret(key, text); text == "" && reference != "" {
			continue
		}
		if parsed, err := url.Parse(text); err != nil || parsed.Host == "" || !slices.Contains(schemes, parsed.Scheme) {
			c.failf(key, "entry %d is not a URL that begins with %s://", i+1, strings.Join(schemes, ":// or "))
		}
		urls = append(urls, text)
	}
	return urls
}
