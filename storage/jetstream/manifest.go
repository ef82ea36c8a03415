package jetstream

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/storage"
)

const (
	formatVersion   = 1
	manifestSubject = journalPrefix + "manifest"
)

var errNoStore = errors.New("there is no store")

// manifest describes the store as a whole. The last message on its subject is the current one.
type manifest struct {
	Format int             `cbor:"1,keyasint"`
	ID     string          `cbor:"2,keyasint"`
	Shards int             `cbor:"3,keyasint"`
	Chains []storage.Chain `cbor:"4,keyasint,omitempty"`

	sequence uint64
}

func newManifest(shards int) manifest {
	return manifest{Format: formatVersion, ID: rand.Text(), Shards: shards}
}

func (m manifest) check(shards int) error {
	if m.Format != formatVersion {
		return fmt.Errorf("the store has data format %d and this dispatcher reads format %d: run the newer dispatcher that wrote it",
			m.Format, formatVersion)
	}
	if m.Shards != shards {
		return fmt.Errorf("the store was created with %d shards, not %d: set storage.shards = %d", m.Shards, shards, m.Shards)
	}
	return nil
}

func (s *store) readManifest(ctx context.Context) (manifest, error) {
	if s.journal == nil {
		journal, err := s.js.Stream(ctx, journalStream)
		if errors.Is(err, natsjs.ErrStreamNotFound) {
			return manifest{}, errNoStore
		}
		if err != nil {
			return manifest{}, fmt.Errorf("opening stream %s: %w", journalStream, err)
		}
		s.journal = journal
	}
	msg, err := s.journal.GetLastMsgForSubject(ctx, manifestSubject)
	if errors.Is(err, natsjs.ErrMsgNotFound) {
		return manifest{}, errNoStore
	}
	if err != nil {
		return manifest{}, fmt.Errorf("reading the store's manifest: %w", err)
	}
	m, err := decode[manifest](msg.Data, "the manifest")
	m.sequence = msg.Sequence
	return m, err
}

func (s *store) writeManifest(ctx context.Context, m manifest) error {
	_, err := s.js.Publish(ctx, manifestSubject, encode(m), natsjs.WithExpectLastSequencePerSubject(m.sequence))
	return err
}

func (s *store) Chains(ctx context.Context) ([]storage.Chain, error) {
	m, err := s.readManifest(ctx)
	return m.Chains, err
}

func (s *store) BindChain(ctx context.Context, chain storage.Chain) (storage.Chain, error) {
	for {
		m, err := s.readManifest(ctx)
		if err != nil {
			return storage.Chain{}, err
		}
		for _, known := range m.Chains {
			if known.ID == chain.ID {
				return known, nil
			}
		}
		m.Chains = append(m.Chains, chain)
		if err := s.writeManifest(ctx, m); !isWrongSequence(err) {
			return chain, err
		}
	}
}
