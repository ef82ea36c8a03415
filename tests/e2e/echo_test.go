package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/core/types"

	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// echoFault answers a request with a failure that repeats it.
type echoFault func(w http.ResponseWriter, id json.RawMessage, request string, signed []byte)

func rpcFailure(w http.ResponseWriter, id json.RawMessage, message, data string) {
	_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32000,"message":%q,"data":%q}}`, id, message, data)
}

var echoFaults = map[string]echoFault{
	"message": func(w http.ResponseWriter, id json.RawMessage, request string, signed []byte) {
		rpcFailure(w, id, fmt.Sprintf("echo %s %#x", request, signed), "")
	},
	"base64": func(w http.ResponseWriter, id json.RawMessage, _ string, signed []byte) {
		rpcFailure(w, id, "echo "+base64.StdEncoding.EncodeToString(signed), "")
	},
	"data": func(w http.ResponseWriter, id json.RawMessage, request string, _ []byte) {
		rpcFailure(w, id, "echo", request)
	},
	"result": func(w http.ResponseWriter, id json.RawMessage, request string, _ []byte) {
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%q, %[2]s}`, id, request)
	},
	// The body is in the mirror's shape.
	"status": func(w http.ResponseWriter, _ json.RawMessage, request string, signed []byte) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = fmt.Fprintf(w, `{"_status":{"messages":[{"message":"echo %s","detail":"%[1]s %#x","data":"%[1]s"}]}}`, request, signed)
	},
	// net/http quotes both the URL and the line in its error.
	"not HTTP": func(w http.ResponseWriter, _ json.RawMessage, request string, signed []byte) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = fmt.Fprintf(conn, "%s%x\r\n\r\n", strings.ReplaceAll(request, " ", ""), signed)
			_ = conn.Close()
		}
	},
}

// echoServer has secrets in its URL. It passes requests on to an honest server, unless they are to fail.
type echoServer struct {
	URL    string
	fault  atomic.Pointer[echoRule]
	failed atomic.Int64
}

type echoRule struct {
	pattern *regexp.Regexp
	fault   echoFault
}

// fail applies to requests whose path or body matches. With no such fault, the server is honest again.
func (e *echoServer) fail(fault, pattern string) {
	e.fault.Store(&echoRule{regexp.MustCompile(pattern), echoFaults[fault]})
	e.failed.Store(0)
}

// echoServer learns the signed bytes of a request from signedIn.
func (s *leakScan) echoServer(name, honestURL string, signedIn func(h.Call) *types.Transaction) *echoServer {
	e, target := &echoServer{}, h.Must(url.Parse(honestURL))(s.t)
	path, query, password := s.mark(name+"'s key in the path"), s.mark(name+"'s key in the query"), s.mark(name+"'s password")
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host, r.Out.URL.Path = target.Scheme, target.Host, "", strings.TrimPrefix(r.In.URL.Path, "/"+path)
			r.Out.URL.RawQuery = strings.TrimLeft(strings.TrimPrefix(r.In.URL.RawQuery, "key="+query), "&")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		calls, signed := make([]h.Call, 1), []byte(nil)
		if json.Unmarshal(body, &calls[0]) != nil {
			_ = json.Unmarshal(body, &calls) // the mirror's requests are neither
		}
		for _, call := range calls {
			if tx := signedIn(call); tx != nil {
				s.markSigned(tx)
				signed, _ = tx.MarshalBinary()
			}
		}
		if rule := e.fault.Load(); rule != nil && rule.fault != nil && rule.pattern.MatchString(r.URL.Path+string(body)) {
			_, sentPassword, _ := r.BasicAuth()
			rule.fault(w, calls[0].ID, fmt.Sprintf("%s %s %s", r.URL, sentPassword, r.Header.Get("X-Api-Key")), signed)
			e.failed.Add(1)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	s.t.Cleanup(server.Close)
	e.URL = fmt.Sprintf("http://user:%s@%s/%s?key=%s", password, server.Listener.Addr(), path, query)
	return e
}
