package e2e

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rpc"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// H14 is in hedera_wallets_test.go.

func TestH1AMirrorTenSecondsBehind(t *testing.T) {
	lagging := quick
	lagging.MirrorLag = 10 * time.Second
	o := prepareHedera(t, lagging).start(poolOn + "\nreply_hold = \"50ms\"")
	for range 50 {
		o.send(pendingNonce(t, o.gate))
	}
	o.Await(wallet, 50, o.to, 50)
	expectEqual(t, "WRONG_NONCE", o.WrongNonces(), 0)
}

func TestH2NoncesArriveShuffled(t *testing.T) {
	o := prepareHedera(t, quick)
	o.d.WithCaller("operator", `role = "operate"`, `senders = ["*"]`)
	o.start(poolOn + "\nreorder_window = \"8s\"\nfallback_after = \"10s\"")
	early := make(chan error)
	go func() { early <- o.try(o.signed(walletKey, 1, 1)) }()
	operator := client.New(connect(t, o.d, "operator", h.TokenOf("operator")), h.TokenOf("operator"))
	defer operator.Close()
	h.Eventually(t, "the early nonce has reached the wallet's actor", func() bool {
		_, err := operator.Sender(o.gate.ID, client.Address(wallet)).Status(patient(t))
		return err == nil
	})
	o.send(0)
	h.Check(t, <-early)

	var batch []rpc.BatchElem
	for i := range uint64(20) {
		raw := h.Must(o.signed(walletKey, 2+(i*7+13)%20, 1).MarshalBinary())(t)
		batch = append(batch, rpc.BatchElem{Method: "eth_sendRawTransaction", Args: []any{hexutil.Bytes(raw)}, Result: new(common.Hash)})
	}
	h.Check(t, o.gate.Client.Client().BatchCallContext(patient(t), batch))
	for _, sent := range batch {
		h.Check(t, sent.Error)
	}
	o.Await(wallet, 22, o.to, 22)
	expectEqual(t, "WRONG_NONCE", o.WrongNonces(), 0)
}

func TestH3TheSameBytesAreSubmittedOnce(t *testing.T) {
	o := startHedera(t, quick)
	o.PauseMirror()
	o.PauseConsensus()
	o.sendAtOnce(0, 0, 0)
	o.send(0)
	o.ResumeConsensus()
	o.awaitEmptyPool()
	o.send(0) // it has run, and the mirror does not know
	o.Await(wallet, 1, o.to, 1)
	expectEqual(t, "calls to a node", o.Stats().Calls, 1)
}

func TestH4ANonceIsSpentThroughAnotherRelay(t *testing.T) {
	o := startHedera(t, quick)
	o.send(0)
	o.Await(wallet, 1, o.to, 1)
	o.sendElsewhere(walletKey, 1, 10)
	o.awaitLatest(2)
	o.expectCounts(2, 2)

	// And when it wins a race, before the mirror shows it.
	o.PauseMirror()
	o.sendElsewhere(walletKey, 2, 100)
	o.Await(wallet, 3, o.to, 111)
	loser := o.send(2)
	o.send(3)
	o.Await(wallet, 4, o.to, 112)
	o.ResumeMirror()
	o.awaitFate(loser, "dropped: nonce_used")
	o.expectCounts(4, 4)
}

func TestH5TheFirstOfThreeFailsWithoutUsingItsNonce(t *testing.T) {
	o := startHedera(t, quick)
	sender := o.d.Sender()
	o.PauseConsensus()
	sent := []*types.Transaction{o.send(0), o.send(1), o.send(2)}
	for _, id := range []string{"a", "b", "c"} {
		submit(t, sender, o.pay(id))
	}
	o.awaitAdmitted(6)
	o.SetBalance(wallet, 0)
	o.SetBalance(h.Sender, 0)
	o.ResumeConsensus()

	o.awaitEmptyPool()
	o.expectCounts(0, 0)
	for i, want := range []string{"dropped: failed", "dropped: nonce_gap", "dropped: nonce_gap"} {
		expectEqual(t, "a fate", fate(t, o.gate, sent[i].Hash()), want)
		expectWords(t, call[struct{ Detail string }](t, o.gate, "dispatcher_getTransactionStatus", sent[i].Hash()).Detail, "insufficient funds")
		expectEqual(t, "a receipt", string(call[json.RawMessage](t, o.gate, "eth_getTransactionReceipt", sent[i].Hash())), "null")
	}
	awaitBlocked(t, sender, "insufficient_funds")
	o.SetBalance(h.Sender, 1e10)
	expectEqual(t, "attempts", len(await(t, sender, "c", client.StateSucceeded).Attempts), 1)
	o.Await(h.Sender, 3, o.to, 3)
}

