package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/core/types"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/jetstream"
)

const checkProbeTimeout = 15 * time.Second

type checkCommand struct{ configFlag }

// report prints a line for each check, and counts those that fail.
type report struct{ failures int }

func (r *report) line(subject, finding string, err error) {
	if err != nil {
		r.failures++
		fmt.Printf("FAIL  %s: %s\n", subject, err)
		return
	}
	fmt.Printf("ok    %s: %s\n", subject, finding)
}

func (c checkCommand) Run(ctx context.Context) error {
	settings, err := c.load()
	if err != nil {
		return err
	}
	var r report
	r.line("configuration", cmp.Or(c.Config, "the relay's settings"), nil)
	stored, finding, err := inspectStore(ctx, settings)
	r.line("store", finding, err)

	chains, err := newChains(settings, func(_ context.Context, seen storage.Chain) (storage.Chain, error) {
		if i := slices.IndexFunc(stored, func(known storage.Chain) bool { return known.ID == seen.ID }); i >= 0 {
			return stored[i], nil
		}
		return seen, nil
	})
	if err != nil {
		return err
	}
	for i, probes := range probeChains(ctx, chains, checkProbeTimeout) {
		chain := settings.Chains[i]
		for _, probe := range probes {
			r.line(fmt.Sprintf("chain %d", chain.ID), probe.Finding, probe.Err)
		}
		for _, key := range chain.Signers {
			r.line("sender "+key.Address().Hex(), fmt.Sprintf("signs for chain %d", chain.ID), trySigning(ctx, key, chain.ID))
		}
	}
	if r.failures > 0 {
		return fmt.Errorf("%d of the checks failed", r.failures)
	}
	return nil
}

// inspectStore creates nothing and expires nothing.
func inspectStore(ctx context.Context, settings config.Config) (chains []storage.Chain, finding string, err error) {
	if settings.Storage.Backend == config.Memory {
		return nil, "memory, which forgets every id at a restart", nil
	}
	if _, err := os.Stat(settings.DataDir); errors.Is(err, fs.ErrNotExist) {
		return nil, settings.DataDir + " does not exist yet, and serve will create it", tryCreating(settings.DataDir)
	}
	folder, err := openDataFolder(settings)
	if errors.Is(err, errFolderInUse) {
		return nil, settings.DataDir + " is in use by a running dispatcher, and was not opened", nil
	}
	if err != nil {
		return nil, "", err
	}
	defer func() { err = errors.Join(err, folder.release()) }()
	server, err := natsd.Start(natsd.Config{StoreDir: folder.path, Directory: access.NewDirectory(nil, nil), Logger: slog.Default()})
	if err != nil {
		return nil, "", err
	}
	defer server.Close()
	conn, err := server.ConnectInternal()
	if err != nil {
		return nil, "", err
	}
	if chains, err = jetstream.Inspect(ctx, conn, jetstreamOptions(settings)); err != nil {
		return nil, "", err
	}
	return chains, "jetstream in " + settings.DataDir, checkStoredChains(settings, chains)
}

// tryCreating makes and removes a folder where the first missing part of the path would go.
func tryCreating(path string) error {
	parent := filepath.Dir(path)
	trial, err := os.MkdirTemp(parent, ".check-")
	if _, missing := os.Stat(parent); errors.Is(missing, fs.ErrNotExist) {
		return tryCreating(parent)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be created: %w", path, errors.Unwrap(err))
	}
	return os.Remove(trial)
}

// trySigning signs a transaction with no gas, which can never be mined.
func trySigning(ctx context.Context, key actors.Signer, chain uint64) error {
	chainID := new(big.Int).SetUint64(chain)
	tx, err := key.SignTx(ctx, chainID, types.NewTx(&types.DynamicFeeTx{ChainID: chainID}))
	if err != nil {
		return err
	}
	from, err := types.Sender(types.LatestSignerForChainID(chainID), tx)
	if err == nil && from != key.Address() {
		return fmt.Errorf("its signature belongs to %s", from)
	}
	return err
}
