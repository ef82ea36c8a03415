package message

import (
	"strings"

	"github.com/ethereum/go-ethereum/signer/core/apitypes"

	"github.com/dispatcher/dispatcher/storage"
)

// permit is a standard's form of typed data. A contract takes only that very form, since its hash is signed too.
type permit struct {
	// fields is how the encoding of its type goes on after the name. One that ends with a comma is followed by a witness.
	fields string
	// spender and amount name fields. With items, the amounts and their tokens lie in the struct, or the list of structs, of that name.
	spender, amount, items string
	// itemType is the encoding of that struct's type.
	itemType string
}

const (
	authorization = "(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
	details       = "PermitDetails(address token,uint160 amount,uint48 expiration,uint48 nonce)"
	permissions   = "TokenPermissions(address token,uint256 amount)"
	transferTerms = " permitted,address spender,uint256 nonce,uint256 deadline"
)

var permits = map[string]permit{
	// ERC-2612
	"Permit": {fields: "(address owner,address spender,uint256 value,uint256 nonce,uint256 deadline)", spender: "spender", amount: "value"},
	// ERC-3009
	"TransferWithAuthorization": {fields: authorization, spender: "to", amount: "value"},
	"ReceiveWithAuthorization":  {fields: authorization, spender: "to", amount: "value"},
	// Permit2
	"PermitSingle":                   {"(PermitDetails details,address spender,uint256 sigDeadline)", "spender", "amount", "details", details},
	"PermitBatch":                    {"(PermitDetails[] details,address spender,uint256 sigDeadline)", "spender", "amount", "details", details},
	"PermitTransferFrom":             {"(TokenPermissions" + transferTerms + ")", "spender", "amount", "permitted", permissions},
	"PermitBatchTransferFrom":        {"(TokenPermissions[]" + transferTerms + ")", "spender", "amount", "permitted", permissions},
	"PermitWitnessTransferFrom":      {"(TokenPermissions" + transferTerms + ",", "spender", "amount", "permitted", permissions},
	"PermitBatchWitnessTransferFrom": {"(TokenPermissions[]" + transferTerms + ",", "spender", "amount", "permitted", permissions},
}

// grantsOf reads what a permit lets others take. Data that is named like one and has another form, as DAI's has, is unreadable.
func grantsOf(r reader, typeName string, domain Domain) (grants []storage.Grant, unreadable bool) {
	form, known := permits[typeName]
	if !known {
		return nil, strings.Contains(typeName, "Permit") || strings.HasSuffix(typeName, "WithAuthorization")
	}
	if domain.VerifyingContract == nil || !strings.HasPrefix(string(r.hasher.EncodeType(typeName)), typeName+form.fields) {
		return nil, true
	}
	spender := r.address(form.spender)
	if form.items == "" {
		return []storage.Grant{{Token: *domain.VerifyingContract, Spender: spender, Amount: r.number(form.amount)}}, false
	}
	if itemName, _, _ := strings.Cut(form.itemType, "("); string(r.hasher.EncodeType(itemName)) != form.itemType {
		return nil, true
	}
	items, isList := r.fields[form.items].([]any)
	if !isList {
		items = []any{r.fields[form.items]}
	}
	for _, item := range items {
		fields, isStruct := item.(apitypes.TypedDataMessage)
		if !isStruct {
			return nil, true
		}
		of := reader{r.hasher, fields}
		grants = append(grants, storage.Grant{Token: of.address("token"), Spender: spender, Amount: of.number(form.amount)})
	}
	return grants, len(grants) == 0
}
