package members

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/memory"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const shardCount = 4

// dice are safe for concurrent use.
type dice struct {
	mu     sync.Mutex
	random *rand.Rand
}

func newDice(seed, stream uint64) *dice { return &dice{random: rand.New(rand.NewPCG(seed, stream))} }

func (d *dice) below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.IntN(n)
}

func (d *dice) oneIn(n int) bool { return d.below(n) == 0 }

func (d *dice) upTo(most time.Duration) time.Duration { return time.Duration(d.below(int(most))) }

// world is a cluster with its store, its network and its chain. It lives in a synctest bubble.
type world struct {
	t   *testing.T
	ctx context.Context
	end context.CancelFunc
	log *slog.Logger
	// dice decide what becomes of each message and each call of the store.
	dice *dice
	// unfenced makes the store take commits under any claim.
	unfenced bool
	senders  int

	nodes    []*node
	network  *network
	store    *server
	chain    *h.Model
	provider *h.Hosted
	checker  *checker
	tasks    sync.WaitGroup

	mu    sync.Mutex
	tally map[string]int
}

// newWorld has a node for each level, and starts none.
func newWorld(t *testing.T, seed uint64, levels ...int) *world {
	w := &world{t: t, senders: senderCount, log: slog.New(slog.DiscardHandler), dice: newDice(seed, 1), checker: newChecker(), tally: map[string]int{}}
	if *story {
		w.log = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	w.ctx, w.end = context.WithCancel(t.Context())
	w.network = &network{w: w}
	w.store = &server{
		Storage: memory.New(memory.Options{Shards: shardCount, Retention: 24 * time.Hour}),
		w:       w, latest: map[int]storage.Claim{}, claimant: map[int]*node{},
	}
	w.chain = h.NewModel(h.ModelConfig{
		ID: devnet.EVMChainID, BlockTime: 2 * time.Second, Age: 10,
		Rules: h.Rules{BaseFee: params.GWei, SuggestedTip: params.GWei, FinalityLag: 2, Epoch: 1},
	})
	w.provider = h.NewHosted(w.chain, seed, h.Plan{MinLatency: 2 * time.Millisecond, MaxLatency: 40 * time.Millisecond})
	for i, level := range levels {
		w.nodes = append(w.nodes, &node{w: w, name: string(rune('a' + i)), level: level})
	}
	t.Cleanup(w.close)
	return w
}

func (w *world) startAll() {
	var starting sync.WaitGroup
	for _, n := range w.nodes {
		starting.Go(n.keepStarting)
	}
	starting.Wait()
}

func (w *world) close() {
	w.end()
	w.tasks.Wait()
	for _, n := range w.nodes {
		n.kill()
	}
	time.Sleep(time.Hour) // for what is still on its way
}

func (w *world) count(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tally[what]++
}

// await reports whether the condition came true in time. It gives up once a law is broken.
func (w *world) await(within time.Duration, condition func() bool) bool {
	for until := time.Now().Add(within); !condition(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(until) || w.checker.verdict() != "" {
			return false
		}
	}
	return true
}

// isPlaced reports whether every member is ready and has a part of the shards, and no shard has two owners.
func (w *world) isPlaced() bool {
	total := 0
	for _, n := range w.nodes {
		if p := n.process.Load(); p == nil || !p.member.Ready() || n.owned() == 0 {
			return false
		}
		total += n.owned()
	}
	return total == w.store.Shards()
}

// payment is one wei to a recipient of its own, so that the chain shows how often it ran.
type payment struct {
	id     string
	sender storage.Key
	to     common.Address
}

func newPayment(number, sender int) payment {
	return payment{fmt.Sprint("payment-", number), senderKey(sender), common.BigToAddress(big.NewInt(1<<20 + int64(number)))}
}

func (p payment) order() book.Order {
	return book.Order{ID: p.id, Intent: storage.Intent{To: &p.to, Value: big.NewInt(1)}}
}

// ask repeats a request at any member until it is answered, as a client does.
func (w *world) ask(p payment, request func(context.Context, *actors.Router) (*storage.Entry, error)) {
	for ; w.ctx.Err() == nil; time.Sleep(w.dice.upTo(time.Second)) {
		entrance := w.nodes[w.dice.below(len(w.nodes))].process.Load()
		if entrance == nil {
			continue
		}
		ctx, cancel := context.WithTimeout(w.ctx, time.Second+w.dice.upTo(15*time.Second))
		entry, err := request(ctx, entrance.member.Router())
		cancel()
		refusal, refused := errors.AsType[*book.Refusal](err)
		switch {
		case err == nil:
			w.checker.answered(p, entry)
			return
		case errors.Is(err, actors.ErrUnknownOutcome):
			w.count("an outcome is unknown")
		case errors.Is(err, actors.ErrNoOwner):
			w.count("a request finds no owner")
		case refused && refusal.Code == book.NotFound:
			w.checker.fail(nothingLost, "%s was acknowledged, and then not found", p.id)
		case !refused || refusal.Code != book.Unavailable:
			w.checker.fail(drains, "%s was refused: %v", p.id, err)
		}
	}
}

// pay submits the payment, and some time after the answer looks it up.
func (w *world) pay(p payment) {
	wait := actors.Wait{Stage: actors.Stage(w.dice.below(4)), Timeout: w.dice.upTo(4 * time.Second)}
	w.ask(p, func(ctx context.Context, r *actors.Router) (*storage.Entry, error) {
		entry, _, err := r.Submit(ctx, p.sender, p.order(), wait)
		return entry, err
	})
	time.Sleep(w.dice.upTo(3 * time.Second))
	w.ask(p, func(ctx context.Context, r *actors.Router) (*storage.Entry, error) {
		return r.Get(ctx, p.sender, p.id, wait)
	})
}
