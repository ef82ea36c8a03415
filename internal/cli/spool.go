package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
)

// printWhole prints an export only once all of it has succeeded, since a short one would pass for whole. It waits in a private file.
func printWhole(export func(io.Writer) error) (err error) {
	spool, err := os.CreateTemp("", "dispatcher-export-")
	if err != nil {
		return fmt.Errorf("an export needs a temporary file, in a folder that TMPDIR may name: %w", err)
	}
	defer func() { err = errors.Join(err, spool.Close()) }()
	// Without a name it goes with the process, however that ends.
	if err := os.Remove(spool.Name()); err != nil {
		return err
	}
	buffered := bufio.NewWriter(spool)
	if err := export(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err = io.Copy(os.Stdout, spool)
	return err
}
