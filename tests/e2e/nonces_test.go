package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

func TestConcurrentOperationsShareTheNextNonces(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	for nonce := range uint64(7) {
		chain.Send(devnet.Key(h.SenderIndex), nonce, h.NewAddress(), 1)
	}
	h.Eventually(t, "the chain's nonce is 7", func() bool { return chain.Nonce(h.Sender) == 7 })
	sender := h.Start(t, h.On(chain)).Sender()
	acceptStrangers(t, sender) // the key has a history

	ids, nonces := []string{"a", "b", "c"}, make([]uint64, 3)
	var group errgroup.Group
	for i, id := range ids {
		group.Go(func() error {
			operation, err := sender.Submit(patient(t), payment(id, to, 100))
			if err == nil {
				nonces[i] = *operation.Nonce
			}
			return err
		})
	}
	h.Check(t, group.Wait())
	if !slices.Equal(slices.Sorted(slices.Values(nonces)), []uint64{7, 8, 9}) {
		t.Fatalf("nonces are %v, want 7, 8 and 9", nonces)
	}

	repeatA := func() {
		expectEqual(t, "a's nonce", *submit(t, sender, payment("a", to, 100)).Nonce, nonces[0])
		_, err := sender.Submit(patient(t), payment("a", to, 101))
		expectCode(t, err, client.IntentMismatch, "value")
		_, err = sender.Submit(patient(t), payment("a", h.NewAddress(), 100))
		expectCode(t, err, client.IntentMismatch, "to")
	}
	repeatA()
	for _, id := range ids {
		await(t, sender, id, client.StateSucceeded)
	}
	repeatA()
	chain.Expect(h.Sender, 10, to, 300)
}

const (
	workerVariable = "E2E_WORKER"
	workerPayments = 50
)

// runWorker is a separate process that submits each of its payments twice, as a worker that retries would.
func runWorker(url, name string, to common.Address) error {
	c, err := client.Connect(url, h.Caller, h.Token)
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(context.Background(), h.Patience)
	defer cancel()
	for _, wait := range []client.Wait{"", client.WaitFinal} {
		for i := range workerPayments {
			request := payment(fmt.Sprintf("%s-%d", name, i), to, 1)
			request.Wait, request.WaitTimeout = wait, client.Duration(h.Patience)
			operation, err := c.Sender(devnet.EVMChainID, client.Address(h.Sender)).Submit(ctx, request)
			if err != nil {
				return err
			}
			if wait != "" && operation.State != client.StateSucceeded {
				return fmt.Errorf("%s is %s", operation.ID, operation.State)
			}
		}
	}
	return nil
}

func TestFourProcessesShareOneKey(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, fastBlocks)
	d := h.Start(t, h.On(chain))
	var workers []*h.Process
	var recipients []common.Address
	for i := range 4 {
		recipients = append(recipients, h.NewAddress())
		cmd := exec.CommandContext(t.Context(), os.Args[0], d.NATS, fmt.Sprint("worker", i), recipients[i].Hex())
		cmd.Env = append(os.Environ(), workerVariable+"=1")
		workers = append(workers, h.Spawn(t, cmd))
	}
	for _, worker := range workers {
		expectEqual(t, "a worker's exit code", worker.Wait(), 0)
	}
	for _, to := range recipients {
		chain.Expect(h.Sender, 4*workerPayments, to, workerPayments)
	}
}

func TestOneAddressOnTwoChainsHasTwoSequences(t *testing.T) {
	t.Parallel()
	geth, anvil, to := h.Geth(t, fastBlocks), h.Anvil(t), h.NewAddress()
	c := h.Start(t, h.On(geth), h.On(anvil)).Connect()
	for chain, count := range map[*h.Chain]uint64{geth: 3, anvil: 2} {
		sender := c.Sender(chain.ID, client.Address(h.Sender))
		// The same ids, with another intent on each chain.
		for i := range count {
			expectEqual(t, "the nonce", *submit(t, sender, payment(fmt.Sprint(i), to, int64(count))).Nonce, i)
		}
		await(t, sender, fmt.Sprint(count-1), client.StateSucceeded)
	}
	geth.Expect(h.Sender, 3, to, 9)
	anvil.Expect(h.Sender, 2, to, 4)
}

