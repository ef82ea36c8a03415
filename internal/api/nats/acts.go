package nats

import (
	"context"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/storage"
)

// cancelBody and bumpBody are the client's requests with a wait_timeout of 0 told from none.
type cancelBody struct {
	ID          string           `json:"id"`
	Nonce       *client.Wei      `json:"nonce"`
	Wait        client.Wait      `json:"wait"`
	WaitTimeout *client.Duration `json:"wait_timeout"`
}

type bumpBody struct {
	ID           string           `json:"id"`
	MaxFeePerGas *client.Wei      `json:"max_fee_per_gas"`
	Wait         client.Wait      `json:"wait"`
	WaitTimeout  *client.Duration `json:"wait_timeout"`
}

// parseAct is parse for a request that changes something.
func parseAct[Body any](ctx context.Context, a *API, c call) (key storage.Key, body Body, err error) {
	if c.caller.Role == access.Read {
		return key, body, refusef(client.Unauthorized, "role: caller %q has the role %q, which only looks", c.caller.Name, c.caller.Role)
	}
	return parse[Body](ctx, a, c)
}

func (a *API) cancel(ctx context.Context, c call) (client.Operation, error) {
	key, body, err := parseAct[cancelBody](ctx, a, c)
	act := actors.Act{Cancel: body.ID, Caller: c.caller.Name}
	switch nonce := body.Nonce.Int(); {
	case err != nil:
		return client.Operation{}, err
	case (body.ID == "") == (nonce == nil):
		return client.Operation{}, refusef(client.InvalidRequest, "id: give either id or nonce")
	case nonce == nil:
	case !nonce.IsUint64():
		return client.Operation{}, refusef(client.InvalidRequest, "nonce: %s is out of range", nonce)
	default:
		act.Fill = new(nonce.Uint64())
	}
	return a.act(ctx, key, act, body.Wait, body.WaitTimeout)
}

func (a *API) bump(ctx context.Context, c call) (client.Operation, error) {
	key, body, err := parseAct[bumpBody](ctx, a, c)
	switch ceiling := body.MaxFeePerGas.Int(); {
	case err != nil:
		return client.Operation{}, err
	case body.ID == "":
		return client.Operation{}, refusef(client.InvalidRequest, "id: is required")
	case ceiling != nil && ceiling.Sign() == 0:
		return client.Operation{}, refusef(client.InvalidRequest, "max_fee_per_gas: must be above 0; leave it out to keep the ceiling")
	}
	// Whoever asks, the higher fees come out of the budgets that the operation was admitted under.
	entry, err := a.Router.Get(ctx, key, body.ID, actors.Wait{})
	if err != nil {
		return client.Operation{}, err
	}
	rules, held := a.Directory.Policy(key.Chain, key.Address, a.Directory.Named(entry.Caller))
	if !held {
		return client.Operation{}, refusef(client.Unavailable, "sender: %s", access.KeyIsGone)
	}
	act := actors.Act{Bump: body.ID, MaxFeePerGas: body.MaxFeePerGas.Int(), Caller: c.caller.Name, Budgets: rules.Budgets()}
	return a.act(ctx, key, act, body.Wait, body.WaitTimeout)
}

func (a *API) act(ctx context.Context, key storage.Key, act actors.Act, stage client.Wait, timeout *client.Duration) (client.Operation, error) {
	wait, err := parseWait(stage, timeout)
	if err != nil {
		return client.Operation{}, err
	}
	entry, err := a.Router.Act(ctx, key, act, wait)
	if err != nil {
		return client.Operation{}, err
	}
	return operation(key, entry), nil
}

func (a *API) setPaused(paused bool) func(context.Context, call) (client.Status, error) {
	return func(ctx context.Context, c call) (client.Status, error) {
		key, _, err := parseAct[struct{}](ctx, a, c)
		if err != nil {
			return client.Status{}, err
		}
		status, err := a.Router.SetPaused(ctx, key, paused, c.caller.Name)
		if err == nil {
			a.Logger.Info("a sender's pause was set", "chain", key.Chain, "sender", key.Address, "paused", paused, "caller", c.caller.Name)
		}
		return a.describe(status), err
	}
}
