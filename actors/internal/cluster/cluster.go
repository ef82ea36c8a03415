// Package cluster tells a member who else is there, which shards belong with it, and whether it may use the store.
//
// Members agree on nothing by vote. Each sends heartbeats, and works out a Layout from those that it hears, by
// rendezvous hashing. Two members may therefore disagree for a while, and both claim a shard. That is harmless,
// because a claim fences every earlier owner in the store itself: a wrong view costs time and never a nonce.
//
// Two things cannot be left to the fence, and Membership.Claim checks both on every claim:
//
//   - A store that has gone back to an older copy looks whole. Members remember outside it how far it had come (highwater.go).
//   - A member of an older release would misread newer records. The store's level keeps it out (level.go).
package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/storage"
)

// Transport is what members ask of the connection between them. A *nats.Conn is one, and a test can supply another.
// It may lose, delay and repeat messages. A member must also receive what it publishes itself.
type Transport interface {
	Subscribe(subject string, handle nats.MsgHandler) (*nats.Subscription, error)
	Publish(subject string, data []byte) error
	RequestWithContext(ctx context.Context, subject string, data []byte) (*nats.Msg, error)
	FlushTimeout(timeout time.Duration) error
	IsConnected() bool
	MaxPayload() int64
}

// Config describes one member to its cluster.
type Config struct {
	// Name places shards, and must differ between members.
	Name string
	// Clustered is set when other members may share Conn.
	Clustered bool
	// ClusterID is recorded in the store, which then refuses any other. See CheckManifest.
	ClusterID string
	// Level is the highest feature level that the member understands.
	Level    int
	Settings []Setting
	// HighWaterFile, when set, lets the member see after a restart that the store has gone back.
	HighWaterFile string
	Conn          Transport
	Storage       storage.Storage
	Logger        *slog.Logger
}

// Membership is one run of one member. Its methods are safe for concurrent use.
type Membership struct {
	config    Config
	instance  string
	roster    *roster
	highWater *highWater
	hearing   *nats.Subscription
}

// New begins to hear other members. They hear of this one once Beat runs, and give it shards after Join.
func New(config Config) (*Membership, error) {
	shards := config.Storage.Shards()
	highWater, err := openHighWater(config.HighWaterFile, shards)
	if err != nil {
		return nil, err
	}
	m := &Membership{config: config, instance: rand.Text(), highWater: highWater}
	m.roster = newRoster(config.Conn, heartbeat{
		Name: config.Name, Instance: m.instance, StartedAt: time.Now().Round(0), Level: config.Level,
		Standing: joining, StorageUp: true, Claims: map[int]uint64{}, Settings: config.Settings,
	}, shards, highWater)
	if m.hearing, err = config.Conn.Subscribe(heartbeatSubject, m.roster.hear); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Instance names this run of the member. It is new at every start.
func (m *Membership) Instance() string { return m.instance }

// Layout returns the current placement.
func (m *Membership) Layout() *Layout { return m.roster.layout.Load() }

// Join makes the member one that takes shards, unless its name is taken or the store is not its to use.
func (m *Membership) Join(ctx context.Context) error {
	if m.config.Clustered {
		if err := m.meetPeers(ctx); err != nil {
			return err
		}
	}
	// The peers' epoch is needed to judge the manifest, and their counts need the manifest's epoch.
	m.roster.replayPeers()
	manifest, err := m.readManifest(ctx, time.Time{})
	if err != nil {
		return err
	}
	m.roster.replayPeers()
	m.roster.update(func(self *heartbeat) {
		self.Standing = serving
		self.StoreEpoch = manifest.Epoch
	})
	if !m.config.Clustered {
		return m.raiseLevel(ctx)
	}
	return nil
}

// meetPeers refuses a store that is not the peers', since it would not know their ids. On a shared
// store, epochs differ only until each member has read it again.
func (m *Membership) meetPeers(ctx context.Context) error {
	// These rounds outlast a peer's probe that times out.
	const rounds = 10
	for round := 1; ; round++ {
		manifest, err := m.config.Storage.Manifest(ctx, nil)
		if err != nil {
			return err
		}
		m.roster.update(func(self *heartbeat) { self.StoreEpoch = manifest.Epoch })
		if err := m.roster.listen(ctx); err != nil {
			return err
		}
		switch peer := m.roster.seniorOnAnotherStore(); {
		case peer == "":
			return nil
		case round == rounds:
			return fmt.Errorf("member %q uses another store: give every member the same storage.backend, and a storage.url of the same server and database", peer)
		}
	}
}

// AnnounceClaim tells the others that this member serves the shard under that token, or with 0 that it no longer does.
func (m *Membership) AnnounceClaim(shard int, token uint64) {
	m.roster.update(func(self *heartbeat) {
		self.Claims = maps.Clone(self.Claims)
		delete(self.Claims, shard)
		if token != 0 {
			self.Claims[shard] = token
		}
	})
}

// AnnounceSettings replaces Config.Settings.
func (m *Membership) AnnounceSettings(settings []Setting) {
	m.roster.update(func(self *heartbeat) { self.Settings = settings })
}

// Leave asks the others to take this member's shards.
func (m *Membership) Leave() {
	m.roster.update(func(self *heartbeat) { self.Standing = leaving })
}

// Close says goodbye. Beat and WatchStore must have returned.
func (m *Membership) Close() {
	m.roster.update(func(self *heartbeat) { self.Standing = gone })
	_ = m.hearing.Unsubscribe()                 // it fails only with the connection, which ends it too
	_ = m.config.Conn.FlushTimeout(time.Second) // without the goodbye, the others merely wait longer
	if err := m.highWater.close(); err != nil {
		m.config.Logger.Warn("the file of acknowledged commits did not close cleanly", "error", err)
	}
}

// Pause waits for the time to pass, for ctx to end, or for the channel to close.
func Pause(ctx context.Context, d time.Duration, closed <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-closed:
	}
}
