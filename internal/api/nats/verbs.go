package nats

import (
	"cmp"
	"context"
	"encoding/json"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/strictjson"
	"github.com/dispatcher/dispatcher/sender"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	maxWaitTimeout   = 10 * time.Minute
	defaultListLimit = 100
	maxListLimit     = 1000
)

// submitBody is client.SubmitRequest with gas in any form that an amount may take.
type submitBody struct {
	ID           string           `json:"id"`
	To           *client.Address  `json:"to"`
	Value        *client.Wei      `json:"value"`
	Data         *hexutil.Bytes   `json:"data"`
	Gas          *client.Wei      `json:"gas"`
	MaxFeePerGas *client.Wei      `json:"max_fee_per_gas"`
	Deadline     *time.Time       `json:"deadline"`
	RetryOf      *string          `json:"retry_of"`
	Metadata     *json.RawMessage `json:"metadata"`
	Wait         client.Wait      `json:"wait"`
	WaitTimeout  *client.Duration `json:"wait_timeout"`
}

// getBody is client.GetRequest with a wait_timeout of 0 told from none.
type getBody struct {
	ID          string           `json:"id"`
	Hash        *common.Hash     `json:"hash"`
	Wait        client.Wait      `json:"wait"`
	WaitTimeout *client.Duration `json:"wait_timeout"`
}

// parse returns the sender and the body of a request.
func parse[Body any](ctx context.Context, a *API, c call) (key storage.Key, body Body, err error) {
	if key, err = a.sender(ctx, c); err != nil {
		return key, body, err
	}
	body, err = parseBody[Body](c)
	return key, body, err
}

func parseBody[Body any](c call) (Body, error) {
	body, err := strictjson.Decode[Body](c.body)
	if err != nil {
		return body, refusef(client.InvalidRequest, "%s", err)
	}
	return body, nil
}

func (a *API) submit(ctx context.Context, c call) (client.Operation, error) {
	if c.caller.Role != access.Send {
		return client.Operation{}, refusef(client.Unauthorized, "role: caller %q has the role %q, which may not submit", c.caller.Name, c.caller.Role)
	}
	key, body, err := parse[submitBody](ctx, a, c)
	if err != nil {
		return client.Operation{}, err
	}
	rules, held := a.Directory.Policy(key.Chain, key.Address, c.caller)
	if !held {
		return client.Operation{}, refusef(client.Unavailable, "sender: %s", access.KeyIsGone)
	}
	order, err := body.order(c.caller)
	if err != nil {
		return client.Operation{}, err
	}
	wait, err := parseWait(body.Wait, body.WaitTimeout)
	if err != nil {
		return client.Operation{}, err
	}
	rules.Apply(&order)
	entry, err := a.Router.Submit(ctx, key, order, wait)
	if err != nil {
		return client.Operation{}, err
	}
	return operation(key, entry), nil
}

func (body submitBody) order(caller *access.Caller) (sender.Order, error) {
	order := sender.Order{
		ID: body.ID, Caller: caller.Name, MaxFeePerGas: body.MaxFeePerGas.Int(),
		Intent: storage.Intent{To: (*common.Address)(body.To), Value: cmp.Or(body.Value.Int(), new(big.Int))},
	}
	if body.Data != nil {
		order.Intent.Data = *body.Data
	}
	if body.Metadata != nil {
		order.Metadata = *body.Metadata
	}
	if body.Deadline != nil {
		// The zero time stands for none, and the store keeps no year past 9999.
		if order.Deadline = *body.Deadline; order.Deadline.IsZero() || order.Deadline.UTC().Year() > 9999 {
			return order, refusef(client.InvalidRequest, "deadline: is out of range; leave it out for none")
		}
	}
	if body.RetryOf != nil {
		if order.RetryOf = *body.RetryOf; order.RetryOf == "" {
			return order, refusef(client.InvalidRequest, "retry_of: is empty; leave it out unless this is a retry")
		}
	}
	if gas := body.Gas.Int(); gas != nil {
		if !gas.IsUint64() || gas.Sign() == 0 {
			return order, refusef(client.InvalidRequest, "gas: %s is out of range; leave it out to have it estimated", gas)
		}
		order.Gas = gas.Uint64()
	}
	if refusal := order.Validate(); refusal != nil {
		return order, refusal
	}
	return order, nil
}

