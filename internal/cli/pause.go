package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/client"
)

const (
	// groupPatience is how long a group may take to hear that a member was resumed.
	groupPatience = 3 * time.Second
	groupPoll     = 100 * time.Millisecond
)

// PauseCommand is `dispatcher pause`.
type PauseCommand struct{ pauseFlags }

// ResumeCommand is `dispatcher resume`.
type ResumeCommand struct{ pauseFlags }

type pauseFlags struct {
	All bool `help:"Every sender and group that --chain and --from leave, where that is more than one."`
	remote
}

// Run is called by the parser.
func (c PauseCommand) Run(ctx context.Context) error {
	return c.run(ctx, 0, func(ctx context.Context, s session) error {
		statuses, err := c.choose(s)
		if err == nil {
			err = s.apply(statuses, func(sender client.Sender) (client.Status, error) { return sender.Pause(ctx) })
		}
		if err != nil {
			return err
		}
		if len(listOf(statuses).Senders) == 0 {
			fmt.Fprintln(os.Stderr, "A group's members go on with the operations that have a nonce. To stop those, pause each member.")
		}
		return c.show(s, statuses)
	})
}

// Run is called by the parser.
func (c ResumeCommand) Run(ctx context.Context) error {
	return c.run(ctx, 0, func(ctx context.Context, s session) error {
		statuses, err := c.choose(s)
		if err == nil {
			// A group comes after its members, so that its waiting work does not all go to the first of them.
			list := listOf(statuses)
			statuses = slices.Concat(list.Senders, list.Groups)
			err = s.apply(statuses, func(sender client.Sender) (client.Status, error) { return resume(ctx, sender) })
		}
		if err == nil {
			err = c.show(s, statuses)
		}
		if i := slices.IndexFunc(statuses, isPausedGroup); err == nil && i >= 0 {
			return exitOtherOutcome.errorf("the group %s is still %s", statuses[i].Name, blockage(statuses[i]))
		}
		return err
	})
}

func isPausedGroup(status client.Status) bool { return status.Group != nil && status.Paused }

func resume(ctx context.Context, sender client.Sender) (client.Status, error) {
	status, err := sender.Resume(ctx)
	for end := time.Now().Add(groupPatience); err == nil && isPausedGroup(status) && time.Now().Before(end); {
		time.Sleep(groupPoll)
		status, err = sender.Status(ctx)
	}
	return status, err
}

func (c pauseFlags) choose(s session) ([]client.Status, error) {
	if statuses := s.configured(); c.All && len(statuses) > 0 {
		return statuses, nil
	}
	status, err := s.only("there are several senders, and --all was not given")
	return []client.Status{status}, err
}

// apply replaces each status with the one that the act returns.
func (s session) apply(statuses []client.Status, act func(client.Sender) (client.Status, error)) (err error) {
	for i, status := range statuses {
		if statuses[i], err = act(s.sender(status)); err != nil {
			return fmt.Errorf("%s on chain %d, after %d others: %w", fromOf(status), status.ChainID, i, err)
		}
	}
	return nil
}

func (c pauseFlags) show(s session, statuses []client.Status) error {
	if !c.All {
		return show(c.JSON, statuses[0], func(t *table, _ client.Status) { s.printStatuses(t, listOf(statuses)) })
	}
	return show(c.JSON, listOf(statuses), s.printStatuses)
}
