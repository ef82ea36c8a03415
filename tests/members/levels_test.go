package members

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// longEnough outlasts the minute for which a cluster waits before it raises the store's level.
const longEnough = 90 * time.Second

func inWorld(t *testing.T, levels []int, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, levels...)
		test(t, w)
		if violation := w.checker.verdict(); violation != "" {
			t.Error(violation)
		}
	})
}

func (w *world) expect(what string, within time.Duration, condition func() bool) {
	w.t.Helper()
	if !w.await(within, condition) {
		w.t.Fatalf("after %s it is not so that %s", within, what)
	}
}

func (w *world) storeLevel() int { return h.Must(w.store.Manifest(w.ctx, nil))(w.t).Level }

func (w *world) expectLevelStays(level int, why string) {
	w.t.Helper()
	if w.await(longEnough, func() bool { return w.storeLevel() != level }) {
		w.t.Fatalf("the store's level went from %d to %d %s", level, w.storeLevel(), why)
	}
}

func (w *world) setStoreLevel(level int) {
	_, _ = w.store.Manifest(w.ctx, func(m *storage.Manifest) error {
		m.Level = level
		return nil
	})
}

// fields is a request as it is on the wire, or a part of one.
type fields = map[any]any

// submitAltered has the first member forward a payment to the second, with its request altered on the way.
func (w *world) submitAltered(alter func(request fields)) error {
	decoding := h.Must(cbor.DecOptions{DefaultMapType: reflect.TypeFor[fields]()}.DecMode())(w.t)
	w.network.mu.Lock()
	w.network.rewrite = func(data []byte) []byte {
		var request fields
		h.Check(w.t, decoding.Unmarshal(data, &request))
		// Shared reads of the chain are forwarded too, at any moment.
		if request["Body"].(fields)["Order"] == nil {
			return data
		}
		alter(request)
		return h.Must(cbor.Marshal(request))(w.t)
	}
	w.network.mu.Unlock()
	owned := w.nodes[1].process.Load().member.Owned()
	for i := range senderCount {
		if p := newPayment(0, i); owned[p.sender.Shard(shardCount)] {
			_, _, err := w.nodes[0].process.Load().member.Router().Submit(w.ctx, p.sender, p.order(), actors.Wait{})
			return err
		}
	}
	w.t.Fatal("the second member owns no sender")
	return nil
}

func (w *world) expectRefusedUnchanged(err error, words ...string) {
	w.t.Helper()
	refusal, refused := errors.AsType[*book.Refusal](err)
	if !refused || refusal.Code != book.Unavailable {
		w.t.Fatalf("got %v, want a refusal as unavailable", err)
	}
	for _, word := range words {
		if !strings.Contains(refusal.Message, word) {
			w.t.Errorf("%q lacks %q", refusal.Message, word)
		}
	}
	time.Sleep(10 * time.Second)
	defer w.checker.lock()()
	if stored, mined := len(w.checker.slotOf), len(w.chain.Mined()); stored+mined > 0 {
		w.t.Fatalf("a refused request has left %d operations and %d transactions", stored, mined)
	}
}

func TestARequestThatIsNotUnderstoodIsRefusedAndChangesNothing(t *testing.T) {
	inWorld(t, []int{0, 0}, func(t *testing.T, w *world) {
		w.startAll()
		w.expect("the shards are placed", time.Minute, w.isPlaced)
		body := func(request fields) fields { return request["Body"].(fields) }
		order := func(request fields) fields { return body(request)["Order"].(fields) }
		for words, alter := range map[string]func(fields){
			`unknown field "Priority"`:             func(r fields) { r["Priority"] = 1 },
			`unknown field "Body.Group"`:           func(r fields) { body(r)["Group"] = "payroll" },
			`unknown field "Body.Order.Blobs"`:     func(r fields) { order(r)["Blobs"] = []string{"one"} },
			`unknown field "Body.Order.Intent.99"`: func(r fields) { order(r)["Intent"].(fields)[99] = 1 },
			"unknown verb 200":                     func(r fields) { body(r)["Verb"] = 200 },
			"is no sender":                         func(r fields) { r["Key"].(fields)[3] = storage.KindPayer },
		} {
			w.expectRefusedUnchanged(w.submitAltered(alter), words, `member "b"`, "older release")
		}
		h.Check(t, w.submitAltered(func(fields) {}))
	})
}

