package reads

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"

	"github.com/dispatcher/dispatcher/mirror"
)

// behindReplicas returns a reader of the same network, whose requests for logs find nothing whenever lags says so.
func (f *fixture) behindReplicas(lags func(url.Values) bool) *fixture {
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(f.network.MirrorURL())))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/logs") && lags(r.URL.Query()) {
			_, _ = io.WriteString(w, `{"logs":[]}`)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	f.Cleanup(server.Close)
	return connect(f.T, server.URL)
}

func TestALaggingReplicaLosesNoLog(t *testing.T) {
	t.Parallel()
	f := start(t)
	const count = 150
	code := program.New()
	for range count {
		code.Push(7).Push(0).Push(0).Op(vm.LOG1)
	}
	contract := f.deploy(code.Bytes()).ContractAddress
	block := f.land(f.sign(&contract, nil, nil)).BlockNumber
	for name, test := range map[string]struct {
		filter string
		lags   func(url.Values) bool
	}{
		"everything":    {"", func(url.Values) bool { return true }},
		"an address":    {fmt.Sprintf(`"address":%q,"topics":[%q],`, contract, wordOf(7)), func(query url.Values) bool { return query.Has("topic0") }},
		"a second page": {"", func(query url.Values) bool { return query.Has("index") }},
	} {
		var lagging atomic.Int64
		g := f.behindReplicas(func(query url.Values) bool { return test.lags(query) && lagging.Add(-1) >= 0 })
		ask := func() (string, error) {
			return g.read("eth_getLogs", `{%s"fromBlock":"%#x","toBlock":"%#[2]x"}`, test.filter, block)
		}
		lagging.Store(2)
		equal(t, name, strings.Count(must(ask()), "blockTimestamp"), count)
		lagging.Store(1000)
		_, err := ask()
		equal(t, name+", for good", errors.Is(err, mirror.ErrBehind), true)
	}
}

func TestBlockTimesCostARequestForAHundredBlocks(t *testing.T) {
	t.Parallel()
	f := start(t)
	contract := f.deploy(keeper).ContractAddress
	query := ethereum.FilterQuery{FromBlock: f.land(f.sign(&contract, nil, nil)).BlockNumber}
	for range 4 {
		query.ToBlock = f.land(f.sign(&contract, nil, nil)).BlockNumber
	}
	cold, times := connect(t, f.network.MirrorURL()), map[uint64]uint64{}
	requests := f.requests(func() {
		for _, log := range must(cold.eth.FilterLogs(t.Context(), query)) {
			times[log.BlockNumber] = log.BlockTimestamp
		}
	})
	equal(t, "requests: both ends, the logs and the blocks between", requests, 4)
	equal(t, "blocks", len(times), 5)
	for number, time := range times {
		equal(t, "a log's time", time, uint64(seconds(must(f.reader.headerByNumber(t.Context(), number)))))
	}
}
