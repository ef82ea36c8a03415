package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/natsd"
)

// clusterReplicas is how many servers keep a stream, where there are that many.
const clusterReplicas = 3

// node is this process's folder and its way into NATS: all that opening the store needs.
type node struct {
	settings config.Config
	folder   dataFolder
	// directory is set by openNATS. A reload replaces its contents.
	directory *access.Directory
	// server is nil with the operator's own NATS.
	server *natsd.Server
	// conn is storage's own, so that a flood of requests cannot delay a commit.
	conn *nats.Conn
	// closers run in reverse order.
	closers []func() error
}

func (n *node) close() (err error) {
	for _, closer := range slices.Backward(n.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (n *node) onClose(closer func()) {
	n.closers = append(n.closers, func() error { closer(); return nil })
}

func (n *node) openFolder() (err error) {
	if n.folder, err = openDataFolder(n.settings); err == nil {
		n.closers = append(n.closers, n.folder.release)
	}
	return err
}

// openNATS starts the embedded server, with callers on that address, or reaches the operator's own.
func (n *node) openNATS(ctx context.Context, listen string) (err error) {
	n.directory = n.settings.Directory()
	if cluster := n.settings.Cluster; cluster != nil {
		if err := cluster.Admit(cluster.Probe(ctx)); err != nil {
			return err
		}
		if err := n.folder.recordMembership(cluster); err != nil {
			return err
		}
	}
	if n.settings.External == nil {
		n.server, err = natsd.Start(natsd.Config{
			Listen: listen, TLS: n.settings.TLS.NATS, StoreDir: n.folder.path, Cluster: n.settings.Cluster, Directory: n.directory, Logger: slog.Default(),
		})
		if err != nil {
			return err
		}
		n.onClose(n.server.Close)
	}
	n.conn, err = n.connectInternal()
	return err
}

func (n *node) connectInternal() (*nats.Conn, error) {
	if n.server != nil {
		return n.server.ConnectInternal()
	}
	return n.connectExternal(n.settings.External.Login)
}

func (n *node) connectExternal(login natsd.Login) (*nats.Conn, error) {
	conn, err := n.settings.External.Connect(login, slog.Default())
	if err == nil {
		n.onClose(conn.Close)
	}
	return conn, err
}

// replicas is how many servers keep each of the dispatcher's streams.
func (n *node) replicas() int {
	replicas := 1
	if cluster := n.settings.Cluster; cluster != nil {
		replicas = min(1+len(cluster.Peers), clusterReplicas)
	} else if n.conn.ConnectedClusterName() != "" {
		replicas = clusterReplicas
	}
	return cmp.Or(n.settings.Storage.Replicas, replicas)
}

// clusterID returns what ties a store to these NATS servers, once enough of them are up. It is empty for a store that lies within NATS, or within the process.
func (n *node) clusterID(ctx context.Context) (id string, err error) {
	if n.settings.Clustered() || n.settings.Storage.URL != "" {
		id, err = natsd.ClusterID(ctx, n.conn, n.replicas(), slog.Default())
	}
	if n.settings.Storage.URL == "" {
		return "", err
	}
	return cmp.Or(n.settings.Storage.ClusterID, id), err
}
