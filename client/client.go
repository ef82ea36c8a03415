// Package client is the Go client of the dispatcher's NATS API, and its wire types.
//
// No repeat of a request pays twice. So the client repeats one that times out, or finds the
// dispatcher away or unavailable, until its context ends. Give contexts a deadline.
// An error leaves the outcome open unless Refused says otherwise.
package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
)

const (
	// tryTimeout is longer than the dispatcher takes to give up on a request itself.
	tryTimeout    = 15 * time.Second
	firstPause    = 50 * time.Millisecond
	longestPause  = time.Second
	reconnectWait = 250 * time.Millisecond
	// pollPause keeps a loop from spinning when waits end early, as they do while a member stops.
	pollPause = 100 * time.Millisecond
	// pingInterval leaves a frozen server after three of these.
	pingInterval = time.Second
)

// Client is safe for concurrent use.
type Client struct {
	conn     *nats.Conn
	ownsConn bool
	token    string
	close    context.CancelFunc

	mu sync.Mutex
	// connection ends at each reconnect, when replies that were under way are lost.
	connection context.Context
}

// Connect connects to the dispatcher's NATS server, and reconnects for as long as it is open.
// For a cluster, give every member's URL, with commas between them.
func Connect(servers, caller, token string, options ...nats.Option) (*Client, error) {
	defaults := []nats.Option{nats.UserInfo(caller, token), nats.MaxReconnects(-1), nats.ReconnectWait(reconnectWait), nats.PingInterval(pingInterval)}
	conn, err := nats.Connect(servers, append(defaults, options...)...)
	if err != nil {
		return nil, err
	}
	c := New(conn, token)
	c.ownsConn = true
	return c, nil
}

// New returns a client on a connection that stays the caller's to close.
func New(conn *nats.Conn, token string) *Client {
	open, cancel := context.WithCancel(context.Background())
	c := &Client{conn: conn, token: token, close: cancel}
	reconnects := conn.StatusChanged(nats.CONNECTED)
	end := c.renewConnection(open)
	go func() {
		defer conn.RemoveStatusListener(reconnects)
		for {
			select {
			case <-open.Done():
				return
			case <-reconnects:
				previous := end
				end = c.renewConnection(open)
				previous()
			}
		}
	}()
	return c
}

func (c *Client) renewConnection(open context.Context) (end context.CancelFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.connection, end = context.WithCancel(open)
	return end
}

// Close ends the client's requests.
func (c *Client) Close() {
	c.close()
	if c.ownsConn {
		c.conn.Close()
	}
}

// Senders lists the senders that the caller may see, oldest backlog first.
func (c *Client) Senders(ctx context.Context) ([]Status, error) {
	list, err := request[SenderList](ctx, c, "dispatcher.v1.senders", struct{}{}, 0)
	return list.Senders, err
}

// Groups lists the groups that the caller may see.
func (c *Client) Groups(ctx context.Context) ([]Status, error) {
	list, err := request[SenderList](ctx, c, "dispatcher.v1.senders", struct{}{}, 0)
	return list.Groups, err
}

// Members lists the dispatchers of the cluster, as the one that answers sees them.
func (c *Client) Members(ctx context.Context) ([]Member, error) {
	list, err := request[SenderList](ctx, c, "dispatcher.v1.senders", struct{}{}, 0)
	return list.Members, err
}

// Sender returns the handle of one address on one chain.
func (c *Client) Sender(chainID uint64, address Address) Sender {
	return Sender{c, fmt.Sprintf("dispatcher.v1.%d.%s.", chainID, address)}
}

// SenderNamed is Sender for the name of a sender or a group in the dispatcher's configuration.
func (c *Client) SenderNamed(chainID uint64, name string) Sender {
	// Whatever would change the subject's shape is escaped, and so refused as a name.
	return Sender{c, fmt.Sprintf("dispatcher.v1.%d.%s.", chainID, strings.ReplaceAll(url.QueryEscape(name), ".", "%2E"))}
}

// Operations finds an id or a hash among all the caller's senders and groups. Each has its own ids, so there can be several.
func (c *Client) Operations(ctx context.Context, search SearchRequest) ([]Operation, error) {
	page, err := request[Page](ctx, c, "dispatcher.v1.operations", search, 0)
	return page.Operations, err
}

