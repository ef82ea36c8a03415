package e2e

import (
	"errors"
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// The seventh rule, for storage that is down, is tested in package rpcgate.

func TestRule1NonceRulesApplyOnlyWithThePoolOn(t *testing.T) {
	o := prepareHedera(t, quick).start("")
	o.PauseMirror()
	tx := o.send(0)
	expectEqual(t, "nonces used when the wallet is answered", o.Nonce(wallet), 1)
	o.expectCounts(0, 0)
	h.Check(t, o.try(tx))
	expectEqual(t, "envelopes after a resend", o.Stats().Accepted, 1)
	// Nothing is known of this before consensus answers.
	expectError(t, o.try(o.signed(walletKey, 5, 2)), "nonce too high")
	expectEqual(t, "WRONG_NONCE", o.WrongNonces(), 1)
	o.SetPayerBalance(0)
	expectError(t, o.try(o.signed(walletKey, 1, 1)), "payer 0.0.2 is out of funds")
	o.SetPayerBalance(1e12)

	o.d.Env = append(o.d.Env, "ENABLE_TX_POOL=true")
	o.d.Crash()
	o.ResumeMirror()
	o.awaitLatest(1)
	o.PauseConsensus()
	o.send(1)
	o.expectCounts(1, 2)
}

func TestAnUnrecordedSendThatGetsWrongNonceIsJudgedByItsHash(t *testing.T) {
	o := prepareHedera(t, quick).start("")
	o.PauseMirror()
	o.sendElsewhere(walletKey, 0, 1)
	o.Await(wallet, 1, o.to, 1)
	paid, rival := make(chan error), make(chan error)
	go func() { paid <- o.try(o.signed(walletKey, 0, 1)) }()
	go func() { rival <- o.try(o.signed(walletKey, 0, 2)) }()
	h.Eventually(t, "both have failed at consensus", func() bool { return o.WrongNonces() == 2 })
	o.ResumeMirror()
	h.Check(t, <-paid)
	expectError(t, <-rival, "nonce too low")
}

func TestRule2LatestIsTheMirrorsAndPendingIsExact(t *testing.T) {
	o := startHedera(t, quick)
	o.PauseMirror()
	o.PauseConsensus()
	o.send(0)
	o.send(1)
	o.expectCounts(0, 2)
	o.ResumeConsensus()
	o.awaitEmptyPool()
	o.expectCounts(0, 2) // the plain sum would be 0
	o.d.Crash()
	o.expectCounts(0, 2)
	o.ResumeMirror()
	o.awaitLatest(2)
	o.expectCounts(2, 2)
}

func TestRule3AUsedOrHeldNonceFailsThePrecheck(t *testing.T) {
	o := startHedera(t, quick)
	o.sendElsewhere(walletKey, 0, 1)
	o.awaitLatest(1)
	expectError(t, o.try(o.signed(walletKey, 0, 2)), "nonce too low: next nonce 1, tx nonce 0")
	o.PauseConsensus()
	held := o.send(1)
	expectError(t, o.try(o.signed(walletKey, 1, 2, func(tx *types.DynamicFeeTx) { tx.GasFeeCap = h.Tinybar(500) })), "nonce too low: next nonce 2, tx nonce 1")
	h.Check(t, o.try(held))
	o.ResumeConsensus()
	o.Await(wallet, 2, o.to, 2)
	expectEqual(t, "envelopes", o.Stats().Accepted, 1)
}

func (o *onHedera) sendAtOnce(nonces ...uint64) {
	o.t.Helper()
	var group errgroup.Group
	for _, nonce := range nonces {
		group.Go(func() error { return o.try(o.signed(walletKey, nonce, 1)) })
	}
	h.Check(o.t, group.Wait())
}

func TestRule4NoncesCountedByTheWalletAllGoThrough(t *testing.T) {
	o := startHedera(t, quick)
	o.PauseConsensus()
	o.sendAtOnce(0, 1, 2)
	o.expectCounts(0, 3)
	o.awaitAdmitted(3) // with no receipt to wait for
	o.ResumeConsensus()
	o.Await(wallet, 3, o.to, 3)
	expectEqual(t, "WRONG_NONCE", o.WrongNonces(), 0)
}

func TestRule5RecordedBeforeSubmissionAndRemovedAfterConsensus(t *testing.T) {
	o := startHedera(t, quick)
	o.PauseMirror()
	o.SetNodeDown("0.0.3", true)
	succeeds := o.send(0)
	o.d.Crash()
	expectEqual(t, "the pool before any submission", poolCounts(t, o.gate), `{"pending":"0x1","queued":"0x0"}`)
	expectEqual(t, "envelopes", o.Stats().Accepted, 0)
	o.SetNodeDown("0.0.3", false)
	o.awaitEmptyPool()
	expectEqual(t, "its fate", fate(t, o.gate, succeeds.Hash()), "included")

	o.FailNext(int32(services.ResponseCodeEnum_INVALID_ETHEREUM_TRANSACTION))
	fails := o.send(1)
	o.awaitEmptyPool()
	expectEqual(t, "its fate", fate(t, o.gate, fails.Hash()), "dropped: failed")
	o.Await(wallet, 1, o.to, 1)
}

func TestRule6NoStaleEntrySurvivesARestart(t *testing.T) {
	for mode, landed := range map[string]uint64{"resume": 2, "clear": 1} {
		t.Run(mode, func(t *testing.T) {
			o := prepareHedera(t, quick).start(poolOn + "\non_restart = \"" + mode + "\"")
			o.LoseNext(2)
			o.send(0)
			o.send(1)
			o.awaitAdmitted(2)
			o.d.Kill()
			o.RestartNode("0.0.3")
			o.sendElsewhere(walletKey, 0, 10)
			o.Await(wallet, 1, o.to, 10)
			o.d.Start()
			if mode == "clear" {
				expectEqual(t, "the pool", poolCounts(t, o.gate), `{"pending":"0x0","queued":"0x0"}`)
			}
			o.awaitEmptyPool()
			o.awaitLatest(landed)
			o.expectCounts(landed, landed)
			o.Await(wallet, landed, o.to, 9+int64(landed))
		})
	}
}

func TestRule8ANonceBeyondAGapMustBeSentAgain(t *testing.T) {
	o := startHedera(t, quick)
	early := o.signed(walletKey, 1, 1)
	expectError(t, o.try(early), "nonce too high: next nonce 0, tx nonce 1")
	expectEqual(t, "its fate", fate(t, o.gate, early.Hash()), "unknown")
	o.send(0)
	o.awaitEmptyPool()
	o.Await(wallet, 1, o.to, 1)
	h.Check(t, o.try(early))
	o.Await(wallet, 2, o.to, 2)
}

func TestBadInputOnHederaCostsThePayerNothing(t *testing.T) {
	o := prepareHedera(t, quick, `payer_budget_per_wallet = "14hbar"`)
	guarded := devnet.Address(18)
	o.SetReceiverSigRequired(guarded)
	o.start(poolOn)
	type change = func(*types.DynamicFeeTx)
	h.Eventually(t, "the mirror shows the guarded account", func() bool {
		_, err := o.d.Sender().Submit(patient(t), client.SubmitRequest{ID: "x", To: new(client.Address(guarded)), Value: client.NewWei(h.Tinybar(1e15))})
		return errors.Is(err, client.InvalidRequest)
	})
	for words, mistake := range map[string]change{
		"9999999999 wei is less than one tinybar, which is 10000000000":         func(tx *types.DynamicFeeTx) { tx.Value = big.NewInt(1e10 - 1) },
		"less than block base fee: maxFeePerGas: 700000000000, baseFee: 710000": func(tx *types.DynamicFeeTx) { tx.GasFeeCap = h.Tinybar(70) },
		"gas limit too high: have 15000001, limit 15000000":                     func(tx *types.DynamicFeeTx) { tx.Gas = 15_000_001 },
		"intrinsic gas too low: have 20000, want 21000":                         func(tx *types.DynamicFeeTx) { tx.Gas = 20_000 },
		"insufficient funds for gas * price + value: balance":                   func(tx *types.DynamicFeeTx) { tx.Value = h.Tinybar(1e15) },
		"no payment to the zero address":                                        func(tx *types.DynamicFeeTx) { tx.To = &common.Address{} },
		"stands for 0.0.629145":                                                 func(tx *types.DynamicFeeTx) { tx.To = new(common.HexToAddress("0x99999")) },
		"must sign for what it receives":                                        func(tx *types.DynamicFeeTx) { tx.To = &guarded },
		"max initcode size exceeded":                                            func(tx *types.DynamicFeeTx) { tx.To, tx.Data, tx.Gas = nil, make([]byte, 49153), 1e6 },
		"oversized data: 131073 bytes, limit 131072":                            func(tx *types.DynamicFeeTx) { tx.Data, tx.Gas = make([]byte, 131073), 2e6 },
	} {
		expectError(t, o.try(o.signed(walletKey, 0, 1, mistake)), words)
	}
	expectError(t, o.try(o.signed(h.Must(crypto.GenerateKey())(t), 0, 1)), "insufficient funds", "balance 0")
	setCode := types.MustSignNewTx(walletKey, types.LatestSignerForChainID(big.NewInt(298)), &types.SetCodeTx{Gas: 1e5})
	expectError(t, o.try(setCode), "transaction type not supported")

	sender := o.d.Sender()
	for words, mistake := range map[string]func(*client.SubmitRequest){
		"value: 1 wei is less than one tinybar":            func(r *client.SubmitRequest) { r.Value = client.NewWei(oneWei) },
		"the ceiling is 700 gwei, and the chain asks 710":  func(r *client.SubmitRequest) { r.MaxFeePerGas = client.NewWei(h.Tinybar(70)) },
		"gas: transaction gas limit too high: have 150000": func(r *client.SubmitRequest) { r.Gas = 15_000_001 },
	} {
		request := o.pay("bad")
		mistake(&request)
		_, err := sender.Submit(patient(t), request)
		expectCode(t, err, client.InvalidRequest, words)
	}
	expectEqual(t, "calls to a node", o.Stats().Calls, 0)

	jumbo := o.signed(walletKey, 0, 1, func(tx *types.DynamicFeeTx) { tx.Data, tx.Gas = make([]byte, 131072), 2e6 })
	h.Check(t, o.try(jumbo))
	o.Await(wallet, 1, o.to, 1)
}
