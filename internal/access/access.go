// Package access is the directory of callers and configured senders: whose a token is, and which role, senders and
// policy that caller has. It only records; internal/service decides. It is a package of its own because the
// configuration fills it, and the embedded NATS server checks logins against it, before there is a service.
//
// The laws:
//  1. Only a token's digest is kept. A webhook's secrets must be kept whole, and cannot be printed.
//  2. A listing never changes once it is made. A reload replaces it whole, so each lookup sees one configuration.
//  3. A caller that is nil, or is no longer listed, has access to no sender.
package access

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/policy"
	"github.com/dispatcher/dispatcher/storage"
)

// Role is what a caller may do. Every role may read.
type Role string

// The roles.
const (
	Send    Role = "send"
	Read    Role = "read"
	Operate Role = "operate"
)

// Digest is a token's hash. Only digests are kept, so a token cannot be logged, and
// looking one up takes no time that depends on it.
type Digest [sha256.Size]byte

// Hash returns the token's digest.
func Hash(token string) Digest { return sha256.Sum256([]byte(token)) }

// Caller is a service or a person with a token.
type Caller struct {
	Name   string
	Tokens []Digest
	Role   Role
	// AllSenders stands for "*".
	AllSenders bool
	Senders    []common.Address
	// Groups has names in lower case. Access to a group gives none to its members.
	Groups   []string `json:",omitempty"`
	Policy   policy.Policy
	Webhooks []Webhook `json:",omitempty"`
}

// Sender is a configured sender on one chain.
type Sender struct {
	Address common.Address
	// Name is empty for a sender that has none.
	Name   string `json:",omitempty"`
	Policy policy.Policy
}

var senderName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`)

// IsSenderName reports whether the text can be a sender's name. No address can, and it is one token of a NATS subject.
func IsSenderName(text string) bool {
	return senderName.MatchString(text) && !common.IsHexAddress(text)
}

// Sees reports whether the caller has access to a configured sender. A nil caller has none.
func (c *Caller) Sees(sender common.Address) bool {
	return c != nil && (c.AllSenders || slices.Contains(c.Senders, sender))
}

// Directory knows the callers and the configured senders. Its contents can be replaced while it is in use.
type Directory struct{ current atomic.Pointer[listing] }

// listing is the contents of one configuration.
type listing struct {
	callers []*Caller
	byToken map[Digest]*Caller
	senders map[uint64][]common.Address
	// held has the policy of each sender whose key this member holds.
	held map[chainAddress]policy.Policy
	// names has each named sender's name, and named its address by that name in lower case.
	names  map[common.Address]string
	named  map[string]common.Address
	groups map[storage.Key]Group
	// groupNames also has those of groups that have left the configuration.
	groupNames map[string]bool
}

type chainAddress struct {
	chain   uint64
	address common.Address
}

// NewDirectory takes the configured senders and groups of each chain.
func NewDirectory(callers []*Caller, senders map[uint64][]Sender, groups map[uint64][]Group) *Directory {
	d := &listing{callers: callers, byToken: map[Digest]*Caller{}, senders: map[uint64][]common.Address{}, held: map[chainAddress]policy.Policy{}}
	d.names = map[common.Address]string{}
	d.named = map[string]common.Address{}
	for _, caller := range callers {
		for _, token := range caller.Tokens {
			d.byToken[token] = caller
		}
	}
	for chain, configured := range senders {
		d.senders[chain] = nil
		for _, s := range configured {
			d.senders[chain] = append(d.senders[chain], s.Address)
			d.held[chainAddress{chain, s.Address}] = s.Policy
			if s.Name != "" {
				d.names[s.Address] = s.Name
				d.named[strings.ToLower(s.Name)] = s.Address
			}
		}
	}
	d.addGroups(groups)
	directory := &Directory{}
	directory.current.Store(d)
	return directory
}

// Replace takes over the other's contents.
func (d *Directory) Replace(other *Directory) { d.current.Store(other.current.Load()) }

// Callers lists every caller.
func (d *Directory) Callers() []*Caller { return d.current.Load().callers }

// Caller returns the token's owner, or nil.
func (d *Directory) Caller(token string) *Caller { return d.Holder(Hash(token)) }

// Holder is Caller for a token's digest.
func (d *Directory) Holder(token Digest) *Caller { return d.current.Load().byToken[token] }

// HasChain reports whether the chain is configured.
func (d *Directory) HasChain(chain uint64) bool {
	_, ok := d.current.Load().senders[chain]
	return ok
}

// HoldsKey reports whether the address is a configured sender on the chain.
func (d *Directory) HoldsKey(chain uint64, address common.Address) bool {
	_, held := d.current.Load().held[chainAddress{chain, address}]
	return held
}

// SenderNamed returns the address of the sender with that name, in any letter case.
func (d *Directory) SenderNamed(name string) (common.Address, bool) {
	address, known := d.current.Load().named[strings.ToLower(name)]
	return address, known
}

// NameOf is empty for an address that has no name.
func (d *Directory) NameOf(sender common.Address) string { return d.current.Load().names[sender] }

// Policy returns what governs the caller's use of the sender or group. It reports false for one that is not configured.
func (d *Directory) Policy(key storage.Key, caller *Caller) (pair policy.Pair, held bool) {
	listed := d.current.Load()
	pair = policy.Pair{Chain: key.Chain, CallerName: caller.Name, Caller: caller.Policy}
	if key.Kind == storage.KindGroup {
		group, held := listed.groups[key]
		pair.Sender = group.Policy
		pair.IsGroup = true
		return pair, held
	}
	pair.Sender, held = listed.held[chainAddress{key.Chain, key.Address}]
	return pair, held
}

// ApplyPolicy is for an order that comes from no request: an offer, which obeys only its sender's policy, or one that has
// waited, which needs its caller's rights as they are now.
func (d *Directory) ApplyPolicy(key storage.Key, order *book.Order) {
	caller := &Caller{}
	if order.Link == nil {
		caller = d.Named(order.Caller)
	}
	pair, held := d.Policy(key, caller)
	pair.Apply(order)
	switch {
	case !held:
		order.Denial = fmt.Sprintf("sender: %s is not in the configuration, so its policy is not known", key.Label())
	case order.Link == nil && (caller.Role != Send || !caller.SeesKey(key)):
		order.Denial = fmt.Sprintf("senders: caller %q may no longer submit to %s", order.Caller, key.Label())
	// Another member's configuration may have asked for a top-up that this one's knows nothing of.
	case order.Link != nil && order.Link.Group == "" && !pair.Sender.LimitsCoin(key.Chain):
		order.Denial = "budgets: a funder needs a budget of the native coin"
	}
}

// Named returns the caller with that name. One that is gone has no rights and no policy.
func (d *Directory) Named(name string) *Caller {
	callers := d.Callers()
	if i := slices.IndexFunc(callers, func(c *Caller) bool { return c.Name == name }); i >= 0 {
		return callers[i]
	}
	return &Caller{Name: name}
}

// Senders lists the chain's configured senders that the caller sees.
func (d *Directory) Senders(chain uint64, caller *Caller) []common.Address {
	return slices.DeleteFunc(slices.Clone(d.current.Load().senders[chain]), func(address common.Address) bool { return !caller.Sees(address) })
}
