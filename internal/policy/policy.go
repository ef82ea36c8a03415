// Package policy decides what a caller may have a sender sign. It judges an intent by its bytes alone, with no chain
// and no state, so every member judges it alike. What needs state is only attached to the order: the sender counts
// the budgets, and applies a denial only to an id that is new.
//
// The laws:
//  1. An order must pass both its caller's policy and its sender's.
//  2. Under a limit on assets or recipients, a contract call whose effect its arguments do not show is denied, unless
//     the policy lists its method.
//  3. No message is signed unless a policy names it.
//  4. A denial begins with the name of the rule that made it.
package policy

import (
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// Policy is that of one caller or one sender. The zero value allows every transaction.
type Policy struct {
	// Recipients is sorted. It and Methods allow all when they are nil, and none when they are empty.
	Recipients []common.Address
	Methods    []Selector
	NoDeploy   bool
	// RequireID refuses an eth_sendTransaction that has no id.
	RequireID bool
	MaxValue  *big.Int
	Budgets   []Budget
	// Sign is nil where the policy says nothing of messages.
	Sign []SignRule `json:",omitzero"`
}

// Budget is for the native coin when Token is zero, and for every chain when Chain is.
type Budget struct {
	Chain  uint64
	Token  common.Address
	Amount *big.Int
	Per    time.Duration
	// Unlimited only names the asset as one that may leave. It has no Amount, and nothing is counted.
	Unlimited bool
}

func (b Budget) appliesOn(chain uint64) bool { return b.Chain == 0 || b.Chain == chain }

// LimitsAssets reports whether only the assets that the policy names may leave, on every chain.
func (p Policy) LimitsAssets() bool { return p.MaxValue != nil || len(p.Budgets) > 0 }

// LimitsCoin reports whether a budget bounds the native coin that leaves on that chain.
func (p Policy) LimitsCoin(chain uint64) bool {
	return slices.ContainsFunc(p.budgets(chain, ""), book.Budget.IsNative)
}

// Pair is what governs one caller's use of one sender on one chain. Both policies must allow an order.
type Pair struct {
	Chain          uint64
	CallerName     string
	Caller, Sender Policy
	// IsGroup is set when Sender is a group's.
	IsGroup bool
}

// RequiresID reports whether either policy does.
func (p Pair) RequiresID() bool { return p.Caller.RequireID || p.Sender.RequireID }

// Budgets returns those that apply, and that have a limit.
func (p Pair) Budgets() []book.Budget {
	return append(p.Caller.budgets(p.Chain, p.CallerName), p.Sender.budgets(p.Chain, "")...)
}

// Apply fills in the order's Denial, Budgets and Tokens.
func (p Pair) Apply(order *book.Order) {
	if denial := p.Caller.denial(p.Chain, order.Intent); denial != "" {
		order.Denial = fmt.Sprintf("%s (the policy of caller %q)", denial, p.CallerName)
	} else if denial := p.Sender.denial(p.Chain, order.Intent); denial != "" {
		order.Denial = denial + " (the sender's policy)"
		if p.IsGroup {
			order.Denial = denial + " (the group's policy)"
		}
	}
	if order.Budgets = p.Budgets(); len(order.Budgets) > 0 && order.Intent.To != nil {
		order.Tokens = decodeTokenCall(*order.Intent.To, order.Intent.Data).amount
	}
}

func (p Policy) budgets(chain uint64, caller string) (budgets []book.Budget) {
	for _, b := range p.Budgets {
		if b.appliesOn(chain) && !b.Unlimited {
			budgets = append(budgets, book.Budget{Pot: storage.Pot{Caller: caller, Token: b.Token}, Limit: b.Amount, Per: b.Per})
		}
	}
	return budgets
}
