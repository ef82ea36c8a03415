package natsd

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/internal/access"
)

const (
	internalAccount = "dispatcher"
	callerPrefix    = "caller-"
	accountsSubject = "dispatcher.accounts"
	// maxConsumers is for each caller.
	maxConsumers = 1000
)

func callerAccount(name string) string { return callerPrefix + name }

// accountNames lists the accounts to declare at a start. In a cluster it includes callers that only the folder knows,
// since during a roll-out a member keeps copies of the streams of callers that it has not been told of.
func accountNames(config Config) []string {
	names := []string{internalAccount}
	for _, caller := range config.Directory.Callers() {
		names = append(names, callerAccount(caller.Name))
	}
	folders, _ := os.ReadDir(filepath.Join(config.StoreDir, server.JetStreamStoreDir)) // a new folder has none
	for _, folder := range folders {
		if config.Cluster != nil && strings.HasPrefix(folder.Name(), callerPrefix) && !slices.Contains(names, folder.Name()) {
			names = append(names, folder.Name())
		}
	}
	return names
}

// declareAccounts goes through the configuration's syntax, the only way to give an account
// JetStream before a cluster's streams are recovered.
func declareAccounts(options *server.Options, names []string) error {
	var text strings.Builder
	for _, name := range names {
		fmt.Fprintf(&text, "%q { jetstream { max_consumers: %d } }\n", name, maxConsumers)
	}
	return options.ProcessConfigString("accounts {\n" + text.String() + "}")
}

// ShareAccounts has the peers open these callers' accounts, so that a new caller's stream
// can have its copies before every member knows that caller.
func (s *Server) ShareAccounts(conn *nats.Conn, callers []*access.Caller) error {
	var accounts []string
	for _, caller := range callers {
		accounts = append(accounts, callerAccount(caller.Name))
	}
	answers, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return err
	}
	defer func() { _ = answers.Unsubscribe() }()
	if err := conn.PublishRequest(accountsSubject, answers.Subject, []byte(strings.Join(accounts, " "))); err != nil {
		return err
	}
	for range s.server.NumRemotes() + 1 { // this server answers too
		if _, err := answers.NextMsg(time.Second); err != nil {
			break // a peer that is itself starting
		}
	}
	return nil
}

func (s *Server) serveAccounts() error {
	conn, err := s.ConnectInternal()
	if err != nil {
		return err
	}
	_, err = conn.Subscribe(accountsSubject, func(msg *nats.Msg) {
		for name := range strings.FieldsSeq(string(msg.Data)) {
			if err := s.openAccount(name); err != nil {
				s.log.Warn("a peer's account could not be opened", "account", name, "error", err)
			}
		}
		_ = msg.Respond(nil) // the peer goes on without it
	})
	return err
}

// openAccount registers an account and gives it JetStream, unless it has both.
func (s *Server) openAccount(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	account, _ := s.server.LookupOrRegisterAccount(name)
	if account.JetStreamEnabled() {
		return nil
	}
	return account.EnableJetStream(map[string]server.JetStreamAccountLimits{"": {
		MaxMemory: -1, MaxStore: -1, MaxStreams: -1, MaxConsumers: maxConsumers, MaxAckPending: -1, MemoryMaxStreamBytes: -1, StoreMaxStreamBytes: -1,
	}}, nil)
}
