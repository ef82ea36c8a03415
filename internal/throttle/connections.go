package throttle

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	maxConnections = 10_000
	// maxPerClient lets a wallet open one for each send of a burst of 1,000, and as many for its reads.
	maxPerClient = 2500
	// maxRefusing bounds the refused connections that are kept open for their answer to be read.
	maxRefusing, refusalTime = 256, 250 * time.Millisecond
)

type listener struct {
	net.Listener
	proxies  Proxies
	refusing chan struct{}

	mu       sync.Mutex
	total    int
	byClient map[netip.Prefix]int
}

// Connections answers a connection past its limits with HTTP 503, and closes it. Under TLS that shows as a failed handshake.
func Connections(inner net.Listener, proxies Proxies) net.Listener {
	return &listener{Listener: inner, proxies: proxies, refusing: make(chan struct{}, maxRefusing), byClient: map[netip.Prefix]int{}}
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		address := parseAddress(conn.RemoteAddr().String())
		refusal := l.admit(address)
		if refusal == "" {
			return &counted{conn.(*net.TCPConn), sync.OnceFunc(func() { l.release(address) })}, nil
		}
		l.refuse(conn, refusal)
	}
}

func (l *listener) admit(address netip.Addr) (refusal string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.total >= maxConnections:
		return fmt.Sprintf("the listener is at its limit of %d connections\n", maxConnections)
	case l.byClient[client(address)] >= maxPerClient && !l.proxies.trusts(address):
		return fmt.Sprintf("this address is at its limit of %d connections\n", maxPerClient)
	}
	l.total++
	l.byClient[client(address)]++
	return ""
}

func (l *listener) release(address netip.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total--
	if l.byClient[client(address)]--; l.byClient[client(address)] == 0 {
		delete(l.byClient, client(address))
	}
}

// refuse cannot block: a new socket has room for the answer. Closing it at once could reset it before that is read.
func (l *listener) refuse(conn net.Conn, refusal string) {
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s", len(refusal), refusal)
	select {
	case l.refusing <- struct{}{}:
		time.AfterFunc(refusalTime, func() {
			_ = conn.Close()
			<-l.refusing
		})
	default:
		_ = conn.Close()
	}
}

// counted keeps CloseWrite, with which net/http lets an early refusal be read.
type counted struct {
	*net.TCPConn
	release func()
}

func (c *counted) Close() error {
	c.release()
	return c.TCPConn.Close()
}
