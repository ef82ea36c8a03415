package natsd

import (
	"crypto/subtle"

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
	// secret is made at each start and never leaves the process. With it, the user name is the account.
	secret string
	server *server.Server
}

// Check implements server.Authentication.
func (a *authenticator) Check(c server.ClientAuthentication) bool {
	name, password := c.GetOpts().Username, c.GetOpts().Password
	user, accountName := &server.User{Username: name}, name
	if subtle.ConstantTimeCompare([]byte(password), []byte(a.secret)) != 1 {
		if caller := a.directory.Caller(password); caller == nil || caller.Name != name {
			return false
		}
		user.Permissions, accountName = callerPermissions(), callerAccount(name)
	}
	var err error
	if user.Account, err = a.server.LookupAccount(accountName); err != nil {
		return false
	}
	c.RegisterUser(user)
	return true
}
