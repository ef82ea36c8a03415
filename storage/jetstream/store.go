// Package jetstream is the default backend. It keeps three JetStream streams and a local index.
//
// The journal holds live state, as one guarded log per shard. The archive holds finished
// operations, many to a message, and a third stream their short records once they expire. The index
// is a copy of the archive on local disk, keyed by id, hash and nonce, and of the short records.
// So memory does not grow with history. It is rebuilt from the streams when it is missing or behind.
//
// A commit is as durable as the server's acknowledgement, so the server must sync every write.
//
// Streams cannot be written together, so the laws are about order. An operation is in the archive before it leaves
// the journal, and its short record is stored before it leaves the archive. The index only ever repeats the
// streams, and answers nothing while it is being rebuilt, since a missed id would pay again.
package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/internal/expiry"
	"github.com/dispatcher/dispatcher/storage/internal/live"
	"github.com/dispatcher/dispatcher/storage/internal/manifest"
)

// JournalStream is the stream whose leader orders all commits.
const JournalStream = "DISPATCHER_JOURNAL"

const (
	archiveStream   = "DISPATCHER_ARCHIVE"
	journalPrefix   = "dispatcher.journal."
	manifestSubject = journalPrefix + "manifest"
	archiveSubject  = "dispatcher.archive"
	shortsStream    = "DISPATCHER_IDS"
	shortsSubject   = "dispatcher.ids"
	// maxMessageBytes keeps every message below the 1 MiB that a NATS server accepts by default.
	maxMessageBytes = 512 << 10
)

// Options configures a store.
type Options struct {
	// Shards must be the number that the store was created with.
	Shards int
	// Retention is how long an operation stays whole after it became final.
	Retention time.Duration
	// Replicas is how many servers keep a new store. The default is 1.
	Replicas int
	// Dir is a folder for this process's own index of finished operations.
	Dir string
	// Logger defaults to slog's default.
	Logger *slog.Logger
}

type store struct {
	*archive
	js      natsjs.JetStream
	journal stream
	options Options
}

// Open opens the store in the connection's account, creating it if there is none.
func Open(ctx context.Context, conn *nats.Conn, options Options) (storage.Storage, error) {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	js, err := natsjs.New(conn)
	if err != nil {
		return nil, err
	}
	s := &store{js: js, options: options}
	if s.journal, err = openStream(ctx, js, JournalStream); errors.Is(err, natsjs.ErrStreamNotFound) {
		if err = s.createStreams(ctx); err == nil {
			s.journal, err = openCreated(ctx, js, JournalStream)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("opening the store: %w", err)
	}
	m, err := s.Manifest(ctx, nil)
	if err != nil {
		return nil, err
	}
	index, err := openIndex(filepath.Join(options.Dir, "index"), options.Logger)
	if err != nil {
		return nil, err
	}
	if s.archive, err = s.openArchive(ctx, index, m); err != nil {
		return nil, errors.Join(err, index.close())
	}
	s.stopExpiry = expiry.Start(s, options.Retention, options.Logger, s.expire)
	return s, nil
}

func createStream(ctx context.Context, js natsjs.JetStream, name, subject string, replicas int) (natsjs.Stream, error) {
	created, err := persist(ctx, func(ctx context.Context) (natsjs.Stream, error) {
		created, err := js.CreateStream(ctx, natsjs.StreamConfig{
			Name: name, Subjects: []string{subject}, Storage: natsjs.FileStorage, DenyDelete: true, Replicas: replicas,
		})
		if errors.Is(err, natsjs.ErrStreamNotFound) {
			err = errUnsettled // another process is creating it too
		}
		return created, err
	})
	if err != nil {
		return nil, fmt.Errorf("creating stream %s: %w", name, err)
	}
	return created, nil
}

// createStreams can be interrupted and repeated: the journal comes last, and then its manifest.
func (s *store) createStreams(ctx context.Context) error {
	for _, names := range [][2]string{{archiveStream, archiveSubject}, {shortsStream, shortsSubject}, {JournalStream, journalPrefix + ">"}} {
		created, err := createStream(ctx, s.js, names[0], names[1], s.options.Replicas)
		if err != nil {
			return err
		}
		if names[0] != JournalStream && created.CachedInfo().State.LastSeq > 0 {
			if _, err := openCreated(ctx, s.js, JournalStream); errors.Is(err, natsjs.ErrStreamNotFound) {
				return fmt.Errorf("%w: stream %s is missing: restore the data from a backup", storage.ErrDamaged, JournalStream)
			}
		}
	}
	return nil
}

func (s *store) Manifest(ctx context.Context, change func(*storage.Manifest) error) (storage.Manifest, error) {
	return manifest.Update(ctx, s.readManifest, s.options.Shards, change)
}

func (s *store) readManifest(ctx context.Context) ([]byte, manifest.Swap, error) {
	msg, err := s.journal.last(ctx, manifestSubject)
	switch {
	case errors.Is(err, natsjs.ErrStreamNotFound):
		// The server has come back empty. The new epoch tells the members so.
		msg = &natsjs.RawStreamMsg{}
		err = s.createStreams(ctx)
	case errors.Is(err, natsjs.ErrMsgNotFound):
		msg, err = s.explainMissingManifest(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	return msg.Data, func(data []byte) (bool, error) {
		_, err := persist(ctx, func(ctx context.Context) (uint64, error) {
			return s.journal.publish(ctx, manifestSubject, data, natsjs.WithExpectLastSequencePerSubject(msg.Sequence))
		})
		if isWrongSequence(err) {
			return false, nil
		}
		return err == nil, err
	}, nil
}

// explainMissingManifest tells a new store from one that has lost its first records.
func (s *store) explainMissingManifest(ctx context.Context) (*natsjs.RawStreamMsg, error) {
	if state, err := s.journal.state(ctx); err != nil || state.Msgs == 0 {
		return &natsjs.RawStreamMsg{}, err
	}
	msg, err := s.journal.last(ctx, manifestSubject) // another process may have made it meanwhile
	if errors.Is(err, natsjs.ErrMsgNotFound) {
		err = fmt.Errorf("%w: stream %s has records, but no manifest: restore the data from a backup", storage.ErrDamaged, JournalStream)
	}
	return msg, err
}

// Inspect reads the manifest and those senders, and changes nothing.
func Inspect(ctx context.Context, conn *nats.Conn, options Options, senders ...storage.Key) (found storage.Inspection, err error) {
	js, err := natsjs.New(conn)
	if err != nil {
		return found, err
	}
	var msg *natsjs.RawStreamMsg
	journal, err := openStream(ctx, js, JournalStream)
	if err == nil {
		msg, err = journal.last(ctx, manifestSubject)
	}
	if errors.Is(err, natsjs.ErrStreamNotFound) || errors.Is(err, natsjs.ErrMsgNotFound) {
		return found, nil
	}
	if err != nil {
		return found, err
	}
	if replicas := journal.handle.CachedInfo().Config.Replicas; replicas < options.Replicas {
		found.Warnings = append(found.Warnings, fmt.Sprintf("stream %s has %d replicas, not %d: raise them on the server", JournalStream, replicas, options.Replicas))
	}
	if found.Manifest, err = manifest.Parse(msg.Data, options.Shards); err != nil {
		return found, err
	}
	found.Senders, err = live.Pick(ctx, senders, options.Shards, func(ctx context.Context, shard int) ([]storage.Live, error) {
		c, err := readShard(ctx, journal, shard)
		if err != nil {
			return nil, err
		}
		return c.table.Senders(), nil
	})
	return found, err
}

func (s *store) Shards() int { return s.options.Shards }
