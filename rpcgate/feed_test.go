package rpcgate

import (
	"testing"
	"time"
)

func TestFiltersThatNobodyPolledHoldUpNoNewOne(t *testing.T) {
	onPaper(t, false, func(v visitor, chain *paper) {
		for range 3 {
			v.call("eth_newFilter", "{}")
			chain.mine(make([]string, 100)...)
			time.Sleep(filterLife - time.Second)
		}
		id := v.call("eth_newFilter", "{}")
		time.Sleep(2 * time.Second)
		chain.mine("a")
		if calls := chain.countCalls(func() { v.expect(v.poll(id), "a.") }); calls > 3 {
			v.Fatalf("%d calls for one block", calls)
		}
	})
}

func TestOnlyAFilterThatIsFarBehindIsGone(t *testing.T) {
	onPaper(t, false, func(v visitor, chain *paper) {
		behind := v.call("eth_newFilter", "{}")
		chain.mine(make([]string, maxBehind+1)...)
		fresh := v.call("eth_newFilter", "{}")
		chain.mine("a")
		v.expect(v.poll(fresh), "a.")
		v.expect(v.poll(behind), notFound)
	})
}

func TestOnlyAPollKeepsAFilter(t *testing.T) {
	onPaper(t, false, func(v visitor, _ *paper) {
		id := v.call("eth_newFilter", "{}")
		time.Sleep(filterLife - time.Second)
		v.expect(v.call("eth_getFilterLogs", id), "[]")
		time.Sleep(2 * time.Second)
		v.expect(v.poll(id), notFound)
	})
}