func parseWait(wait client.Wait, timeout *client.Duration) (actors.Wait, error) {
	parsed := actors.Wait{Timeout: client.DefaultWaitTimeout}
	if timeout != nil {
		parsed.Timeout = time.Duration(*timeout)
	}
	if parsed.Timeout < 0 || parsed.Timeout > maxWaitTimeout {
		return actors.Wait{}, refusef(client.InvalidRequest, "wait_timeout: must be between 0s and %s", maxWaitTimeout)
	}
	switch wait {
	case "":
		return actors.Wait{}, nil
	case client.WaitSent:
		parsed.Stage = actors.StageSent
	case client.WaitIncluded:
		parsed.Stage = actors.StageIncluded
	case client.WaitFinal:
		parsed.Stage = actors.StageFinal
	default:
		return parsed, refusef(client.InvalidRequest, "wait: must be sent, included or final")
	}
	return parsed, nil
}

func (a *API) get(ctx context.Context, c call) (client.Operation, error) {
	key, body, err := parse[getBody](ctx, a, c)
	if err != nil {
		return client.Operation{}, err
	}
	wait, err := parseWait(body.Wait, body.WaitTimeout)
	if err != nil {
		return client.Operation{}, err
	}
	if (body.ID == "") == (body.Hash == nil) {
		return client.Operation{}, refusef(client.InvalidRequest, "id: give either id or hash")
	}
	if body.Hash != nil {
		found, err := a.Router.LocateFor(ctx, key, *body.Hash)
		if err != nil {
			return client.Operation{}, err
		}
		if found.Entry == nil || !found.Entry.IsOperation() {
			return client.Operation{}, refusef(client.NotFound, "hash: no operation of this sender has the attempt %s", body.Hash)
		}
		body.ID = found.Entry.ID
	}
	entry, err := a.Router.Get(ctx, key, body.ID, wait)
	if err != nil {
		return client.Operation{}, err
	}
	return operation(key, entry), nil
}

func (a *API) list(ctx context.Context, c call) (client.Page, error) {
	key, body, err := parse[client.ListRequest](ctx, a, c)
	if err != nil {
		return client.Page{}, err
	}
	query := storage.Query{State: storage.State(body.State), Since: body.Since, Until: body.Until, Limit: cmp.Or(body.Limit, defaultListLimit)}
	if states := storage.States(); query.State != "" && !slices.Contains(states, query.State) {
		return client.Page{}, refusef(client.InvalidRequest, "state: must be one of %s", states)
	}
	if query.Limit < 1 || query.Limit > maxListLimit {
		return client.Page{}, refusef(client.InvalidRequest, "limit: must be between 1 and %d", maxListLimit)
	}
	if body.Cursor != "" {
		below, err := strconv.ParseUint(body.Cursor, 10, 64)
		if err != nil {
			return client.Page{}, refusef(client.InvalidRequest, "cursor: not one that a page gave")
		}
		query.Below = &below
	}
	found, err := a.Router.List(ctx, key, query)
	page := client.Page{Operations: each(found.Entries, func(entry *storage.Entry) client.Operation { return operation(key, entry) })}
	if found.More {
		page.Cursor = strconv.FormatUint(found.Entries[len(found.Entries)-1].Nonce, 10)
	}
	return page, err
}

func (a *API) status(ctx context.Context, c call) (client.Status, error) {
	key, err := a.sender(ctx, c)
	if c.caller.Role == access.Operate && !a.Directory.HoldsKey(key.Chain, key.Address) {
		key, err = a.key(c) // operators also see wallets
	}
	if err == nil {
		_, err = parseBody[struct{}](c)
	}
	if err != nil {
		return client.Status{}, err
	}
	status, err := a.Router.Status(ctx, key)
	return a.describe(status), err
}

func (a *API) senders(ctx context.Context, c call) (client.SenderList, error) {
	if _, err := parseBody[struct{}](c); err != nil {
		return client.SenderList{}, err
	}
	statuses, err := a.Router.Statuses(ctx, c.caller.Role == access.Operate)
	statuses = slices.DeleteFunc(statuses, func(s actors.Status) bool { return !s.IsWallet() && !c.caller.Sees(s.Key.Address) })
	return client.SenderList{Senders: each(statuses, a.describe), Members: each(a.Router.Members(), member)}, err
}
