package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/control"
	"github.com/dispatcher/dispatcher/storage"
)

// senderNames lists each configured name of a sender or a group once.
func senderNames(settings config.Config) (names storage.Names) {
	for _, chain := range settings.Chains {
		for _, sender := range chain.Senders {
			if name := (storage.Name{Name: sender.Name, Address: sender.Address()}); name.Name != "" && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		for _, group := range chain.Groups {
			if name := (storage.Name{Name: group.Name}); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func checkNames(settings config.Config, recorded storage.Names) error {
	_, err := recorded.With(senderNames(settings))
	return err
}

// bindNames must come before those settings take effect. It needs the store only for a name that this
// process has not seen recorded, so that a token can be revoked or a provider replaced while the store is down.
func (s *process) bindNames(ctx context.Context, settings config.Config) error {
	all, err := s.names.With(senderNames(settings))
	if err != nil || len(all) == len(s.names) {
		return err
	}
	// The earlier ones go along, for a store that has come back without them.
	if all, err = storage.BindNames(ctx, s.store, all); err != nil {
		return fmt.Errorf("the senders' names cannot be recorded: %w", err)
	}
	s.names = all
	return nil
}

// directoryFor also answers to names that those settings no longer have. So a repeat under such a name learns
// what one under the address would: that its operation was paid or may still be, and not that the sender is unknown.
func (s *process) directoryFor(settings config.Config) *access.Directory {
	directory := settings.Directory()
	for _, recorded := range s.names {
		directory.AddAlias(recorded)
	}
	return directory
}

func (s *process) storedNames(ctx context.Context) (storage.Names, error) {
	found, err := s.inspectStore(ctx)
	return found.Manifest.Names, err
}

// checkNamesInUse is for a store that check could not open. It asks the dispatcher that has it open, if one runs.
func checkNamesInUse(ctx context.Context, r *report, settings config.Config) {
	if len(senderNames(settings)) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, reloadTimeout+inspectTimeout)
	defer cancel()
	reply, err := control.Ask(ctx, settings.DataDir, control.Request{Verb: control.Names})
	if reply.Refusal != "" {
		err = errors.New(reply.Refusal)
	}
	if err != nil {
		r.warn("names", []string{fmt.Sprintf("they were not compared with the store's, as a start or a reload will do: %s", err)})
		return
	}
	r.line("names", "the store has none of them for another address", checkNames(settings, reply.Names))
}
