package metrics_test

import (
	"math/big"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/dispatcher/dispatcher/metrics"
)

func TestWalletsAreFoldedAndGroupsKeptApart(t *testing.T) {
	collector := metrics.New([]uint64{1}, func() metrics.Snapshot {
		return metrics.Snapshot{Senders: []metrics.Sender{
			{Chain: 1, Address: "0xA", Backlog: 2, Balance: big.NewInt(5), TopUp: metrics.TopUp{Funder: "0xF", Amount: big.NewInt(9)}},
			{Chain: 1, Address: "0xB", Wallet: true, Backlog: 3},
			{Chain: 1, Address: "0xC", Wallet: true, Backlog: 4},
		}, Groups: []metrics.Group{{Chain: 1, Name: "hot", Members: []string{"0xA"}, Waiting: metrics.Waiting{Count: 6}}}}
	})
	const want = `
# HELP dispatcher_backlog Transactions that are not included.
# TYPE dispatcher_backlog gauge
dispatcher_backlog{chain="1",sender="0xA"} 2
dispatcher_backlog{chain="1",sender="wallets"} 7
# HELP dispatcher_balance_wei The sender's balance when it was last read.
# TYPE dispatcher_balance_wei gauge
dispatcher_balance_wei{chain="1",sender="0xA"} 5
# HELP dispatcher_group_waiting_operations Operations that have no nonce. They are not in the backlog.
# TYPE dispatcher_group_waiting_operations gauge
dispatcher_group_waiting_operations{chain="1",group="hot"} 6
# HELP dispatcher_top_up_wei The top-up that is on its way from the funder, until it is final, or 0.
# TYPE dispatcher_top_up_wei gauge
dispatcher_top_up_wei{chain="1",funder="0xF",sender="0xA"} 9
# HELP dispatcher_waiting_operations Operations that have no nonce. They are not in the backlog.
# TYPE dispatcher_waiting_operations gauge
dispatcher_waiting_operations{chain="1",sender="0xA"} 0
`
	if err := testutil.CollectAndCompare(collector, strings.NewReader(want), "dispatcher_backlog", "dispatcher_balance_wei",
		"dispatcher_group_waiting_operations", "dispatcher_top_up_wei", "dispatcher_waiting_operations"); err != nil {
		t.Error(err)
	}
	if problems, err := testutil.CollectAndLint(collector); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
}
