package actors

import (
	"math/big"
	"time"
)

// PayerBudget is the configured size of a Payer's budget. A nil amount is no limit.
type PayerBudget struct {
	Total, PerWallet *big.Int
	Per              time.Duration
}
