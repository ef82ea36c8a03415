package payout

import (
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/internal/amount"
)

func TestOneMemberPaysAWholeRow(t *testing.T) {
	numbers := func(values []int64) (converted []*big.Int) {
		for _, value := range values {
			converted = append(converted, big.NewInt(value))
		}
		return converted
	}
	for _, c := range []struct {
		rows, holdings []int64
		want           string
	}{
		{[]int64{5, 5}, []int64{10, 0, -7}, "false <nil>"},
		{[]int64{5, 5}, []int64{9, 5}, "false <nil>"},
		{[]int64{6, 4}, []int64{6, 4}, "true <nil>"},
		{[]int64{5, 5}, []int64{6, 3}, "top its members up by 0.000000000000000001 ether"},
		{[]int64{10}, []int64{9, 9}, "room for 0"},
		{[]int64{1, 5, 5, 5}, []int64{9, 9}, "3 rows are of"},
	} {
		sum := &Sum{Asset: &Asset{Coin: amount.Ether}, Due: Total(numbers(c.rows)), Waiting: new(big.Int), amounts: numbers(c.rows)}
		if got := fmt.Sprintln(sum.Spread(numbers(c.holdings), new(big.Int))); !strings.Contains(got, c.want) {
			t.Errorf("%v from %v gave %s", c.rows, c.holdings, got)
		}
	}
}
