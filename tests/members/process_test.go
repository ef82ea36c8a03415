package members

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/internal/chain/evm"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/signer"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// senderCount is how many a world has, unless it asks for up to mostSenders.
const senderCount, mostSenders = 4, 20

var signers = sync.OnceValue(func() (signers []actors.Signer) {
	for i := range mostSenders {
		signers = append(signers, signer.New(devnet.Key(i)))
	}
	return signers
})

func senderKey(i int) storage.Key {
	return storage.Key{Chain: devnet.EVMChainID, Address: signers()[i].Address()}
}

// node is a machine on which one member runs, again and again.
type node struct {
	w     *world
	name  string
	level int
	// process is nil unless a member has started and not yet stopped.
	process atomic.Pointer[process]
	// until holds when each lasting fault ends, in Unix nanoseconds.
	until  [faultKinds]atomic.Int64
	claims atomic.Int64
	// beforeClaim runs when a claim has reached the store. The store's lock guards it.
	beforeClaim func()
	// provider, when set, is what the chain's URL leads to from this machine.
	provider atomic.Pointer[h.Hosted]
	// busy is set while a fault stops, starts or reloads the member.
	busy atomic.Bool
}

func (n *node) inflict(kind faultKind, length time.Duration) {
	n.until[kind].Store(time.Now().Add(length).UnixNano())
}

func (n *node) left(kind faultKind) time.Duration {
	return max(0, time.Duration(n.until[kind].Load()-time.Now().UnixNano()))
}

func (n *node) suffers(kind faultKind) bool { return n.left(kind) > 0 }

// process is one run of a member: the real one, with the real EVM adapter.
type process struct {
	node   *node
	member *actors.Member
	chain  *evm.Chain
	window int
	// dead is set from when nothing gets out of the process or into it.
	dead atomic.Bool
}

// frozenFor is how long all that the process sends or is sent is kept back. Its timers do go on.
func (p *process) frozenFor() time.Duration { return p.node.left(freeze) }

// RoundTrip is the way to the chain's provider.
func (p *process) RoundTrip(r *http.Request) (*http.Response, error) {
	time.Sleep(p.frozenFor())
	if p.dead.Load() {
		return nil, errors.New("the process is dead")
	}
	return cmp.Or(p.node.provider.Load(), p.node.w.provider).RoundTrip(r)
}

// Publish implements actors.Publisher.
func (p *process) Publish(_ context.Context, key storage.Key, events []*storage.Entry) error {
	time.Sleep(p.frozenFor())
	if p.dead.Load() || p.node.suffers(noStore) {
		return errors.New("the stream is away")
	}
	p.node.w.checker.published(key, events)
	return nil
}

// checkedChain shows the checker what is broadcast.
type checkedChain struct {
	*evm.Chain
	checker *checker
}

func (c checkedChain) Broadcast(ctx context.Context, attempts []storage.Attempt) []sender.Response {
	c.checker.broadcast(attempts)
	return c.Chain.Broadcast(ctx, attempts)
}

func (p *process) chains() []actors.ChainConfig {
	c := config.DefaultChain(devnet.EVMChainID)
	return []actors.ChainConfig{{ID: c.ID, Chain: checkedChain{p.chain, p.node.w.checker}, Signers: signers()[:p.node.w.senders], Rules: sender.Config{
		Window: p.window, MaxBacklog: c.MaxBacklog, MaxFeePerGas: c.MaxFeePerGas, MaxCancelFeePerGas: c.CancelCeiling(), MaxFee: c.MaxFee,
		RebroadcastAfter: c.RebroadcastAfter, BumpAfter: c.BumpAfter, BumpPercent: c.BumpPercent, GapFillAfter: c.GapFillAfter,
	}}}
}

func (n *node) start() error {
	w := n.w
	log := w.log.With("member", n.name)
	c := config.DefaultChain(devnet.EVMChainID)
	p := &process{node: n, window: c.MaxInFlight}
	p.chain = h.Must(evm.New(evm.Config{
		ID: c.ID, URLs: []string{"http://provider"}, FinalityTag: c.FinalityTag, Confirmations: c.Confirmations, MaxGas: c.MaxGas,
		BatchSize: c.BatchSize, Learns: c.Learns, Transport: p, Logger: slog.New(slog.DiscardHandler),
		Bind: func(_ context.Context, seen storage.Chain) (storage.Chain, error) { return seen, nil },
	}))(w.t)
	var err error
	p.member, err = actors.Start(w.ctx, actors.Config{
		Name: n.name, Clustered: len(w.nodes) > 1, Level: n.level, Conn: link{w.network, p}, Storage: remoteStore{w.store, p},
		MaxRetained: 10_000, Chains: p.chains(), Events: p, Logger: log, Go: func(task func()) { go task() },
	})
	if err != nil {
		log.Info("the start failed", "error", err)
		p.exit()
		return err
	}
	n.process.Store(p)
	return nil
}

// keepStarting does what a service manager does.
func (n *node) keepStarting() {
	for n.w.ctx.Err() == nil && n.start() != nil {
		time.Sleep(time.Second)
	}
}

func (p *process) exit() {
	p.dead.Store(true)
	p.chain.Close()
	p.node.w.network.drop(func(s subscription) bool { return s.process == p })
}

// kill lets out nothing more, not even the goodbye.
func (n *node) kill() {
	if p := n.process.Swap(nil); p != nil {
		p.dead.Store(true)
		p.member.Close()
		p.exit()
	}
}

func (n *node) stop() {
	if p := n.process.Load(); p != nil {
		ctx, cancel := context.WithTimeout(n.w.ctx, 10*time.Second)
		defer cancel()
		p.member.HandOver(ctx)
		n.process.Store(nil)
		p.member.Close()
		p.exit()
	}
}

// reload changes a rule, so that every shard is claimed and loaded again.
func (n *node) reload() {
	if p := n.process.Load(); p != nil {
		ctx, cancel := context.WithTimeout(n.w.ctx, 10*time.Second)
		defer cancel()
		p.window++
		p.member.Reconfigure(ctx, p.chains(), nil)
	}
}

// owned counts the shards that the node's member serves.
func (n *node) owned() (count int) {
	if p := n.process.Load(); p != nil {
		for _, owned := range p.member.Owned() {
			if owned {
				count++
			}
		}
	}
	return count
}
