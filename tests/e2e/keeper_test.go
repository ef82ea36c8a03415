package e2e

import (
	"fmt"
	"io"
	"math/big"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// keeper is a run of examples/keeper.py.
type keeper struct {
	*h.Process
	t      *testing.T
	prices io.Writer
}

func startKeeper(t *testing.T, d *h.Dispatcher, env ...string) keeper {
	python, _ := h.Python(t)
	cmd := exec.CommandContext(t.Context(), python, "-B", filepath.Join(h.Root(), "examples", "keeper.py"))
	cmd.Env = append(slices.Clone(env), "PYTHONPATH="+filepath.Join(h.Root(), "clients", "python"), "DISPATCHER_RPC=http://"+d.RPC, "DISPATCHER_TOKEN="+h.Token)
	prices := h.Must(cmd.StdinPipe())(t)
	return keeper{h.Spawn(t, cmd), t, prices}
}

// publish gives round n the price 1000+n, and returns its id.
func (k keeper) publish(round int) (id string) {
	k.t.Helper()
	id = fmt.Sprint("price-", round)
	h.Must(fmt.Fprintln(k.prices, round, 1000+round))(k.t)
	h.Eventually(k.t, id+" is stored", func() bool { return strings.Contains(k.Output(), id+" is stored") })
	return id
}

func TestTheKeeperLandsItsNewestPrice(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, h.Manual)
	d := h.Start(t, h.On(chain))
	sender := d.Sender()
	awaitPooled := func(id string) (offer *big.Int) {
		h.Eventually(t, "the node has "+id, func() bool {
			attempts := get(t, sender, id).Attempts
			if len(attempts) == 0 {
				return false
			}
			offer = attempts[len(attempts)-1].MaxFeePerGas.Int()
			_, pending, _ := chain.TransactionByHash(t.Context(), attempts[len(attempts)-1].Hash)
			return pending
		})
		return offer
	}
	expectOnChain := func(round int, nonces uint64) {
		t.Helper()
		chain.MineUntil("the price is final", func() bool { return get(t, sender, fmt.Sprint("price-", round)).Final })
		call := slices.Concat(crypto.Keccak256([]byte("allowance(address,address)"))[:4], common.LeftPadBytes(h.Sender[:], 32))
		call = append(call, common.LeftPadBytes(devnet.Address(1).Bytes(), 32)...)
		price := h.Must(chain.CallContract(t.Context(), ethereum.CallMsg{To: &devnet.TokenAddress, Data: call}, nil))(t)
		expectEqual(t, "the price", new(big.Int).SetBytes(price).Int64(), int64(1000+round))
		expectEqual(t, "nonces used", chain.Nonce(h.Sender), nonces)
	}

	// No block comes for 18 rounds, so 16 share a nonce and two the next.
	k := startKeeper(t, d)
	for round := 1; round <= 18; round++ {
		awaitPooled(k.publish(round))
	}
	expectOnChain(18, 2)
	expectWords(t, k.Output(), "price-17 takes a new nonce: conflict", "limit of 16")
	await(t, sender, "price-16", client.StateSucceeded)
	for _, loser := range []string{"price-1", "price-15", "price-17"} {
		expectEqual(t, "the reason of "+loser, await(t, sender, loser, client.StateCancelled).Reason, "replaced")
	}
	offer := awaitPooled(k.publish(19))
	expectWords(t, k.Output(), "price-19 takes a new nonce: conflict")

	// A new run repeats a round that had another replaces, and has a ceiling that cannot outbid the next.
	k = startKeeper(t, d, "MAX_FEE_PER_GAS="+offer.String())
	k.publish(18)
	k.publish(19)
	awaitPooled(k.publish(20))
	expectWords(t, k.Output(), "price-20 takes a new nonce: invalid_request", "must offer")
	expectOnChain(20, 4)
}
