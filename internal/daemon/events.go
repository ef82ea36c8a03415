package daemon

import (
	"context"
	"log/slog"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/api/webhook"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/events"
	"github.com/dispatcher/dispatcher/storage"
)

// eventsPerOperation sizes the streams. An operation has two events, unless a reorg adds more.
const eventsPerOperation = 3

// openEvents returns where senders publish. It runs before the member starts.
func (s *process) openEvents(ctx context.Context, store storage.Storage) (actors.Publisher, error) {
	conn, err := s.connectInternal()
	if err != nil {
		return nil, err
	}
	stored := s.settings.Storage
	log, err := events.Open(ctx, events.Config{
		Conn: conn, Render: s.renderer.Operation, Logger: slog.Default(),
		Retention: stored.Retention, MaxEvents: eventsPerOperation * int64(stored.MaxRetained),
		InMemory: stored.Backend == config.Memory, Replicas: s.replicas(), Clustered: s.settings.Clustered(),
	})
	if err != nil {
		return nil, err
	}
	hideStrayReplies()
	s.accounts = &callerAccounts{node: &s.node, log: log, webhooks: webhook.New(log, slog.Default()), streams: map[string]*events.Stream{}}
	err = s.accounts.open(ctx, s.settings.Callers)
	// Closers run in reverse, so the log's readers end while their accounts are still connected.
	s.onClose(log.Close)
	if err != nil {
		return nil, err
	}
	s.accounts.publishTo(s.settings.Callers)
	if stored.URL == "" {
		store = nil // a store within NATS, or within the process, does not outlive the log
	}
	return log, log.Start(ctx, store)
}
