package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/daemon"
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
	return daemon.Serve(ctx, daemon.Source{File: c.Config, Load: c.load}, hangups)
}

type checkCommand struct{ configFlag }

func (c checkCommand) Run(ctx context.Context) error {
	settings, err := c.load()
	if err != nil {
		return err
	}
	return daemon.Check(ctx, settings, cmp.Or(c.Config, "the relay's settings"))
}

type backupCommand struct {
	File string `arg:"" help:"The file to write. It holds unmined signed transactions."`
	configFlag
}

func (c backupCommand) Run(ctx context.Context) error {
	settings, err := c.load()
	if err != nil {
		return err
	}
	return daemon.Backup(ctx, settings, c.File)
}

type restoreCommand struct {
	File    string `arg:"" optional:"" help:"A file that backup wrote."`
	InPlace bool   `help:"The store was put back by other means, such as pg_restore or a copy of the folder: only pause its senders."`
	configFlag
}

func (c restoreCommand) Run(ctx context.Context) error {
	if (c.File != "") == c.InPlace {
		return errors.New("give a backup file, or --in-place")
	}
	settings, err := c.load()
	if err != nil {
		return err
	}
	return daemon.Restore(ctx, settings, c.File)
}
