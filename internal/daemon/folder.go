package daemon

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/internal/wholefile"
)

var errFolderInUse = errors.New("is in use by another dispatcher")

// dataFolder is a folder that this process alone uses until release.
type dataFolder struct {
	path    string
	release func() error
}

func openDataFolder(settings config.Config) (dataFolder, error) {
	if settings.Storage.Backend == config.Memory {
		// The NATS server wants a folder even when every stream is in memory.
		path, err := os.MkdirTemp("", "dispatcher-")
		return dataFolder{path, func() error { return os.RemoveAll(path) }}, err
	}
	path := settings.DataDir
	if err := os.MkdirAll(path, 0o700); err != nil {
		return dataFolder{}, fmt.Errorf("data_dir: %w", err)
	}
	// The system drops the lock with the process, however that ends.
	lock := flock.New(filepath.Join(path, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return dataFolder{}, fmt.Errorf("data_dir: %w", err)
	}
	if !locked {
		return dataFolder{}, fmt.Errorf("the data folder %s %w: stop that one, or set another data_dir", path, errFolderInUse)
	}
	folder := dataFolder{path, lock.Unlock}
	if err := folder.checkMembership(settings); err != nil {
		return dataFolder{}, errors.Join(err, lock.Unlock())
	}
	return folder, nil
}

// makePrivate closes a folder that was made or copied with a wider mode, since it holds signed transactions.
// One that is meant for all users, as /tmp is, stays as it is.
func (f dataFolder) makePrivate() {
	const groupAndOthers = 0o077
	info, err := os.Stat(f.path)
	switch {
	case err != nil || info.Mode()&groupAndOthers == 0:
	case info.Mode()&fs.ModeSticky != 0:
		err = errors.New("it is shared by all users")
	default:
		err = os.Chmod(f.path, info.Mode()&^groupAndOthers)
	}
	if err != nil {
		slog.Warn("other users can enter the data folder: set data_dir to a folder of this user's own", "folder", f.path, "reason", err)
	}
}

func (f dataFolder) membershipFile() string { return filepath.Join(f.path, "member") }

func membership(cluster *natsd.Cluster) string {
	return fmt.Sprintf("%s %x\n", cluster.Node, sha256.Sum256([]byte("dispatcher cluster "+cluster.Secret)))
}

// checkMembership comes before the embedded server sees the folder, because a server deletes the streams that its cluster does not know.
func (f dataFolder) checkMembership(settings config.Config) error {
	recorded, err := os.ReadFile(f.membershipFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	node, fingerprint, _ := strings.Cut(strings.TrimSpace(string(recorded)), " ")
	streams, _ := os.ReadDir(filepath.Join(f.path, "jetstream")) // a new folder has none
	switch cluster := settings.Cluster; {
	case settings.External != nil, cluster == nil && node == "", node == "" && len(streams) == 0:
		return nil
	case cluster == nil:
		return fmt.Errorf("the data folder %s belongs to member %q of a cluster: put [cluster] back, or restore a backup into a new data_dir", f.path, node)
	case node == "":
		return fmt.Errorf("the data folder %s belongs to a single node, and a cluster would erase it: "+
			"set a new data_dir. To keep a jetstream store, first run `dispatcher backup` without [cluster], and then `dispatcher restore` with it", f.path)
	case node != cluster.Node:
		return fmt.Errorf("the data folder %s belongs to member %q: set cluster.node = %[2]q, or use a new data_dir", f.path, node)
	case fingerprint != "" && string(recorded) != membership(cluster):
		return fmt.Errorf("the data folder %s belongs to a cluster with another secret: correct cluster.secret, or use a new data_dir. "+
			"If you have changed the secret on every member, write the node's name alone into %s", f.path, f.membershipFile())
	}
	return nil
}

func (f dataFolder) recordMembership(cluster *natsd.Cluster) error {
	return wholefile.Write(f.membershipFile(), func(file *os.File) error {
		_, err := file.WriteString(membership(cluster))
		return err
	})
}
