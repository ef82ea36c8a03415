package main

import (
	"context"
	"log/slog"

	"github.com/dispatcher/dispatcher/internal/config"
)

type configFlag struct {
	Config string `required:"" placeholder:"FILE" help:"The TOML configuration."`
}

type serveCommand struct{ configFlag }

func (c serveCommand) Run(ctx context.Context) error {
	settings, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	s, err := startService(ctx, settings)
	if err != nil {
		return err
	}
	slog.Info("ready", "rpc", s.rpcURL, "nats", s.natsURL, "admin", s.adminURL, "storage", settings.Storage.Backend, "pool", settings.Pool.Enabled)
	return s.wait(ctx)
}
