package hedera_test

import (
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dispatcher/dispatcher/internal/devnet"
	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
)

func TestOutcomesAndWhoPays(t *testing.T) {
	type tx = types.DynamicFeeTx
	const fee = hedera.EnvelopeFee
	offer := func(tinybar int64) func(*tx) { return func(x *tx) { x.GasFeeCap.SetInt64(tinybar * weibars) } }
	for name, c := range map[string]struct {
		change                    func(*tx)
		allowance                 int64
		want                      string
		nonce                     uint64
		senderSpends, payerSpends int64
	}{
		"a high offer":       {offer(500), 0, "SUCCESS", 1, 21_000*price + 1, 0},
		"unused gas":         {func(x *tx) { x.Gas = 1_000_000 }, 0, "SUCCESS", 1, 21_000*price + 1, 0},
		"a low offer":        {offer(70), 20_999, "INSUFFICIENT_TX_FEE", 0, 0, fee},
		"a topped-up offer":  {offer(70), 21_000, "SUCCESS", 1, 21_000*70 + 1, 21_000},
		"no offer":           {offer(0), hbar, "SUCCESS", 1, 1, 21_000 * price},
		"payer refund first": {func(x *tx) { offer(70)(x); x.Gas = 30_000 }, hbar, "SUCCESS", 1, 21_000*price + 1, 0},
		"a high nonce":       {func(x *tx) { x.Nonce = 1 }, 0, "WRONG_NONCE", 0, 0, fee},
		"another chain":      {func(x *tx) { x.ChainID.SetInt64(296) }, 0, "WRONG_CHAIN_ID", 0, 0, fee},
		"an empty creation":  {func(x *tx) { x.To, x.Gas = nil, 60_000 }, 0, "INVALID_ETHEREUM_TRANSACTION", 0, 0, fee},
		"too much gas":       {func(x *tx) { x.Gas = 15_000_001 }, 0, "MAX_GAS_LIMIT_EXCEEDED", 0, 0, fee},
		"too much value":     {func(x *tx) { x.Value.Mul(x.Value, big.NewInt(funds)) }, 0, "INSUFFICIENT_PAYER_BALANCE", 0, 0, fee},
		"a revert":           {func(x *tx) { x.To, x.Gas, x.Data = nil, 60_000, []byte{0x5f, 0x5f, 0xfd} }, 0, "CONTRACT_REVERT_EXECUTED", 1, 53_054 * price, fee},
		"out of gas":         {func(x *tx) { x.To, x.Gas, x.Data = nil, 60_000, []byte{0x5b, 0x5f, 0x56} }, 0, "INSUFFICIENT_GAS", 1, 60_000 * price, fee},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, hedera.Config{})
			before, data := f.PayerBalance(), payment(0)
			c.change(data)
			b := wrap(sign(aliceKey, data))
			b.GetEthereumTransaction().MaxGasAllowance = c.allowance
			f.run(b, c.want)
			equal(t, "nonce", f.Nonce(alice), c.nonce)
			equal(t, "the sender spent", funds-f.Balance(alice), c.senderSpends)
			equal(t, "the payer spent", before-f.PayerBalance(), c.payerSpends)
			equal(t, "counted", f.Stats().Outcomes[c.want], 1)
		})
	}
}

func TestAHollowAccountCostsGasAndGainsItsKey(t *testing.T) {
	f := start(t, hedera.Config{})
	key, address := devnet.Key(50), devnet.Address(50)
	first := must(types.MustSignNewTx(key, types.HomesteadSigner{}, &types.LegacyTx{To: &bob, Gas: 21_000, GasPrice: big.NewInt(price * weibars)}).MarshalBinary())
	f.run(wrap(first), "INVALID_ACCOUNT_ID")
	fund := payment(0)
	fund.To, fund.Value = &address, big.NewInt(hbar*weibars)
	f.run(wrap(sign(aliceKey, fund)), "INSUFFICIENT_GAS")
	equal(t, "balance", f.Balance(address), 0)
	fund.Nonce, fund.Gas = 1, 21_000+hedera.HollowAccountGas
	f.imported(f.run(wrap(sign(aliceKey, fund)), "SUCCESS"))
	equal(t, "key", f.account(address.Hex()).Key.Key, "")
	f.imported(f.run(wrap(first), "SUCCESS"))
	equal(t, "key", f.account(address.Hex()).Key.Key, fmt.Sprintf("%x", crypto.CompressPubkey(&key.PublicKey)))
}

func TestAReceiverMayRequireItsSignature(t *testing.T) {
	f := start(t, hedera.Config{})
	f.SetReceiverSigRequired(bob)
	f.run(pay(0), "INVALID_SIGNATURE")
	equal(t, "balance", f.Balance(bob), funds)
	equal(t, "flag", f.account(bob.Hex()).ReceiverSigRequired, true)
}

