// Package jetstream is the default backend. It keeps two JetStream streams and a local index.
//
// The journal holds live state, as one guarded log per shard. The archive holds finished
// operations, many to a message. The index is a copy of the archive on local disk, keyed by
// id, hash and nonce, so that memory does not grow with history; it is rebuilt from the
// archive when it is missing or behind.
//
// A commit is as durable as the server's acknowledgement, so the server must sync every write.
package jetstream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/storage"
)

const (
	journalStream  = "DISPATCHER_JOURNAL"
	archiveStream  = "DISPATCHER_ARCHIVE"
	journalPrefix  = "dispatcher.journal."
	archiveSubject = "dispatcher.archive"
)

// Options configures a store.
type Options struct {
	// Shards must be the number that the store was created with.
	Shards int
	// Retention is how long an operation is kept after it became final.
	Retention time.Duration
	// Dir is a folder for this process's own files, such as its index of finished operations.
	Dir string
	// Logger defaults to slog's default.
	Logger *slog.Logger
}

type store struct {
	*archive
	js      natsjs.JetStream
	journal natsjs.Stream
	witness witness
	shards  int
}

// Open opens the store in the connection's account, creating it if there is none.
func Open(ctx context.Context, conn *nats.Conn, options Options) (storage.Storage, error) {
	if options.Logger == nil {
		options.Logger = slog.Default()
	}
	js, err := natsjs.New(conn)
	if err != nil {
		return nil, err
	}
	index, err := openIndex(filepath.Join(options.Dir, "index"), options.Logger)
	if err != nil {
		return nil, err
	}
	s := &store{js: js, shards: options.Shards}
	if err := s.open(ctx, index, options); err != nil {
		return nil, errors.Join(err, index.close())
	}
	return s, nil
}

func (s *store) open(ctx context.Context, index *index, options Options) error {
	m, err := s.readManifest(ctx)
	if errors.Is(err, errNoStore) {
		if index.progress.Store != "" {
			return fmt.Errorf("%w: stream %s is missing, but the index in %s shows that it existed: restore the data from a backup",
				storage.ErrDamaged, journalStream, options.Dir)
		}
		m, err = s.create(ctx)
	}
	if err != nil {
		return err
	}
	if err := s.check(ctx, m, options); err != nil {
		return err
	}
	if s.witness, err = openWitness(options.Dir); err != nil {
		return err
	}
	if s.archive, err = openArchive(ctx, s.js, index, m.ID, options); err != nil {
		return errors.Join(err, s.witness.Close())
	}
	return nil
}

func (s *store) check(ctx context.Context, m manifest, options Options) error {
	if err := m.check(options.Shards); err != nil {
		return err
	}
	return checkEnds(ctx, s.journal, options.Dir)
}

func (s *store) Close() error { return errors.Join(s.archive.Close(), s.witness.Close()) }

// create can be interrupted and repeated: the store exists once its manifest does.
func (s *store) create(ctx context.Context) (manifest, error) {
	for name, subject := range map[string]string{archiveStream: archiveSubject, journalStream: journalPrefix + ">"} {
		stream, err := s.js.CreateStream(ctx, natsjs.StreamConfig{
			Name: name, Subjects: []string{subject}, Storage: natsjs.FileStorage, DenyDelete: true,
		})
		if err != nil {
			return manifest{}, fmt.Errorf("creating stream %s: %w", name, err)
		}
		if stream.CachedInfo().State.LastSeq > 0 {
			if m, err := s.readManifest(ctx); !errors.Is(err, errNoStore) {
				return m, err // another process created the store meanwhile
			}
			return manifest{}, fmt.Errorf("%w: stream %s has records, but the journal has no manifest: restore the data from a backup",
				storage.ErrDamaged, name)
		}
	}
	if err := s.writeManifest(ctx, newManifest(s.shards)); err != nil && !isWrongSequence(err) {
		return manifest{}, err
	}
	return s.readManifest(ctx)
}

// Inspect checks the manifest and the journal's end, and lists the store's chains. It changes nothing.
// It returns no chains when there is no store yet.
func Inspect(ctx context.Context, conn *nats.Conn, options Options) ([]storage.Chain, error) {
	js, err := natsjs.New(conn)
	if err != nil {
		return nil, err
	}
	s := &store{js: js}
	m, err := s.readManifest(ctx)
	if errors.Is(err, errNoStore) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return m.Chains, s.check(ctx, m, options)
}

func (s *store) Shards() int { return s.shards }

func isWrongSequence(err error) bool {
	var api *natsjs.APIError
	return errors.As(err, &api) && api.ErrorCode == natsjs.JSErrCodeStreamWrongLastSequence
}
