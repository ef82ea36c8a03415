package hedera

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

const maxRequestSize = 1 << 20

// importer is how far the mirror has read the stream.
type importer struct {
	newest int
	lag    time.Duration
	paused bool
	skews  map[common.Address]skew
	// stale holds the accounts that are read from a replica which has stopped at that block.
	stale map[common.Address]*block
}

// skew misreports an account's nonce until the imported one passes through.
type skew struct {
	delta   int64
	through uint64
}

// importBlocks catches up with the blocks that are old enough, and returns the newest imported one.
func (n *Network) importBlocks() *block {
	im, blocks := &n.importer, n.stream.blocks
	horizon := time.Now().Add(-im.lag).UnixNano()
	for !im.paused && im.newest+1 < len(blocks) && blocks[im.newest+1].to <= horizon {
		im.newest++
	}
	return blocks[im.newest]
}

func (n *Network) mirrorRoutes() http.Handler {
	mux := http.NewServeMux()
	get := func(path string, handler http.Handler) { mux.Handle("GET /api/v1/"+path, n.cached(path, handler)) }
	logFilters := []string{"index", "limit", "order", "timestamp", "topic0", "topic1", "topic2", "topic3"}
	get("accounts/{id}", serve(n, n.getAccount, "limit", "order", "timestamp", "transactiontype", "transactions"))
	get("balances", serve(n, n.listBalances, "account.id", "account.balance", "limit", "order", "timestamp"))
	get("blocks", serve(n, n.listBlocks, "block.number", "limit", "order", "timestamp"))
	get("blocks/{id}", serve(n, n.getBlock))
	get("contracts/{id}", serve(n, n.getContract, "timestamp"))
	// A literal "state" would conflict with contracts/results/{id}.
	get("contracts/{id}/{part}", serve(n, n.listState, "limit", "order", "slot", "timestamp"))
	get("contracts/results", serve(n, n.listResults,
		"from", "block.hash", "block.number", "hbar", "internal", "limit", "order", "timestamp", "transaction.index"))
	get("contracts/results/{id}", serve(n, n.getResult, "hbar", "nonce"))
	get("contracts/results/logs", serve(n, n.listLogs, slices.Concat(logFilters, []string{"transaction.hash"})...))
	get("contracts/{id}/results/logs", serve(n, n.listLogs, logFilters...))
	get("network/fees", serve(n, n.getFees, "order", "timestamp"))
	get("network/nodes", serve(n, n.listNodes, "file.id", "limit", "node.id", "order"))
	get("tokens/{id}", serve(n, n.getToken, "timestamp"))
	get("transactions/{id}", serve(n, n.getTransaction, "nonce", "scheduled"))
	mux.Handle("POST /api/v1/contracts/call", serve(n, n.call))
	mux.HandleFunc("GET /health/readiness", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "OK") })
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { notFound().write(w) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.locked(func() { n.stats.MirrorRequests++ })
		mux.ServeHTTP(w, r)
	})
}

// serve answers under the network's lock, but reads the request and writes the reply outside it.
// A bad parameter outranks whatever the answer made of it.
func serve[T any](n *Network, answer func(*request) (T, *failure), parameters ...string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		q := &request{Request: r, values: r.URL.Query()}
		for name := range q.values {
			if !slices.Contains(parameters, name) {
				badRequest("Unknown query parameter: " + name).write(w)
				return
			}
		}
		var err error
		if q.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestSize)); err != nil {
			badRequest("Unable to read the request").write(w)
			return
		}
		var reply T
		var failed *failure
		n.locked(func() {
			q.head = n.importBlocks()
			reply, failed = answer(q)
		})
		switch {
		case q.invalid != "":
			badRequest("Invalid parameter: " + q.invalid).write(w)
		case failed != nil:
			failed.write(w)
		default:
			writeJSON(w, http.StatusOK, reply)
		}
	})
}

func writeJSON[T any](w http.ResponseWriter, status int, reply T) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(reply)
}

type failure struct {
	status  int
	Message string `json:"message"`
	Detail  string `json:"detail,omitempty"`
	Data    string `json:"data,omitempty"`
}

func notFound() *failure { return &failure{status: http.StatusNotFound, Message: "Not found"} }

func badRequest(message string) *failure {
	return &failure{status: http.StatusBadRequest, Message: message}
}

func (f *failure) write(w http.ResponseWriter) {
	var reply struct {
		Status struct {
			Messages []*failure `json:"messages"`
		} `json:"_status"`
	}
	reply.Status.Messages = []*failure{f}
	writeJSON(w, f.status, reply)
}

// timestamp is nanoseconds, shown as "seconds.nanoseconds".
type timestamp int64

func (t timestamp) String() string { return fmt.Sprintf("%d.%09d", t/1e9, t%1e9) }

func (t timestamp) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

type timeRange struct {
	From timestamp  `json:"from"`
	To   *timestamp `json:"to"`
}

// null is a field that never has a value here.
type null = *struct{}

// none is a list that is always empty here.
type none [0]struct{}

func optionalID(e *entity) *string {
	if e == nil {
		return nil
	}
	return new(e.id())
}

// statusName is the mirror's word for a status, which for one newer than its protobufs is UNKNOWN.
func statusName(status code) string {
	if known := status.Descriptor().Values().ByNumber(status.Number()); known != nil {
		return string(known.Name())
	}
	return "UNKNOWN"
}
