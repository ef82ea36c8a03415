package mirror

import (
	"cmp"
	"context"
	"net/url"
	"time"
)

// GasPrice reads the price of an Ethereum transaction's gas, in tinybar. Naming the moment gets past the mirror's cache.
func (c *Client) GasPrice(ctx context.Context) (int64, error) {
	return c.GasPriceAt(ctx, Timestamp(time.Now().UnixNano()))
}

// GasPriceAt reads the price, in tinybar, that was in force at a moment.
func (c *Client) GasPriceAt(ctx context.Context, at Timestamp) (int64, error) {
	got, err := page[struct {
		Gas  *int64 `json:"gas"`
		Type string `json:"transaction_type"`
	}](ctx, c, "network/fees", "fees", url.Values{"timestamp": {"lte:" + at.String()}})
	if err != nil {
		return 0, err
	}
	for _, row := range got.rows {
		if row.Type == "EthereumTransaction" && row.Gas != nil && *row.Gas >= 0 {
			return *row.Gas, nil
		}
	}
	return 0, c.errorf("the fees have no price for EthereumTransaction")
}

// Node is a consensus node in the address book.
type Node struct {
	// Account has the form 0.0.3.
	Account string
	// CertHash is the hash of the node's TLS certificate, as the mirror gives it.
	CertHash  string
	Endpoints []Endpoint
}

// Endpoint is where a node serves gRPC.
type Endpoint struct {
	// Host is a domain name if the node has one, else an IPv4 address.
	Host string
	Port int
}

// Nodes reads the address book.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	rows, err := list[struct {
		Account   string `json:"node_account_id"`
		CertHash  string `json:"node_cert_hash"`
		Endpoints []struct {
			Domain string `json:"domain_name"`
			IP     string `json:"ip_address_v4"`
			Port   int    `json:"port"`
		} `json:"service_endpoints"`
	}](ctx, c, "network/nodes", "nodes", url.Values{"limit": {"100"}}) // another server has this route, and may refuse a repeated parameter
	if err != nil {
		return nil, err
	}
	nodes := make([]Node, len(rows))
	for i, row := range rows {
		nodes[i] = Node{Account: row.Account, CertHash: row.CertHash}
		for _, endpoint := range row.Endpoints {
			if host := cmp.Or(endpoint.Domain, endpoint.IP); host != "" {
				nodes[i].Endpoints = append(nodes[i].Endpoints, Endpoint{Host: host, Port: endpoint.Port})
			}
		}
	}
	return nodes, nil
}
