package config

import (
	"math/big"
	"time"
)

// PayerBudget bounds what wallets' transactions cost Hedera's payer in any window of Per. A nil amount is no limit.
type PayerBudget struct {
	Total, PerWallet *big.Int
	Per              time.Duration
}
