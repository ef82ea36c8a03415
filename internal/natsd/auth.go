package natsd

import (
	"crypto/subtle"
	"maps"
	"sync"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
)

// ownInbox prefixes the replies to the dispatcher's own requests.
const ownInbox = "dispatcher.inbox"

// callerPermissions lets a caller make requests and consume events. It cannot publish
// events, change their stream, or stand in for the service.
func callerPermissions() *server.Permissions {
	return &server.Permissions{
		Publish: &server.SubjectPermission{Allow: []string{
			"dispatcher.v1.>", "$SRV.>",
			"$JS.API.INFO", "$JS.API.STREAM.NAMES", "$JS.API.STREAM.LIST",
			"$JS.API.STREAM.INFO." + client.EventStream, "$JS.API.STREAM.MSG.GET." + client.EventStream,
			"$JS.API.CONSUMER.>", "$JS.ACK.>", "$JS.FC.>",
		}},
		Subscribe: &server.SubjectPermission{Deny: []string{"dispatcher.v1.>", ownInbox + ".>"}},
	}
}

// authenticator replaces the server's user list, which has room for one password a user.
type authenticator struct {
	directory *access.Directory
	// secret is the password of this process's own connections, whose user name is the account to join.
	// It is made at each start, and never leaves the process.
	secret string
	server *server.Server

	mu sync.Mutex
	// logins is keyed by connection, and may include some that have closed.
	logins map[uint64]login
}

type login struct {
	name  string
	token access.Digest
}

func (l login) isValid(directory *access.Directory) bool {
	caller := directory.Holder(l.token)
	return caller != nil && caller.Name == l.name
}

// admit checks and notes a login in one step, so that none slips past CloseRevoked.
func (a *authenticator) admit(connection uint64, l login) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !l.isValid(a.directory) {
		return false
	}
	a.logins[connection] = l
	if len(a.logins) > 2*maxConnections {
		maps.DeleteFunc(a.logins, func(id uint64, _ login) bool { return a.server.GetClient(id) == nil })
	}
	return true
}

// CloseRevoked ends the connections whose token has left the directory. They could go on reading events.
func (s *Server) CloseRevoked() {
	a := s.auth
	a.mu.Lock()
	defer a.mu.Unlock()
	for id, l := range a.logins {
		if !l.isValid(a.directory) {
			_ = s.server.DisconnectClientByID(id) // it may have closed already
			delete(a.logins, id)
		}
	}
}

// Check implements server.Authentication.
func (a *authenticator) Check(c server.ClientAuthentication) bool {
	name, password := c.GetOpts().Username, c.GetOpts().Password
	user := &server.User{Username: name}
	accountName := name
	if subtle.ConstantTimeCompare([]byte(password), []byte(a.secret)) != 1 {
		if !a.admit(c.GetID(), login{name, access.Hash(password)}) {
			return false
		}
		user.Permissions = callerPermissions()
		accountName = callerAccount(name)
	}
	var err error
	if user.Account, err = a.server.LookupAccount(accountName); err != nil {
		return false
	}
	c.RegisterUser(user)
	return true
}
