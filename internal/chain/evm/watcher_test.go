package evm

import (
	"context"
	"encoding/json"
	"math"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"
)

func numbered(number uint64, fork byte) *block {
	return &block{Number: hexutil.Uint64(number), Hash: common.Hash{byte(number), fork}}
}

func TestATagThatIsAlwaysAheadStillFinalizes(t *testing.T) {
	w := &watcher{Chain: &Chain{}}
	for tip := range uint64(6) {
		w.blocks.push(numbered(tip, 0))
		want := map[uint64]uint64{2: 3, 4: 5}[tip]
		if got := w.vouchedBelow(numbered(tip+2, 0)); got != want {
			t.Fatalf("at block %d, blocks below %d are final, want %d", tip, got, want)
		}
	}
}

func TestATagOnAnotherForkFinalizesNothing(t *testing.T) {
	w := &watcher{Chain: &Chain{}}
	w.blocks.push(numbered(1, 0))
	if got := w.vouchedBelow(numbered(1, 1)); got != 0 {
		t.Fatalf("blocks below %d are final", got)
	}
}

func TestABatchOfBlocksEndsWhereItsChainDoes(t *testing.T) {
	child := func(parent *block, fork byte) *block {
		b := numbered(uint64(parent.Number)+1, fork)
		b.ParentHash = parent.Hash
		return b
	}
	five := numbered(5, 0)
	six := child(five, 0)
	for name, c := range map[string]struct {
		blocks []*block
		want   int
	}{
		"whole":          {[]*block{five, six, child(six, 0)}, 3},
		"missing":        {[]*block{five, nil, child(six, 0)}, 1},
		"forked":         {[]*block{five, six, child(child(five, 1), 1)}, 2},
		"another number": {[]*block{six}, 0},
	} {
		if got := len(chainedFrom(5, c.blocks)); got != c.want {
			t.Errorf("%s: %d blocks, want %d", name, got, c.want)
		}
	}
}

// lastFirst serves one receipt for each block, and none before the last block's has been asked for.
type lastFirst struct {
	last  common.Hash
	asked chan struct{}
}

func (n lastFirst) GetBlockReceipts(ctx context.Context, hash common.Hash) ([]receipt, error) {
	if hash == n.last {
		close(n.asked)
	}
	select {
	case <-n.asked:
		return []receipt{{TransactionHash: hash, BlockHash: hash}}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestBlocksAreReadAtOnceAndReportedInOrder(t *testing.T) {
	var blocks []*block
	for number := range uint64(maxBlockReads) {
		b := numbered(number, 1)
		b.Transactions = []common.Hash{b.Hash}
		blocks = append(blocks, b)
	}
	node := rpc.NewServer()
	if err := node.RegisterName("eth", lastFirst{blocks[maxBlockReads-1].Hash, make(chan struct{})}); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(node)
	defer server.Close()
	p, err := newProvider(server.URL, 1)
	if err != nil {
		t.Fatal(err)
	}
	receipts := receiptsInBlocks(t.Context(), p, blocks, func(common.Hash) bool { return true })
	if !slices.EqualFunc(receipts, blocks, func(r *receipt, b *block) bool { return r.BlockHash == b.Hash }) {
		t.Fatalf("got %d receipts for %d blocks, or in another order", len(receipts), len(blocks))
	}
}

func TestOddReceiptsCanBeStored(t *testing.T) {
	var r receipt
	if err := json.Unmarshal([]byte(`{"status": "0x1", "gasUsed": "0x2", "effectiveGasPrice": "0x3", "l1Fee": null}`), &r); err != nil {
		t.Fatal(err)
	}
	inclusion, ok := r.inclusion(position{header: (&block{Timestamp: math.MaxUint64}).header(), known: true})
	if _, err := inclusion.Receipt.BlockTime.MarshalText(); !ok || err != nil || inclusion.Receipt.Fee.Int64() != 6 {
		t.Fatalf("got %+v and %v", inclusion.Receipt, err)
	}
}
