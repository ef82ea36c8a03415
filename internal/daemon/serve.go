// Package daemon is the running dispatcher: it builds each part from the configuration, connects them, and takes them
// down again in reverse order. Backup, restore and check live here because they open the same store and chains.
package daemon

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/dispatcher/dispatcher/internal/config"
)

// Source is where a dispatcher's settings come from.
type Source struct {
	// File is empty for settings that come from the environment.
	File string
	Load func() (config.Config, error)
}

// Serve runs until ctx ends, and reloads the configuration at each hangup and each `dispatcher reload`.
// It starts anew after each failure of its disk. A start that fails is left to the supervisor.
func Serve(ctx context.Context, source Source, hangups <-chan os.Signal) error {
	settings, err := source.Load()
	if err != nil {
		return err
	}
	for relapses := 0; ctx.Err() == nil; relapses++ {
		s, err := startProcess(ctx, source, settings, relapses > 0)
		if err != nil {
			return err
		}
		slog.Info("ready", "node", settings.Node, "rpc", s.rpcURL, "nats", s.natsURL, "admin", s.adminURL, "storage", settings.Storage.Backend, "pool", settings.Pool.Enabled)
		s.watchDisk(ctx, relapses)
		began := time.Now()
		if err = s.wait(ctx, hangups); !errors.Is(err, errDiskIsBack) {
			return err
		}
		slog.Warn("the service starts again", "reason", err)
		if time.Since(began) > relapseWithin {
			relapses = 0
		}
		// The settings in use include reloads, and the file may have been edited since.
		settings = s.settings
	}
	return nil
}

// URLs are where a dispatcher listens.
type URLs struct{ RPC, NATS, Admin string }

// Run serves settings that never change, and calls ready once it listens.
func Run(ctx context.Context, settings config.Config, ready func(URLs)) error {
	s, err := startProcess(ctx, Source{}, settings, false)
	if err != nil {
		return err
	}
	ready(URLs{s.rpcURL, s.natsURL, s.adminURL})
	return s.wait(ctx, nil)
}
