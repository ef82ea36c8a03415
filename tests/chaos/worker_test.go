package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"math/big"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/ethereum/go-ethereum/params"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

const (
	// workerVariable holds a worker's job, and makes the test binary that worker.
	workerVariable = "CHAOS_WORKER"
	// pace is the mean time between one loop's requests.
	pace = 400 * time.Millisecond
	// A wallet gives up on a member before that member would relay unrecorded, which promises nothing.
	sendPatience = 3 * time.Second
	// readPatience outlasts a freeze, so that an owner is asked before it and answers after.
	readPatience = 15 * time.Second
)

var (
	chains    = []uint64{devnet.EVMChainID, hedera.ChainID}
	senders   = []int{10, 11}
	recipient = devnet.Address(19)
)

// job is one worker's. It prefers the member with its number, and signs with the key of that number plus one.
type job struct {
	Number    int
	NATS, RPC []string
}

type account struct {
	Chain   uint64
	Address common.Address
}

// The kinds of call.
const (
	take    = "take"
	pending = "pending"
	found   = "found"
	missing = "missing"
	// A group has accepted an id, or has also placed it with a sender.
	accepted = "accepted"
	placed   = "placed"
)

// call is a request that was answered, over all its repeats.
type call struct {
	account
	Kind, ID string
	Nonce    uint64
	// Sender is the one that a group has placed the id with.
	Sender     common.Address
	Begin, End int64
}

// tinybar is the amount that an id pays.
func tinybar(id string) int64 { return 1 + int64(crc32.ChecksumIEEE([]byte(id))%1000) }

type worker struct {
	job
	client *client.Client
	// stopping ends each loop after its current request.
	stopping context.Context
	mu       sync.Mutex
}

func runWorker(text string) (err error) {
	w := &worker{}
	if err := json.Unmarshal([]byte(text), &w.job); err != nil {
		return err
	}
	var stop context.CancelFunc
	w.stopping, stop = signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	urls := slices.Concat(w.NATS[w.Number:], w.NATS[:w.Number])
	// By default the library prints a connection's errors, and all that a worker prints is read as its history.
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	if w.client, err = client.Connect(strings.Join(urls, ","), h.Caller, h.Token, nats.DontRandomize(), nats.IgnoreDiscoveredServers(), quiet); err != nil {
		return err
	}
	loops, ctx := errgroup.WithContext(context.Background())
	loop := func(step func(ctx context.Context, turn int) error) {
		loops.Go(func() (err error) {
			for turn := 0; err == nil && ctx.Err() == nil && w.stopping.Err() == nil; turn++ {
				request, cancel := context.WithTimeout(ctx, h.Patience)
				err = step(request, turn)
				cancel()
				time.Sleep(rand.N(2 * pace))
			}
			return err
		})
	}
	for _, chain := range chains {
		wallet := account{chain, devnet.Address(1 + w.Number)}
		loop(func(ctx context.Context, turn int) error { return w.relay(ctx, wallet, uint64(turn)) })
		loop(func(ctx context.Context, _ int) error { return w.count(ctx, wallet) })
		loop(func(ctx context.Context, turn int) error { return w.submitToGroup(ctx, chain, turn) })
		for _, index := range senders {
			sender := account{chain, devnet.Address(index)}
			loop(func(ctx context.Context, turn int) error { return w.submit(ctx, sender, turn) })
			loop(func(ctx context.Context, _ int) error { return w.count(ctx, sender) })
		}
	}
	return loops.Wait()
}

func (w *worker) report(c call, begin time.Time) error {
	c.Begin, c.End = begin.UnixNano(), time.Now().UnixNano()
	w.mu.Lock()
	defer w.mu.Unlock()
	return json.NewEncoder(os.Stdout).Encode(c)
}

// reach uses HTTP for every other sender, and the next worker for the rest, so that the entrances race for the shared ids.
func (w *worker) reach(from account) operations {
	if isFirst := from.Address == devnet.Address(senders[0]); isFirst == (w.Number%2 == 0) {
		return httpSender{addresses: slices.Concat(w.RPC[w.Number:], w.RPC[:w.Number]), path: h.SenderPath(from.Chain, from.Address)}
	}
	return w.client.Sender(from.Chain, client.Address(from.Address))
}

// submit takes turns between an id of its own and one that all workers send, which it looks for first.
func (w *worker) submit(ctx context.Context, from account, turn int) error {
	sender, id := w.reach(from), fmt.Sprintf("%d-%d", w.Number, turn)
	if turn%2 == 0 {
		id = fmt.Sprint("shared-", turn)
		begin, kind := time.Now(), found
		if _, err := sender.Get(ctx, client.GetRequest{ID: id}); errors.Is(err, client.NotFound) {
			kind = missing
		} else if err != nil {
			return fmt.Errorf("getting %s of %v: %w", id, from, err)
		}
		if err := w.report(call{account: from, Kind: kind, ID: id}, begin); err != nil {
			return err
		}
	}
	begin := time.Now()
	operation, err := sender.Submit(ctx, client.SubmitRequest{ID: id, To: new(client.Address(recipient)), Value: client.NewWei(h.Tinybar(tinybar(id))), Gas: params.TxGas})
	if err != nil {
		return fmt.Errorf("submitting %s of %v: %w", id, from, err)
	}
	return w.report(call{account: from, Kind: take, ID: id, Nonce: *operation.Nonce}, begin)
}

func (w *worker) anyGate(chain uint64) *ethclient.Client {
	gate, _ := ethclient.Dial(fmt.Sprintf("http://%s/%d", w.RPC[rand.N(len(w.RPC))], chain)) // HTTP connects later
	return gate
}

// count reports no error: a member may refuse to say, but must not be wrong.
func (w *worker) count(ctx context.Context, of account) error {
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	begin := time.Now()
	if nonce, err := w.anyGate(of.Chain).PendingNonceAt(ctx, of.Address); err == nil {
		return w.report(call{account: of, Kind: pending, Nonce: nonce}, begin)
	}
	return nil
}

// relay sends the same bytes to one member after another, until one takes them.
func (w *worker) relay(ctx context.Context, from account, nonce uint64) error {
	id := fmt.Sprint("wallet-", nonce)
	tx := types.MustSignNewTx(devnet.Key(1+w.Number), types.LatestSignerForChainID(new(big.Int).SetUint64(from.Chain)),
		&types.LegacyTx{Nonce: nonce, To: &recipient, Value: h.Tinybar(tinybar(id)), Gas: params.TxGas, GasPrice: h.Tinybar(71)})
	for begin := time.Now(); ; time.Sleep(pace / 4) {
		try, cancel := context.WithTimeout(ctx, sendPatience)
		err := w.anyGate(from.Chain).SendTransaction(try, tx)
		cancel()
		if err == nil {
			return w.report(call{account: from, Kind: take, ID: id, Nonce: nonce}, begin)
		}
		if ctx.Err() != nil || strings.Contains(err.Error(), "nonce too") {
			return fmt.Errorf("relaying nonce %d of %v: %w", nonce, from, err)
		}
	}
}
