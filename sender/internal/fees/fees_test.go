package fees

import (
	"fmt"
	"math/big"
	"testing"

	"github.com/dispatcher/dispatcher/sender/internal/msg"
	"github.com/dispatcher/dispatcher/storage"
)

func TestFees(t *testing.T) {
	fees := func(feeCap, tip int64) storage.Fees {
		return storage.Fees{Cap: big.NewInt(feeCap), Tip: big.NewInt(tip)}
	}
	market, ceiling := msg.Market{BaseFee: big.NewInt(100), Tip: big.NewInt(2)}, big.NewInt(500)
	expect(t, "first fees", fmt.Sprint(Capped(Going(market), ceiling)), "{202 2}")
	expect(t, "first fees under a ceiling", fmt.Sprint(Capped(Going(market), big.NewInt(1))), "{1 1}")
	expect(t, "a legacy price", fmt.Sprint(Capped(Going(msg.Market{Tip: big.NewInt(900)}), ceiling)), "{500 <nil>}")
	for want, previous := range map[string]storage.Fees{"{229 3}": fees(202, 2), "{202 2}": fees(50, 0), "{340 <nil>}": {Cap: big.NewInt(300)}} {
		expect(t, "bumped fees", fmt.Sprint(Bumped(previous, market, 13, false)), want)
	}
	expect(t, "a bump of the effective price", fmt.Sprint(Bumped(fees(201, 1), market, 13, true)), "{228 15}")
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %s, want %s", what, got, want)
	}
}
