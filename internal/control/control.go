// Package control lets the owner of a data folder talk to the dispatcher that runs there. It uses a socket in that
// folder, so it opens nothing to the network and needs no token, and it works while the configuration cannot be read.
//
// A connection carries one Request and one Reply, as JSON. Neither holds a secret.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"github.com/dispatcher/dispatcher/storage"
)

const socketName = "control.sock"

// ErrNotAsked means that the request reached no dispatcher.
var ErrNotAsked = errors.New("no dispatcher can be reached")

// Verb is what a request asks for.
type Verb string

// The verbs.
const (
	// Reload does what SIGHUP does.
	Reload Verb = "reload"
	// Names reads the senders' names from a store that only the running process can open.
	Names Verb = "names"
)

// Request is what a command asks.
type Request struct {
	Verb Verb `json:"verb"`
	// File is the absolute path of the configuration to reload. A dispatcher that runs on another refuses.
	File string `json:"file,omitempty"`
}

// Reply is one member's answer.
type Reply struct {
	Member    string `json:"member"`
	Clustered bool   `json:"clustered,omitempty"`
	// Refusal says why the request was not carried out, and is empty if it was.
	Refusal string `json:"refusal,omitempty"`
	// Applied describes what a reload changed, and Waiting names the tables that change only at a restart.
	Applied []string `json:"applied,omitempty"`
	Waiting []string `json:"waiting,omitempty"`
	// Names is the store's record.
	Names storage.Names `json:"names,omitempty"`
}

// Ask waits for the reply until ctx ends. After any error but ErrNotAsked, the request may still be carried out.
func Ask(ctx context.Context, folder string, request Request) (Reply, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(folder, socketName))
	if err != nil {
		return Reply{}, fmt.Errorf("%w through the data folder %s (%w)", ErrNotAsked, folder, errors.Unwrap(err))
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	var reply Reply
	if err = json.NewEncoder(conn).Encode(request); err == nil {
		err = json.NewDecoder(conn).Decode(&reply)
	}
	switch {
	case err == nil:
		return reply, nil
	case ctx.Err() != nil:
		return Reply{}, errors.New("the wait ended before the dispatcher answered")
	}
	return Reply{}, errors.New("the dispatcher stopped before it answered")
}
