package host

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/dispatcher/dispatcher/actors/internal/cluster"
	"github.com/dispatcher/dispatcher/internal/retry"
	"github.com/dispatcher/dispatcher/storage"
)

const damagePause = 10 * time.Second

var (
	// claimPatience is how long the store may be silent during a claim. One that a dead connection
	// swallows is given up early, and a slow server gets longer on later tries.
	claimPatience = retry.Schedule{First: 15 * time.Second, Longest: 2 * time.Minute}
	reclaimPauses = retry.Schedule{First: 50 * time.Millisecond, Longest: time.Second}
	// A member that hears no majority may be the one that is cut off, and would only depose the others.
	minorityPauses = retry.Schedule{First: 5 * time.Second, Longest: time.Minute}
)

var (
	errMoved        = errors.New("the shard has moved to another member")
	errReconfigured = errors.New("the shard is loaded anew, under another configuration")
)

// shard claims one shard of the store again and again, for as long as its home is this member.
// It has at most one Ownership at a time.
type shard struct {
	host      *Host
	number    int
	ownership atomic.Pointer[Ownership]
	// claimFails is set while the store refuses its claims.
	claimFails atomic.Bool
	// unownedSince is when the last ownership stopped serving, or when the shard became this member's.
	unownedSince atomic.Pointer[time.Time]

	// failure ended the last claim or ownership, at failedAt, and failures counts those in a row. Only run uses them.
	failure  error
	failedAt time.Time
	failures int
}

func (s *shard) run() {
	for running := s.host.running; running.Err() == nil; {
		layout := s.host.cluster.Layout()
		if !layout.Places[s.number].Mine {
			s.host.config.Loader.Forget(s.number)
			s.claimFails.Store(false)
			s.unownedSince.Store(nil)
			s.failure = nil
			s.failures = 0
			cluster.Pause(running, time.Hour, layout.Outdated)
		} else if wait := time.Until(s.nextClaimAt(layout)); wait > 0 {
			cluster.Pause(running, wait, layout.Outdated)
		} else {
			s.own()
		}
	}
}

func (s *shard) nextClaimAt(layout *cluster.Layout) time.Time {
	switch {
	case s.failure == nil:
		// Outside a minority MinoritySince is zero, and so this lies long ago.
		return layout.MinoritySince.Add(minorityPauses.First)
	case errors.Is(s.failure, storage.ErrDamaged):
		return s.failedAt.Add(damagePause)
	case errors.Is(s.failure, storage.ErrFenced) && !layout.Majority:
		return s.failedAt.Add(minorityPauses.After(s.failures))
	default:
		return s.failedAt.Add(reclaimPauses.After(s.failures))
	}
}

// own claims the shard, and serves it until it moves or a commit fails.
func (s *shard) own() {
	ctx, end := context.WithCancelCause(s.host.running)
	defer end(nil)
	s.unownedSince.CompareAndSwap(nil, new(time.Now()))
	s.host.Go(func() { s.supervise(ctx, end) })
	o := newOwnership(ctx, end, s.host, s.number)
	err := storage.Patiently(ctx, claimPatience.After(s.failures+1), o.load)
	s.claimFails.Store(err != nil && ctx.Err() == nil && !isContention(err) && !errors.Is(err, storage.ErrDamaged))
	if err == nil {
		err = s.serve(o)
	}
	if cause := context.Cause(ctx); s.host.running.Err() == nil && !errors.Is(cause, errMoved) && !errors.Is(cause, errReconfigured) {
		s.noteFailure(err)
	}
}

// serve opens the shard to requests until the ownership ends, and returns why it did.
func (s *shard) serve(o *Ownership) error {
	began := time.Now()
	o.contents.Start()
	s.ownership.Store(o)
	s.host.cluster.AnnounceClaim(s.number, o.token)
	if s.failure != nil && !isContention(s.failure) {
		s.host.config.Logger.Info("the shard is back in service", "shard", s.number)
	}
	s.failure = nil

	err := o.run()

	s.unownedSince.Store(new(time.Now()))
	s.ownership.Store(nil)
	s.host.cluster.AnnounceClaim(s.number, 0)
	if time.Since(began) > minorityPauses.Longest {
		s.failures = 0
	}
	return err
}

// isContention tells the ends of a claim that are part of normal life from the store's failures.
func isContention(err error) bool {
	return errors.Is(err, storage.ErrFenced) || errors.Is(err, cluster.ErrNewEpoch)
}

func (s *shard) noteFailure(err error) {
	switch log := s.host.config.Logger.With("shard", s.number, "error", err); {
	case isContention(err):
		log.Debug("the shard's claim has ended")
	case s.failure == nil || isContention(s.failure):
		log.Error("the shard is out of service until it can be claimed again")
	}
	s.failure = err
	s.failedAt = time.Now()
	s.failures++
	// A member of a cluster starts in spite of a store that is away, since it can still forward.
	if !isContention(err) && (!s.host.config.Clustered || errors.Is(err, storage.ErrDamaged)) {
		select {
		case s.host.startFailures <- err:
		default:
		}
	}
}

// supervise ends a claim or an ownership that is no longer wanted.
func (s *shard) supervise(ctx context.Context, end context.CancelCauseFunc) {
	for ctx.Err() == nil {
		layout := s.host.cluster.Layout()
		place := layout.Places[s.number]
		switch o := s.ownership.Load(); {
		case s.host.cluster.BelowLevel():
			end(cluster.ErrBelowLevel)
		case !place.Mine && s.mayLetGo(o, place):
			end(errMoved)
		case o == nil || o.IsOver():
		case !o.epoch.Equal(s.host.cluster.Epoch()):
			end(cluster.ErrNewEpoch)
		case o.contents.Outdated():
			end(errReconfigured)
		case place.Contested:
			o.proveIfOlder(TickInterval)
		}
		cluster.Pause(ctx, TickInterval, layout.Outdated)
	}
}

// mayLetGo is for a shard whose home is elsewhere. An owner that works goes on until the
// new home has claimed the shard, so that a handover is out of service only for that claim.
func (s *shard) mayLetGo(o *Ownership, place cluster.Place) bool {
	if o == nil || o.IsOver() {
		return true
	}
	homeHasClaimed := place.Token != 0 && place.Instance == place.Home
	return homeHasClaimed || (o.isStalled() && place.Home != "")
}
