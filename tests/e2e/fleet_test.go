package e2e

import (
	"crypto/ecdsa"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// fleet is a dispatcher on default settings with several senders, the first of which form the group "hot".
type fleet struct {
	t       *testing.T
	chain   *h.Chain
	d       *h.Dispatcher
	client  *client.Client
	hot     client.Sender
	senders []client.Sender
	to      common.Address
}

func fleetKeys(count int) (keys []*ecdsa.PrivateKey) {
	for i := range count {
		keys = append(keys, devnet.Key(h.SenderIndex+i))
	}
	return keys
}

func startFleet(t *testing.T, chain *h.Chain, senders, members int) *fleet {
	t.Helper()
	f := &fleet{t: t, chain: chain, d: h.Configure(t, h.OnDefaults(chain.ID, chain.URL)), to: h.NewAddress()}
	f.d.Keys = fleetKeys(senders)
	f.client = f.d.With(h.GroupTable("hot", f.d.Keys[:members]...)).Start().Connect()
	f.hot = f.client.SenderNamed(chain.ID, "hot")
	for i := range senders {
		f.senders = append(f.senders, f.client.Sender(chain.ID, client.Address(f.address(i))))
	}
	f.awaitUsable(members)
	return f
}

func (f *fleet) address(sender int) common.Address { return h.Address(f.d.Keys[sender]) }

// senderOf is the place of the operation's sender, or -1 while it has none.
func (f *fleet) senderOf(operation client.Operation) int {
	return slices.IndexFunc(f.d.Keys, func(key *ecdsa.PrivateKey) bool { return h.Address(key) == common.Address(operation.From) })
}

func (f *fleet) awaitUsable(members int) {
	f.t.Helper()
	h.Eventually(f.t, fmt.Sprintf("%d members can take work", members), func() bool { return status(f.t, f.hot).Group.Usable == members })
}

// reconfigure replaces the group's table, and returns the log of the reload.
func (f *fleet) reconfigure(tables ...string) string {
	f.t.Helper()
	f.d.Tables = strings.Join(tables, "\n")
	return f.d.Reload()
}

// awaitNode waits until the node has the operation's newest attempt.
func (f *fleet) awaitNode(sender client.Sender, id string) (operation client.Operation) {
	f.t.Helper()
	h.Eventually(f.t, id+" is signed", func() bool {
		operation = get(f.t, sender, id)
		return len(operation.Attempts) > 0
	})
	awaitPooled(f.t, f.chain, newest(operation).Hash)
	return operation
}

func (f *fleet) pool(sender client.Sender, request client.SubmitRequest) client.Operation {
	f.t.Helper()
	return f.awaitNode(sender, submit(f.t, sender, request).ID)
}

// promptGeth mines when it is told to, and finalizes each block at once. Otherwise the local chain finalizes every 32nd.
func promptGeth(t *testing.T) *h.Chain {
	t.Helper()
	return h.GethWith(t, devnet.EVMConfig{BlockTime: h.Manual, FinalAtOnce: true})
}

// finalize mines what the node holds, and makes that block final.
func finalize(t *testing.T, chain *h.Chain) {
	t.Helper()
	chain.Mine(1)
	mined, final := h.Must(chain.BlockNumber(t.Context()))(t), big.NewInt(rpc.FinalizedBlockNumber.Int64())
	for h.Must(chain.HeaderByNumber(t.Context(), final))(t).Number.Uint64() < mined {
		chain.Mine(1)
	}
}

// settle has the operations succeed, and checks each against the chain. It returns the last.
func (f *fleet) settle(sender client.Sender, ids ...string) (paid client.Operation) {
	f.t.Helper()
	for _, id := range ids {
		f.awaitNode(sender, id)
	}
	finalize(f.t, f.chain)
	for _, id := range ids {
		paid = await(f.t, sender, id, client.StateSucceeded)
		tx, pending, err := f.chain.TransactionByHash(f.t.Context(), paid.Receipt.Hash)
		h.Check(f.t, err)
		from := h.Must(types.Sender(types.LatestSignerForChainID(tx.ChainId()), tx))(f.t)
		expectEqual(f.t, "the chain's view of "+id, fmt.Sprint(pending, from, tx.Nonce(), tx.Value()), fmt.Sprint(false, paid.From, *paid.Nonce, paid.Value))
	}
	return paid
}

// expectUsed checks how many nonces the senders have used together, and what the recipient holds.
func (f *fleet) expectUsed(nonces uint64, wei int64) {
	f.t.Helper()
	var used uint64
	for i := range f.senders {
		used += f.chain.Nonce(f.address(i))
	}
	expectEqual(f.t, "the nonces used and the wei received", fmt.Sprint(used, f.chain.Balance(f.to)), fmt.Sprint(nonces, wei))
}

func expectWaiting(t *testing.T, operation client.Operation) {
	t.Helper()
	if operation.State != client.StateWaiting || operation.Nonce != nil {
		t.Fatalf("%s is %s with the nonce %v, want it to wait without one", operation.ID, operation.State, operation.Nonce)
	}
}

// expectEndedFree checks that the operation was cancelled for that reason, and that nothing was signed for it.
func expectEndedFree(t *testing.T, operation client.Operation, reason string) {
	t.Helper()
	expectEqual(t, "the end of "+operation.ID, fmt.Sprintf("%s %s %s", operation.State, operation.Reason, operation.Verdict), "cancelled "+reason+" never")
	if operation.Nonce != nil || operation.Receipt != nil || len(operation.Attempts) > 0 {
		t.Fatalf("%s has a nonce, a receipt or an attempt: %+v", operation.ID, operation)
	}
}
