package hedera

// Fees are fixed in dollars. These are tinybar, at 12 cents an HBAR.
const (
	// EnvelopeFee is what a failed envelope costs its payer, $0.0001, if it has at most FreeBytes.
	EnvelopeFee = 83_333
	// ByteFee is $0.00001, for each byte beyond FreeBytes.
	ByteFee = 8_333
	// FreeBytes is that of consensus node 0.76.
	FreeBytes = 1350
	// QueryFee is what an account-info query costs.
	QueryFee = 83_333
)

// price is what the envelope costs unless it succeeds.
func (e *envelope) price() int64 { return EnvelopeFee + ByteFee*int64(max(0, e.size-FreeBytes)) }