func TestH6ThePayerIsOutOfFunds(t *testing.T) {
	o := startHedera(t, quick)
	sender := o.d.Sender()
	o.SetPayerBalance(0)
	submit(t, sender, o.pay("pay"))
	expectWords(t, *awaitBlocked(t, sender, "payer_funds").BlockedDetail, "0.0.2")
	expectEqual(t, "the state", get(t, sender, "pay").State, client.StateSent)
	refused := o.signed(walletKey, 0, 1)
	expectError(t, o.try(refused), "payer 0.0.2 is out of funds")
	o.expectCounts(0, 0)

	o.SetPayerBalance(1e12)
	await(t, sender, "pay", client.StateSucceeded)
	awaitBlocked(t, sender, "")
	h.Check(t, o.try(refused))
	o.Await(wallet, 1, o.to, 2)
}

func TestH7TheNodeLosesAnEnvelope(t *testing.T) {
	o := startHedera(t, quick, `rebroadcast_after = "1s"`)
	sender := o.d.Sender()
	o.LoseNext(1)
	submit(t, sender, o.pay("lost"))
	o.awaitAdmitted(1)
	first := get(t, sender, "lost").Attempts[0]
	submit(t, sender, o.pay("behind it"))
	second := await(t, sender, "lost", client.StateSucceeded).Attempts[0]
	if first.TransactionID == "" || second.TransactionID == first.TransactionID || second.Hash != first.Hash {
		t.Fatalf("%+v became %+v", first, second)
	}
	o.Await(h.Sender, 2, o.to, 2)

	o.LoseNext(3)
	o.send(0)
	o.Await(wallet, 1, o.to, 3)
}

func TestH8TheMirrorsNonceIsOneTooHigh(t *testing.T) {
	o := prepareHedera(t, quick)
	o.SkewMirrorNonce(wallet, 1)
	o.SkewMirrorNonce(h.Sender, 1)
	o.start(poolOn)
	o.expectCounts(1, 1)
	o.awaitFate(o.send(1), "dropped: nonce_gap")
	o.expectCounts(1, 0)
	o.send(0)
	o.Await(wallet, 1, o.to, 1)

	// An operation keeps its nonce, so there the node is asked first.
	sender := o.d.Sender()
	expectEqual(t, "the nonce", *submit(t, sender, o.pay("pay")).Nonce, 0)
	await(t, sender, "pay", client.StateSucceeded)
	expectEqual(t, "WRONG_NONCE", o.WrongNonces(), 1)
}

func TestH9OnlyTheSuccessIsEverAReceipt(t *testing.T) {
	o := startHedera(t, quick)
	tx := o.signed(walletKey, 1, 1)
	receipt := func() *types.Receipt { return call[*types.Receipt](t, o.gate, "eth_getTransactionReceipt", tx.Hash()) }
	expectEqual(t, "the receipt while it is missing", receipt(), nil)
	o.sendElsewhere(walletKey, 1, 1)
	o.sendElsewhere(walletKey, 0, 1)
	o.awaitLatest(1)
	expectEqual(t, "WRONG_NONCE", o.WrongNonces(), 1)
	expectEqual(t, "the receipt after WRONG_NONCE", receipt(), nil)
	h.Check(t, o.try(tx))
	o.awaitLatest(2)
	expectEqual(t, "the status", receipt().Status, types.ReceiptStatusSuccessful)
}

func TestH10TheGasPriceChanges(t *testing.T) {
	o := startHedera(t, quick)
	o.send(0)
	o.Await(wallet, 1, o.to, 1)
	o.SetGasPrice(90)
	expectEqual(t, "eth_gasPrice", h.Must(o.gate.SuggestGasPrice(t.Context()))(t).String(), h.Tinybar(90).String())
	expectError(t, o.try(o.signed(walletKey, 1, 1)), "baseFee: 900000000000")
	o.SetGasPrice(networkPrice)
	o.send(1)
	o.Await(wallet, 2, o.to, 2)
}

func TestH11AStatusThatTheSDKDoesNotKnow(t *testing.T) {
	const unheardOf = 9999
	o := startHedera(t, quick)
	sender := o.d.Sender()
	for i, fault := range []func(int32){o.RefuseNext, o.FailNext, o.RenameNextOutcome} {
		fault(unheardOf)
		submit(t, sender, o.pay(fmt.Sprint(i)))
		await(t, sender, fmt.Sprint(i), client.StateSucceeded)
	}
	o.Await(h.Sender, 3, o.to, 3)
	expectEqual(t, "WRONG_NONCE", o.WrongNonces(), 0)
	expectEqual(t, "whether a node was asked for the nonce", o.Stats().InfoQueries >= 2, true)
}

