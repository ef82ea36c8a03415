package service

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/internal/policy"
	"github.com/dispatcher/dispatcher/storage"
)

// SubmitBody is client.SubmitRequest with gas in any form that an amount may take.
type SubmitBody struct {
	ID           string           `json:"id"`
	To           *client.Address  `json:"to"`
	Value        *client.Wei      `json:"value"`
	Data         *hexutil.Bytes   `json:"data"`
	Transfer     *client.Transfer `json:"transfer"`
	Call         *client.Call     `json:"call"`
	Gas          *client.Wei      `json:"gas"`
	MaxFeePerGas *client.Wei      `json:"max_fee_per_gas"`
	Deadline     *time.Time       `json:"deadline"`
	RetryOf      *string          `json:"retry_of"`
	Speed        client.Speed     `json:"speed"`
	After        []string         `json:"after"`
	AfterState   client.Wait      `json:"after_state"`
	Replaces     *string          `json:"replaces"`
	Metadata     *json.RawMessage `json:"metadata"`
	Wait         client.Wait      `json:"wait"`
	WaitTimeout  *client.Duration `json:"wait_timeout"`
}

// Submit makes an operation, or returns the one that has the id.
func (s *Service) Submit(ctx context.Context, request Request[SubmitBody]) (_ Submitted, err error) {
	defer classifyResult(&err)
	rights, err := s.checkRole(request.Caller, toSubmit)
	if err != nil {
		return Submitted{}, err
	}
	key, err := s.resolve(request.Target)
	if err != nil {
		return Submitted{}, err
	}
	permit, refusal := s.permitToSubmit(ctx, key, rights)
	if refusal != nil {
		return Submitted{}, refusal
	}
	if err := request.checkDecoded(); err != nil {
		return Submitted{}, err
	}
	order, err := request.Body.order()
	if err != nil {
		return Submitted{}, err
	}
	wait, err := parseWait(request.Body.Wait, request.Body.WaitTimeout)
	if err != nil {
		return Submitted{}, err
	}
	entry, created, err := s.submit(ctx, permit, order, wait)
	if err != nil {
		return Submitted{}, s.config.Renderer.explain(key.Chain, err)
	}
	return Submitted{Operation: s.config.Renderer.Operation(key, entry), Created: created}, nil
}

// permit is the terms on which one caller uses one configured sender.
type permit struct {
	key    storage.Key
	caller *access.Caller
	policy policy.Pair
}

// permitFor reports false for a sender whose key this member does not hold, and whose policy it therefore does not know.
func (s *Service) permitFor(key storage.Key, caller *access.Caller) (_ permit, held bool) {
	pair, held := s.config.Directory.Policy(key, caller)
	return permit{key: key, caller: caller, policy: pair}, held
}

// permitToSubmit is the one judgement of a sender for Submit and Send. A key that is gone answers before access does:
// a configuration cannot list a sender whose key it lacks, so the caller with an open payment has lost its access too.
// That caller must hear that the outcome is open, or it would pay again from another sender.
func (s *Service) permitToSubmit(ctx context.Context, key storage.Key, caller *access.Caller) (permit, *client.Error) {
	switch granted, held := s.permitFor(key, caller); {
	case !held && s.isSender(ctx, key):
		return permit{}, isGone(key)
	case !held:
		return permit{}, unknownSender(key)
	case !caller.SeesKey(key):
		return permit{}, noAccess(caller, key)
	default:
		return granted, nil
	}
}

// submit is the one place where an order leaves for a sender.
//
// It does not itself refuse what policy forbids, or an id of the dispatcher's own. The id may belong to an operation
// from before that rule, and a refusal would tell the caller that a payment which was made was not. So the order
// carries a denial, which the sender applies only once it has found the id to be new.
func (s *Service) submit(ctx context.Context, p permit, order book.Order, wait actors.Wait) (_ *storage.Entry, created bool, err error) {
	assert(p.caller.Role == access.Send, "an order's caller has the role send")
	assert(p.caller.SeesKey(p.key), "an order's caller has access to its sender")
	order.Caller = p.caller.Name
	p.policy.Apply(&order)
	hasOwnID := strings.HasPrefix(order.ID, storage.OwnPrefix)
	if hasOwnID {
		order.Denial = fmt.Sprintf("id: those that begin with %q are the dispatcher's own", storage.OwnPrefix)
	}
	entry, created, err := s.config.Router.Submit(ctx, p.key, order, wait)
	if hasOwnID && isRefusal(err, book.PolicyDenied) {
		return nil, false, &book.Refusal{Code: book.InvalidRequest, Message: order.Denial}
	}
	return entry, created, err
}

func (body SubmitBody) order() (book.Order, error) {
	spelled := spelling{To: body.To, Value: body.Value, Transfer: body.Transfer, Call: body.Call}
	if body.Data != nil {
		spelled.Data = *body.Data
	}
	intent, err := spelled.intent()
	if err != nil {
		return book.Order{}, err
	}
	order := book.Order{ID: body.ID, MaxFeePerGas: body.MaxFeePerGas.Int(), Intent: intent}
	if body.Metadata != nil {
		order.Metadata = *body.Metadata
	}
	if body.Deadline != nil {
		// The zero time stands for none, and the store keeps no year past 9999.
		if order.Deadline = *body.Deadline; order.Deadline.IsZero() || order.Deadline.UTC().Year() > 9999 {
			return order, Refusef(client.InvalidRequest, "deadline: is out of range; leave it out for none")
		}
	}
	if body.RetryOf != nil {
		if order.RetryOf = *body.RetryOf; order.RetryOf == "" {
			return order, Refusef(client.InvalidRequest, "retry_of: is empty; leave it out unless this is a retry")
		}
	}
	if gas := body.Gas.Int(); gas != nil {
		if !gas.IsUint64() || gas.Sign() == 0 {
			return order, Refusef(client.InvalidRequest, "gas: %s is out of range; leave it out to have it estimated", gas)
		}
		order.Gas = gas.Uint64()
	}
	if err := body.tie(&order); err != nil {
		return order, err
	}
	if refusal := order.Validate(); refusal != nil {
		return order, refusal
	}
	return order, nil
}

// tie fills in when the order is to run: how fast, after what, and in place of what.
func (body SubmitBody) tie(order *book.Order) error {
	switch body.Speed {
	case "", client.SpeedNormal:
	case client.SpeedSlow, client.SpeedFast:
		order.Speed = storage.Speed(body.Speed)
	default:
		return Refusef(client.InvalidRequest, "speed: must be slow, normal or fast")
	}
	order.After = slices.Compact(slices.Sorted(slices.Values(body.After)))
	switch body.AfterState {
	case "", client.WaitFinal:
	case client.WaitIncluded:
		order.AfterIncluded = len(order.After) > 0
	default:
		return Refusef(client.InvalidRequest, "after_state: must be final or included")
	}
	if body.Replaces != nil {
		if order.Replaces = *body.Replaces; order.Replaces == "" {
			return Refusef(client.InvalidRequest, "replaces: is empty; leave it out unless this is a replacement")
		}
	}
	return nil
}
