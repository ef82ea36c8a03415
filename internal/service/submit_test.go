package service_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/chain/evm"
	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/natsd"
	"github.com/dispatcher/dispatcher/internal/service"
	"github.com/dispatcher/dispatcher/internal/signer"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
	"github.com/dispatcher/dispatcher/storage/memory"
)

var (
	from, to = devnet.Address(0), devnet.Address(1)
	key      = storage.Key{Chain: devnet.EVMChainID, Address: from}
	target   = service.Target{Chain: fmt.Sprint(key.Chain), Sender: from.Hex()}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func directory(configured access.Sender) *access.Directory {
	caller := &access.Caller{Name: "worker", Role: access.Send, AllSenders: true, Tokens: []access.Digest{access.Hash("token")}}
	return access.NewDirectory([]*access.Caller{caller}, map[uint64][]access.Sender{key.Chain: {configured}}, nil)
}

func worker(s *service.Service) service.Caller { return s.Authenticate(service.NewToken("token")) }

func payment(id string, wei int64) service.SubmitBody {
	return service.SubmitBody{ID: id, To: (*client.Address)(&to), Value: client.NewWei(big.NewInt(wei))}
}

type noReaders struct{}

func (noReaders) Publish(context.Context, storage.Key, []*storage.Entry) error { return nil }

func startMember(t *testing.T) *actors.Router {
	log := slog.New(slog.DiscardHandler)
	node, err := devnet.StartEVM(devnet.EVMConfig{Listen: "127.0.0.1:0", BlockTime: 50 * time.Millisecond})
	check(t, err)
	t.Cleanup(func() { check(t, node.Close()) })
	server, err := natsd.Start(natsd.Config{StoreDir: t.TempDir(), Directory: access.NewDirectory(nil, nil, nil), Logger: log})
	check(t, err)
	t.Cleanup(server.Close)
	conn, err := server.ConnectInternal()
	check(t, err)
	chain, err := evm.New(evm.Config{
		ID: key.Chain, URLs: []string{node.URL()}, Confirmations: 1, MaxGas: params.MaxTxGas,
		PollInterval: 20 * time.Millisecond, BatchSize: 100, Logger: log,
		Bind: func(_ context.Context, seen storage.Chain) (storage.Chain, error) { return seen, nil },
	})
	check(t, err)
	t.Cleanup(chain.Close)
	member, err := actors.Start(t.Context(), actors.Config{
		Name: "a", Conn: conn, Storage: memory.New(memory.Options{Shards: 1, Retention: time.Hour}), MaxRetained: 1000, Events: noReaders{}, Logger: log,
		Chains: []actors.ChainConfig{{
			ID: key.Chain, Chain: chain, Signers: []actors.Signer{signer.New(devnet.Key(0))},
			Rules: sender.Config{Window: 16, MaxBacklog: 1000, MaxFeePerGas: big.NewInt(params.GWei), RebroadcastAfter: time.Second, BumpAfter: time.Hour},
		}},
	})
	check(t, err)
	t.Cleanup(member.Close)
	return member.Router()
}

func TestAnIDOfTheDispatchersOwnIsAnsweredOnlyIfTheStoreHasIt(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	router := startMember(t)
	s := service.New(service.Config{Router: router, Directory: directory(access.Sender{Address: from})})
	submit := func(id string, wei int64) (service.Submitted, error) {
		return s.Submit(ctx, service.Request[service.SubmitBody]{Caller: worker(s), Target: target, Body: payment(id, wei)})
	}
	send := func(id string) service.SendRequest {
		return service.SendRequest{Caller: worker(s), Chain: key.Chain, From: from, ID: &id, To: &to, Value: big.NewInt(1)}
	}
	// An earlier release took such an id.
	old := book.Order{ID: "dispatcher/old", Caller: "worker", Intent: storage.Intent{To: &to, Value: big.NewInt(1)}}
	var stored *storage.Entry
	for stored == nil || !stored.State.Final() {
		check(t, ctx.Err())
		stored, _, _ = router.Submit(ctx, key, old, actors.Wait{Stage: actors.StageFinal, Timeout: time.Minute})
	}

	if repeat, err := submit(old.ID, 1); err != nil || repeat.Verdict != client.VerdictPaid {
		t.Errorf("a repeat got %+v, %v", repeat, err)
	}
	if hash, failure := s.Send(ctx, send(old.ID)); failure != nil || hash != stored.Attempts[0].Hash {
		t.Errorf("a wallet's repeat got %s, %+v", hash, failure)
	}
	if _, err := submit(old.ID, 2); !errors.Is(err, client.IntentMismatch) {
		t.Errorf("another intent got %v", err)
	}
	for _, id := range []string{"dispatcher/new", "dispatcher/", "dispatcher/fill-1"} {
		if _, err := submit(id, 1); !errors.Is(err, client.InvalidRequest) || !strings.Contains(err.Error(), "the dispatcher's own") {
			t.Errorf("%s got %v", id, err)
		}
		if _, failure := s.Send(ctx, send(id)); failure == nil || failure.Code != client.InvalidRequest || failure.MayBePaid() {
			t.Errorf("%s from a wallet got %+v", id, failure)
		}
	}
	if next, err := submit("dispatcher-1", 1); err != nil || *next.Nonce != stored.Nonce+1 {
		t.Errorf("the next operation is %+v, %v", next, err)
	}
}

// A configuration cannot list a sender whose key it lacks, so a caller loses its access together with the key.
func TestBothVerbsLeaveAPaymentOpenWhenItsKeyIsGone(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	router := startMember(t)
	for _, err := router.Status(ctx, key); err != nil; _, err = router.Status(ctx, key) {
		check(t, ctx.Err())
	}
	for name, c := range map[string]struct {
		senders    []access.Sender
		allSenders bool
		from       common.Address
		want       client.Code
	}{
		"the key is gone":                {nil, true, from, client.Unavailable},
		"the key is gone, and so access": {nil, false, from, client.Unavailable},
		"only access is gone":            {[]access.Sender{{Address: from}}, false, from, client.Unauthorized},
		"it never was a sender":          {nil, true, to, client.UnknownSender},
	} {
		caller := &access.Caller{Name: "worker", Role: access.Send, AllSenders: c.allSenders, Tokens: []access.Digest{access.Hash("token")}}
		s := service.New(service.Config{Router: router, Directory: access.NewDirectory([]*access.Caller{caller}, map[uint64][]access.Sender{key.Chain: c.senders}, nil)})
		request := service.Request[service.SubmitBody]{Caller: worker(s), Target: service.Target{Chain: target.Chain, Sender: c.from.Hex()}, Body: payment("pay", 1)}
		if _, err := s.Submit(ctx, request); !errors.Is(err, c.want) {
			t.Errorf("%s: Submit got %v", name, err)
		}
		_, failure := s.Send(ctx, service.SendRequest{Caller: worker(s), Chain: key.Chain, From: c.from, To: &to})
		if failure == nil || failure.Code != c.want || failure.MayBePaid() != (c.want == client.Unavailable) {
			t.Errorf("%s: Send got %+v", name, failure)
		}
	}
}

func TestASearchFindsAPaymentWhoseKeyIsGone(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	router := startMember(t)
	order := book.Order{ID: "pay", Caller: "worker", Intent: storage.Intent{To: &to, Value: big.NewInt(1)}}
	for stored := (*storage.Entry)(nil); stored == nil; stored, _, _ = router.Submit(ctx, key, order, actors.Wait{}) {
		check(t, ctx.Err())
	}
	for allSenders, want := range map[bool]int{true: 1, false: 0} {
		caller := &access.Caller{Name: "worker", Role: access.Send, AllSenders: allSenders, Tokens: []access.Digest{access.Hash("token")}}
		s := service.New(service.Config{Router: router, Directory: access.NewDirectory([]*access.Caller{caller}, map[uint64][]access.Sender{key.Chain: nil}, nil)})
		page, err := s.Operations(ctx, service.Request[client.SearchRequest]{Caller: worker(s), Body: client.SearchRequest{ID: order.ID}})
		if err != nil || len(page.Operations) != want {
			t.Errorf("with access %t it found %d, %v", allSenders, len(page.Operations), err)
		}
	}
}

func TestASlotlessOperationShowsNoNonce(t *testing.T) {
	operation := storage.Operation{ID: "pay", Slotless: &storage.Slotless{State: storage.Cancelled}, Cancellation: &storage.Cancellation{}}
	if shown := new(service.Renderer).Operation(key, operation.AsEntry()); shown.Nonce != nil {
		t.Errorf("it has nonce %d", *shown.Nonce)
	}
}