func TestANodeKeepsItsOrderUntilFinality(t *testing.T) {
	const count, finality = 500, 200 * time.Millisecond
	f := start(t, hedera.Config{Finality: finality})
	began := time.Now()
	f.run(pay(0), "SUCCESS")
	equal(t, "waited for finality", time.Since(began) >= finality, true)
	for nonce := range uint64(count) {
		f.send(pay(nonce+1), "OK")
	}
	f.eventually("all succeed", func() bool { return f.Nonce(alice) == count+1 })
	f.run(pay(0), "WRONG_NONCE")
}

func TestNodesShareNoOrder(t *testing.T) {
	f := start(t, hedera.Config{Nodes: 2})
	f.SetNodeDelay("0.0.3", time.Minute)
	f.send(pay(0), "OK")
	second := pay(1)
	second.NodeAccountID = account(4)
	f.run(second, "WRONG_NONCE")
}

func TestOneIDThroughTwoNodesRunsOnce(t *testing.T) {
	f := start(t, hedera.Config{Nodes: 3})
	f.PauseConsensus()
	b, before := pay(0), f.PayerBalance()
	f.send(b, "OK")
	f.send(b, "DUPLICATE_TRANSACTION")
	equal(t, "at its node", f.receipt(b), "UNKNOWN")
	b.NodeAccountID = account(4)
	equal(t, "at another", f.receipt(b), "RECEIPT_NOT_FOUND")
	f.send(b, "OK")
	f.ResumeConsensus()
	f.eventually("the duplicate", func() bool { return len(f.receipts(b).DuplicateTransactionReceipts) == 1 })
	b.NodeAccountID = account(5)
	equal(t, "at a third", f.receipt(b), "SUCCESS")
	f.send(b, "DUPLICATE_TRANSACTION")
	equal(t, "the payer spent", before-f.PayerBalance(), hedera.EnvelopeFee)
	f.PurgeReceipts()
	equal(t, "once purged", f.receipt(b), "RECEIPT_NOT_FOUND")
	f.send(b, "TRANSACTION_EXPIRED")
}

// An envelope must have ten seconds left to be admitted, so this test cannot be quicker.
func TestWindowsCloseAndReceiptsArePurged(t *testing.T) {
	f := start(t, hedera.Config{})
	old, late := pay(0), pay(1)
	old.TransactionValidDuration.Seconds = 180
	old.TransactionID.TransactionValidStart.Seconds -= 165
	late.TransactionValidDuration.Seconds = 15
	f.run(old, "SUCCESS")
	f.SetNodeDelay("0.0.3", 14*time.Second)
	before := f.PayerBalance()
	f.run(late, "TRANSACTION_EXPIRED")
	equal(t, "nonce", f.Nonce(alice), 1)
	equal(t, "the payer's balance", f.PayerBalance(), before)
	f.eventually("the purge", func() bool { return f.receipt(old) == "RECEIPT_NOT_FOUND" })
}

func TestALostEnvelopeStaysUnknownUntilARestart(t *testing.T) {
	f := start(t, hedera.Config{})
	f.LoseNext(1)
	lost, queued := pay(0), pay(1)
	f.send(lost, "OK")
	f.run(pay(1), "WRONG_NONCE")
	equal(t, "lost", f.receipt(lost), "UNKNOWN")
	f.send(lost, "DUPLICATE_TRANSACTION")
	f.PauseConsensus()
	f.send(queued, "OK")
	f.RestartNode("0.0.3")
	f.ResumeConsensus()
	f.run(lost, "SUCCESS")
	equal(t, "queued", f.receipt(queued), "RECEIPT_NOT_FOUND")
	equal(t, "nonce", f.Nonce(alice), 1)
}

func TestInjectedFaults(t *testing.T) {
	f := start(t, hedera.Config{})
	b := pay(0)
	f.RefuseNext(9999)
	f.send(b, "9999")
	f.FailNext(9998)
	f.run(b, "9998")
	f.RenameNextOutcome(9997)
	f.run(pay(0), "9997")
	equal(t, "nonce", f.Nonce(alice), 1)

	b = pay(1)
	f.SetNodeDown("0.0.3", true)
	_, err := f.submit(3, seal(b, payerKey))
	equal(t, "down", status.Code(err), codes.Unavailable)
	f.SetNodeDown("0.0.3", false)
	equal(t, "not admitted", f.receipt(b), "RECEIPT_NOT_FOUND")
	f.DropNextAnswer()
	_, err = f.submit(3, seal(b, payerKey))
	equal(t, "dropped", status.Code(err), codes.Unavailable)
	f.await(b, "SUCCESS")

	f.SetPayerBalance(0)
	f.send(pay(2), "INSUFFICIENT_PAYER_BALANCE")
	f.SubmitElsewhere(sign(aliceKey, payment(2)))
	f.eventually("the other relay's", func() bool { return f.Nonce(alice) == 3 })
	equal(t, "outcomes", fmt.Sprint(f.Stats().Outcomes), "map[9998:1 SUCCESS:3]")
}
