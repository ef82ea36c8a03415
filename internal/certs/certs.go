// Package certs holds a TLS certificate that can be renewed while it is in use.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"sync/atomic"
)

// Pair is a certificate with its key, and the authority that vouches for the other side. It may lack either.
type Pair struct {
	current   atomic.Pointer[tls.Certificate]
	authority *x509.CertPool
}

// Load reads the PEM files whose paths are not empty.
func Load(cert, key, authority string) (*Pair, error) {
	p := &Pair{}
	if cert != "" {
		loaded, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, err
		}
		p.current.Store(&loaded)
	}
	if authority != "" {
		text, err := os.ReadFile(authority)
		if err != nil {
			return nil, err
		}
		if p.authority = x509.NewCertPool(); !p.authority.AppendCertsFromPEM(text) {
			return nil, errors.New("the authority's file holds no PEM certificate")
		}
	}
	return p, nil
}

// Renew takes over the other's certificate, for new connections. It does nothing if either is nil.
func (p *Pair) Renew(other *Pair) {
	if p != nil && other != nil {
		p.current.Store(other.current.Load())
	}
}

// Client trusts the authority, or without one the system's.
func (p *Pair) Client() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12, RootCAs: p.authority,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return cmp.Or(p.current.Load(), &tls.Certificate{}), nil
		},
	}
}

// Server is nil for a nil pair. With an authority it demands a client's certificate. It also serves to dial a peer.
func (p *Pair) Server() *tls.Config {
	if p == nil {
		return nil
	}
	config := p.Client()
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return p.current.Load(), nil }
	if p.authority != nil {
		config.ClientCAs, config.ClientAuth = p.authority, tls.RequireAndVerifyClientCert
	}
	return config
}
