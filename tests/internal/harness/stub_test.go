package harness

import (
	"math/big"
	"strconv"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/internal/devnet"
)

func TestTheStubServesTheLatestBlockAndARecentReceipt(t *testing.T) {
	start, stub := time.Now(), NewStub(t, 50*time.Millisecond)
	chain := Dial(t, stub.URL)
	tx := chain.Transfer(devnet.Key(0), 0, devnet.Address(0), big.NewInt(1), 1)
	Check(t, chain.SendTransaction(t.Context(), tx))
	Eventually(t, "it is mined", func() bool { return stub.Mined() == 1 })

	number, hash, _ := askOne(t.Context(), chain, NewCall("eth_getTransactionReceipt", strconv.Quote(tx.Hash().Hex()))).Block()
	expect(t, "the receipt's block", hash, stubBlockHash(int(number)))
	var latest struct{ Number, Timestamp hexutil.Uint64 }
	Check(t, chain.Client.Client().CallContext(t.Context(), &latest, "eth_getBlockByNumber", "latest", false))
	if at := int64(latest.Timestamp); uint64(latest.Number) < number || at < start.Unix() || at > time.Now().Unix() {
		t.Fatalf("the latest block is %+v, and the receipt's is %d", latest, number)
	}
}
