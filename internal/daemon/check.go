package daemon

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
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/chain/evm"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/storage"
)

const checkProbeTimeout = 15 * time.Second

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

func (r *report) warn(subject string, warnings []string) {
	for _, warning := range warnings {
		fmt.Printf("warn  %s: %s\n", subject, warning)
	}
}

func (r *report) safety(found assessment) {
	for _, assurance := range found.assurances {
		r.line("safety", assurance, nil)
	}
	r.warn("safety", found.warnings)
	for _, refusal := range found.refusals {
		r.line("safety", "", refusal)
	}
}

func (r *report) abis(chain config.Chain) {
	subject := fmt.Sprintf("chain %d", chain.ID)
	for _, abi := range chain.ABIs {
		if len(abi.Errors) == 0 {
			r.warn(subject, []string{abi.Path + " declares no custom errors, so it decodes nothing"})
		} else {
			r.line(subject, fmt.Sprintf("custom errors in %s: %d", abi.Path, len(abi.Errors)), nil)
		}
	}
}

// Check probes the settings' store, chains and keys, and prints what it finds. It changes nothing. source names where the settings came from.
func Check(ctx context.Context, settings config.Config, source string) error {
	var r report
	r.line("configuration", source, nil)
	r.warn("configuration", settings.Warnings())
	n := &node{settings: settings}
	store, finding, err := n.checkStore(ctx, &r)
	r.line("store", finding, errors.Join(err, n.close()))
	if store == nil && err == nil {
		checkNamesInUse(ctx, &r, settings)
	}

	stored := cmp.Or(store, &storage.Inspection{}).Manifest.Chains
	chains, err := newChains(settings.Chains, binder(stored, func(_ context.Context, seen storage.Chain) (storage.Chain, error) { return seen, nil }))
	if err != nil {
		return err
	}
	for i, probes := range probeChains(ctx, chains, checkProbeTimeout) {
		chain := settings.Chains[i]
		for _, probe := range probes {
			r.line(fmt.Sprintf("chain %d", chain.ID), probe.Finding, probe.Err)
		}
		if node, ok := chains[i].(*evm.Chain); ok {
			tryEVM(ctx, &r, chain, node)
		}
		r.abis(chain)
		for _, key := range chain.Senders {
			r.line("sender "+key.Address().Hex(), fmt.Sprintf("signs for chain %d", chain.ID), trySigning(ctx, key, chain.ID))
			if !key.Terms.SharedKey {
				foretellPause(ctx, &r, chains[i], storage.Key{Chain: chain.ID, Address: key.Address()}, store)
			}
		}
		r.groups(chain)
		r.topUps(chain)
	}
	if r.failures > 0 {
		return fmt.Errorf("%d of the checks failed", r.failures)
	}
	return nil
}

// checkStore changes nothing, and joins no cluster. It returns nil for a store that it could not read.
func (n *node) checkStore(ctx context.Context, r *report) (store *storage.Inspection, finding string, err error) {
	s := n.settings
	if s.Storage.Backend == config.Memory {
		r.safety(n.assess(ctx, s, storage.Inspection{}))
		return &storage.Inspection{}, config.Memory, nil
	}
	unopened, err := n.checkNATS(ctx, r)
	if err != nil || (unopened != "" && s.Storage.Backend == config.JetStream) {
		if _, missing := os.Stat(s.DataDir); err == nil && missing != nil && !s.Clustered() {
			store = &storage.Inspection{}
		}
		return store, unopened, err
	}
	cluster := s.Storage.ClusterID
	if cluster == "" && s.Storage.URL != "" && n.conn != nil {
		ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
		defer cancel()
		if cluster, err = natsd.ClusterID(ctx, n.conn, 0, slog.Default()); err != nil {
			return nil, "", err
		}
	}
	// Where NATS has no cluster id yet, serve would make a new one, which a store that is in use would refuse.
	if _, missing := os.Stat(s.DataDir); s.Storage.URL != "" && (n.conn != nil || (missing != nil && !s.Clustered())) {
		cluster = cmp.Or(cluster, "a new one")
	}
	found, err := n.inspectStore(ctx, configuredKeys(s)...)
	if err == nil {
		store = &found
	}
	r.safety(n.assess(ctx, s, found))
	finding = s.Storage.Backend
	if n.server != nil && s.Storage.URL == "" {
		finding += " in " + s.DataDir
	}
	if manifest := found.Manifest; manifest.Format != 0 && manifest.Format < storage.Format {
		finding += fmt.Sprintf(", in format %d. serve will migrate it to format %d, and there is no way back: run `dispatcher backup` first", manifest.Format, storage.Format)
	}
	return store, finding, cmp.Or(err, checkManifest(s, found.Manifest, cluster))
}

