package hedera_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"google.golang.org/protobuf/proto"

	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
)

func TestTheCacheHidesASuccessFromTheURLThatSawAFailure(t *testing.T) {
	f := startCaching(t, hedera.Config{})
	early := f.run(pay(1), "WRONG_NONCE")
	f.imported(early)
	equal(t, "at first", f.result(hashOf(early)).Result, "WRONG_NONCE")
	f.run(pay(0), "SUCCESS")
	f.imported(f.run(pay(1), "SUCCESS"))
	equal(t, "the same URL", f.result(hashOf(early)).Result, "WRONG_NONCE")
	equal(t, "another URL", f.result(hashOf(early)+"?nonce=7").Result, "SUCCESS")
}

func TestAFailedEnvelopePaysByTheByte(t *testing.T) {
	f := start(t, hedera.Config{})
	large := func(nonce uint64) *types.DynamicFeeTx {
		tx := invocation(nonce, &bob, make([]byte, 50_000))
		tx.Gas = 1_000_000
		return tx
	}
	before := f.PayerBalance()
	failed := f.run(wrap(sign(aliceKey, large(5))), "WRONG_NONCE")
	cost := int64(hedera.EnvelopeFee + hedera.ByteFee*(proto.Size(seal(failed, payerKey))-hedera.FreeBytes))
	equal(t, "the cost", before-f.PayerBalance(), cost)
	f.run(wrap(sign(aliceKey, large(0))), "SUCCESS")
	equal(t, "the cost with a success", before-f.PayerBalance(), cost)
	stingy := wrap(sign(aliceKey, large(1)))
	stingy.TransactionFee = 2 * hbar
	f.send(stingy, "INSUFFICIENT_TX_FEE")
}

func TestARevertsDataCanNameTheStatus(t *testing.T) {
	f := start(t, hedera.Config{})
	const name = "INSUFFICIENT_TX_FEE"
	code := common.FromHex(fmt.Sprintf("7f%x5f5260%02x5ffd", common.RightPadBytes([]byte(name), 32), len(name)))
	body := f.run(wrap(sign(aliceKey, invocation(0, nil, code))), name)
	equal(t, "the nonce", f.Nonce(alice), 1)
	f.imported(body)
	equal(t, "the message", f.result(hashOf(body)).Error, fmt.Sprintf("%#x", name))
}

func TestNewAccountsHaveAThrottleOfTheirOwnAtEachNode(t *testing.T) {
	f := start(t, hedera.Config{Nodes: 2, Throttle: 0.001, Burst: 3, Finality: time.Hour})
	toNew := func(node int64, want string) {
		t.Helper()
		tx := payment(0)
		tx.To = &common.Address{1}
		body := wrap(sign(aliceKey, tx))
		body.NodeAccountID = account(node)
		f.send(body, want)
	}
	toNew(3, "OK")
	toNew(3, "BUSY")
	toNew(4, "OK")
	f.send(pay(0), "OK")
}
