package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/certs"
	"github.com/dispatcher/dispatcher/internal/policy"
	"github.com/dispatcher/dispatcher/internal/signer"
)

const (
	usualSignerTimeout = 5 * time.Second
	// longestSignerTimeout ends within the time that an actor gives an effect.
	longestSignerTimeout = 15 * time.Second
)

// Sender is a [[senders]] table.
type Sender struct {
	signer.Signer
	// Name is empty for a sender that has none.
	Name   string
	Policy policy.Policy
	Terms  Terms
	// signerDigest stands for the signer's settings, so that a reload can tell that they have changed.
	signerDigest [sha256.Size]byte
}

// Terms are what a sender's operator has chosen for it.
type Terms struct {
	SharedKey, QueueUnfunded bool
	TopUp                    *TopUp `json:",omitempty"`
}

type senderTable struct {
	Name     *string      `toml:"name"`
	Key      *string      `toml:"key"`
	Keystore *string      `toml:"keystore"`
	Password *string      `toml:"password"`
	Remote   *remoteTable `toml:"remote"`
	AWS      *awsTable    `toml:"aws_kms"`
	GCP      *gcpTable    `toml:"gcp_kms"`
	Chains   []int64      `toml:"chains"`
	Policy   policyTable  `toml:"policy"`
	TopUp    *topUpTable  `toml:"top_up"`

	SharedKey     bool `toml:"shared_key"`
	QueueUnfunded bool `toml:"queue_unfunded"`
}

type remoteTable struct {
	URL     string  `toml:"url"`
	Address string  `toml:"address"`
	Method  *string `toml:"method"`
	Timeout *string `toml:"timeout"`
	CA      *string `toml:"ca"`
	Cert    *string `toml:"cert"`
	Key     *string `toml:"key"`
}

// sender adds the key to its chains. It returns the zero address after a mistake in the key.
func (c *checker) sender(at string, table senderTable, chains []Chain) common.Address {
	if len(table.Chains) == 0 {
		c.failf(at+"chains", "list the ids of the chains on which this key sends")
	}
	terms := Terms{SharedKey: table.SharedKey, QueueUnfunded: table.QueueUnfunded}
	used := slices.DeleteFunc(slices.Clone(chains), func(chain Chain) bool { return !slices.Contains(table.Chains, int64(chain.ID)) })
	sender := Sender{Signer: c.signer(at, table), Policy: c.policy(at+"policy.", table.Policy, chains, used), Terms: terms}
	settings, _ := json.Marshal(senderTable{Remote: table.Remote, AWS: table.AWS, GCP: table.GCP}) // it holds only text
	sender.signerDigest = sha256.Sum256(settings)
	sender.Name = c.senderName(at+"name", table.Name, sender.Signer, chains)
	for _, id := range table.Chains {
		i := chainIndex(chains, id)
		switch {
		case i < 0:
			c.failf(at+"chains", "no [[chains]] table has the id %d", id)
		case chains[i].Hedera != nil && chains[i].Hedera.ReadOnly:
			c.failf(at+"chains", "chain %d is read_only, so nothing can be sent on it", id)
		case sender.Signer == nil:
		case slices.ContainsFunc(chains[i].Senders, func(other Sender) bool { return other.Address() == sender.Address() }):
			c.failf(at+"key", "%s is listed twice on chain %d", sender.Address(), id)
		default:
			c.refuseTestKey(at+"key", sender.Address(), chains[i].ID)
			chains[i].Senders = append(chains[i].Senders, sender)
		}
	}
	if sender.Signer == nil {
		return common.Address{}
	}
	return sender.Address()
}

const nameRule = "must be 1 to 64 letters, digits, hyphens or underscores, begin with a letter, and be no address"

// senderName lets the tables of one key share a name, since a key can have a table for each chain.
func (c *checker) senderName(key string, name *string, own signer.Signer, chains []Chain) string {
	if name == nil {
		return ""
	}
	if !access.IsSenderName(*name) {
		c.failf(key, nameRule)
	}
	for _, chain := range chains {
		for _, other := range chain.Senders {
			switch sameKey := own != nil && other.Address() == own.Address(); {
			case own == nil || other.Name == "":
			case !sameKey && strings.EqualFold(other.Name, *name):
				c.failf(key, "%q is already the name of %s", *name, other.Address())
				return ""
			case sameKey && other.Name != *name:
				c.failf(key, "%s already has the name %q", other.Address(), other.Name)
				return ""
			}
		}
	}
	return *name
}

