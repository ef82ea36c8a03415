package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/message"
	"github.com/dispatcher/dispatcher/storage"
)

// typed takes the primary type's fields as they are encoded. Each address is the spender, and each number 7.
func typed(t *testing.T, name, fields string, contract, spender common.Address) message.Message {
	t.Helper()
	var declared, values []string
	for field := range strings.SplitSeq(fields, ",") {
		typeName, fieldName, _ := strings.Cut(field, " ")
		value := map[string]string{"address": `"` + spender.Hex() + `"`, "uint256": "7", "TokenPermissions": `{"token": "` + token.Hex() + `", "amount": 7}`}[typeName]
		declared = append(declared, fmt.Sprintf(`{"name": %q, "type": %q}`, fieldName, typeName))
		values = append(values, fmt.Sprintf("%q: %s", fieldName, value))
	}
	m, err := message.Typed(fmt.Appendf(nil, `{"types": {%q: [%s], "TokenPermissions": [{"name": "token", "type": "address"}, {"name": "amount", "type": "uint256"}]},
		"primaryType": %[1]q, "domain": {"name": "App", "verifyingContract": "%[3]s"}, "message": {%[4]s}}`, name, strings.Join(declared, ","), contract, strings.Join(values, ",")))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestMessageDenials(t *testing.T) {
	const erc2612, witnessed = "address owner,address spender,uint256 value,uint256 nonce,uint256 deadline", "PermitWitnessTransferFrom"
	const witnessFields = "TokenPermissions permitted,address spender,uint256 nonce,uint256 deadline,address witness"
	text, _ := message.Personal([]byte("hello"))
	permit, order := typed(t, "Permit", erc2612, token, friend), typed(t, "Order", "uint256 price", router, friend)
	witness := typed(t, witnessed, witnessFields, router, friend)
	rules := []SignRule{{Type: storage.Personal}, {Type: "Permit", Name: new("App")}, {Type: "Order", Name: new("App")}, {Type: witnessed, VerifyingContract: &router}}
	names, limited := Policy{Sign: rules}, Policy{Recipients: []common.Address{friend}, Budgets: []Budget{{Token: token}}}
	both := limited
	both.Sign = rules
	for name, c := range map[string]struct {
		caller, sender Policy
		message        message.Message
		denial         string
	}{
		"no policy":                    {Policy{}, Policy{}, text, "sign: neither"},
		"named by the caller":          {names, Policy{}, order, ""},
		"named by the sender":          {Policy{}, names, text, ""},
		"an empty list":                {names, Policy{Sign: []SignRule{}}, text, "sign: it does not name personal"},
		"another contract":             {Policy{Sign: []SignRule{{Type: "Order", VerifyingContract: &foe}}}, names, order, "sign: it does not name the type Order"},
		"another name":                 {Policy{Sign: []SignRule{{Type: "Order", Name: new("app")}}}, names, order, "sign: it does not name"},
		"a version that it lacks":      {Policy{Sign: []SignRule{{Type: "Order", Version: new("1")}}}, names, order, "sign: it does not name"},
		"a salt that it lacks":         {Policy{Sign: []SignRule{{Type: "Order", Salt: &common.Hash{}}}}, names, order, "sign: it does not name"},
		"a permit for a friend":        {names, limited, permit, ""},
		"a permit for a foe":           {names, limited, typed(t, "Permit", erc2612, token, foe), "recipients: " + foe.Hex()},
		"a permit of another token":    {both, Policy{}, typed(t, "Permit", erc2612, router, friend), "budgets: the token"},
		"a permit of another form":     {both, Policy{}, typed(t, "Permit", "address spender", router, friend), "sign: Permit is named as a permit"},
		"the same without limits":      {names, Policy{}, typed(t, "Permit", "address spender", router, friend), ""},
		"a permit past methods":        {names, Policy{Methods: []Selector{}}, permit, "sign: the type Permit"},
		"an order past limits":         {names, limited, order, "sign: the type Order"},
		"an order that limits name":    {Policy{}, both, order, ""},
		"an order to a limited token":  {Policy{}, both, typed(t, "Order", "uint256 price", token, friend), "budgets: under a token's budget"},
		"a witness past limits":        {names, limited, witness, "sign: the witness"},
		"a witness that limits name":   {Policy{}, both, witness, ""},
		"a witness with a foe to take": {Policy{}, both, typed(t, witnessed, witnessFields, router, foe), "recipients:"},
	} {
		got := Pair{Chain: 1, Caller: c.caller, Sender: c.sender}.MessageDenial(c.message)
		if !strings.HasPrefix(got, c.denial) || (got == "") != (c.denial == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.denial)
		}
	}
}
