package reads

import (
	"encoding/json"
	"errors"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"
)

func FuzzArguments(f *testing.F) {
	address, topic := `"`+common.Address{1}.Hex()+`"`, `"`+common.Hash{2}.Hex()+`"`
	for _, seed := range []string{
		`[{"from":` + address + `,"to":` + address + `,"value":"0x2540be401","gas":"0xffffffff","input":"0x01"},"latest",{}]`,
		`[{"address":[` + address + `,` + address + `],"topics":[null,[` + topic + `]],"fromBlock":"0x1"}]`,
		`["0x007"]`, `[12]`, `["0x"]`, `["-1"]`, `["pending","0x1"]`, `[{"blockHash":` + topic + `},"0x0"]`,
	} {
		f.Add([]byte(seed))
	}
	reader := &Reader{maxGas: 15_000_000}
	f.Fuzz(func(t *testing.T, data []byte) {
		var args arguments
		if json.Unmarshal(data, &args) != nil {
			return
		}
		// Any other error would pass for an outage of the mirror.
		accepted := func(err error) bool {
			if _, blamesRequest := errors.AsType[rpc.Error](err); err != nil && !blamesRequest {
				t.Fatalf("refused with %v", err)
			}
			return err == nil
		}
		if call, err := reader.parseCall(args); accepted(err) {
			given := struct{ Value *hexutil.Big }{}
			want := new(big.Int)
			if json.Unmarshal(args[0], &given) == nil && given.Value != nil {
				want.Quo(given.Value.ToInt(), big.NewInt(1e10))
			}
			if want.Cmp(big.NewInt(call.Value)) != 0 || call.Gas > reader.maxGas || len(call.Data) > maxCallData || call.Value > 0 && call.From == nil {
				t.Fatalf("the call is %+v", call)
			}
		}
		if number, err := required[quantity](args, 0, "number"); accepted(err) {
			digits, base := strings.ToLower(strings.Trim(string(args[0]), `"`)), 10
			if hex, isHex := strings.CutPrefix(digits, "0x"); isHex {
				digits, base = hex, 16
			}
			if want, ok := new(big.Int).SetString(digits, base); ok != (digits != "") || ok && want.Cmp(number.ToBig()) != 0 {
				t.Fatalf("read as %s, want %s", number.ToBig(), want)
			}
		}
		if name, _, err := args.blockAndIndex(); accepted(err) && name.BlockHash != nil && isHead(name) {
			t.Fatalf("%v is the head", name)
		}
		if filter, err := required[logFilter](args, 0, "filter"); accepted(err) {
			written, _ := json.Marshal(filter.Addresses)
			var again anyOf[common.Address]
			if err := json.Unmarshal(written, &again); err != nil || slices.ContainsFunc(filter.Addresses, func(a common.Address) bool { return !again.admits(a) }) || len(again) > len(filter.Addresses) {
				t.Fatalf("%v came back as %v, %v", filter.Addresses, again, err)
			}
		}
	})
}
