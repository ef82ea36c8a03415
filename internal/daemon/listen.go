package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/dispatcher/dispatcher/internal/certs"
	"github.com/dispatcher/dispatcher/internal/throttle"
)

const (
	httpHeaderTimeout = 10 * time.Second
	httpReadTimeout   = 30 * time.Second
	httpWriteTimeout  = 2 * time.Minute
	maxHeaderBytes    = 32 << 10
)

// listen serves HTTP/1.1 alone: with HTTP/2, the limits on connections would not bound the requests.
func (s *process) listen(ctx context.Context, name, address string, certificate *certs.Pair, handler http.Handler) (url string, err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return "", fmt.Errorf("opening the %s listener: %w", name, err)
	}
	listener, url = throttle.Connections(listener, s.settings.Endpoint.TrustedProxies), "http://"
	if certificate != nil {
		listener, url = tls.NewListener(listener, certificate.Server()), "https://"
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: httpHeaderTimeout, ReadTimeout: httpReadTimeout, WriteTimeout: httpWriteTimeout, IdleTimeout: httpWriteTimeout,
		// Anyone can fail a handshake, as often as they like.
		MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.fail(fmt.Errorf("the %s listener failed: %w", name, err))
		}
	}()
	s.closers = append(s.closers, func() error {
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
		defer cancel()
		if server.Shutdown(drain) != nil {
			return server.Close()
		}
		return nil
	})
	return url + listener.Addr().String(), nil
}
