package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/storage"
)

// assessment says whether a set-up can lose money. It is all that check, a start and a reload go by, so they agree.
type assessment struct {
	assurances, warnings []string
	// refusals are the risks that the settings do not tolerate.
	refusals []error
}

// assess judges the node's store and NATS by those settings, which in a reload are not yet the node's own.
func (n *node) assess(ctx context.Context, settings config.Config, store storage.Inspection) (found assessment) {
	note := func(risk config.Risk, cause string) {
		if settings.Tolerates(risk) {
			found.warnings = append(found.warnings, cause)
		} else {
			found.refusals = append(found.refusals, fmt.Errorf("%s; or accept the risk with `%s = true` under [unsafe]", cause, risk))
		}
	}
	switch settings.Storage.Backend {
	case config.Memory:
		if !settings.Dev { // the dev command says so when it starts
			note(config.VolatileStore, "the memory backend forgets every id at a restart: choose another storage.backend")
		}
	case config.JetStream:
		// This backend warns only of too few copies. Each of those syncs, so that is no reason to refuse.
		found.warnings = append(found.warnings, store.Warnings...)
	default:
		for _, warning := range store.Warnings {
			note(config.VolatileStore, warning)
		}
	}
	external := settings.External
	if external == nil {
		return found
	}
	found.warnings = append(found.warnings, natsd.Warnings(n.conn)...)
	if settings.Storage.Backend == config.JetStream {
		servers, err := external.VerifySync(ctx, n.conn)
		if err != nil {
			note(config.VolatileStore, err.Error())
		}
		for _, name := range servers {
			found.assurances = append(found.assurances, "the NATS server "+name+" syncs every write")
		}
	}
	if err := external.VerifyAccounts(slog.Default()); err != nil {
		note(config.SharedNATSAccount, err.Error())
	} else {
		found.assurances = append(found.assurances, "callers have a NATS account apart from storage")
	}
	return found
}

// vetSetUp logs the risks that the settings tolerate, and returns the others.
func (n *node) vetSetUp(ctx context.Context, settings config.Config, store storage.Inspection) error {
	found := n.assess(ctx, settings, store)
	logWarnings(found.warnings)
	if len(found.refusals) > 0 {
		return fmt.Errorf("this set-up can lose money, and senders are configured: %w", errors.Join(found.refusals...))
	}
	return nil
}
