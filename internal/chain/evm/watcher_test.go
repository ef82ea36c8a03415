package evm

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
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
