package service

import (
	"context"
	"strings"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/storage"
)

// CancelBody is client.CancelRequest with a wait_timeout of 0 told from none.
type CancelBody struct {
	ID          string           `json:"id"`
	Nonce       *client.Wei      `json:"nonce"`
	Wait        client.Wait      `json:"wait"`
	WaitTimeout *client.Duration `json:"wait_timeout"`
}

// BumpBody is client.BumpRequest with a wait_timeout of 0 told from none.
type BumpBody struct {
	ID           string           `json:"id"`
	MaxFeePerGas *client.Wei      `json:"max_fee_per_gas"`
	Wait         client.Wait      `json:"wait"`
	WaitTimeout  *client.Duration `json:"wait_timeout"`
}

// Cancel has a no-op take the nonce of an operation, or a nonce that no operation has.
func (s *Service) Cancel(ctx context.Context, request Request[CancelBody]) (_ client.Operation, err error) {
	defer classifyResult(&err)
	key, err := request.authorize(ctx, s, toAct)
	if err != nil {
		return client.Operation{}, err
	}
	body := request.Body
	act := actors.Act{Cancel: body.ID, Caller: request.Caller.Name()}
	switch nonce := body.Nonce.Int(); {
	case (body.ID == "") == (nonce == nil):
		return client.Operation{}, Refusef(client.InvalidRequest, "id: give either id or nonce")
	case nonce == nil:
	case key.Kind == storage.KindGroup:
		return client.Operation{}, Refusef(client.InvalidRequest, "nonce: a group has none; ask the member that has it")
	case !nonce.IsUint64():
		return client.Operation{}, Refusef(client.InvalidRequest, "nonce: %s is out of range", nonce)
	default:
		act.Fill = new(nonce.Uint64())
	}
	return s.act(ctx, key, act, body.Wait, body.WaitTimeout)
}

// Bump raises an operation's fees now.
func (s *Service) Bump(ctx context.Context, request Request[BumpBody]) (_ client.Operation, err error) {
	defer classifyResult(&err)
	key, err := request.authorize(ctx, s, toAct)
	if err != nil {
		return client.Operation{}, err
	}
	body := request.Body
	switch ceiling := body.MaxFeePerGas.Int(); {
	case body.ID == "":
		return client.Operation{}, Refusef(client.InvalidRequest, "id: is required")
	case ceiling != nil && ceiling.Sign() == 0:
		return client.Operation{}, Refusef(client.InvalidRequest, "max_fee_per_gas: must be above 0; leave it out to keep the ceiling")
	}
	entry, err := s.config.Router.Get(ctx, key, body.ID, actors.Wait{})
	if err != nil {
		return client.Operation{}, err
	}
	// A higher ceiling must fit the budgets of the operation's group, which its member does not know.
	if entry.Group() != "" && body.MaxFeePerGas != nil {
		return s.bumpThroughGroup(ctx, request, key, entry)
	}
	return s.bump(ctx, request, key, entry)
}

func (s *Service) bumpThroughGroup(ctx context.Context, request Request[BumpBody], member storage.Key, entry *storage.Entry) (client.Operation, error) {
	ofGroup := *entry
	ofGroup.ID = storage.IDAtGroup(entry.Group(), entry.ID)
	if _, err := s.bump(ctx, request, storage.GroupKey(member.Chain, entry.Group()), &ofGroup); err != nil {
		return client.Operation{}, err
	}
	bumped, err := s.config.Router.Get(ctx, member, entry.ID, actors.Wait{})
	if err != nil {
		return client.Operation{}, err
	}
	return s.config.Renderer.Operation(member, bumped), nil
}

func (s *Service) bump(ctx context.Context, request Request[BumpBody], key storage.Key, entry *storage.Entry) (client.Operation, error) {
	body := request.Body
	// Whoever asks, the higher fees come out of the budgets of the caller who submitted the operation.
	submitter, held := s.permitFor(key, s.config.Directory.Named(entry.Caller))
	if !held {
		return client.Operation{}, isGone(key)
	}
	act := actors.Act{Bump: entry.ID, MaxFeePerGas: body.MaxFeePerGas.Int(), Caller: request.Caller.Name(), Budgets: submitter.policy.Budgets()}
	return s.act(ctx, key, act, body.Wait, body.WaitTimeout)
}

func (s *Service) act(ctx context.Context, key storage.Key, act actors.Act, stage client.Wait, timeout *client.Duration) (client.Operation, error) {
	wait, err := parseWait(stage, timeout)
	if err != nil {
		return client.Operation{}, err
	}
	entry, err := s.config.Router.Act(ctx, key, act, wait)
	if err != nil {
		return client.Operation{}, err
	}
	return s.config.Renderer.Operation(key, entry), nil
}

// Pause has a sender refuse new ids.
func (s *Service) Pause(ctx context.Context, request Request[NoBody]) (client.Status, error) {
	return s.setPaused(ctx, request, true)
}

// Resume ends a pause, whether a caller or the sender itself began it.
func (s *Service) Resume(ctx context.Context, request Request[NoBody]) (client.Status, error) {
	return s.setPaused(ctx, request, false)
}

func (s *Service) setPaused(ctx context.Context, request Request[NoBody], paused bool) (_ client.Status, err error) {
	defer classifyResult(&err)
	key, err := request.authorize(ctx, s, toAct)
	if err != nil {
		return client.Status{}, err
	}
	status, err := s.config.Router.SetPaused(ctx, key, paused, request.Caller.Name())
	if err != nil {
		return client.Status{}, err
	}
	s.config.Logger.Info("a sender's pause was set", "chain", key.Chain, "sender", strings.ToLower(key.Label()), "paused", paused, "caller", request.Caller.Name())
	return s.renderStatus(status), nil
}