// addressNamed returns the address of the sender with that name, in any letter case.
func addressNamed(chains []Chain, name string) (common.Address, bool) {
	for _, chain := range chains {
		for _, s := range chain.Senders {
			if strings.EqualFold(s.Name, name) {
				return s.Address(), true
			}
		}
	}
	return common.Address{}, false
}

// configuredAddress reads the name or the address of a configured sender.
func configuredAddress(chains []Chain, text string) (common.Address, error) {
	if access.IsSenderName(text) {
		if address, known := addressNamed(chains, text); known {
			return address, nil
		}
		return common.Address{}, fmt.Errorf("%q is not the name of any [[senders]] table", text)
	}
	address, err := parseAddress(text)
	if err == nil && !slices.ContainsFunc(chains, func(chain Chain) bool { return chain.sender(address) != nil }) {
		err = fmt.Errorf("%s is not the address of any [[senders]] key", address)
	}
	return address, err
}

// sender returns the chain's sender with that address, or nil.
func (c Chain) sender(address common.Address) *Sender {
	if i := slices.IndexFunc(c.Senders, func(s Sender) bool { return s.Address() == address }); i >= 0 {
		return &c.Senders[i]
	}
	return nil
}

func (s Sender) label() string { return cmp.Or(s.Name, s.Address().Hex()) }

func chainIndex(chains []Chain, id int64) int {
	return slices.IndexFunc(chains, func(chain Chain) bool { return id > 0 && chain.ID == uint64(id) })
}

// signer returns nil after a mistake.
func (c *checker) signer(at string, table senderTable) signer.Signer {
	hasStore := table.Keystore != nil || table.Password != nil
	switch one := isOne(table.Key != nil, hasStore, table.Remote != nil, table.AWS != nil, table.GCP != nil); {
	case one && table.Key != nil:
		text := c.secret(at+"key", *table.Key)
		key, err := signer.Parse(text)
		if err == nil {
			return signer.New(key)
		}
		if text != "" {
			c.failf(at+"key", "%s: %s", *table.Key, err)
		}
	case one && table.Keystore != nil && table.Password != nil:
		return c.keystore(at, table)
	case one && table.Remote != nil:
		return c.remote(at+"remote.", *table.Remote)
	case one && !hasStore:
		if key, address := c.kms(at, table.AWS, table.GCP); key != nil {
			return signer.InKMS(key, address)
		}
	default:
		c.failf(at+"key", "give one of: key; keystore and password; a [senders.remote] table; aws_kms; gcp_kms")
	}
	return nil
}

func (c *checker) keystore(at string, table senderTable) signer.Signer {
	before := len(c.mistakes)
	path, password := c.file(at+"keystore", table.Keystore), c.secret(at+"password", *table.Password)
	if len(c.mistakes) > before {
		return nil
	}
	file, err := ReadText(path)
	if err == nil {
		var local *signer.Digests
		if local, err = signer.Decrypt(file, password); err == nil {
			return local
		}
	}
	c.failf(at+"keystore", "%s", err)
	return nil
}

func (c *checker) remote(at string, table remoteTable) signer.Signer {
	before := len(c.mistakes)
	config := signer.RemoteConfig{Timeout: usualSignerTimeout, Method: c.choice(at+"method", table.Method, "eth_signTransaction", "account_signTransaction")}
	if c.setDuration(at+"timeout", table.Timeout, shortestTime, &config.Timeout); config.Timeout > longestSignerTimeout {
		c.failf(at+"timeout", "must be at most %s", longestSignerTimeout)
	}
	address, err := client.ParseAddress(table.Address)
	if config.Address = common.Address(address); err != nil {
		c.failf(at+"address", "%s", err)
	}
	config.URL, err = url.Parse(c.maybeSecret(at+"url", table.URL))
	if err != nil || !isPrivate(config.URL) {
		c.failf(at+"url", privateRule)
	}
	config.TLS = cmp.Or(c.certificate(at, table.Cert, table.Key, table.CA), &certs.Pair{}).Client()
	if len(c.mistakes) > before {
		return nil
	}
	remote, err := signer.NewRemote(config)
	if err != nil {
		c.failf(at+"url", "%s", err)
		return nil
	}
	return remote
}

const privateRule = "must be an https:// URL, or an http:// one on loopback"

// isPrivate reports whether nobody on the way could read a call to that URL.
func isPrivate(u *url.URL) bool {
	return u.Host != "" && (u.Scheme == "https" || u.Scheme == "http" && IsLoopback(u.Host))
}

func isOne(given ...bool) bool {
	return len(slices.DeleteFunc(given, func(is bool) bool { return !is })) == 1
}
