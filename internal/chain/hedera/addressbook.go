package hedera

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatcher/dispatcher/mirror"
)

// By convention these ports are TLS.
func isTLSPort(port int) bool { return port == 50212 || port == 443 }

// endpoints takes the nodes from the configuration, or else from the address book, which also has their certificates' hashes.
func (c *Chain) endpoints(ctx context.Context) ([]endpoint, error) {
	var endpoints []endpoint
	var secured []int
	for _, address := range slices.Sorted(maps.Keys(c.config.Nodes)) {
		_, portText, _ := net.SplitHostPort(address)
		if port, _ := strconv.Atoi(portText); c.config.TLS || isTLSPort(port) {
			secured = append(secured, len(endpoints))
		}
		endpoints = append(endpoints, endpoint{account: c.config.Nodes[address], address: address})
	}
	if len(endpoints) > 0 && len(secured) == 0 {
		return endpoints, nil
	}
	book, err := c.mirror.Nodes(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the address book: %w", err)
	}
	for _, i := range secured {
		at := slices.IndexFunc(book, func(n mirror.Node) bool { return n.Account == endpoints[i].account && hasCertificate(n) })
		if at < 0 {
			return nil, fmt.Errorf("the address book has no certificate for node %s, so TLS cannot be checked", endpoints[i].account)
		}
		endpoints[i].certHash = book[at].CertHash
	}
	if len(endpoints) == 0 {
		if endpoints = fromAddressBook(book, c.config.TLS); len(endpoints) == 0 {
			return nil, errors.New("the address book lists no node that can be reached")
		}
	}
	return endpoints, nil
}

func hasCertificate(n mirror.Node) bool { return strings.TrimPrefix(n.CertHash, "0x") != "" }

// fromAddressBook prefers each node's TLS port. With onlyTLS, no node is reached in plaintext.
func fromAddressBook(book []mirror.Node, onlyTLS bool) []endpoint {
	var endpoints []endpoint
	for _, n := range book {
		secure := slices.IndexFunc(n.Endpoints, func(e mirror.Endpoint) bool { return isTLSPort(e.Port) })
		plain := slices.IndexFunc(n.Endpoints, func(e mirror.Endpoint) bool { return !isTLSPort(e.Port) })
		at, certHash := plain, ""
		switch {
		case secure >= 0 && hasCertificate(n):
			at, certHash = secure, n.CertHash
		case onlyTLS && hasCertificate(n):
			certHash = n.CertHash
		case onlyTLS:
			continue
		}
		if at >= 0 {
			endpoints = append(endpoints, endpoint{n.Account, net.JoinHostPort(n.Endpoints[at].Host, strconv.Itoa(n.Endpoints[at].Port)), certHash})
		}
	}
	return endpoints
}
