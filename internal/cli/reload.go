package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/control"
)

// ReloadCommand is `dispatcher reload`. The running dispatcher reads the file, so the command needs none of its secrets.
type ReloadCommand struct {
	Config  string `required:"" placeholder:"FILE" help:"The file that the dispatcher was started with."`
	DataDir string `placeholder:"FOLDER" help:"The running dispatcher's data folder, if the file no longer names it."`
	// The default outlasts two reloads, and ends before systemd's own 90 seconds.
	WaitTimeout time.Duration `default:"80s" help:"How long to wait for the result."`
}

// Validate is called by the parser.
func (c ReloadCommand) Validate() error {
	if c.WaitTimeout <= 0 {
		return errors.New("--wait-timeout: must be above 0")
	}
	return nil
}

// Run is called by the parser.
func (c ReloadCommand) Run(ctx context.Context) error {
	file, err := filepath.Abs(c.Config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.WaitTimeout)
	defer cancel()
	reply, err := control.Ask(ctx, cmp.Or(c.DataDir, config.DataDirOf(c.Config)), control.Request{Verb: control.Reload, File: file})
	switch {
	case errors.Is(err, control.ErrNotAsked):
		return exitOpen.errorf("nothing was reloaded: %w\nRun this on the dispatcher's host, as its user or as root. "+
			"If %s no longer names its data folder, give --data-dir", err, c.Config)
	case err != nil:
		return exitOpen.errorf("%w, so the file may or may not be in use: run the command again", err)
	case reply.Refusal != "":
		return exitRefused.errorf("member %q was not reloaded, and nothing has changed:\n%s", reply.Member, reply.Refusal)
	}
	printReload(reply)
	if len(reply.Waiting) > 0 {
		return exitOtherOutcome.errorf("these parts of the file wait for a restart: %s. The rest is in use", strings.Join(reply.Waiting, ", "))
	}
	return nil
}

func printReload(reply control.Reply) {
	fmt.Printf("Reloaded member %q, and read its keys and certificates again.\n", reply.Member)
	for _, change := range reply.Applied {
		fmt.Println(" ", change)
	}
	if len(reply.Applied) == 0 {
		fmt.Println("  no caller, sender or chain has changed")
	}
	if reply.Clustered {
		fmt.Println("This reloaded one member only. Run it on each of the others; `dispatcher status` shows which still differ.")
	}
}
