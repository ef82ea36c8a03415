package fees

import (
	"fmt"
	"math/big"
	"testing"

	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/storage"
)

func TestSpeedsKeepTheirOrderWhateverTheHistory(t *testing.T) {
	amounts := []*big.Int{new(big.Int), big.NewInt(1), big.NewInt(50), big.NewInt(1e18), nil}
	for _, baseFee := range amounts {
		for _, tip := range amounts[:4] {
			for i := range len(amounts) * len(amounts) {
				normal, tips := msg.Market{BaseFee: baseFee, Tip: tip}, msg.Tips{Low: amounts[i/len(amounts)], High: amounts[i%len(amounts)]}
				slow, fast := AtSpeed(normal, tips, storage.Slow), AtSpeed(normal, tips, storage.Fast)
				if slow.Tip.Cmp(tip) > 0 || fast.Tip.Cmp(tip) < 0 || AtSpeed(normal, tips, storage.Normal) != normal {
					t.Errorf("%v with %v gives %v and %v", normal, tips, slow, fast)
				}
				if baseFee == nil {
					expect(t, "legacy prices", fmt.Sprint(slow, fast), fmt.Sprint(normal, normal))
				}
			}
		}
	}
}
