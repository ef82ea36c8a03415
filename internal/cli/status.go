package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/term"
)

const watchInterval = time.Second

// StatusCommand is `dispatcher status`.
type StatusCommand struct {
	Watch bool `help:"Show it again every second, through outages, until interrupted."`
	remote
}

// Run is called by the parser.
func (c StatusCommand) Run(ctx context.Context) error {
	for first := true; ; first = false {
		err := c.run(ctx, 0, c.showOnce)
		switch {
		case c.Watch && ctx.Err() != nil:
			return nil //nolint:nilerr // an interrupt is how a watch ends
		case !c.Watch, err != nil && first:
			return err
		case err != nil:
			fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(watchInterval):
		}
	}
}

func (c StatusCommand) showOnce(ctx context.Context, s session) error {
	members, err := s.Members(ctx)
	if err != nil {
		return err
	}
	if c.Watch && !c.JSON {
		if term.IsTerminal(int(os.Stdout.Fd())) {
			fmt.Print("\x1b[H\x1b[2J") // clears the screen
		}
		fmt.Println(time.Now().Format(time.DateTime))
	}
	list := listOf(s.senders)
	list.Members = members
	return show(c.JSON, list, s.printStatuses)
}