// Token reads a token's symbol and decimals.
func (c *Client) Token(ctx context.Context, token TokenRequest) (Token, error) {
	return request[Token](ctx, c, "dispatcher.v1.token", token, 0)
}

// Webhooks lists the caller's endpoints, and for an operator everyone's.
func (c *Client) Webhooks(ctx context.Context) ([]Webhook, error) {
	list, err := request[WebhookList](ctx, c, "dispatcher.v1.webhooks", struct{}{}, 0)
	return list.Webhooks, err
}

// Replay has events delivered again, and returns the endpoints that will get them.
func (c *Client) Replay(ctx context.Context, replay ReplayRequest) ([]Webhook, error) {
	list, err := write[WebhookList](ctx, c, "dispatcher.v1.webhooks.replay", replay, 0)
	return list.Webhooks, err
}

// Sender makes requests for one address, or one group, on one chain.
type Sender struct {
	client *Client
	prefix string
}

// Submit makes an operation, or returns the one that has the request's ID. Once it has
// returned an operation, that operation is stored, and is sent unless it is cancelled or replaced first.
func (s Sender) Submit(ctx context.Context, submit SubmitRequest) (Operation, error) {
	return write[Operation](ctx, s.client, s.prefix+"submit", submit, waitTime(submit.Wait, submit.WaitTimeout))
}

// Get returns an operation.
func (s Sender) Get(ctx context.Context, get GetRequest) (Operation, error) {
	return request[Operation](ctx, s.client, s.prefix+"get", get, waitTime(get.Wait, get.WaitTimeout))
}

// Outcome waits until the operation's verdict is paid or never, and has an error unless it is.
// That error is never a refusal, since a read that fails proves nothing. The operation is then as it was last seen:
// if it is final, waiting will not help.
func (s Sender) Outcome(ctx context.Context, id string) (last Operation, _ error) {
	for get := (GetRequest{ID: id}); ; get.Wait = WaitFinal {
		operation, err := s.Get(ctx, get)
		switch {
		case err != nil:
			return last, leaveOpen(err, fmt.Sprintf("%q could not be read", id))
		case operation.Verdict == VerdictPaid || operation.Verdict == VerdictNever:
			return operation, nil
		case operation.Final:
			return operation, unavailablef("%q is %s, and may have paid: look on the chain", id, operation.State)
		}
		last = operation
		time.Sleep(pollPause)
	}
}

// Estimate runs a call from the sender without sending it.
func (s Sender) Estimate(ctx context.Context, estimate EstimateRequest) (Estimate, error) {
	return request[Estimate](ctx, s.client, s.prefix+"estimate", estimate, 0)
}

// Sign has the sender's key sign a message that a policy names. A repeat is recorded, and charged to budgets, only once.
func (s Sender) Sign(ctx context.Context, sign SignRequest) (Signature, error) {
	return write[Signature](ctx, s.client, s.prefix+"sign", sign, 0)
}

// List returns a page of operations.
func (s Sender) List(ctx context.Context, list ListRequest) (Page, error) {
	return request[Page](ctx, s.client, s.prefix+"list", list, 0)
}

// Status describes the sender or the group.
func (s Sender) Status(ctx context.Context) (Status, error) {
	return request[Status](ctx, s.client, s.prefix+"status", struct{}{}, 0)
}

// Cancel ends an operation, with a no-op if its nonce must be used, or fills a bare nonce. An attempt
// that is already out may still win, so only the operation's final state says whether it ran.
func (s Sender) Cancel(ctx context.Context, cancel CancelRequest) (Operation, error) {
	then := GetRequest{ID: cancel.ID, Wait: cancel.Wait, WaitTimeout: cancel.WaitTimeout}
	if cancel.Nonce != nil {
		then.ID = fmt.Sprint("dispatcher/fill-", *cancel.Nonce)
	}
	cancel.Wait = ""
	return act(ctx, s, "cancel", cancel, then)
}

// Bump replaces an operation's attempt with one that offers more. If the reply is lost, the
// repeat may raise the fees once more, under the same ceiling.
func (s Sender) Bump(ctx context.Context, bump BumpRequest) (Operation, error) {
	then := GetRequest{ID: bump.ID, Wait: bump.Wait, WaitTimeout: bump.WaitTimeout}
	bump.Wait = ""
	return act(ctx, s, "bump", bump, then)
}

