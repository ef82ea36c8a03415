package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
)

// NATSCluster is an operator's own three servers, which sync every write and take only credentials files.
type NATSCluster struct {
	Servers []*Server
	// URLs lists all servers, and Monitors are their HTTP ports.
	URLs     string
	Monitors []string
	// Inner and API are accounts with JetStream.
	Inner, API NATSAccount
}

// NATSAccount issues logins.
type NATSAccount struct {
	t   testing.TB
	key nkeys.KeyPair
}

// NewNATSAccount is one that no server knows.
func NewNATSAccount(t testing.TB) NATSAccount { return NATSAccount{t, Must(nkeys.CreateAccount())(t)} }

func (a NATSAccount) id() string { return Must(a.key.PublicKey())(a.t) }

// Credentials writes the file of a new user, as nsc does, and returns its path.
func (a NATSAccount) Credentials() string {
	t := a.t
	user := Must(nkeys.CreateUser())(t)
	token := Must(jwt.NewUserClaims(Must(user.PublicKey())(t)).Encode(a.key))(t)
	path := filepath.Join(t.TempDir(), "user.creds")
	Check(t, os.WriteFile(path, Must(jwt.FormatUserConfig(token, Must(user.Seed())(t)))(t), 0o600))
	return path
}

// StartNATSCluster returns once the servers listen, which is before they have a leader.
func StartNATSCluster(t testing.TB) *NATSCluster {
	t.Helper()
	c, system, operator := &NATSCluster{Inner: NewNATSAccount(t), API: NewNATSAccount(t)}, NewNATSAccount(t), Must(nkeys.CreateOperator())(t)
	trust := fmt.Sprintf("operator: %q\nsystem_account: %q\nresolver: MEMORY\nresolver_preload {\n",
		Must(jwt.NewOperatorClaims(Must(operator.PublicKey())(t)).Encode(operator))(t), system.id())
	for _, account := range []NATSAccount{system, c.Inner, c.API} {
		claims := jwt.NewAccountClaims(account.id())
		if account != system {
			claims.Limits.DiskStorage, claims.Limits.MemoryStorage = jwt.NoLimit, jwt.NoLimit
		}
		trust += fmt.Sprintf("%s: %q\n", account.id(), Must(claims.Encode(operator))(t))
	}
	routes := []string{FreeAddress(t), FreeAddress(t), FreeAddress(t)}
	var urls []string
	for i, route := range routes {
		monitor := FreeAddress(t)
		server := NATS(t, "sync_interval: always", fmt.Sprintf(
			"%s}\nserver_name: nats-%d\nhttp: %q\nmax_payload: 8MB\ncluster { name: own, listen: %q, routes: [\"nats://%s\"] }",
			trust, i, monitor, route, strings.Join(routes, `", "nats://`)))
		c.Servers, c.Monitors, urls = append(c.Servers, server), append(c.Monitors, "http://"+monitor), append(urls, server.URL(server.Address))
	}
	c.URLs = strings.Join(urls, ",")
	return c
}
