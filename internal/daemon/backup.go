package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/daemon/backup"
	"github.com/dispatcher/dispatcher/internal/wholefile"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// backupSocket is how the owner of a data folder reaches a journal that only the running process can.
	backupSocket = "backup.sock"
	// restoringSubject has a subscriber while a restore is under way.
	restoringSubject = "dispatcher.restoring"
)

var errNothingKept = errors.New("the memory backend keeps nothing to back up or restore")

// Backup copies the store to a file, also while a dispatcher uses it.
func Backup(ctx context.Context, settings config.Config, path string) (err error) {
	if err := checkReplaceable(path); err != nil {
		return err
	}
	n := &node{settings: settings}
	defer func() { err = errors.Join(err, n.close()) }()
	var summary backup.Summary
	err = wholefile.Write(path, func(file *os.File) error {
		if err := n.backUp(ctx, file); err != nil {
			return err
		}
		if summary, err = backup.Verify(io.NewSectionReader(file, 0, 1<<62)); err != nil {
			return fmt.Errorf("the backup is not whole, and the running dispatcher's log may say why: %w", err)
		}
		return nil
	})
	if err == nil {
		fmt.Printf("%s holds %s.\n", path, summary)
	}
	return err
}

// checkReplaceable lets a backup take the place only of an earlier one, or of an empty file. A slip could otherwise destroy a key.
func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) || (err == nil && info.Mode().IsRegular() && info.Size() == 0) {
		return nil
	}
	if err == nil && info.Mode().IsRegular() {
		var file *os.File
		if file, err = os.Open(path); err == nil {
			defer func() { _ = file.Close() }()
			if backup.Recognises(file) {
				return nil
			}
		}
	}
	return cmp.Or(err, fmt.Errorf("%s exists and is no backup, so it is left as it is: give another name", path))
}

func (n *node) backUp(ctx context.Context, w io.Writer) error {
	switch n.settings.Storage.Backend {
	case config.Memory:
		return errNothingKept
	case config.JetStream:
		if _, err := os.Stat(n.settings.DataDir); err != nil && n.settings.External == nil {
			return fmt.Errorf("data_dir: %w", err)
		}
		err := n.openFolder()
		if errors.Is(err, errFolderInUse) {
			return n.fetchBackup(ctx, w)
		}
		if err == nil {
			err = n.openNATS(ctx, "")
		}
		if err != nil {
			return err
		}
	}
	found, err := n.inspectStore(ctx)
	if err != nil {
		return err
	}
	if found.Manifest.Format == 0 {
		return errors.New("there is no store to back up")
	}
	if err := actors.CheckManifest(found.Manifest, ""); err != nil {
		return err
	}
	store, err := n.openStoreAsFound(ctx)
	if err != nil {
		return err
	}
	return backup.Write(ctx, store, w)
}

func (n *node) fetchBackup(ctx context.Context, w io.Writer) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(n.settings.DataDir, backupSocket))
	if err != nil {
		return fmt.Errorf("the running dispatcher cannot be asked for a backup: %w", err)
	}
	n.closers = append(n.closers, conn.Close)
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	_, err = io.Copy(w, conn)
	return err
}

// serveBackups writes a backup to each who connects, one at a time.
func (n *node) serveBackups(ctx context.Context, store storage.Storage) {
	path := filepath.Join(n.folder.path, backupSocket)
	_ = os.Remove(path) // a killed process leaves it behind
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err == nil {
		err = os.Chmod(path, 0o600)
	}
	if err != nil {
		slog.Warn("`dispatcher backup` will work only while this process is stopped", "error", err)
		return
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			release := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
			if err := errors.Join(backup.Write(ctx, store, conn), conn.Close()); err != nil {
				slog.Warn("a backup failed", "error", err)
			}
			release()
		}
	}()
	n.closers = append(n.closers, func() error {
		stop()
		err := listener.Close()
		<-stopped
		return err
	})
}

// Restore fills an empty store from a backup. With no path it only marks a store that was put back by other means.
func Restore(ctx context.Context, settings config.Config, path string) (err error) {
	n, inPlace := &node{settings: settings}, path == ""
	defer func() { err = errors.Join(err, n.close()) }()
	restore, what := backup.MarkRestored, "The store is marked as restored"
	if !inPlace {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		n.closers = append(n.closers, file.Close)
		summary, err := backup.Verify(file)
		if err == nil {
			// A dispatcher below the backup's level would restore it without the fields that it does not know.
			err = actors.CheckManifest(storage.Manifest{Level: summary.Level}, "")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		what = "Restored " + summary.String()
		restore = func(ctx context.Context, store storage.Storage) error {
			return backup.Restore(ctx, store, io.NewSectionReader(file, 0, 1<<62))
		}
	}
	store, err := n.openForRestore(ctx, inPlace)
	if err == nil {
		err = restore(ctx, store)
	}
	if err == nil {
		fmt.Printf("%s.\nEvery configured sender and group starts paused. `dispatcher status` names the nonces that the store does not know; check them, then `dispatcher resume`.\n", what)
	}
	return err
}

func (n *node) openForRestore(ctx context.Context, mustExist bool) (storage.Storage, error) {
	if n.settings.Storage.Backend == config.Memory {
		return nil, errNothingKept
	}
	if err := n.openFolder(); err != nil {
		return nil, err
	}
	if n.settings.Storage.Backend == config.JetStream {
		if err := n.openNATS(ctx, ""); err != nil {
			return nil, err
		}
		// An embedded journal needs the other members' servers, and this keeps those members off the store.
		if _, err := n.conn.Subscribe(restoringSubject, func(msg *nats.Msg) { _ = msg.Respond(nil) }); err != nil {
			return nil, err
		}
		if n.settings.Cluster != nil {
			fmt.Println("Start the other members now. They wait until the restore has ended.")
		}
		if _, err := n.clusterID(ctx); err != nil {
			return nil, err
		}
	}
	found, err := n.inspectStore(ctx)
	if err == nil && mustExist && found.Manifest.Format == 0 {
		err = errors.New("there is no store to mark: correct data_dir or storage.url")
	}
	if err != nil {
		return nil, err
	}
	return n.openStoreAsFound(ctx)
}

// awaitRestore returns once no other process of the cluster is restoring.
func (n *node) awaitRestore(ctx context.Context) error {
	for logged := false; ctx.Err() == nil; logged = true {
		// A subscriber to all subjects, such as a monitor, turns "no responders" into a timeout.
		if _, err := n.conn.Request(restoringSubject, nil, time.Second); err != nil {
			return nil //nolint:nilerr // nobody answered; a store that is half restored is refused anyway
		}
		if !logged {
			slog.Info("waiting for a restore to end")
		}
		time.Sleep(200 * time.Millisecond)
	}
	return ctx.Err()
}
