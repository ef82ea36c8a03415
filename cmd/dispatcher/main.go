// Command dispatcher owns the nonces of EVM and Hedera accounts.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
	completion "github.com/jotaen/kong-completion"
	"github.com/redis/go-redis/v9/logging"

	"github.com/dispatcher/dispatcher/internal/cli"
)

type commands struct {
	Init     cli.InitCommand     `cmd:"" help:"Write a commented configuration, with a new key and a new token."`
	Serve    serveCommand        `cmd:"" help:"Run the service."`
	Check    checkCommand        `cmd:"" help:"Check a configuration, and probe its chains, keys and store."`
	Reload   cli.ReloadCommand   `cmd:"" help:"Have the one dispatcher that runs on a file read it again, and report the result. In a cluster, run it on each member."`
	Keys     cli.KeysCommand     `cmd:"" help:"Make, import and list encrypted keys, and show a KMS key's address."`
	Backup   backupCommand       `cmd:"" help:"Copy the store to a file, also while it is in use."`
	Restore  restoreCommand      `cmd:"" help:"Fill an empty store from a backup. Its senders start paused."`
	Dev      devCommand          `cmd:"" help:"Run local chains and a dispatcher with funded test senders. Nothing is kept."`
	Devnet   devnetCommand       `cmd:"" help:"Run the local chains alone."`
	Send     cli.SendCommand     `cmd:"" help:"Send a payment, a contract call, or the payouts of a file."`
	Get      cli.GetCommand      `cmd:"" help:"Show an operation."`
	List     cli.ListCommand     `cmd:"" help:"List operations, newest first."`
	Cancel   cli.CancelCommand   `cmd:"" help:"Cancel an operation, a batch or all that are open, or fill a bare nonce."`
	Bump     cli.BumpCommand     `cmd:"" help:"Raise an operation's fees now."`
	Pause    cli.PauseCommand    `cmd:"" help:"Refuse new ids, and stop a sender's signing and rebroadcast, or a group's giving out of work."`
	Resume   cli.ResumeCommand   `cmd:"" help:"End a pause."`
	Status   cli.StatusCommand   `cmd:"" help:"Show senders, oldest backlog first, and groups, waiting work and top-ups."`
	Audit    cli.AuditCommand    `cmd:"" help:"Export who asked for each signature and each act, as CSV."`
	Webhooks cli.WebhooksCommand `cmd:"" help:"Show how webhooks keep up, or have their events sent again."`
	Version  versionCommand      `cmd:"" help:"Print the version."`

	Completion completion.Completion `cmd:"" help:"Show how to set up completion in bash, zsh or fish."`
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "dispatcher:", err)
		os.Exit(cli.ExitCode(err))
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends a stop that hangs.
	context.AfterFunc(ctx, stop)
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))

	// Its failures reach us as errors, and it would print each one again.
	logging.Disable()

	if len(os.Args) == 1 {
		os.Args = append(os.Args, "--help")
	}
	parser := kong.Must(&commands{},
		kong.Name("dispatcher"), kong.Description("One owner for each sender's nonces."),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	completion.Register(parser)
	parsed, err := parser.Parse(os.Args[1:])
	parser.FatalIfErrorf(err)
	return parsed.Run()
}
