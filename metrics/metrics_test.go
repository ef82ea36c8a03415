package metrics_test

import (
	"math/big"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/dispatcher/dispatcher/metrics"
)

func TestWalletsAreFoldedIntoOneSeries(t *testing.T) {
	collector := metrics.New([]uint64{1}, func() metrics.Snapshot {
		return metrics.Snapshot{Senders: []metrics.Sender{
			{Chain: 1, Address: "0xA", Backlog: 2, Balance: big.NewInt(5)},
			{Chain: 1, Address: "0xB", Wallet: true, Backlog: 3},
			{Chain: 1, Address: "0xC", Wallet: true, Backlog: 4},
		}}
	})
	const want = `
# HELP dispatcher_backlog Transactions that are not included.
# TYPE dispatcher_backlog gauge
dispatcher_backlog{chain="1",sender="0xA"} 2
dispatcher_backlog{chain="1",sender="wallets"} 7
# HELP dispatcher_balance_wei The sender's balance when it was last read.
# TYPE dispatcher_balance_wei gauge
dispatcher_balance_wei{chain="1",sender="0xA"} 5
`
	if err := testutil.CollectAndCompare(collector, strings.NewReader(want), "dispatcher_backlog", "dispatcher_balance_wei"); err != nil {
		t.Error(err)
	}
	if problems, err := testutil.CollectAndLint(collector); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
}
