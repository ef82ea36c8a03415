package jetstream

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const privateFile, privateFolder = 0o600, 0o700

// makePrivate creates the index's folder, or closes one that others can read.
func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, privateFolder); err != nil {
		return err
	}
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if file.Type().IsRegular() {
			err = errors.Join(err, os.Chmod(filepath.Join(dir, file.Name()), privateFile))
		}
	}
	return errors.Join(err, os.Chmod(dir, privateFolder))
}

// privateFS keeps Pebble's files private in a copy of them too. Pebble has no option for their mode.
type privateFS struct{ vfs.FS }

func (fs privateFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	return closedToOthers(name, file, err)
}

func (fs privateFS) Lock(name string) (io.Closer, error) {
	lock, err := fs.FS.Lock(name)
	return closedToOthers(name, lock, err)
}

func (fs privateFS) Unwrap() vfs.FS { return fs.FS }

func closedToOthers[File io.Closer](name string, file File, err error) (none File, _ error) {
	if err != nil {
		return none, err
	}
	if err := os.Chmod(name, privateFile); err != nil {
		return none, errors.Join(err, file.Close())
	}
	return file, nil
}
