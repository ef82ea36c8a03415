package harness

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Link is a TCP proxy on loopback that stands for a network.
type Link struct {
	Address string

	mu      sync.Mutex
	mended  *sync.Cond
	cut     bool
	conns   map[net.Conn]bool
	trigger []byte
	// perByte is the time that a byte takes, in nanoseconds.
	perByte atomic.Int64
}

// NewLink starts a link to the address.
func NewLink(t testing.TB, target string) *Link {
	t.Helper()
	listener := Must(new(net.ListenConfig).Listen(t.Context(), "tcp", FreeAddress(t)))(t)
	l := &Link{Address: listener.Addr().String(), conns: map[net.Conn]bool{}}
	l.mended = sync.NewCond(&l.mu)
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go l.carry(t, client, target)
		}
	}()
	t.Cleanup(func() {
		Check(t, listener.Close())
		l.Reset()
		l.SetCut(false)
	})
	return l
}

// SetCut holds all bytes, as a network that has gone silent does, or delivers them late.
func (l *Link) SetCut(cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = cut
	l.mended.Broadcast()
}

// SetRate limits each connection to that many bytes a second, each way.
func (l *Link) SetRate(bytes int64) { l.perByte.Store(int64(time.Second) / bytes) }

// Reset ends every connection.
func (l *Link) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for conn := range l.conns {
		_ = conn.Close()
	}
}

// LoseReply delivers the next request that holds these bytes, and ends its connection when the server answers.
func (l *Link) LoseReply(to []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trigger = to
}

// pass waits while the link is cut, and reports whether the data springs the trigger.
func (l *Link) pass(data []byte) (sprung bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.cut {
		l.mended.Wait()
	}
	if sprung = l.trigger != nil && bytes.Contains(data, l.trigger); sprung {
		l.trigger = nil
	}
	return sprung
}

func (l *Link) carry(t testing.TB, client net.Conn, target string) {
	l.pass(nil)
	server, err := new(net.Dialer).DialContext(t.Context(), "tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	l.mu.Lock()
	l.conns[client] = true
	l.mu.Unlock()
	var doomed atomic.Bool
	go l.relay(server, client, func(data []byte) bool {
		if l.pass(data) {
			doomed.Store(true)
		}
		return true
	})
	l.relay(client, server, func([]byte) bool {
		l.pass(nil)
		return !doomed.Load()
	})
	l.mu.Lock()
	delete(l.conns, client)
	l.mu.Unlock()
}

// relay also asks allow before it passes on the end of a connection.
func (l *Link) relay(to, from net.Conn, allow func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		time.Sleep(time.Duration(int64(n) * l.perByte.Load()))
		if !allow(buffer[:n]) || err != nil {
			break
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			break
		}
	}
	_, _ = to.Close(), from.Close()
}
