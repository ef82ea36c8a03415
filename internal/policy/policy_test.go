package policy

import (
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

var friend, token, router, foe = common.Address{1}, common.Address{2}, common.Address{3}, common.Address{4}

func encode(signature string, args ...common.Address) []byte {
	selector := selectorOf(signature)
	data := selector[:]
	for _, arg := range args {
		data = append(data, common.BytesToHash(arg[:]).Bytes()...)
	}
	return append(data, common.BigToHash(big.NewInt(7)).Bytes()...)
}

func TestDenials(t *testing.T) {
	const transfer, swap = "transfer(address,uint256)", "swap(uint256)"
	listed := Policy{Recipients: []common.Address{friend, token}}
	budgeted := Policy{Recipients: []common.Address{friend, router}, Budgets: []Budget{{Token: token}}}
	swapping := budgeted
	swapping.Methods = []Selector{selectorOf(swap)}
	dirty := encode(transfer, friend)
	dirty[selectorBytes] = 1
	for name, c := range map[string]struct {
		policy Policy
		to     common.Address
		value  int64
		data   []byte
		rule   string
	}{
		"no policy":                {Policy{}, foe, 1, []byte{1}, ""},
		"an empty list":            {Policy{Recipients: []common.Address{}}, friend, 1, nil, "recipients"},
		"tokens to a friend":       {listed, token, 0, encode(transfer, friend), ""},
		"with a wallet's tag":      {listed, token, 0, append(encode(transfer, friend), 1, 2), ""},
		"tokens to a foe":          {listed, token, 0, encode(transfer, foe), "recipients"},
		"from a friend to a foe":   {listed, token, 0, encode("transferFrom(address,address,uint256)", friend, foe), "recipients"},
		"an allowance for a foe":   {listed, token, 0, encode("increaseAllowance(address,uint256)", foe), "recipients"},
		"a short call":             {listed, token, 0, encode(transfer, foe)[:67], "recipients"},
		"a dirty address":          {listed, token, 0, dirty, "recipients"},
		"a foe's contract":         {listed, foe, 0, encode(transfer, friend), "recipients"},
		"a budget lists its token": {budgeted, token, 0, encode(transfer, friend), ""},
		"but not for coins":        {budgeted, token, 1, encode(transfer, friend), "recipients"},
		"coins under a budget":     {budgeted, friend, 1, nil, "budgets"},
		"the token's fallback":     {budgeted, token, 0, nil, "budgets"},
		"an unknown call":          {budgeted, router, 0, encode(swap), "budgets"},
		"a listed call":            {swapping, router, 0, encode(swap), ""},
		"the same of the token":    {swapping, token, 0, encode(swap), "budgets"},
		"an unlisted method":       {swapping, token, 0, encode(transfer, friend), "methods"},
		"half a selector":          {swapping, router, 0, encode(swap)[:2], "methods"},
		"another chain's budget":   {Policy{Budgets: []Budget{{Chain: 2, Token: token}}}, token, 0, nil, ""},
	} {
		for _, pair := range []Pair{{Chain: 1, CallerName: "a", Caller: c.policy}, {Chain: 1, CallerName: "a", Sender: c.policy}} {
			order := book.Order{Intent: storage.Intent{To: &c.to, Value: big.NewInt(c.value), Data: slices.Clone(c.data)}}
			pair.Apply(&order)
			if rule, _, _ := strings.Cut(order.Denial, ":"); rule != c.rule {
				t.Errorf("%s: got %q, want the rule %q", name, order.Denial, c.rule)
			}
		}
	}
}
