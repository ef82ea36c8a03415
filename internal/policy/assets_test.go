package policy

import (
	"math/big"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	transfer        = "transfer(address,uint256)"
	transferAndCall = "transferAndCall(address,uint256,bytes)"
	transferToken   = "transferToken(address,address,address,int64)"
	multicall       = "multicall(bytes[])"
)

var one = big.NewInt(1)

func (p Policy) listing(signatures ...string) Policy {
	for _, signature := range signatures {
		p.Methods = append(p.Methods, selectorOf(signature))
	}
	return p
}

// ruleAgainst returns the rule that denies the intent on chain 1, or "".
func ruleAgainst(p Policy, to *common.Address, value int64, data []byte) string {
	rule, _, _ := strings.Cut(p.denial(1, storage.Intent{To: to, Value: big.NewInt(value), Data: data}), ":")
	return rule
}

func TestNoUnlistedCallGetsPastARule(t *testing.T) {
	for rule, policies := range map[string][]Policy{
		"recipients": {{Recipients: []common.Address{friend, token}}},
		"budgets": {
			{MaxValue: one}, {Budgets: []Budget{{Amount: one}}}, {Budgets: []Budget{{Unlimited: true}}}, {Budgets: []Budget{{Token: router, Amount: one}}},
			{Budgets: []Budget{{Chain: 2, Token: token, Amount: one}}}, {Budgets: []Budget{{Token: token, Amount: one}}}, {Budgets: []Budget{{Token: token, Unlimited: true}}},
		},
	} {
		for _, signature := range []string{
			transferAndCall, transferToken, multicall, "burn(uint256)", "hbarApprove(address,int256)", "execute(address,uint256,bytes)",
			"permit(address,address,uint256,uint256,uint8,bytes32,bytes32)", "safeTransferFrom(address,address,uint256)",
		} {
			for _, p := range policies {
				for _, data := range [][]byte{encode(signature, token, friend, friend), encode(signature)[:3]} {
					if got := ruleAgainst(p, &token, 0, data); got != rule {
						t.Errorf("%s under %+v: got the rule %q, want %q", signature, p, got, rule)
					}
				}
			}
		}
	}
}

func TestOnlyNamedAssetsLeave(t *testing.T) {
	capped := Policy{MaxValue: one}
	counted := Policy{Budgets: []Budget{{Token: token, Amount: one}}}
	free := Policy{Budgets: []Budget{{Token: token, Unlimited: true}, {Unlimited: true}}}
	both := Policy{Budgets: []Budget{{Token: token, Unlimited: true}, {Chain: 1, Token: token, Amount: one}}}
	elsewhere := Policy{Budgets: []Budget{{Chain: 2, Amount: one}, {Chain: 2, Token: token, Amount: one}}}
	listed := Policy{Recipients: []common.Address{friend, token, router}}
	freeToFriend := Policy{Recipients: []common.Address{friend}, Budgets: free.Budgets}
	for name, c := range map[string]struct {
		policy Policy
		to     *common.Address
		value  int64
		data   []byte
		rule   string
	}{
		"max_value names the coin":            {capped, &foe, 1, nil, ""},
		"and no token":                        {capped, &token, 0, encode(transfer, foe), "budgets"},
		"whatever methods lists":              {capped.listing(transfer), &token, 0, encode(transfer, foe), "budgets"},
		"nor its allowance":                   {capped, &token, 0, encode("approve(address,uint256)", foe), "budgets"},
		"nor a grant":                         {capped, &token, 0, encode("setApprovalForAll(address,bool)", foe), "budgets"},
		"nor another way to move it":          {capped.listing(transferAndCall), &token, 0, encode(transferAndCall, foe), "budgets"},
		"nor a short transfer":                {capped.listing(transfer), &token, 0, encode(transfer, foe)[:67], "budgets"},
		"a listed call that is not a token's": {capped.listing(multicall), &router, 1, encode(multicall), ""},
		"the zero address is not the coin":    {free, &coin, 0, encode(transfer, foe), "budgets"},
		"a token's budget names its token":    {counted, &token, 0, encode(transfer, foe), ""},
		"and no other":                        {counted, &router, 0, encode(transfer, foe), "budgets"},
		"nor the coin":                        {counted, &foe, 1, nil, "budgets"},
		"nor coin sent with a transfer":       {counted, &token, 1, encode(transfer, foe), "budgets"},
		"nor coin sent with a deployment":     {counted, nil, 1, []byte{0}, "budgets"},
		"a system contract cannot be counted": {counted.listing(transferToken), &router, 0, encode(transferToken, token, friend, friend), "budgets"},
		"but may move an unlimited token":     {free.listing(transferToken), &router, 0, encode(transferToken, token, friend, friend), ""},
		"and no unnamed one":                  {free.listing(transferToken), &router, 0, encode(transferToken, foe, friend, friend), "budgets"},
		"unlimited coin":                      {free, &foe, 1, nil, ""},
		"a grant of an unlimited token":       {free, &token, 0, encode("increaseAllowance(address,uint256)", foe), ""},
		"a limit outranks unlimited":          {both, &token, 0, encode("increaseAllowance(address,uint256)", foe), "budgets"},
		"another chain's coin":                {elsewhere, &foe, 1, nil, "budgets"},
		"another chain's token":               {elsewhere, &token, 0, encode(transfer, foe), "budgets"},
		"a listed method to a friend":         {listed.listing(transferAndCall), &token, 0, encode(transferAndCall, friend), ""},
		"a listed method to a foe":            {listed.listing(transferAndCall), &token, 0, encode(transferAndCall, foe), "recipients"},
		"a system contract to a foe":          {listed.listing(transferToken), &router, 0, encode(transferToken, token, friend, foe), "recipients"},
		"an unlimited token to a friend":      {freeToFriend, &token, 0, encode(transfer, friend), ""},
		"its contract is no recipient":        {freeToFriend.listing(multicall), &token, 0, encode(multicall), "recipients"},
		"a deployment":                        {listed, nil, 0, []byte{0}, ""},
		"a deployment with value":             {listed, nil, 1, []byte{0}, "recipients"},
	} {
		if got := ruleAgainst(c.policy, c.to, c.value, c.data); got != c.rule {
			t.Errorf("%s: got the rule %q, want %q", name, got, c.rule)
		}
	}
}

func TestOnlyBudgetsWithALimitReachTheSender(t *testing.T) {
	pair := Pair{Chain: 1, CallerName: "a", Caller: Policy{Budgets: []Budget{{Unlimited: true}, {Token: token, Amount: one}}}, Sender: Policy{Budgets: []Budget{{Token: token, Unlimited: true}}}}
	order := book.Order{Intent: storage.Intent{To: &token, Value: new(big.Int), Data: encode(transfer, friend)}}
	pair.Apply(&order)
	if order.Denial != "" || len(order.Budgets) != 1 || order.Budgets[0].Pot != (storage.Pot{Caller: "a", Token: token}) || order.Tokens.Int64() != 7 {
		t.Fatalf("got %+v", order)
	}
}
