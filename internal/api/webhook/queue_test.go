package webhook

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// simulation drives a queue as a courier does, on a clock of its own. Each page has one event, and each post takes no time.
type simulation struct {
	*testing.T
	*queue
	now    stamp
	last   uint64
	answer func(page uint64) *failure
	posts  int
	taken  map[uint64]int
}

func simulate(t *testing.T, answer func(page uint64) *failure) *simulation {
	return &simulation{T: t, queue: newQueue(&ledger{}), now: 1, answer: answer, taken: map[uint64]int{}}
}

func (s *simulation) pass(length time.Duration) {
	for end := s.now.add(length); ; {
		s.sweep(s.now)
		for s.hasRoom(fresh) && s.Read.Page < s.last {
			s.Read.Page++
			s.add(&item{debt: debt{Page: s.Read.Page, Since: s.now}})
		}
		for ; s.hasRoom(again) && !s.Again.isEmpty(); s.Again = s.Again.from(s.Again.First + 1) {
			s.add(&item{debt: debt{Page: s.Again.First, Since: s.Again.Since}, lane: again})
		}
		it, wake := s.next(s.now)
		if it == nil {
			if s.now == end {
				return
			}
			s.now = earlier(wake, end)
			continue
		}
		s.posts++
		if f := s.answer(it.Page); f != nil {
			s.failed(it, f, s.now)
		} else {
			s.taken[it.Page]++
			s.delivered(it, s.now)
		}
	}
}

// restart keeps only what is stored.
func (s *simulation) restart() {
	s.settle()
	data, err := cbor.Marshal(s.ledger)
	check(s.T, err)
	if len(data) > 200<<10 {
		s.Fatalf("the ledger has %d bytes", len(data))
	}
	loaded := &ledger{}
	check(s.T, cbor.Unmarshal(data, loaded))
	s.queue = newQueue(loaded)
}

func TestADeadEndpointIsSparedAndThenGetsEverythingOnce(t *testing.T) {
	const events = 1000
	for kind, most := range map[trouble][2]int{unreachable: {20, 90}, overloaded: {130, events + 70}, refusing: {events + 5, events + 70}} {
		s := simulate(t, func(uint64) *failure { return &failure{trouble: kind} })
		s.last = events
		for i, length := range []time.Duration{10 * time.Second, time.Hour} {
			s.pass(length)
			if s.restart(); s.posts > most[i] {
				t.Errorf("trouble %d: %d posts after %s, want at most %d", kind, s.posts, length, most[i])
			}
		}
		s.answer = func(uint64) *failure { return nil }
		s.posts = 0
		s.pass(2 * time.Minute)
		if len(s.taken) != events || s.posts != events {
			t.Errorf("trouble %d: %d events in %d posts", kind, len(s.taken), s.posts)
		}
	}
}

func TestMoreRefusedEventsThanALedgerHoldsDelayNoOtherAndAreNotLost(t *testing.T) {
	t.Parallel()
	const events = maxWaiting + 600
	isGood, unlucky := func(page uint64) bool { return page%100 == 0 }, true
	s := simulate(t, func(page uint64) *failure {
		if page == events+1 && !unlucky {
			return nil
		}
		if unlucky = unlucky && page != events+1; isGood(page) {
			return nil
		}
		return &failure{}
	})
	s.last = events + 1
	if s.pass(0); len(s.taken) != events/100 || s.Overflow.isEmpty() {
		t.Fatalf("%d good events went at once, with the overflow %+v", len(s.taken), s.Overflow)
	}
	if s.pass(time.Minute); s.taken[events+1] != 1 {
		t.Fatal("an event that failed once waits behind those that always do")
	}
	if s.restart(); s.refused() != events-events/100 {
		t.Fatalf("%d are counted as refused", s.refused())
	}
	s.answer = func(uint64) *failure { return nil }
	s.pass(2 * time.Minute)
	if s.restart(); len(s.taken) != events+1 || s.owedSince() != 0 {
		t.Fatalf("%d were taken, and the ledger is left with %d debts", len(s.taken), len(s.Debts))
	}
}

func TestRetryAfterIsObeyedAndOneEventCannotKeepAskingForAll(t *testing.T) {
	s := simulate(t, func(page uint64) *failure {
		if page == 1 {
			return &failure{trouble: overloaded, retryAfter: time.Hour}
		}
		return nil
	})
	s.last = 100
	s.pass(time.Minute)
	s.restart()
	if s.pass(58 * time.Minute); s.posts != 1 {
		t.Fatalf("%d posts came within the hour", s.posts)
	}
	if s.pass(2 * time.Minute); len(s.taken) != 99 || s.posts != 101 {
		t.Fatalf("%d were taken in %d posts", len(s.taken), s.posts)
	}
}

func TestTwoEventsCannotTakeTurnsToKeepAnEndpointQuiet(t *testing.T) {
	s := simulate(t, func(page uint64) *failure {
		if page <= 2 {
			return &failure{trouble: overloaded, retryAfter: time.Minute}
		}
		return nil
	})
	for range 10 {
		s.last += 10
		s.pass(90 * time.Second)
		s.restart()
	}
	if len(s.taken) != 98 {
		t.Fatalf("%d of the 98 good events were taken", len(s.taken))
	}
}

func TestNoEventIsLostWhateverFails(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var odds float64
		s := simulate(t, func(uint64) *failure {
			if random.Float64() >= odds {
				return nil
			}
			return &failure{trouble: trouble(random.IntN(3)), retryAfter: time.Duration(random.IntN(50)/49) * time.Minute}
		})
		for range 10 {
			odds = min(1, 1.5*random.Float64())
			s.last += random.Uint64N(60)
			s.pass(time.Duration(random.IntN(100)) * time.Second)
			s.next(s.now) // this post is under way at the kill
			s.restart()
		}
		odds = 0
		if s.pass(15 * time.Minute); len(s.taken) != int(s.last) {
			t.Fatalf("seed %d: %d of %d were taken", seed, len(s.taken), s.last)
		}
	}
}
