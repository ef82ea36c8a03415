package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/storage"
)

// coin stands for the native coin among the addresses of tokens.
var coin common.Address

// denial begins with the rule's name, and is empty for an intent that is allowed.
func (p Policy) denial(chain uint64, intent storage.Intent) string {
	switch {
	case p.MaxValue != nil && intent.Value.Cmp(p.MaxValue) > 0:
		return fmt.Sprintf("max_value: %s wei is above the limit of %s wei", intent.Value, p.MaxValue)
	case intent.To == nil:
		return cmp.Or(p.deploymentDenial(intent), p.coinDenial(chain, intent))
	case len(intent.Data) > 0 && p.Methods != nil && !p.listsMethod(intent.Data):
		return fmt.Sprintf("methods: 0x%.4x is not among those allowed", intent.Data)
	}
	call := decodeTokenCall(*intent.To, intent.Data)
	return cmp.Or(p.tokenDenial(chain, intent, call), p.recipientDenial(chain, intent, call), p.coinDenial(chain, intent))
}

func (p Policy) deploymentDenial(intent storage.Intent) string {
	switch {
	case p.NoDeploy:
		return "deploy: contracts may not be deployed"
	case p.Recipients != nil && intent.Value.Sign() > 0:
		return "recipients: a deployment may carry no value, since the new contract could pass it on to anyone"
	}
	return ""
}

func (p Policy) coinDenial(chain uint64, intent storage.Intent) string {
	if p.LimitsAssets() && intent.Value.Sign() > 0 && p.MaxValue == nil && p.standingOf(chain, coin) == unnamed {
		return fmt.Sprintf(`budgets: the native coin of chain %d is not among the assets that may leave: give "native" a budget, which may be "unlimited"`, chain)
	}
	return ""
}

// tokenDenial keeps tokens from leaving past the limits on assets.
func (p Policy) tokenDenial(chain uint64, intent storage.Intent, call tokenCall) string {
	if !p.LimitsAssets() {
		return ""
	}
	switch standing := p.standingOfToken(chain, call.token); {
	case call.malformed:
		return "budgets: the arguments of this token call cannot be decoded"
	case call.insight != counted && (standing == limited || p.standingOfToken(chain, *intent.To) == limited):
		return "budgets: under a token's budget only its transfer, transferFrom and approve are allowed, since nothing else can be counted"
	case standing == unnamed && call.insight != opaque:
		return fmt.Sprintf(`budgets: the token %s of chain %d is not among the assets that may leave: give it a budget, which may be "unlimited"`, call.token, chain)
	case p.cannotSee(intent, call):
		return fmt.Sprintf("budgets: the call 0x%.4x could move any asset, so it must be in methods", intent.Data)
	}
	return ""
}

func (p Policy) recipientDenial(chain uint64, intent storage.Intent, call tokenCall) string {
	// A budget admits its token's contract only as the way to another recipient.
	passesThrough := call.insight != opaque && intent.Value.Sign() == 0 && call.token == *intent.To && p.standingOfToken(chain, call.token) != unnamed
	switch {
	case p.Recipients == nil:
	case !passesThrough && !p.listsRecipient(*intent.To):
		return fmt.Sprintf("recipients: %s is not among those allowed", intent.To)
	case call.malformed:
		return "recipients: the recipient of this token call cannot be decoded"
	case call.insight != opaque && !p.listsRecipient(call.recipient):
		return fmt.Sprintf("recipients: %s, who would get the tokens, is not among those allowed", call.recipient)
	case p.cannotSee(intent, call):
		return fmt.Sprintf("recipients: the call 0x%.4x could favour anyone, so it must be in methods", intent.Data)
	}
	return ""
}

// cannotSee reports a call whose effect is not all in its arguments, and that the policy does not vouch for.
func (p Policy) cannotSee(intent storage.Intent, call tokenCall) bool {
	return len(intent.Data) > 0 && call.insight <= partial && !p.listsMethod(intent.Data)
}

// standing is what a policy's budgets say of an asset on one chain.
type standing int

const (
	unnamed standing = iota
	unlimited
	limited
)

func (p Policy) standingOf(chain uint64, asset common.Address) standing {
	found := unnamed
	for _, budget := range p.Budgets {
		switch {
		case !budget.appliesOn(chain) || budget.Token != asset:
		case budget.Unlimited:
			found = unlimited
		default:
			return limited
		}
	}
	return found
}

// standingOfToken does not let the coin's budget name a contract at the zero address.
func (p Policy) standingOfToken(chain uint64, token common.Address) standing {
	if token == coin {
		return unnamed
	}
	return p.standingOf(chain, token)
}

func (p Policy) listsMethod(data []byte) bool {
	return len(data) >= selectorBytes && slices.Contains(p.Methods, Selector(data))
}

func (p Policy) listsRecipient(address common.Address) bool {
	_, listed := slices.BinarySearchFunc(p.Recipients, address, common.Address.Cmp)
	return listed
}
