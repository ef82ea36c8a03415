package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
)

// operationFlags name an operation.
type operationFlags struct {
	Operation string       `arg:"" optional:"" help:"An operation's id, or the hash of one of its attempts."`
	ID        string       `name:"id" help:"The id, for one that looks like a hash or a flag."`
	Hash      *common.Hash `placeholder:"0x..." help:"The hash."`
}

// candidates lists the readings of the argument. An id may well be another chain's transaction hash.
func (c operationFlags) candidates() ([]client.GetRequest, error) {
	if (c.Operation != "") == (c.ID != "" || c.Hash != nil) {
		return nil, errors.New("give one id or hash")
	}
	if c.Operation == "" {
		return []client.GetRequest{{ID: c.ID, Hash: c.Hash}}, nil
	}
	requests := []client.GetRequest{{ID: c.Operation}}
	if hash := new(common.Hash); hash.UnmarshalText([]byte(c.Operation)) == nil {
		requests = append(requests, client.GetRequest{Hash: hash})
	}
	return requests, nil
}

// find returns the operation, and the one selected sender that has it.
func (c operationFlags) find(ctx context.Context, s session) (operation client.Operation, _ client.Sender, err error) {
	requests, err := c.candidates()
	if err != nil {
		return operation, client.Sender{}, err
	}
	var holders []client.Status
	for _, status := range s.configured() {
		for _, request := range requests {
			found, err := s.sender(status).Get(ctx, request)
			if errors.Is(err, client.NotFound) {
				continue
			}
			if err != nil {
				return operation, client.Sender{}, err
			}
			holders, operation = append(holders, status), found
			break
		}
	}
	switch len(holders) {
	case 0:
		return operation, client.Sender{}, fmt.Errorf("%w: no operation has that id or hash", client.NotFound)
	case 1:
		return operation, s.sender(holders[0]), nil
	}
	return operation, client.Sender{}, chooseOne("several senders have an operation with that id", holders)
}

type getCommand struct {
	operationFlags
	Wait string `enum:"none,sent,included,final" default:"none" help:"What to wait for: ${enum}."`
	waitFlags
	remote
}

func (c getCommand) Run(ctx context.Context) error {
	return c.run(ctx, c.WaitTimeout, func(ctx context.Context, s session) error {
		operation, sender, err := c.find(ctx, s)
		if err == nil && c.asWait(c.Wait) != "" {
			operation, err = sender.Get(ctx, client.GetRequest{ID: operation.ID, Wait: c.asWait(c.Wait), WaitTimeout: client.Duration(c.WaitTimeout)})
		}
		if err != nil {
			return err
		}
		return show(c.JSON, operation, s.printOperation)
	})
}

type listCommand struct {
	State string   `help:"Only operations in this state."`
	Since timeFlag `placeholder:"TIME" help:"From this time: RFC 3339, a UTC date, or a duration ago such as 2h."`
	Until timeFlag `placeholder:"TIME" help:"Before this time."`
	Limit int      `default:"50" help:"The most operations to show."`
	remote
}

type timeFlag struct{ time time.Time }

func (t *timeFlag) UnmarshalText(text []byte) (err error) {
	if ago, err := time.ParseDuration(string(text)); err == nil {
		t.time = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t.time, err = time.Parse(layout, string(text)); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%q is not a time such as 2026-01-05T10:00:00Z, 2026-01-05 or 2h", text)
}

func (c listCommand) Run(ctx context.Context) error {
	if c.Limit < 1 {
		return errors.New("--limit: must be at least 1")
	}
	const pageSize, timePerPage = 1000, time.Second
	return c.run(ctx, time.Duration(c.Limit/pageSize)*timePerPage, func(ctx context.Context, s session) error {
		operations := []client.Operation{}
		for _, status := range s.configured() {
			request := client.ListRequest{State: client.State(c.State), Since: c.Since.time, Until: c.Until.time}
			for left := c.Limit; left > 0; {
				request.Limit = min(left, pageSize)
				page, err := s.sender(status).List(ctx, request)
				if err != nil {
					return err
				}
				operations = append(operations, page.Operations...)
				if left -= len(page.Operations); page.Cursor == "" {
					break
				}
				request.Cursor = page.Cursor
			}
		}
		slices.SortStableFunc(operations, func(a, b client.Operation) int { return b.CreatedAt.Compare(a.CreatedAt) })
		return show(c.JSON, client.Page{Operations: operations[:min(len(operations), c.Limit)]}, s.printOperations)
	})
}

type statusCommand struct{ remote }

func (c statusCommand) Run(ctx context.Context) error {
	return c.run(ctx, 0, func(ctx context.Context, s session) error {
		members, err := s.Members(ctx)
		if err != nil {
			return err
		}
		return show(c.JSON, client.SenderList{Senders: s.senders, Members: members}, s.printSenders)
	})
}
