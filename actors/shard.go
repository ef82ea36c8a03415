package actors

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	// stalledAfter is how long a commit may take before the shard turns requests away.
	stalledAfter = 2 * time.Second
	damagePause  = 10 * time.Second
	// An owner proves its claim this often, so that it learns of a successor, an outage or a rollback unasked.
	busyProofInterval = time.Second
	idleProofInterval = 5 * time.Second
)

var (
	reclaimPauses = retry.Schedule{First: 50 * time.Millisecond, Longest: time.Second}
	// A member that hears no majority may be the one that is cut off, and would only depose the others.
	minorityPauses = retry.Schedule{First: 5 * time.Second, Longest: time.Minute}
)

var errMoved = errors.New("the shard has moved to another member")

// shard holds one tenure after another, for as long as its home is this member. When a commit fails
// its outcome is unknown, so everything in memory is dropped, and a new claim learns the truth from the store.
type shard struct {
	member *Member
	number int
	tenure atomic.Pointer[tenure]
	// failing is set while the store refuses its claims.
	failing atomic.Bool

	loadedOnce bool
	failure    error
	failedAt   time.Time
	failures   int
}

// serving returns the current tenure, or nil while there is none or its storage is failing.
func (s *shard) serving() *tenure {
	t := s.tenure.Load()
	if t == nil {
		return nil
	}
	if started := t.committingSince.Load(); started != nil && time.Since(*started) > stalledAfter {
		return nil
	}
	return t
}

func (s *shard) holds(key storage.Key) bool { return s.member.shardOf(key) == s }

func (s *shard) run(running context.Context) {
	for running.Err() == nil {
		layout := s.member.roster.layout.Load()
		if !layout.places[s.number].mine {
			s.member.view.replace(s.holds, nil)
			s.failing.Store(false)
			s.failure, s.failures = nil, 0
			pause(running, time.Hour, layout.outdated)
		} else if wait := time.Until(s.claimAt(layout)); wait > 0 {
			pause(running, wait, layout.outdated)
		} else {
			s.own(running)
		}
	}
}

func (s *shard) claimAt(layout *layout) time.Time {
	switch {
	case s.failure == nil:
		return layout.minoritySince.Add(minorityPauses.First)
	case errors.Is(s.failure, storage.ErrDamaged):
		return s.failedAt.Add(damagePause)
	case errors.Is(s.failure, storage.ErrFenced) && !layout.majority:
		return s.failedAt.Add(minorityPauses.After(s.failures))
	default:
		return s.failedAt.Add(reclaimPauses.After(s.failures))
	}
}

// own claims the shard, and serves it until it moves or a commit fails.
func (s *shard) own(running context.Context) {
	ctx, end := context.WithCancelCause(running)
	defer end(nil)
	s.member.tasks.Go(func() { s.supervise(ctx, end) })
	t, err := s.claim(ctx, end)
	s.failing.Store(err != nil && ctx.Err() == nil && !isContention(err) && !errors.Is(err, storage.ErrDamaged))
	if err == nil {
		began := time.Now()
		s.install(t)
		err = t.run()
		s.setTenure(nil)
		if time.Since(began) > minorityPauses.Longest {
			s.failures = 0
		}
	}
	if cause := context.Cause(ctx); running.Err() == nil && !errors.Is(cause, errMoved) && !errors.Is(cause, errReconfigured) {
		s.noteFailure(err)
	}
}

func isContention(err error) bool {
	return errors.Is(err, storage.ErrFenced) || errors.Is(err, errNewEpoch)
}

func (s *shard) noteFailure(err error) {
	switch log := s.member.config.Logger.With("shard", s.number, "error", err); {
	case isContention(err):
		log.Debug("the shard's claim has ended")
	case s.failure == nil || isContention(s.failure):
		log.Error("the shard is out of service until it can be claimed again")
	}
	s.failure, s.failedAt, s.failures = err, time.Now(), s.failures+1
	if !isContention(err) && (!s.member.config.Clustered || errors.Is(err, storage.ErrDamaged)) {
		select {
		case s.member.startFailures <- err:
		default:
		}
	}
}

// supervise ends a tenure that is no longer wanted. One whose home has changed goes on until
// the new home has claimed the shard, so a handover is out of service only for that claim.
func (s *shard) supervise(ctx context.Context, end context.CancelCauseFunc) {
	for ctx.Err() == nil {
		layout, t := s.member.roster.layout.Load(), s.tenure.Load()
		switch place := layout.places[s.number]; {
		case !place.mine && (t.isOver() || place.token != 0 && place.instance == place.home || s.serving() == nil && place.home != ""):
			end(errMoved)
		case t.isOver():
		case !t.epoch.Equal(s.member.witness.seen().Epoch):
			end(errNewEpoch)
		case t.isOutdated():
			end(errReconfigured)
		case place.contested:
			t.proveIfOlder(tickInterval)
		}
		pause(ctx, tickInterval, layout.outdated)
	}
}

// install starts an actor for every stored sender and every configured one, and opens the shard to requests.
func (s *shard) install(t *tenure) {
	s.member.view.replace(s.holds, t.loaded)
	t.start()
	s.setTenure(t)
	t.tick(func(*senderActor) bool { return true })
	if s.failure != nil && !isContention(s.failure) {
		s.member.config.Logger.Info("the shard is back in service", "shard", s.number)
	}
	s.failure, s.loadedOnce = nil, true
}

func (s *shard) setTenure(t *tenure) {
	if t != nil {
		t.token = rand.Uint64() | 1
	}
	s.tenure.Store(t)
	s.member.roster.update(func(self *heartbeat) {
		self.Tenures = maps.Clone(self.Tenures)
		if delete(self.Tenures, s.number); t != nil {
			self.Tenures[s.number] = t.token
		}
	})
}
