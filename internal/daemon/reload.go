package daemon

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/internal/config"
)

const reloadTimeout = 30 * time.Second

// reload also logs its result, since a signal has nobody to answer. Only wait calls it, so no two overlap.
func (s *process) reload(ctx context.Context) (applied, waiting []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, reloadTimeout)
	defer cancel()
	next, err := s.source.Load()
	certificates := next.TLS
	if err == nil {
		next, waiting, err = s.settings.Reloaded(next)
	}
	if err == nil {
		applied = s.settings.Changes(next)
		err = s.apply(ctx, next)
	}
	s.admin.Reloaded(err == nil)
	if err != nil {
		slog.Error("the configuration was not reloaded, and nothing has changed", "error", err)
		return nil, nil, err
	}
	s.settings.TLS.Renew(certificates)
	if len(waiting) > 0 {
		slog.Warn("these parts of the configuration change only at a restart", "parts", strings.Join(waiting, ", "))
	}
	slog.Info("the configuration was reloaded", "changes", strings.Join(applied, ", "))
	return applied, waiting, nil
}

// apply does all that can fail before anything takes effect.
func (s *process) apply(ctx context.Context, next config.Config) error {
	if next.IsStricterThan(s.settings) {
		found, err := s.inspectStore(ctx)
		if err == nil {
			err = s.vetSetUp(ctx, next, found)
		}
		if err != nil {
			return err
		}
	}
	if err := s.accounts.open(ctx, next.Callers); err != nil {
		return err
	}
	if err := s.accounts.serve(s.requests, s.api); err != nil {
		return err
	}
	var changed []config.Chain
	var places []int
	for i, table := range next.Chains {
		if !table.SameConnection(s.settings.Chains[i]) {
			changed = append(changed, table)
			places = append(places, i)
		}
	}
	fresh, err := connectChains(ctx, changed, s.bind, false)
	if err != nil {
		return err
	}
	// A name is recorded for good, so nothing that can fail comes after this.
	if err := s.bindNames(ctx, next); err != nil {
		closeChains(fresh)
		return err
	}
	chains := slices.Clone(*s.chains.Load())
	var replaced []connection
	for i, place := range places {
		replaced = append(replaced, chains[place])
		chains[place] = fresh[i]
	}

	// Events come first, so that a new caller misses none of what it submits.
	s.accounts.publishTo(next.Callers)
	s.directory.Replace(s.directoryFor(next))
	s.renderer.SetErrors(next.Errors())
	if s.server != nil {
		s.server.CloseRevoked()
	}
	s.member.Reconfigure(ctx, actorChains(next, chains), comparedSettings(next))
	s.chains.Store(&chains)
	s.settings.Chains = next.Chains
	s.settings.Callers = next.Callers
	s.settings.Unsafe = next.Unsafe
	// Wallets' calls may still be using them.
	time.AfterFunc(httpWriteTimeout, func() { closeChains(replaced) })
	return nil
}
