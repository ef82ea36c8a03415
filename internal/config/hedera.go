package config

import (
	"fmt"
	"maps"
	"math"
	"math/big"
	"net"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/amount"
	"github.com/dispatcher/dispatcher/internal/chain/hedera"
	"github.com/dispatcher/dispatcher/mirror"
)

// Hedera is the part of a [[chains]] table that only Hedera has.
type Hedera struct {
	Mirror mirror.Options
	// Nodes maps addresses to node accounts. It is empty for a public network.
	Nodes map[string]string
	TLS   bool
	// A chain that is ReadOnly has no Payer and no Paymasters.
	ReadOnly   bool
	Payer      *hedera.Payer
	Paymasters []hedera.Paymaster
}

type hederaKeys struct {
	Network          *string           `toml:"network"`
	Nodes            map[string]string `toml:"nodes"`
	TLS              *bool             `toml:"tls"`
	MirrorURL        *string           `toml:"mirror_url"`
	MirrorWeb3URL    *string           `toml:"mirror_web3_url"`
	MirrorAPIKey     *string           `toml:"mirror_api_key"`
	MirrorAuthHeader *string           `toml:"mirror_auth_header"`
	MirrorRate       *int64            `toml:"mirror_requests_per_second"`
	ReadOnly         *bool             `toml:"read_only"`
	payerKeys
	Paymasters []paymasterTable `toml:"paymasters"`

	PayerBudget          *string `toml:"payer_budget"`
	PayerBudgetPerWallet *string `toml:"payer_budget_per_wallet"`
	PayerBudgetPer       *string `toml:"payer_budget_per"`
}

type payerKeys struct {
	PayerID        *string   `toml:"payer_id"`
	PayerKey       *string   `toml:"payer_key"`
	PayerKeyFormat *string   `toml:"payer_key_format"`
	PayerAWS       *awsTable `toml:"payer_aws_kms"`
	PayerGCP       *gcpTable `toml:"payer_gcp_kms"`
}

// DefaultHederaChain is DefaultChain for Hedera, whose gas has cost several hundred gwei.
func DefaultHederaChain() Chain {
	chain := DefaultChain(0)
	chain.Coin, chain.Learns = amount.Hbar, Chain{}.Learns
	chain.Hedera, chain.MaxInFlight, chain.MaxGas, chain.PollInterval = &Hedera{}, 128, 15_000_000, 500*time.Millisecond
	chain.MaxFeePerGas, chain.MaxFee = big.NewInt(10_000*params.GWei), nil
	hbar := func(count int64) *big.Int { return new(big.Int).Mul(big.NewInt(count), big.NewInt(params.Ether)) }
	chain.PayerBudget = PayerBudget{Total: hbar(250), PerWallet: hbar(3), Per: 24 * time.Hour}
	return chain
}

// givenKey is a key of a table, and whether the file has it.
type givenKey struct {
	name  string
	given bool
}

// refuseOtherKind names the keys that would have no effect on this kind of chain.
func (c *checker) refuseOtherKind(at, kind string, t chainTable) {
	keys := []givenKey{
		{"network", t.Network != nil}, {"nodes", t.Nodes != nil}, {"tls", t.TLS != nil}, {"mirror_url", t.MirrorURL != nil},
		{"mirror_api_key", t.MirrorAPIKey != nil}, {"mirror_requests_per_second", t.MirrorRate != nil},
		{"mirror_web3_url", t.MirrorWeb3URL != nil}, {"mirror_auth_header", t.MirrorAuthHeader != nil}, {"read_only", t.ReadOnly != nil}, {"paymasters", t.Paymasters != nil},
		{"payer_id", t.PayerID != nil}, {"payer_key", t.PayerKey != nil}, {"payer_key_format", t.PayerKeyFormat != nil},
		{"payer_aws_kms", t.PayerAWS != nil}, {"payer_gcp_kms", t.PayerGCP != nil},
		{"payer_budget", t.PayerBudget != nil}, {"payer_budget_per_wallet", t.PayerBudgetPerWallet != nil}, {"payer_budget_per", t.PayerBudgetPer != nil},
	}
	if kind == KindHedera {
		keys = []givenKey{
			{"urls", t.URLs != nil}, {"confirmations", t.Confirmations != nil}, {"fees", t.Fees != nil},
			{"bump_after", t.BumpAfter != nil}, {"bump_percent", t.BumpPercent != nil},
			{"batch_size", t.BatchSize != nil}, {"mempool", t.Mempool != nil},
			{"calls_per_second", t.CallsPerSecond != nil}, {"min_priority_fee_per_gas", t.MinPriorityFeePerGas != nil},
		}
	}
	for _, key := range keys {
		if key.given {
			c.failf(at+key.name, "does not apply to a chain whose kind is %q", kind)
		}
	}
}

func (c *checker) hedera(at string, t hederaKeys, id uint64) *Hedera {
	h := &Hedera{Nodes: t.Nodes, TLS: t.TLS != nil && *t.TLS, ReadOnly: t.ReadOnly != nil && *t.ReadOnly}
	if (t.Network == nil) == (len(t.Nodes) == 0) {
		c.failf(at+"network", `give either a network ("mainnet", "testnet" or "previewnet") or a table of nodes`)
	} else if t.Network != nil {
		public, known := publicNetwork(*t.Network)
		if h.Mirror.URL = public.Mirror; !known {
			c.failf(at+"network", `must be "mainnet", "testnet" or "previewnet"`)
		} else if public.ChainID != id {
			c.failf(at+"id", "%s has the chain id %d, not %d", public.Name, public.ChainID, id)
		}
	}
	for _, address := range slices.Sorted(maps.Keys(t.Nodes)) {
		if _, _, err := net.SplitHostPort(address); err != nil || hedera.CheckAccount(t.Nodes[address]) != nil {
			c.failf(at+"nodes", `%q: expected a host and a port, with a node's account, such as "127.0.0.1:50211" and "0.0.3"`, address)
		}
	}
	c.mirror(at, t, &h.Mirror)
	if !h.ReadOnly {
		h.Payer = c.payer(at, t.payerKeys, id)
		h.Paymasters = c.paymasters(at, t.Paymasters, h.Payer, id)
	}
	return h
}

