package cluster

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/actors/internal/wire"
)

const (
	heartbeatSubject  = "dispatcher.members"
	heartbeatInterval = 200 * time.Millisecond
	// missedUntilSilent counts our own heartbeats that come back, not time. So a member that was
	// frozen, or has lost its connection, does not take everyone else for dead.
	missedUntilSilent = 8
	// joinBeats is how long a new member listens before it takes shards.
	joinBeats = 3
	// absenceMemory is how long a member that is no longer heard is expected back.
	absenceMemory = time.Hour
)

// standing is a member's readiness to own shards. Placement takes the highest that any member has.
type standing uint8

const (
	gone standing = iota
	joining
	leaving
	// aside is for a member that cannot use the store while others can.
	aside
	serving
)

// heartbeat is all that a member says of itself. Unknown fields are ignored, so that releases can differ.
type heartbeat struct {
	Name string
	// Instance is new at every start, and names the member's subject.
	Instance  string
	StartedAt time.Time
	// Level is the highest feature level that it understands.
	Level     int
	Standing  standing
	StorageUp bool
	// StoreEpoch is the one that it last read from its own store. It tells members on different stores apart.
	StoreEpoch time.Time
	// Claims holds a token for each shard that it owns.
	Claims map[int]uint64
	// Periodic is set on the timer's beats. Only they carry the rest.
	Periodic bool
	Settings []Setting `cbor:",omitempty"`
	Seen     seen      `cbor:",omitzero"`
}

type peer struct {
	heartbeat
	// missed counts this member's own heartbeats that have come back since the peer was last heard.
	missed int
	// upSince is when it began to report a working store, or zero.
	upSince time.Time
}

// absence is a member that is no longer heard.
type absence struct {
	since time.Time
	level int
	// silent is set if it went without a goodbye. It then still counts towards a majority.
	silent bool
}

// roster is one member's view of the cluster. A wrong view costs time and nothing else.
type roster struct {
	conn      Transport
	highWater *highWater
	shards    int
	layout    atomic.Pointer[Layout]

	mu    sync.Mutex
	self  heartbeat
	peers map[string]*peer
	// absent is by name, and peers by instance.
	absent map[string]absence
	// echoes counts this member's own heartbeats that have come back.
	echoes int
	// listened is closed after joinBeats.
	listened chan struct{}
	// storeLevel is the manifest's. common is the level that all members have had since commonSince.
	storeLevel, common int
	commonSince        time.Time
}

func newRoster(conn Transport, self heartbeat, shards int, highWater *highWater) *roster {
	r := &roster{
		conn: conn, highWater: highWater, shards: shards, self: self,
		peers: map[string]*peer{}, absent: map[string]absence{}, listened: make(chan struct{}),
	}
	r.replan()
	return r
}

// Beat sends heartbeats until ctx ends.
func (m *Membership) Beat(ctx context.Context) {
	r := m.roster
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for {
		r.mu.Lock()
		beat := r.self
		beat.Periodic = true
		beat.Seen = r.highWater.seen()
		r.publish(beat)
		r.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// publish needs r.mu, which keeps beats in order. One that is lost is made up for by the next.
func (r *roster) publish(beat heartbeat) {
	// Beats that were kept for a reconnect would come back all at once.
	if data, err := wire.Encode(beat); err == nil && r.conn.IsConnected() {
		_ = r.conn.Publish(heartbeatSubject, data)
	}
}

// update changes what this member says, and says it at once.
func (r *roster) update(change func(self *heartbeat)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.self)
	beat := r.self
	beat.Settings = nil
	r.publish(beat)
	r.replan()
}

func (r *roster) hear(msg *nats.Msg) {
	var beat heartbeat
	if wire.Decode(msg.Data, &beat) != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case beat.Instance != r.self.Instance:
		r.notePeer(beat)
	case beat.Periodic:
		r.noteEcho()
	}
	r.replan()
}

func (r *roster) notePeer(beat heartbeat) {
	if beat.Standing == gone {
		delete(r.peers, beat.Instance)
		r.absent[beat.Name] = absence{since: time.Now(), level: beat.Level}
		return
	}
	delete(r.absent, beat.Name)
	p := r.peers[beat.Instance]
	if p == nil {
		p = &peer{}
		r.peers[beat.Instance] = p
	}
	if !beat.Periodic {
		beat.Settings = p.Settings
		beat.Seen = p.Seen
	} else if beat.Standing > joining && r.self.Standing > joining {
		r.highWater.hear(beat.Seen)
	}
	if !beat.StorageUp {
		p.upSince = time.Time{}
	} else if p.upSince.IsZero() {
		p.upSince = time.Now()
	}
	p.heartbeat = beat
	p.missed = 0
}

func (r *roster) noteEcho() {
	r.echoes++
	if r.echoes == joinBeats {
		close(r.listened)
	}
	for instance, p := range r.peers {
		p.missed++
		if p.missed > missedUntilSilent {
			delete(r.peers, instance)
			r.absent[p.Name] = absence{since: time.Now(), level: p.Level, silent: true}
		}
	}
	maps.DeleteFunc(r.absent, func(_ string, a absence) bool { return time.Since(a.since) > absenceMemory })
}

// listen learns who is there, and refuses a name that is taken.
func (r *roster) listen(ctx context.Context) error {
	r.mu.Lock()
	r.echoes = 0
	r.listened = make(chan struct{})
	listened := r.listened
	r.mu.Unlock()
	select {
	case <-listened:
	case <-ctx.Done():
		return ctx.Err()
	}
	if p := r.findPeer(func(p *peer) bool { return p.Name == r.self.Name }); p != "" {
		return fmt.Errorf("a running member is already named %q: give each its own cluster.node", p)
	}
	return nil
}

// findPeer returns the name of one that matches, or "".
func (r *roster) findPeer(matches func(*peer) bool) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.peers {
		if matches(p) {
			return p.Name
		}
	}
	return ""
}

// seniorOnAnotherStore names a member that came before this one, and reads another epoch from its store.
func (r *roster) seniorOnAnotherStore() string {
	return r.findPeer(func(p *peer) bool {
		senior := p.Standing > joining || p.StartedAt.Before(r.self.StartedAt)
		return senior && p.StorageUp && !p.StoreEpoch.Equal(r.self.StoreEpoch)
	})
}

// replayPeers raises the high-water marks to what peers said while this member was joining.
func (r *roster) replayPeers() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.peers {
		if p.Standing > joining {
			r.highWater.hear(p.Seen)
		}
	}
}

// peerHasStorage reports whether another member has been able to use the store for that long.
func (r *roster) peerHasStorage(atLeast time.Duration) bool {
	return r.findPeer(func(p *peer) bool {
		return p.Standing == serving && !p.upSince.IsZero() && time.Since(p.upSince) >= atLeast
	}) != ""
}

// silent names the members that went without a goodbye. It needs r.mu.
func (r *roster) silent() (names []string) {
	for name, a := range r.absent {
		if a.silent {
			names = append(names, name)
		}
	}
	return names
}
