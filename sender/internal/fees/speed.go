package fees

import (
	"math/big"

	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/storage"
)

// mostFastMultiple bounds a fast price by the normal one, since a few generous senders or a provider's mistake can put anything in the history.
const mostFastMultiple = 10

// AtSpeed is the market for that speed: never above the normal one for slow, nor below it for fast.
// The history has tips, and does not say what whole price a legacy transaction needs.
func AtSpeed(normal msg.Market, tips msg.Tips, speed storage.Speed) msg.Market {
	market := normal
	switch {
	case normal.BaseFee == nil:
	case speed == storage.Slow && tips.Low != nil:
		market.Tip = Lesser(normal.Tip, tips.Low)
	case speed == storage.Fast && tips.High != nil:
		most := new(big.Int).Mul(normal.Price(), big.NewInt(mostFastMultiple))
		market.Tip = Greater(normal.Tip, Lesser(tips.High, most.Sub(most, normal.BaseFee)))
	}
	return market
}
