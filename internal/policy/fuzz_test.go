package policy

import (
	"bytes"
	"math/big"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/storage"
)

func FuzzSelectorsAndTokenCalls(f *testing.F) {
	erc20, err := abi.JSON(strings.NewReader(`[
		{"type": "function", "name": "transfer", "inputs": [{"type": "address"}, {"type": "uint256"}]},
		{"type": "function", "name": "approve", "inputs": [{"type": "address"}, {"type": "uint256"}]},
		{"type": "function", "name": "transferFrom", "inputs": [{"type": "address"}, {"type": "address"}, {"type": "uint256"}]}]`))
	if err != nil {
		f.Fatal(err)
	}
	for _, method := range erc20.Methods {
		f.Add(method.Sig, encode(method.Sig, friend, friend, foe))
		f.Add(hexutil.Encode(method.ID), encode(method.Sig, foe, foe, foe))
	}
	f.Add("transfer(address,uint)", encode("transfer(address,uint256)", friend))
	rules := Policy{Recipients: []common.Address{friend}, Budgets: []Budget{{Token: token}}}
	f.Fuzz(func(t *testing.T, text string, data []byte) {
		if selector, err := ParseSelector(text); err == nil && !strings.EqualFold(text, hexutil.Encode(selector[:])) &&
			(!bytes.HasPrefix(crypto.Keccak256([]byte(text)), selector[:]) || strings.ContainsAny(text, " \t\n") || !strings.HasSuffix(text, ")")) {
			t.Fatalf("the selector is %x", selector)
		}
		got, wantAllowed := decodeTokenCall(token, data), false
		if method, err := erc20.MethodById(data); err == nil {
			// The library drops the high bytes of an address, which a contract may not.
			args, err := method.Inputs.Unpack(data[selectorBytes:])
			malformed := err != nil || new(big.Int).SetBytes(data[selectorBytes+(len(args)-2)*wordBytes:][:wordBytes]).BitLen() > 160
			if got.malformed != malformed || (!malformed && (got.recipient != args[len(args)-2].(common.Address) || got.amount.Cmp(args[len(args)-1].(*big.Int)) != 0)) {
				t.Fatalf("got %+v, want %v", got, args)
			}
			wantAllowed = !malformed && got.recipient == friend
		} else if got.amount != nil {
			t.Fatalf("%+v is counted", got)
		}
		if denial := rules.denial(1, storage.Intent{To: &token, Value: new(big.Int), Data: data}); (denial == "") != wantAllowed {
			t.Fatalf("the denial of %+v is %q", got, denial)
		}
	})
}
