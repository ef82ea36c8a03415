// Package cors says which web pages may call a listener. Its entrances share it, so that one setting governs them all.
package cors

import (
	"net/http"
	"slices"
	"strings"
)

// Refusal explains why a page was not allowed.
const Refusal = "this page's origin is not in rpc.cors_origins"

// Origins are the web pages that may call, or "*" for all.
type Origins []string

// Allow passes a request with no origin, which is not a web page's.
func (o Origins) Allow(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	return origin == "" || slices.ContainsFunc(o, func(allowed string) bool { return allowed == "*" || strings.EqualFold(allowed, origin) })
}

// Grant lets the request's page use those methods. It never allows credentials, so a page has only a token that it gives itself.
func Grant(w http.ResponseWriter, r *http.Request, methods string) {
	if origin := r.Header.Get("Origin"); origin != "" {
		w.Header().Set("Access-Control-Allow-Origin", origin)
		w.Header().Set("Access-Control-Allow-Methods", methods)
		w.Header().Set("Access-Control-Allow-Headers", "Authorization, *")
		w.Header().Set("Access-Control-Max-Age", "600")
		w.Header().Set("Vary", "Origin")
	}
}
