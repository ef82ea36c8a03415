package daemon

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/chain"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/control"
	"github.com/dispatcher/dispatcher/internal/sealed"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/jetstream"
)

const drainTimeout = 5 * time.Second

// process is a running dispatcher.
type process struct {
	node

	rpcURL, natsURL, adminURL string
	admin                     *adminHandler
	member                    *actors.Member
	accounts                  *callerAccounts
	entrances
	// chains is in the order of the configuration.
	chains atomic.Pointer[[]connection]
	bind   chain.Binder
	failed chan error
	source Source
	store  storage.Storage
	// names are those that this process has seen recorded in the store.
	names storage.Names
	// calls come through the data folder.
	calls chan control.Call
	// resumed is set after a failure of the disk. Nobody asked for that start, so it keeps the wallets' pool.
	resumed bool
}

func startProcess(ctx context.Context, source Source, settings config.Config, resumed bool) (*process, error) {
	paceCollector()
	s := &process{
		node: node{settings: settings}, admin: newAdminHandler(), failed: make(chan error, 1), source: source, calls: make(chan control.Call), resumed: resumed,
	}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// fail has wait stop the service, and return the first such error.
func (s *process) fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}

// wait takes hangups and calls one at a time, and stops the service when ctx ends or it fails.
func (s *process) wait(ctx context.Context, hangups <-chan os.Signal) (err error) {
	for ctx.Err() == nil && err == nil {
		select {
		case <-ctx.Done():
		case err = <-s.failed:
		case <-hangups:
			_, _, _ = s.reload(ctx) // it logs its result
		case call := <-s.calls:
			call.Reply <- s.answer(ctx, call.Request)
		}
	}
	// The entrances stay open meanwhile, and forward to the new owners.
	handOver, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	s.admin.Stopping()
	s.member.HandOver(handOver)
	return errors.Join(err, s.close())
}

func (s *process) start(ctx context.Context) (err error) {
	logWarnings(s.settings.Warnings())
	if err := s.openWritableFolder(); err != nil {
		return err
	}
	s.folder.makePrivate()
	s.serveControl(ctx)
	if s.settings.Pprof {
		s.admin.ShowProfiles()
	}
	if s.adminURL, err = s.listen(ctx, "admin", s.settings.AdminListen, s.settings.TLS.Admin, s.admin); err != nil {
		return err
	}
	if err := s.openNATS(ctx, s.settings.NATSListen); err != nil {
		return err
	}
	if s.server != nil && s.settings.NATSListen != "" {
		s.natsURL = s.server.URL()
	}
	cluster, err := s.clusterID(ctx)
	if err != nil {
		return err
	}
	stored, err := s.vetStore(ctx, cluster)
	if err != nil {
		return err
	}
	store, err := s.openStore(ctx)
	if err == nil {
		store, err = sealed.Wrap(ctx, store, s.settings.Storage.Keys)
	}
	if err != nil {
		return err
	}
	s.bind = binder(stored.Chains, func(ctx context.Context, seen storage.Chain) (storage.Chain, error) {
		return storage.BindChain(ctx, store, seen)
	})
	chains, err := connectChains(ctx, s.settings.Chains, s.bind, true)
	if err != nil {
		return err
	}
	s.chains.Store(&chains)
	s.onClose(func() { closeChains(*s.chains.Load()) })
	s.store = store
	s.names = stored.Names
	if err := s.bindNames(ctx, s.settings); err != nil {
		return err
	}
	s.directory.Replace(s.directoryFor(s.settings))
	s.renderer.SetErrors(s.settings.Errors())
	events, err := s.openEvents(ctx, store)
	if err != nil {
		return err
	}
	collector := s.newCollector()
	if err := s.startMember(ctx, cluster, store, events, collector); err != nil {
		return err
	}
	if s.settings.Storage.Backend == config.JetStream {
		s.serveBackups(ctx, store)
		if s.settings.Cluster != nil {
			s.admin.ShowJournalLeader(func() bool { return s.server.Leads(jetstream.JournalStream) })
		}
	}
	if err := s.serveCallers(ctx); err != nil {
		return err
	}
	return s.serveHTTP(ctx, collector)
}

// vetStore refuses a store that is not this member's to use or is not safe, before anything in it changes.
func (s *process) vetStore(ctx context.Context, cluster string) (storage.Manifest, error) {
	if err := s.awaitRestore(ctx); err != nil {
		return storage.Manifest{}, err
	}
	found, err := s.inspectStore(ctx)
	if err != nil {
		return storage.Manifest{}, err
	}
	if err := s.vetSetUp(ctx, s.settings, found); err != nil {
		return storage.Manifest{}, err
	}
	return found.Manifest, checkManifest(s.settings, found.Manifest, cluster)
}