func TestAnIdleSenderWithASharedKeyMovesPastNoncesUsedElsewhere(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, h.Manual), h.NewAddress()
	sender := startWithTerms(t, sharedKey, h.On(chain)).Sender()
	submit(t, sender, payment("first", to, 1))
	chain.AwaitPending(h.Sender, 1)
	chain.Mine(1)
	await(t, sender, "first", client.StateSucceeded)

	chain.Send(devnet.Key(h.SenderIndex), 1, to, 10)
	chain.AwaitPending(h.Sender, 2)
	expectEqual(t, "the nonce", *submit(t, sender, payment("second", to, 100)).Nonce, 2)
	chain.AwaitPending(h.Sender, 3)
	chain.Mine(1)
	await(t, sender, "second", client.StateSucceeded)
	chain.Expect(h.Sender, 3, to, 111)
}

func TestE2ARevertInEstimationTakesNoNonce(t *testing.T) {
	t.Parallel()
	chain, to := h.Geth(t, fastBlocks), h.NewAddress()
	sender := h.Start(t, h.On(chain)).Sender()
	contract := deploy(t, sender, "deploy", refuser)

	_, err := sender.Submit(patient(t), payment("bad", contract, 0))
	expectCode(t, err, client.WouldRevert, "execution reverted: no")
	_, err = sender.Get(patient(t), client.GetRequest{ID: "bad"})
	expectCode(t, err, client.NotFound, "bad")

	expectEqual(t, "the nonce", *submit(t, sender, payment("good", to, 5)).Nonce, 1)
	await(t, sender, "good", client.StateSucceeded)
	chain.Expect(h.Sender, 2, to, 5)
}

func TestWhatCannotSucceedIsRefusedOnEveryNode(t *testing.T) {
	t.Parallel()
	for _, chain := range []*h.Chain{h.Geth(t, h.Manual), h.Anvil(t)} {
		sender := h.Start(t, h.On(chain)).Sender()
		tooMuch := payment("too much", h.NewAddress(), 0)
		tooMuch.Value.Int().Lsh(oneWei, 100)
		badInput := client.SubmitRequest{ID: "precompile", To: new(client.Address(common.HexToAddress("0x09"))), Data: []byte{1}}
		expectCode(t, refusalOf(t, sender, tooMuch), client.InsufficientFunds, "has 10000 ether")
		expectCode(t, refusalOf(t, sender, badInput), client.WouldRevert, "")
	}
}

func TestTheReceiptDecidesTheOutcome(t *testing.T) {
	t.Parallel()
	chain := h.Geth(t, fastBlocks)
	sender := h.Start(t, h.On(chain)).Sender()
	refusing, announcing := deploy(t, sender, "refuser", refuser), deploy(t, sender, "announcer", announcer)

	forced := payment("forced", refusing, 7)
	forced.Gas = 100_000
	submit(t, sender, forced)
	expectEqual(t, "the status", await(t, sender, "forced", client.StateReverted).Receipt.Status, 0)
	// The id is looked up before the estimate, which would now fail.
	expectEqual(t, "the state", submit(t, sender, payment("forced", refusing, 7)).State, client.StateReverted)

	before := chain.Balance(h.Sender)
	submit(t, sender, client.SubmitRequest{ID: "log", To: new(client.Address(announcing)), Data: []byte("hello")})
	receipt := await(t, sender, "log", client.StateSucceeded).Receipt
	expectEqual(t, "the fee", receipt.Fee.String(), before.Sub(before, chain.Balance(h.Sender)).String())
	if len(receipt.Logs) != 1 || string(receipt.Logs[0].Data) != "hello" || receipt.Logs[0].Topics[0] != common.HexToHash("0x07") {
		t.Fatalf("logs are %+v", receipt.Logs)
	}
	chain.Expect(h.Sender, 4, refusing, 0)
}