// act waits in a request of its own, so that a reconnect during the wait does not repeat the act.
func act[Request any](ctx context.Context, s Sender, verb string, body Request, then GetRequest) (Operation, error) {
	operation, unsure, err := repeat[Operation](ctx, s.client, s.prefix+verb, body, 0)
	switch {
	case unsure && errors.Is(err, Conflict):
		// The conflict may be with what an earlier try did.
		if operation, notFound := s.Get(ctx, then); notFound == nil {
			return operation, nil
		}
	case err == nil && then.Wait != "":
		operation, err = s.Get(ctx, then)
		return operation, leaveOpen(err, "the "+verb+" was taken, and its outcome could not be read")
	}
	return operation, afterTries(err, unsure)
}

// Pause stops signing and rebroadcast, and refuses new ids. What is already out may still be mined.
func (s Sender) Pause(ctx context.Context) (Status, error) {
	return write[Status](ctx, s.client, s.prefix+"pause", struct{}{}, 0)
}

// Resume ends a pause.
func (s Sender) Resume(ctx context.Context) (Status, error) {
	return write[Status](ctx, s.client, s.prefix+"resume", struct{}{}, 0)
}

func waitTime(wait Wait, timeout Duration) time.Duration {
	if wait != "" && timeout == 0 {
		return DefaultWaitTimeout
	}
	return time.Duration(timeout)
}

func request[Reply, Request any](ctx context.Context, c *Client, subject string, body Request, wait time.Duration) (Reply, error) {
	reply, _, err := repeat[Reply](ctx, c, subject, body, wait)
	return reply, err
}

// write is request for what can change the store.
func write[Reply, Request any](ctx context.Context, c *Client, subject string, body Request, wait time.Duration) (Reply, error) {
	reply, unsure, err := repeat[Reply](ctx, c, subject, body, wait)
	return reply, afterTries(err, unsure)
}

// repeat also reports whether an earlier try may have been carried out.
func repeat[Reply, Request any](ctx context.Context, c *Client, subject string, body Request, wait time.Duration) (reply Reply, unsure bool, err error) {
	data, err := json.Marshal(body)
	if err != nil {
		return reply, false, err
	}
	var lastFailure error
	pauses := backoff.ExponentialBackOff{InitialInterval: firstPause, MaxInterval: longestPause, Multiplier: 2}
	for {
		answer, err := c.try(ctx, subject, data, wait)
		if err == nil {
			reply, err = decodeReply[Reply](answer)
		}
		if err == nil || !worthRepeating(err) {
			return reply, unsure, err
		}
		unsure = unsure || !errors.Is(err, nats.ErrNoResponders)
		if lastFailure == nil || ctx.Err() == nil {
			lastFailure = err
		}
		select {
		case <-ctx.Done():
			if errors.Is(lastFailure, ctx.Err()) {
				return reply, unsure, ctx.Err()
			}
			return reply, unsure, fmt.Errorf("%w (gave up: %w)", lastFailure, ctx.Err())
		case <-time.After(pauses.NextBackOff()):
		}
	}
}

func (c *Client) try(ctx context.Context, subject string, data []byte, wait time.Duration) ([]byte, error) {
	c.mu.Lock()
	// A reconnect replaces the connection before it ends it, so under the lock only Close can have ended it.
	connection, closed := c.connection, c.connection.Err() != nil
	c.mu.Unlock()
	if closed {
		return nil, nats.ErrConnectionClosed
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout+wait)
	defer cancel()
	defer context.AfterFunc(connection, cancel)()

	msg, err := c.conn.RequestMsgWithContext(ctx, &nats.Msg{Subject: subject, Data: data, Header: nats.Header{"Authorization": {"Bearer " + c.token}}})
	if err != nil && connection.Err() != nil {
		return nil, fmt.Errorf("the connection to the dispatcher was lost: %w", err)
	}
	if err != nil {
		return nil, err
	}
	if code := msg.Header.Get(micro.ErrorCodeHeader); code != "" {
		return nil, decodeError(Code(code), msg)
	}
	return msg.Data, nil
}

func worthRepeating(err error) bool {
	for _, passing := range []error{Unavailable, nats.ErrNoResponders, nats.ErrReconnectBufExceeded, context.DeadlineExceeded, context.Canceled} {
		if errors.Is(err, passing) {
			return true
		}
	}
	return false
}
