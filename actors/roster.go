package actors

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	heartbeatSubject  = "dispatcher.members"
	heartbeatInterval = 200 * time.Millisecond
	// missedUntilSilent counts our own heartbeats that come back, not time. So a member that was
	// frozen, or has lost its connection, does not take everyone else for dead.
	missedUntilSilent = 8
	// joinBeats is how long a new member listens before it takes shards.
	joinBeats = 3
	// silentMemory is how long a member that went without a goodbye still counts towards a majority.
	silentMemory = time.Hour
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

// heartbeat is all that a member says of itself.
type heartbeat struct {
	Name string
	// Instance is new at every start, and names the member's subject.
	Instance  string
	StartedAt time.Time
	Standing  standing
	StorageUp bool
	// StoreEpoch is the one that it last read from its own store. It tells members on different stores apart.
	StoreEpoch time.Time
	// Tenures holds a token for each shard that it owns.
	Tenures map[int]uint64
	// Periodic is set on the timer's beats. Only they carry the rest.
	Periodic bool
	Settings []Setting `cbor:",omitempty"`
	Seen     seen      `cbor:",omitzero"`
}

type peer struct {
	heartbeat
	missed int
	// upSince is when it began to report a working store, or zero.
	upSince time.Time
}

// roster is one member's view of the cluster. A wrong view costs time and nothing else.
type roster struct {
	conn    *nats.Conn
	witness *witness
	shards  int
	layout  atomic.Pointer[layout]

	mu    sync.Mutex
	self  heartbeat
	peers map[string]*peer
	// silent holds, by name, when each member was last heard that has not said goodbye.
	silent map[string]time.Time
	echoes int
	// listened is closed after joinBeats.
	listened chan struct{}
}

func newRoster(conn *nats.Conn, self heartbeat, shards int, witness *witness) *roster {
	r := &roster{
		conn: conn, witness: witness, shards: shards, self: self,
		peers: map[string]*peer{}, silent: map[string]time.Time{}, listened: make(chan struct{}),
	}
	r.replan()
	return r
}

// beat runs until ctx ends.
func (r *roster) beat(ctx context.Context) {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for {
		r.mu.Lock()
		beat := r.self
		beat.Periodic, beat.Seen = true, r.witness.seen()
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
	if data, err := encoding.Marshal(beat); err == nil && r.conn.IsConnected() {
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
	if decoding.Unmarshal(msg.Data, &beat) != nil {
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
	delete(r.silent, beat.Name)
	if beat.Standing == gone {
		delete(r.peers, beat.Instance)
		return
	}
	p := r.peers[beat.Instance]
	if p == nil {
		p = &peer{}
		r.peers[beat.Instance] = p
	}
	if !beat.Periodic {
		beat.Settings, beat.Seen = p.Settings, p.Seen
	} else if beat.Standing > joining && r.self.Standing > joining {
		r.witness.hear(beat.Seen)
	}
	if !beat.StorageUp {
		p.upSince = time.Time{}
	} else if p.upSince.IsZero() {
		p.upSince = time.Now()
	}
	p.heartbeat, p.missed = beat, 0
}

func (r *roster) noteEcho() {
	if r.echoes++; r.echoes == joinBeats {
		close(r.listened)
	}
	for instance, p := range r.peers {
		if p.missed++; p.missed > missedUntilSilent {
			delete(r.peers, instance)
			r.silent[p.Name] = time.Now()
		}
	}
	maps.DeleteFunc(r.silent, func(_ string, since time.Time) bool { return time.Since(since) > silentMemory })
}

// listen learns who is there, and refuses a name that is taken.
func (r *roster) listen(ctx context.Context) error {
	r.mu.Lock()
	r.echoes, r.listened = 0, make(chan struct{})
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

// hearAgain gives the witness what peers said while this member was joining.
func (r *roster) hearAgain() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.peers {
		if p.Standing > joining {
			r.witness.hear(p.Seen)
		}
	}
}

// peerHasStorage reports whether another member has been able to use the store for that long.
func (r *roster) peerHasStorage(atLeast time.Duration) bool {
	return r.findPeer(func(p *peer) bool {
		return p.Standing == serving && !p.upSince.IsZero() && time.Since(p.upSince) >= atLeast
	}) != ""
}