// The relay's names for the overall budget. The file's own keys come first.
const budgetVariable, windowVariable = "HBAR_RATE_LIMIT_TINYBAR", "HBAR_RATE_LIMIT_DURATION"

const walletVariable = "HBAR_RATE_LIMIT_BASIC"

func (c *checker) payerBudget(at string, t hederaKeys, budget *PayerBudget) {
	// The relay takes 0 for no limit.
	if tinybar, given := c.count(budgetVariable); given && t.PayerBudget == nil {
		if t.PayerBudget = new(fmt.Sprint(tinybar, "tinybar")); tinybar == 0 {
			t.PayerBudget = new(unlimited)
		}
	}
	if millis, given := c.count(windowVariable); given && t.PayerBudgetPer == nil {
		t.PayerBudgetPer = new(fmt.Sprint(millis, "ms"))
	}
	if tinybar, given := c.count(walletVariable); given && tinybar == 0 && c.names != nil {
		c.blamef(walletVariable, "0 would refuse every wallet, since any send can fail at the payer's cost: give the tinybar that one may cost")
	}
	c.setLimit(at+"payer_budget", t.PayerBudget, &budget.Total)
	c.setLimit(at+"payer_budget_per_wallet", t.PayerBudgetPerWallet, &budget.PerWallet)
	c.setDuration(at+"payer_budget_per", t.PayerBudgetPer, time.Second, &budget.Per)
}

const unlimited = "unlimited"

func (c *checker) setLimit(key string, given *string, target **big.Int) {
	switch {
	case given == nil:
	case *given == unlimited:
		*target = nil
	default:
		*target = c.coins(key, *given)
	}
}

func publicNetwork(name string) (hedera.PublicNetwork, bool) {
	for _, public := range hedera.PublicNetworks() {
		if public.Name == name {
			return public, true
		}
	}
	return hedera.PublicNetwork{}, false
}

func (c *checker) mirror(at string, t hederaKeys, options *mirror.Options) {
	if t.MirrorURL == nil && t.Network == nil {
		c.failf(at+"mirror_url", "is required")
	}
	c.setMirrorURL(at+"mirror_url", t.MirrorURL, &options.URL)
	c.setMirrorURL(at+"mirror_web3_url", t.MirrorWeb3URL, &options.Web3URL)
	c.setHeader(at+"mirror_api_key", t.MirrorAPIKey, &options.APIKey)
	c.setHeader(at+"mirror_auth_header", t.MirrorAuthHeader, &options.AuthHeader)
	setNumber(c, at+"mirror_requests_per_second", t.MirrorRate, math.MaxInt32, &options.RequestsPerSecond)
}

func (c *checker) setMirrorURL(key string, given *string, target *string) {
	if given == nil {
		return
	}
	*target = c.maybeSecret(key, *given)
	if _, err := mirror.New(mirror.Options{URL: *target}); err != nil {
		c.failf(key, "%s", err)
	}
}

func (c *checker) setHeader(key string, reference *string, target *string) {
	if reference == nil {
		return
	}
	if *target = c.secret(key, *reference); strings.ContainsFunc(*target, unicode.IsControl) {
		c.failf(key, "holds a line break or another control character, which a header cannot")
	}
}

func (c *checker) payer(at string, t payerKeys, chain uint64) *hedera.Payer {
	before := len(c.mistakes)
	format := c.choice(at+"payer_key_format", t.PayerKeyFormat, hedera.FormatDER, hedera.FormatECDSA, hedera.FormatEd25519)
	if t.PayerID == nil {
		c.failf(at+"payer_id", "is required")
	} else if err := hedera.CheckAccount(*t.PayerID); err != nil {
		c.failf(at+"payer_id", "%s", err)
	}
	if t.PayerAWS != nil || t.PayerGCP != nil {
		return c.payerInKMS(at, t, chain)
	}
	if t.PayerKey == nil {
		c.failf(at+"payer_key", "is required")
		return nil
	}
	key := c.secret(at+"payer_key", *t.PayerKey)
	if len(c.mistakes) > before {
		return nil
	}
	payer, err := hedera.NewPayer(*t.PayerID, key, format)
	if err != nil {
		c.failf(at+"payer_key", "%s", err)
		return nil
	}
	c.refuseTestKey(at+"payer_key", payer.KeyAddress(), chain)
	return payer
}

func (c *checker) payerInKMS(at string, t payerKeys, chain uint64) *hedera.Payer {
	if !isOne(t.PayerKey != nil || t.PayerKeyFormat != nil, t.PayerAWS != nil, t.PayerGCP != nil) {
		c.failf(at+"payer_key", "give one of: payer_key, with its format; payer_aws_kms; payer_gcp_kms")
		return nil
	}
	key, address := c.kms(at+"payer_", t.PayerAWS, t.PayerGCP)
	if key == nil || t.PayerID == nil {
		return nil
	}
	c.refuseTestKey(at+"payer_id", address, chain)
	payer, _ := hedera.NewRemotePayer(*t.PayerID, address, fmt.Sprint(key.Place), key.Sign) // a wrong id has been named
	return payer
}