// checkNATS opens n.conn, or says why it has not.
func (n *node) checkNATS(ctx context.Context, r *report) (unopened string, err error) {
	s := n.settings
	if _, missing := os.Stat(s.DataDir); errors.Is(missing, fs.ErrNotExist) {
		unopened = s.DataDir + " does not exist yet, and serve will create it"
		err = tryCreating(s.DataDir)
	} else if err = n.openFolder(); errors.Is(err, errFolderInUse) {
		unopened = s.DataDir + " is in use by a running dispatcher, and was not opened"
		err = nil
	}
	switch {
	case err != nil:
		return "", err
	case s.External != nil:
		return "", n.checkExternal(ctx, r)
	case s.Cluster != nil:
		checkPeers(ctx, s.Cluster, r, strings.Contains(unopened, "in use"))
		return cmp.Or(unopened, s.DataDir+" is a cluster member's, and only serve opens it"), nil
	case unopened != "":
		return unopened, nil
	}
	return "", n.openNATS(ctx, "")
}

func checkPeers(ctx context.Context, cluster *natsd.Cluster, r *report, running bool) {
	peers := cluster.Probe(ctx)
	if running { // a list that all members share leads to this one too
		peers = slices.DeleteFunc(peers, func(peer natsd.Peer) bool { return peer.Node == cluster.Node })
	}
	var names []string
	for _, peer := range peers {
		if peer.Err != nil {
			r.warn("cluster", []string{peer.Err.Error()})
		} else {
			names = append(names, peer.Node)
		}
	}
	if len(cluster.Peers) == 1 {
		r.warn("cluster", []string{"two members cannot outlast the loss of one: run three"})
	}
	r.line("cluster", fmt.Sprintf("this is %q, and these peers answer: %q", cluster.Node, names), cluster.Admit(peers))
}

func (n *node) checkExternal(ctx context.Context, r *report) error {
	external := n.settings.External
	if err := n.openNATS(ctx, ""); err != nil {
		return err
	}
	for _, login := range slices.Compact([]natsd.Login{external.Login, external.API}) {
		conn, err := n.connectExternal(login)
		if err == nil {
			js, _ := jetstream.New(conn) // it fails only for a wrong option
			_, err = js.AccountInfo(ctx)
		}
		if err != nil {
			return err
		}
	}
	r.line("NATS", fmt.Sprintf("%s has version %s, and JetStream", n.conn.ConnectedAddr(), n.conn.ConnectedServerVersion()), nil)
	return nil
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

// trySigning signs a transaction with too little gas ever to be mined.
func trySigning(ctx context.Context, key actors.Signer, chain uint64) error {
	chainID := new(big.Int).SetUint64(chain)
	one := big.NewInt(1) // geth refuses fees of 0
	tx, err := key.SignTx(ctx, chainID, types.NewTx(&types.DynamicFeeTx{ChainID: chainID, To: new(key.Address()), Gas: 1, GasFeeCap: one, GasTipCap: one}))
	if err != nil {
		return err
	}
	from, err := types.Sender(types.LatestSignerForChainID(chainID), tx)
	if err == nil && from != key.Address() {
		return fmt.Errorf("its signature belongs to %s", from)
	}
	return err
}
