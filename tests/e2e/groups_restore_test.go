package e2e

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/daemon/backup"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/postgres"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// slowBackupStore holds a backup between its groups and its senders.
type slowBackupStore struct {
	storage.Storage
	loads   int
	between func()
}

func (s *slowBackupStore) Load(ctx context.Context, shard int) ([]storage.Live, error) {
	if s.loads++; s.loads == s.Shards()+1 {
		s.between()
	}
	return s.Storage.Load(ctx, shard)
}

// configureGroupAndTopUp has the group hot of two members, and a sender that is topped up.
func configureGroupAndTopUp(t *testing.T, chain *h.Chain, needy *ecdsa.PrivateKey) *h.Dispatcher {
	d := h.Configure(t, h.On(chain))
	d.Keys = append(d.Keys, devnet.Key(h.SenderIndex+1))
	return d.With(fmt.Sprintf(`[[groups]]
name = "hot"
senders = ["%s", "%s"]
[[senders]]
name = "treasury"
key = %q
chains = [%d]
policy.budgets = [{ asset = "native", amount = "10ether", per = "24h" }]
[[senders]]
key = %q
chains = [%[4]d]
top_up = { from = "treasury", below = "0.5ether", to = "1ether" }`,
		h.Sender, h.Address(d.Keys[1]), d.Secret("funder", h.KeyText(devnet.Key(h.SenderIndex+2))), chain.ID, d.Secret("needy", h.KeyText(needy))))
}

// groupWork is what a test has asked of a group.
type groupWork struct {
	t        *testing.T
	chain    *h.Chain
	group    client.Sender
	to       common.Address
	requests []client.SubmitRequest
}

func (w *groupWork) ask(id, replaces string, after ...string) {
	request := payment(id, w.to, 1)
	request.Replaces, request.After = replaces, after
	w.requests = append(w.requests, request)
	submit(w.t, w.group, request)
}

func (w *groupWork) askAndReplace(id string) {
	w.ask(id, "")
	await(w.t, w.group, id, client.StateSent)
	w.ask(id+" anew", id)
	await(w.t, w.group, id+" anew", client.StateSent)
}

func (w *groupWork) mineAll() {
	for _, request := range w.requests {
		w.chain.MineUntil(request.ID+" is final", func() bool { return get(w.t, w.group, request.ID).Final })
	}
}

func (w *groupWork) succeeded() (count int) {
	for _, request := range w.requests {
		if get(w.t, w.group, request.ID).State == client.StateSucceeded {
			count++
		}
	}
	return count
}

func TestARestoredGroupLearnsItsIDsAndPaysEachOnce(t *testing.T) {
	t.Parallel()
	chain, server, needy, to := h.Geth(t, h.Manual), h.Postgres(t), h.Must(crypto.GenerateKey())(t), h.NewAddress()
	members, funder := []common.Address{h.Sender, devnet.Address(h.SenderIndex + 1)}, devnet.Address(h.SenderIndex+2)
	d := configureGroupAndTopUp(t, chain, needy).With(server.Table(server.Address)).Start()
	w := &groupWork{t: t, chain: chain, to: to, group: d.Connect().SenderNamed(chain.ID, "hot")}
	w.askAndReplace("finished")
	w.mineAll()
	w.askAndReplace("open")
	w.ask("waiting", "", "open anew")

	var load errgroup.Group
	var loaded, limit atomic.Int64
	limit.Store(500)
	load.Go(func() error {
		for ctx := patient(t); loaded.Load() < limit.Load(); loaded.Add(1) {
			if _, err := w.group.Submit(ctx, payment(fmt.Sprint("load ", loaded.Load()), to, 1)); err != nil {
				return err
			}
		}
		return nil
	})
	source := h.Must(postgres.Open(t.Context(), postgres.Options{URL: server.URL(server.Address), Shards: 16, Retention: time.Hour}))(t)
	defer func() { h.Check(t, source.Close()) }()
	var copied bytes.Buffer
	// From here on only the members' part of the backup has the ids.
	h.Check(t, backup.Write(t.Context(), &slowBackupStore{Storage: source, between: func() {
		limit.Store(loaded.Load() + 10)
		h.Check(t, load.Wait())
		for i := range loaded.Load() {
			w.requests = append(w.requests, payment(fmt.Sprint("load ", i), to, 1))
		}
		w.askAndReplace("learned")
		w.mineAll()
		w.askAndReplace("learned open")
	}}, &copied))
	w.mineAll()
	d.Kill()

	file := filepath.Join(t.TempDir(), "backup")
	h.Check(t, os.WriteFile(file, copied.Bytes(), 0o600))
	d = configureGroupAndTopUp(t, chain, needy)
	expectExit(t, d.Spawn("restore", file), 0, "starts paused")
	expectExit(t, d.Spawn("check"), 0, fmt.Sprintf("group hot: sends on chain %d through %s, %s", chain.ID, members[0], members[1]), "topped up to 1 ether from treasury")
	connection := d.Start().Connect()
	w.group = connection.SenderNamed(chain.ID, "hot")
	expectRefused := func() {
		awaitBlocked(t, w.group, "paused")
		_, err := w.group.Submit(patient(t), payment("new", to, 1))
		expectCode(t, err, client.Paused, "the group is paused")
	}
	expectRefused()
	for _, address := range append(members, funder, h.Address(needy)) {
		h.Must(connection.Sender(chain.ID, client.Address(address)).Resume(patient(t)))(t)
	}
	expectRefused()
	h.Must(w.group.Resume(patient(t)))(t)

	for _, request := range w.requests {
		submit(t, w.group, request)
	}
	w.ask("new", "")
	w.mineAll()
	const losers = 4
	paid := w.succeeded()
	expectEqual(t, "ids that succeeded", paid, len(w.requests)-losers)
	expectEqual(t, "the members' nonces", chain.Nonce(members[0])+chain.Nonce(members[1]), uint64(paid))
	expectEqual(t, "the wei that arrived", chain.Balance(to).Int64(), int64(paid))
	chain.Expect(funder, 1, h.Address(needy), 1e18)
}
