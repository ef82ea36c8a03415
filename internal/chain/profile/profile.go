// Package profile holds what is known about public EVM chains, so that an id and a URL are enough to use one.
package profile

import (
	"cmp"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/internal/amount"
)

// Profile is how a chain differs from Ethereum. A zero field is Ethereum's, or is measured.
type Profile struct {
	// Name is empty for a chain that is not known.
	Name string
	Coin amount.Coin
	// BlockTime holds until blocks have been measured.
	BlockTime time.Duration
	// MaxFeePerGas and LeastTip are in gwei, and MaxFee in whole coins. With no MaxFeePerGas, both ceilings follow the chain's usual price.
	MaxFeePerGas, LeastTip, MaxFee int64
	MaxGas                         uint64
	// MaxDataBytes is the most call data that leaves a transaction within the chain's limit.
	MaxDataBytes int
	MaxInFlight  int
	BumpPercent  int
	NoMempool    bool
	// ChargesGasLimit is set where unused gas is not refunded.
	ChargesGasLimit bool
	// MixedBlocks is set where blocks of different gas limits alternate, so that the latest says nothing.
	MixedBlocks bool
	// Amsterdam is set under that fork, which makes new state dearer and allows longer init code.
	Amsterdam bool
}

// UsualCeiling is the ceiling in gwei for a chain whose gas is priced like Ethereum's.
const UsualCeiling = 500

const ms = time.Millisecond

func opStack(name string) Profile {
	return Profile{Name: name, BlockTime: 2 * time.Second, MaxFeePerGas: UsualCeiling}
}

// nitro takes transactions of 95,000 bytes, of which 512 are left for the other fields.
func nitro(name string, ceiling int64) Profile {
	return Profile{Name: name, BlockTime: 250 * ms, MaxFeePerGas: ceiling, MaxGas: 32_000_000, MaxDataBytes: 95_000 - 512, NoMempool: true}
}

func polygon(name string) Profile {
	return Profile{Name: name, Coin: "POL", BlockTime: 2 * time.Second, MaxFeePerGas: 5000, LeastTip: 25}
}

var known = map[uint64]Profile{
	1:        {Name: "Ethereum", BlockTime: 12 * time.Second, MaxFeePerGas: UsualCeiling},
	11155111: {Name: "Sepolia", BlockTime: 12 * time.Second, MaxFeePerGas: UsualCeiling, MaxGas: 60_000_000, Amsterdam: true},
	10:       opStack("OP Mainnet"),
	11155420: opStack("OP Sepolia"),
	8453:     opStack("Base"),
	84532:    opStack("Base Sepolia"),
	42161:    nitro("Arbitrum One", UsualCeiling),
	42170:    nitro("Arbitrum Nova", UsualCeiling),
	421614:   nitro("Arbitrum Sepolia", UsualCeiling),
	466:      nitro("an Orbit chain", 0),
	4663:     nitro("an Orbit chain", 0),
	7667:     nitro("an Orbit chain", 0),
	33139:    nitro("an Orbit chain", 0),
	412346:   nitro("an Orbit chain", 0),
	137:      polygon("Polygon"),
	80002:    polygon("Polygon Amoy"),
	56:       {Name: "BNB Chain", Coin: "BNB", BlockTime: 450 * ms, MaxFeePerGas: UsualCeiling},
	43114:    {Name: "Avalanche", Coin: "AVAX", BlockTime: 1700 * ms, MaxFeePerGas: UsualCeiling},
	100:      {Name: "Gnosis", Coin: "xDAI", BlockTime: 5 * time.Second, MaxFeePerGas: UsualCeiling},
	59144:    {Name: "Linea", BlockTime: 2 * time.Second, MaxFeePerGas: UsualCeiling, BumpPercent: 40},
	324:      {Name: "zkSync Era", BlockTime: time.Second, MaxFeePerGas: UsualCeiling, MaxGas: 100_000_000},
	42220:    {Name: "Celo", Coin: "CELO", BlockTime: time.Second, MaxFeePerGas: 1000},
	5000:     {Name: "Mantle", Coin: "MNT", BlockTime: 2 * time.Second, MaxFeePerGas: 1000},
	143:      {Name: "Monad", Coin: "MON", BlockTime: 400 * ms, MaxFeePerGas: 2000, MaxFee: 20, MaxGas: 30_000_000, ChargesGasLimit: true},
	1329:     {Name: "Sei", Coin: "SEI", BlockTime: 500 * ms, MaxFeePerGas: UsualCeiling},
	999:      {Name: "HyperEVM", Coin: "HYPE", BlockTime: time.Second, MaxFeePerGas: UsualCeiling, MaxGas: 2_000_000, MaxInFlight: 8, MixedBlocks: true},
	369:      {Name: "PulseChain", Coin: "PLS", MaxFeePerGas: 10_000_000, MaxFee: 100_000},
}

// Of returns the chain's profile, with its coin and its gas limit filled in.
func Of(id uint64) Profile {
	p := known[id]
	p.Coin, p.MaxGas = cmp.Or(p.Coin, amount.Ether), cmp.Or(p.MaxGas, params.MaxTxGas)
	return p
}

// Gwei returns that many in wei.
func Gwei(count int64) *big.Int { return new(big.Int).Mul(big.NewInt(count), big.NewInt(params.GWei)) }

// Coins returns that many in wei.
func Coins(count int64) *big.Int {
	return new(big.Int).Mul(big.NewInt(count), big.NewInt(params.Ether))
}

// CeilingsAt returns the ceilings for a chain that is not known, from its usual price of gas.
func CeilingsAt(price *big.Int) (maxFeePerGas, maxFee *big.Int) {
	const headroom, usualGas = 5, 200_000
	maxFeePerGas, maxFee = Gwei(UsualCeiling), Coins(1)
	if scaled := new(big.Int).Mul(price, big.NewInt(headroom)); scaled.Cmp(maxFeePerGas) > 0 {
		maxFeePerGas = scaled
	}
	// Nodes refuse a fee above one coin, unless an everyday call costs that much on their chain.
	if new(big.Int).Mul(price, big.NewInt(usualGas)).Cmp(maxFee) > 0 {
		maxFee.Div(maxFee.Mul(maxFee, maxFeePerGas), Gwei(UsualCeiling))
	}
	return maxFeePerGas, maxFee
}
