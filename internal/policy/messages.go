package policy

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/message"
	"github.com/dispatcher/dispatcher/storage"
)

// SignRule allows messages of one type. Each field of the domain that is set must be the message's.
type SignRule struct {
	// Type is storage.Personal, or a primary type.
	Type              string
	Name, Version     *string
	VerifyingContract *common.Address
	Salt              *common.Hash
}

func (r SignRule) allows(m message.Message) bool {
	domain := m.Domain()
	return r.Type == m.Record().Type && fits(r.Name, &domain.Name) && fits(r.Version, &domain.Version) &&
		fits(r.VerifyingContract, domain.VerifyingContract) && fits(r.Salt, domain.Salt)
}

func fits[T comparable](wanted, got *T) bool { return wanted == nil || (got != nil && *wanted == *got) }

// MessageDenial is empty for a message that may be signed. One policy must name it, and the other must not object.
func (p Pair) MessageDenial(m message.Message) string {
	if p.Caller.Sign == nil && p.Sender.Sign == nil {
		return fmt.Sprintf("sign: neither the policy of caller %q nor the sender's names %s", p.CallerName, describe(m))
	}
	if denial := p.Caller.messageDenial(p.Chain, m); denial != "" {
		return fmt.Sprintf("%s (the policy of caller %q)", denial, p.CallerName)
	}
	if denial := p.Sender.messageDenial(p.Chain, m); denial != "" {
		return denial + " (the sender's policy)"
	}
	return ""
}

func describe(m message.Message) string {
	if m.IsPersonal() {
		return "personal messages"
	}
	text := fmt.Sprintf("the type %s of the domain %.64q", m.Record().Type, m.Domain().Name)
	if contract := m.Domain().VerifyingContract; contract != nil {
		text += " at " + contract.Hex()
	}
	if version := m.Domain().Version; version != "" {
		text += fmt.Sprintf(" with the version %.64q", version)
	}
	if salt := m.Domain().Salt; salt != nil {
		text += " and the salt " + salt.Hex()
	}
	return text
}

func (p Policy) messageDenial(chain uint64, m message.Message) string {
	named := slices.ContainsFunc(p.Sign, func(rule SignRule) bool { return rule.allows(m) })
	switch contract, limits := m.Domain().VerifyingContract, p.LimitsAssets() || p.Recipients != nil; {
	case p.Sign != nil && !named:
		return "sign: it does not name " + describe(m)
	case m.IsPersonal():
	case p.Methods != nil && !named:
		return fmt.Sprintf("sign: %s could stand for any call, so a policy with methods must name it too", describe(m))
	case !limits:
	case m.HasWitness() && !named:
		return fmt.Sprintf("sign: the witness of %s could favour anyone, so a policy with limits must name it too", describe(m))
	case m.IsPermit():
		return p.grantsDenial(chain, m.Record().Grants)
	case m.IsUnreadablePermit():
		return fmt.Sprintf("sign: %s is named as a permit and has no standard form, so its spender and its amount cannot be checked", m.Record().Type)
	case contract != nil && p.standingOfToken(chain, *contract) == limited:
		return "budgets: under a token's budget only its standard permits are signed, since nothing else can be counted"
	case !named:
		return fmt.Sprintf("sign: %s could move any asset, so a policy with limits must name it too", describe(m))
	}
	return ""
}

// grantsDenial judges each grant as an approve.
func (p Policy) grantsDenial(chain uint64, grants []storage.Grant) string {
	for _, grant := range grants {
		intent := storage.Intent{To: &grant.Token, Value: new(big.Int)}
		call := tokenCall{insight: counted, token: grant.Token, recipient: grant.Spender, amount: grant.Amount}
		if denial := cmp.Or(p.tokenDenial(chain, intent, call), p.recipientDenial(chain, intent, call)); denial != "" {
			return denial
		}
	}
	return ""
}