func TestAFeatureIsOnOnlyOnceEveryMemberHasIt(t *testing.T) {
	inWorld(t, []int{1, 2}, func(t *testing.T, w *world) {
		older := w.nodes[0]
		needsLevel2 := func(request fields) { request["Level"] = 2 }
		w.startAll()
		w.expect("the store has the level that both have", longEnough, func() bool { return w.storeLevel() == 1 })
		w.expectLevelStays(1, "beside an older member")
		// The owner understands the feature, and that is not enough.
		w.expectRefusedUnchanged(w.submitAltered(needsLevel2), "needs feature level 2", "at level 1")

		older.stop()
		older.level = 2
		h.Check(t, older.start())
		w.expect("the store's level has risen", longEnough, func() bool { return w.storeLevel() == 2 })
		time.Sleep(2 * time.Second) // each member reads the manifest every second
		h.Check(t, w.submitAltered(needsLevel2))

		older.stop()
		older.level = 1
		claims := older.claims.Load()
		if err := older.start(); err == nil || !strings.Contains(err.Error(), "at feature level 2 while it has level 1") || older.claims.Load() != claims {
			t.Fatalf("an older member's start made %d claims, and gave %v", older.claims.Load()-claims, err)
		}
	})
}

func TestTheLevelWaitsForAnOlderMemberThatIsAway(t *testing.T) {
	for name, leave := range map[string]func(*node){
		"stopped": (*node).stop, "killed": (*node).kill, "frozen": func(n *node) { n.inflict(freeze, 10*time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, []int{0, 1}, func(_ *testing.T, w *world) {
				w.startAll()
				w.expect("the shards are placed", time.Minute, w.isPlaced)
				leave(w.nodes[0])
				w.expect("the newer member owns all", time.Minute, func() bool { return w.nodes[1].owned() == shardCount })
				w.expectLevelStays(0, "while an older member was "+name)
			})
		})
	}
}

// The newer member has never heard of the frozen one, so nothing keeps it from raising the level.
func TestAnOlderMemberThatWakesBelowTheLevelClaimsNothing(t *testing.T) {
	inWorld(t, []int{0, 1}, func(t *testing.T, w *world) {
		older, newer := w.nodes[0], w.nodes[1]
		h.Check(t, older.start())
		older.inflict(freeze, longEnough)
		time.Sleep(time.Second)
		h.Check(t, newer.start())
		w.expect("the store's level has risen", longEnough, func() bool { return w.storeLevel() == 1 })
		claims := older.claims.Load() + newer.claims.Load()
		time.Sleep(older.left(freeze) + 10*time.Second)

		for i := range senderCount {
			w.pay(newPayment(i, i))
		}
		w.expect("the payments have finished", time.Minute, func() bool { return w.store.Retained() == senderCount })
		ready := older.process.Load().member.Ready()
		if more := older.claims.Load() + newer.claims.Load() - claims; more > 0 || ready || older.owned() > 0 {
			t.Fatalf("%d more claims were made, and the older member owns %d shards and is ready: %t", more, older.owned(), ready)
		}
	})
}

func TestALevelThatRisesDuringAClaimKeepsAnOlderMemberFromServing(t *testing.T) {
	inWorld(t, []int{0}, func(t *testing.T, w *world) {
		// By the last claim, every read that comes before a claim has passed.
		w.nodes[0].beforeClaim = func() {
			if w.nodes[0].claims.Load() == shardCount-1 {
				w.setStoreLevel(1)
			}
		}
		if err := w.nodes[0].start(); err == nil || !strings.Contains(err.Error(), "too old for the store") {
			t.Fatalf("the start gave %v", err)
		}
	})
}

func TestAMemberThatRunsAloneRaisesTheLevelAtItsStart(t *testing.T) {
	inWorld(t, []int{3}, func(t *testing.T, w *world) {
		h.Check(t, w.nodes[0].start())
		if level := w.storeLevel(); level != 3 {
			t.Fatalf("the store has level %d", level)
		}
	})
}
