package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// These are EXT4_IOC_SHUTDOWN and EXT4_GOING_FLAGS_NOLOGFLUSH, with which the kernel's own tests cut the power.
const shutDown, withoutFlush = 0x8004587d, 2

// Disk is a real ext4 file system in a file, which can lose all that was not synced.
type Disk struct {
	Dir   string
	t     testing.TB
	image string
}

// NewDisk needs root. Make it before the processes that use it, so that they end first.
func NewDisk(t testing.TB) *Disk {
	t.Helper()
	if _, err := os.Stat("/dev/loop-control"); err != nil || os.Geteuid() != 0 {
		Missing(t, "a loop device", "run the tests as root")
	}
	// PostgreSQL's user could not enter t.TempDir.
	d := &Disk{t: t, Dir: Must(os.MkdirTemp("", "disk-"))(t), image: filepath.Join(t.TempDir(), "image")} //nolint:usetesting // see above
	t.Cleanup(func() { Check(t, os.Remove(d.Dir)) })
	d.run("mkfs.ext4", "-q", d.image, "2g")
	d.mount()
	t.Cleanup(func() { Check(t, unix.Unmount(d.Dir, unix.MNT_DETACH)) })
	return d
}

func (d *Disk) run(program string, args ...string) {
	d.t.Helper()
	if output, err := exec.CommandContext(d.t.Context(), program, args...).CombinedOutput(); err != nil {
		d.t.Fatalf("%s: %v: %s", program, err, output)
	}
}

// mount turns off what ext4 does for programs that forget to sync.
func (d *Disk) mount() { d.run("mount", "-o", "loop,commit=600,noauto_da_alloc", d.image, d.Dir) }

// Folder makes one on the disk.
func (d *Disk) Folder(name string) string {
	path := filepath.Join(d.Dir, name)
	Check(d.t, os.Mkdir(path, 0o700))
	d.run("sync", "--file-system", path)
	return path
}

// Take moves the data of Redis or PostgreSQL onto the disk.
func (d *Disk) Take(s *Server) {
	s.Stop(syscall.SIGTERM)
	moved := filepath.Join(d.Dir, s.Backend)
	d.run("mv", s.Dir, moved)
	d.run("sync", "--file-system", moved)
	s.Dir = moved
	s.Start()
}

// CutPower comes after the disk's processes were killed. It fails the test unless an unsynced write is really lost.
func (d *Disk) CutPower() {
	t, canary := d.t, filepath.Join(d.Dir, "canary")
	t.Helper()
	Check(t, os.WriteFile(canary, []byte("unsynced"), 0o600))
	var inside, outside unix.Stat_t
	folder := Must(os.Open(d.Dir))(t)
	Check(t, unix.Fstat(int(folder.Fd()), &inside))
	if Check(t, unix.Stat(filepath.Dir(d.Dir), &outside)); inside.Dev == outside.Dev {
		t.Fatal("the disk is not mounted, and the file system around it must not be shut down")
	}
	Check(t, unix.IoctlSetPointerInt(int(folder.Fd()), shutDown, withoutFlush))
	Check(t, folder.Close())
	Eventually(t, "no process holds the disk", func() bool { return unix.Unmount(d.Dir, 0) == nil })
	d.mount()
	if kept, _ := os.ReadFile(canary); len(kept) > 0 {
		t.Fatal("the disk has kept a write that was not synced")
	}
}
