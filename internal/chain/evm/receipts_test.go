package evm

import (
	"encoding/json"
	"math"
	"testing"
)

func TestAReceiptsFeeHasEveryPart(t *testing.T) {
	const gas = `"status": "0x1", "gasUsed": "0x1e8480", "effectiveGasPrice": "0x3"`
	for fields, want := range map[string]int64{
		`"l1Fee": null`: 6_000_000,
		`"l1Fee": "0x7", "operatorFeeScalar": "0x5", "operatorFeeConstant": "0x64"`:                                6_000_000 + 7 + 10 + 100,
		`"l1Fee": "0x7", "operatorFeeScalar": "0x5", "operatorFeeConstant": "0x64", "daFootprintGasScalar": "0x0"`: 6_000_000 + 7 + 1_000_000_000 + 100,
	} {
		var r receipt
		if err := json.Unmarshal([]byte("{"+gas+", "+fields+"}"), &r); err != nil {
			t.Fatal(err)
		}
		inclusion, ok := r.inclusion(position{header: header{time: (&block{Timestamp: math.MaxUint64}).time()}, known: true})
		if _, err := inclusion.Receipt.BlockTime.MarshalText(); !ok || err != nil || inclusion.Receipt.Fee.Int64() != want {
			t.Errorf("%s gave %+v and %v, want a fee of %d", fields, inclusion.Receipt, err, want)
		}
	}
}