func TestH12ItRanWhileWeWereDown(t *testing.T) {
	o := startHedera(t, quick, `rebroadcast_after = "1s"`)
	sender := o.d.Sender()
	o.PauseMirror()
	o.PauseConsensus()
	submit(t, sender, o.pay("pay"))
	o.awaitAdmitted(1)
	o.d.Kill()
	o.ResumeConsensus()
	o.Await(h.Sender, 1, o.to, 1)
	o.PurgeReceipts()
	o.RestartNode("0.0.3")
	o.d.Start()

	h.Eventually(t, "the true nonce is learned", func() bool { return status(t, sender).ChainNonce == 1 })
	expectEqual(t, "the state before the mirror shows it", get(t, sender, "pay").State, client.StateSent)
	// Whoever wraps the bytes again gets WRONG_NONCE, and the mirror then has both results.
	o.d.Kill()
	o.sendElsewhere(devnet.Key(h.SenderIndex), 0, 1)
	h.Eventually(t, "a re-wrap has failed", func() bool { return o.WrongNonces() > 0 })
	o.d.Start()
	o.ResumeMirror()
	await(t, sender, "pay", client.StateSucceeded)
	o.Await(h.Sender, 1, o.to, 1)
}

func TestH13ThePriceRisesAboveWhatWasSigned(t *testing.T) {
	o := startHedera(t, quick, `max_fee_per_gas = "3000gwei"`)
	sender := o.d.Sender()
	o.PauseConsensus()
	submit(t, sender, o.pay("pay"))
	o.awaitAdmitted(1)
	o.SetGasPrice(400)
	o.ResumeConsensus()
	expectWords(t, *awaitBlocked(t, sender, "fee_ceiling").BlockedDetail, "the ceiling is 3000 gwei, and the chain asks 4000 gwei")

	o.SetGasPrice(250)
	operation := await(t, sender, "pay", client.StateSucceeded)
	expectEqual(t, "the offer", operation.Attempts[1].MaxFeePerGas.String(), h.Tinybar(300).String())
	expectEqual(t, "the fee", operation.Receipt.Fee.String(), h.Tinybar(250*int64(operation.Receipt.GasUsed)).String())
	if failed := o.Stats().Outcomes[services.ResponseCodeEnum_INSUFFICIENT_TX_FEE.String()]; failed > 4 {
		t.Fatalf("the payer paid for %d envelopes that could not run", failed)
	}
	o.Await(h.Sender, 1, o.to, 1)
}

func TestH13AnOperationThatIsPricedOutIsRaisedOrCancelled(t *testing.T) {
	o := startHedera(t, quick, `max_fee_per_gas = "3000gwei"`)
	sender := o.d.Sender()
	o.PauseConsensus()
	raised := o.pay("raised")
	raised.MaxFeePerGas = client.NewWei(h.Tinybar(100))
	submit(t, sender, raised)
	o.awaitAdmitted(1)
	o.SetGasPrice(200)
	o.ResumeConsensus()
	awaitBlocked(t, sender, "fee_ceiling")
	h.Must(sender.Bump(patient(t), client.BumpRequest{ID: "raised", MaxFeePerGas: client.NewWei(h.Tinybar(250))}))(t)
	await(t, sender, "raised", client.StateSucceeded)

	o.SetGasPrice(400)
	dear := o.pay("cancelled")
	dear.Deadline = time.Now().Add(time.Hour)
	submit(t, sender, dear)
	awaitBlocked(t, sender, "fee_ceiling")
	cancel(t, sender, "cancelled")
	expectEqual(t, "the no-op's offer", newest(await(t, sender, "cancelled", client.StateCancelled)).MaxFeePerGas.String(), h.Tinybar(600).String())
	o.Await(h.Sender, 2, o.to, 1)
}

func TestOnHederaACancelWaitsForTheEnvelopeInFlight(t *testing.T) {
	o := startHedera(t, quick)
	sender := o.d.Sender()
	o.PauseConsensus()
	submit(t, sender, o.pay("pay"))
	o.awaitAdmitted(1)
	expectEqual(t, "the cause", cancel(t, sender, "pay").Cancelling, "requested")
	o.ResumeConsensus()
	await(t, sender, "pay", client.StateSucceeded)
	o.Await(h.Sender, 1, o.to, 1)
}

func TestOnHederaAnotherExecutedHashDisplaces(t *testing.T) {
	o := startHedera(t, quick)
	sender := o.d.Sender()
	o.SetNodeDown("0.0.3", true)
	submit(t, sender, o.pay("taken"))
	submit(t, sender, o.pay("later"))
	o.sendElsewhere(senderKey, 0, 10)
	o.Await(h.Sender, 1, o.to, 10)
	o.SetNodeDown("0.0.3", false)
	expectEqual(t, "what displaced it", *await(t, sender, "taken", client.StateDisplaced).DisplacedBy, o.signed(senderKey, 0, 10).Hash())
	await(t, sender, "later", client.StateSucceeded)
	o.Await(h.Sender, 2, o.to, 11)
}
