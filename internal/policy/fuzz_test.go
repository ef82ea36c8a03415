package policy

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"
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
		var want tokenCall
		isGrant := len(data) >= selectorBytes && slices.Contains(grants, Selector(data))
		if method, err := erc20.MethodById(data); err == nil {
			// The library drops the high bytes of an address, which a contract may not.
			args, err := method.Inputs.Unpack(data[selectorBytes:])
			if want.malformed = err != nil || new(big.Int).SetBytes(data[selectorBytes+(len(args)-2)*wordBytes:][:wordBytes]).BitLen() > 160; !want.malformed {
				want.recipient, want.amount = new(args[len(args)-2].(common.Address)), args[len(args)-1].(*big.Int)
			}
		}
		if got := decodeTokenCall(data); isGrant && got.amount != nil || !isGrant && (got.malformed != want.malformed || fmt.Sprint(got.recipient) != fmt.Sprint(want.recipient) || got.amount.String() != want.amount.String()) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		if denial := rules.denial(1, storage.Intent{To: &token, Value: new(big.Int), Data: data}); (denial == "") != (want.recipient != nil && *want.recipient == friend) {
			t.Fatalf("the denial of %+v is %q", want, denial)
		}
	})
}
