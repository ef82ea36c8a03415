package cli

import (
	"context"
	"errors"
	"fmt"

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

// find returns the operation, and the one selected sender or group that has it.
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
			// A hash is known to a group and to its member, and the group comes first.
			if len(holders) == 0 || !s.isCopy(status, found) || found.Group != operation.Group {
				holders, operation = append(holders, status), found
			}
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

// GetCommand is `dispatcher get`.
type GetCommand struct {
	operationFlags
	Wait string `enum:"none,sent,included,final" default:"none" help:"What to wait for: ${enum}."`
	waitFlags
	remote
}

// Run is called by the parser.
func (c GetCommand) Run(ctx context.Context) error {
	return c.run(ctx, c.WaitTimeout, func(ctx context.Context, s session) error {
		operation, sender, err := c.find(ctx, s)
		if err == nil && c.asWait(c.Wait) != "" {
			operation, err = sender.Get(ctx, client.GetRequest{ID: operation.ID, Wait: c.asWait(c.Wait), WaitTimeout: client.Duration(c.WaitTimeout)})
		}
		if err != nil {
			return err
		}
		return s.showAwaited(c.JSON, c.Wait, operation)
	})
}
