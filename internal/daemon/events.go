package daemon

import (
	"context"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/storage"
)

// openEvents returns where senders publish. It runs before the member starts.
func (s *process) openEvents(ctx context.Context, _ storage.Storage) (actors.Publisher, error) {
	s.accounts = newCallerAccounts(&s.node)
	if err := s.accounts.open(ctx, s.settings.Callers); err != nil {
		return nil, err
	}
	s.accounts.publishTo(s.settings.Callers)
	return s.accounts.events, nil
}
