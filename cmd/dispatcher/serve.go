package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/dispatcher/dispatcher/internal/config"
)

type configFlag struct {
	Config string `placeholder:"FILE" help:"The TOML configuration. Without it, the Hedera relay's settings are read from the environment and .env."`
}

func (c configFlag) load() (config.Config, error) {
	if c.Config != "" {
		return config.Load(c.Config)
	}
	settings, ignored, err := config.FromRelaySettings()
	if len(ignored) > 0 {
		slog.Warn("these settings are not honoured", "names", strings.Join(ignored, ", "))
	}
	return settings, err
}

type serveCommand struct {
	configFlag
	LogFormat string     `enum:"text,json" default:"text" env:"DISPATCHER_LOG_FORMAT" help:"One of: ${enum}."`
	LogLevel  slog.Level `default:"info" env:"DISPATCHER_LOG_LEVEL" placeholder:"LEVEL" help:"debug, info, warn or error. At debug, every change of an operation is logged."`
}

func (c serveCommand) Run(ctx context.Context) error {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if c.LogFormat == "json" {
		handler = slog.NewJSONHandler(os.Stderr, options)
	}
	slog.SetDefault(slog.New(handler))
	// One that comes during the start is kept for its end.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	settings, err := c.load()
	if err != nil {
		return err
	}
	return c.serve(ctx, settings, hangups)
}

// serve starts the service anew after each failure of its disk. A start that fails is left to the supervisor.
func (c serveCommand) serve(ctx context.Context, settings config.Config, hangups <-chan os.Signal) error {
	for relapses := 0; ctx.Err() == nil; relapses++ {
		s, err := startService(ctx, settings, relapses > 0)
		if err != nil {
			return err
		}
		slog.Info("ready", "node", settings.Node, "rpc", s.rpcURL, "nats", s.natsURL, "admin", s.adminURL, "storage", settings.Storage.Backend, "pool", settings.Pool.Enabled)
		s.watchDisk(ctx, relapses)
		began := time.Now()
		if err = s.wait(ctx, hangups, c.load); !errors.Is(err, errDiskIsBack) {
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
