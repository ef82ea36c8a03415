package hedera

import (
	"cmp"
	"math"
	"time"

	"golang.org/x/time/rate"
)

const (
	burstSeconds = 15
	// A node's share of the network's 3 new accounts a second is the same as its share of the 350 Ethereum transactions.
	creationsPerEnvelope = 3.0 / 350
	// creationUnits make up one creation, since a node's burst is not a whole number of them.
	creationUnits = 1000
)

// throttles are one node's, which it applies at its door.
type throttles struct{ envelopes, creations, jumboBytes *rate.Limiter }

// newThrottles returns nil without a limit.
func newThrottles(config Config) *throttles {
	if config.Throttle == 0 {
		return nil
	}
	creations := config.Throttle * creationsPerEnvelope * creationUnits
	return &throttles{
		envelopes:  rate.NewLimiter(rate.Limit(config.Throttle), cmp.Or(config.Burst, int(math.Ceil(config.Throttle*burstSeconds)))),
		creations:  rate.NewLimiter(rate.Limit(creations), max(creationUnits, int(creations*burstSeconds))),
		jumboBytes: rate.NewLimiter(maxJumboSize, maxJumboSize),
	}
}

// admits takes nothing from one throttle when another refuses.
func (t *throttles) admits(size int, createsAccount bool) bool {
	if t == nil {
		return true
	}
	now, excess := time.Now(), max(0, size-maxEnvelopeSize)
	count, units := t.envelopes, 1
	if createsAccount {
		count, units = t.creations, creationUnits
	}
	return t.jumboBytes.TokensAt(now) >= float64(excess) && count.AllowN(now, units) && t.jumboBytes.AllowN(now, excess)
}

// createsAccount goes by what consensus has handled, so each payment to a new address counts until the first has run.
// So does a deployment with a value.
func (n *Network) createsAccount(s submission) bool {
	tx, _ := decodeEthereum(s.body.GetEthereumTransaction().GetEthereumData())
	if tx == nil || tx.Value().Sign() == 0 {
		return false
	}
	return tx.To() == nil || (n.ledger.find(*tx.To(), latest) == nil && !isLongZero(*tx.To()))
}
