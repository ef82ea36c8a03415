// Package policy decides what a caller may have a sender sign. Budgets need the sender's
// state, so they are only attached to the order here, and kept by package sender.
package policy

import (
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

// Policy is that of one caller or one sender. The zero value allows everything.
type Policy struct {
	// Recipients is sorted. It and Methods allow all when they are nil, and none when they are empty.
	Recipients []common.Address
	Methods    []Selector
	NoDeploy   bool
	// RequireID refuses an eth_sendTransaction that has no id.
	RequireID bool
	MaxValue  *big.Int
	Budgets   []Budget
}

// Budget is for the native coin when Token is zero, and for every chain when Chain is.
type Budget struct {
	Chain  uint64
	Token  common.Address
	Amount *big.Int
	Per    time.Duration
}

// Pair is what governs one caller's use of one sender on one chain. Both policies must allow an order.
type Pair struct {
	Chain          uint64
	CallerName     string
	Caller, Sender Policy
}

// RequiresID reports whether either policy does.
func (p Pair) RequiresID() bool { return p.Caller.RequireID || p.Sender.RequireID }

// Budgets returns those that apply.
func (p Pair) Budgets() []sender.Budget {
	return append(p.Caller.budgets(p.Chain, p.CallerName), p.Sender.budgets(p.Chain, "")...)
}

// Apply fills in the order's Denial, Budgets and Tokens.
func (p Pair) Apply(order *sender.Order) {
	if denial := p.Caller.denial(p.Chain, order.Intent); denial != "" {
		order.Denial = fmt.Sprintf("%s (the policy of caller %q)", denial, p.CallerName)
	} else if denial := p.Sender.denial(p.Chain, order.Intent); denial != "" {
		order.Denial = denial + " (the sender's policy)"
	}
	if order.Budgets = p.Budgets(); len(order.Budgets) > 0 {
		order.Tokens = decodeTokenCall(order.Intent.Data).amount
	}
}

func (p Policy) budgets(chain uint64, caller string) (budgets []sender.Budget) {
	for _, b := range p.Budgets {
		if b.Chain == 0 || b.Chain == chain {
			budgets = append(budgets, sender.Budget{Pot: storage.Pot{Caller: caller, Token: b.Token}, Limit: b.Amount, Per: b.Per})
		}
	}
	return budgets
}

// denial begins with the rule's name, and is empty for an intent that is allowed.
func (p Policy) denial(chain uint64, intent storage.Intent) string {
	switch {
	case p.MaxValue != nil && intent.Value.Cmp(p.MaxValue) > 0:
		return fmt.Sprintf("max_value: %s wei is above the limit of %s wei", intent.Value, p.MaxValue)
	case intent.To == nil && p.NoDeploy:
		return "deploy: contracts may not be deployed"
	case intent.To == nil:
		return ""
	case len(intent.Data) > 0 && p.Methods != nil && !p.listsMethod(intent.Data):
		return fmt.Sprintf("methods: 0x%.4x is not among those allowed", intent.Data)
	}
	var hasTokenBudget, callsBudgetedToken bool
	for _, budget := range p.budgets(chain, "") {
		if token := budget.Pot.Token; token != (common.Address{}) {
			hasTokenBudget, callsBudgetedToken = true, callsBudgetedToken || token == *intent.To
		}
	}
	call := decodeTokenCall(intent.Data)
	// Another contract can move tokens too: with an allowance, or as one of Hedera's system contracts.
	if call.amount == nil && (callsBudgetedToken || hasTokenBudget && len(intent.Data) > 0 && !p.listsMethod(intent.Data)) {
		return "budgets: under a token's budget a call must be a transfer, transferFrom or approve, or be in methods and go to another contract"
	}
	return p.recipientDenial(intent, call, callsBudgetedToken)
}

func (p Policy) recipientDenial(intent storage.Intent, call tokenCall, callsBudgetedToken bool) string {
	switch {
	case p.Recipients == nil:
	case !p.listsRecipient(*intent.To) && (!callsBudgetedToken || intent.Value.Sign() > 0):
		return fmt.Sprintf("recipients: %s is not among those allowed", intent.To)
	case call.malformed:
		return "recipients: the recipient of this token call cannot be decoded"
	case call.recipient != nil && !p.listsRecipient(*call.recipient):
		return fmt.Sprintf("recipients: %s, who would get the tokens, is not among those allowed", call.recipient)
	}
	return ""
}

func (p Policy) listsMethod(data []byte) bool {
	return len(data) >= selectorBytes && slices.Contains(p.Methods, Selector(data))
}

func (p Policy) listsRecipient(address common.Address) bool {
	_, listed := slices.BinarySearchFunc(p.Recipients, address, common.Address.Cmp)
	return listed
}
