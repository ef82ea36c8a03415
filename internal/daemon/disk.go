package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/retry"
)

const (
	// roomToStart shows that the disk is not full.
	roomToStart = 64 << 10
	// roomToResume holds a block of a stream and a flush of the index, so that the service does not fail again at once.
	roomToResume      = 16 << 20
	diskCheckInterval = time.Second
	// A failure that comes within relapseWithin of a start is a relapse.
	relapseWithin = 5 * time.Minute
)

// relapsePauses keep a fault that checkRoom cannot see from restarting the service every second.
var relapsePauses = retry.Schedule{First: time.Second, Longest: time.Minute}

// errDiskIsBack ends a service that should be started again.
var errDiskIsBack = errors.New("the data folder can be written again")

// checkRoom writes a file and removes it. The system's count of free space would miss quotas and limits.
func (f dataFolder) checkRoom(bytes int64) error {
	file, err := os.Create(filepath.Join(f.path, "probe"))
	if err == nil {
		// Zeros would take no room on a disk that compresses.
		_, err = io.CopyN(file, rand.Reader, bytes)
		err = errors.Join(err, file.Sync(), file.Close(), os.Remove(file.Name()))
	}
	if err != nil {
		return fmt.Errorf("the data folder %s cannot be written: free or repair its disk: %w", f.path, err)
	}
	return nil
}

// openWritableFolder refuses a full disk, on which the recovery of the streams and the index would end halfway.
func (n *node) openWritableFolder() error {
	if err := n.openFolder(); err != nil {
		return err
	}
	return n.folder.checkRoom(roomToStart)
}

// watchDisk ends the service with errDiskIsBack once the embedded server has stopped writing, and the disk has room again.
// Until then the service runs on, for wallets and for the status.
func (s *process) watchDisk(ctx context.Context, relapses int) {
	// The memory backend needs no disk, and a new start would forget its ids.
	if s.server == nil || s.settings.Storage.Backend == config.Memory {
		return
	}
	watching, stop := context.WithCancel(ctx)
	ended := make(chan struct{})
	s.onClose(func() {
		stop()
		<-ended
	})
	go func() {
		defer close(ended)
		if !poll(watching, diskCheckInterval, s.server.StoppedWriting) {
			return
		}
		slog.Error("a write to the data folder has failed. The service resumes by itself once the disk has room",
			"folder", s.folder.path, "needed_mib", roomToResume>>20)
		hasRoom := func() bool { return s.folder.checkRoom(roomToResume) == nil }
		if poll(watching, max(diskCheckInterval, relapsePauses.After(relapses)), hasRoom) {
			s.fail(errDiskIsBack)
		}
	}()
}

// poll reports whether the condition came to hold before ctx ended.
func poll(ctx context.Context, interval time.Duration, condition func() bool) bool {
	for {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(interval):
		}
		if condition() {
			return true
		}
	}
}
