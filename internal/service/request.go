package service

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/storage"
)

const maxWaitTimeout = 10 * time.Minute

// Request is one use of a verb, as an entrance has decoded it. Every verb checks it in the same order: the caller's
// role, the target, the caller's access to the target, and then the body. Every error of a verb is a *client.Error.
type Request[Body any] struct {
	Caller Caller
	Target Target
	Body   Body
	// Malformed is why the entrance could not decode Body. The verb reports it, unless it has an earlier reason to refuse.
	Malformed error
}

// NoBody is the body of a verb that takes no fields.
type NoBody struct{}

// Target names a sender in the client's own words, so that every entrance accepts the same spellings.
type Target struct {
	Chain, Sender string
	// Source is where the client wrote them, such as "the subject". Errors name it.
	Source string
}

// need is what a verb asks of the caller's role.
type need int

const (
	toLook need = iota
	toAct
	toSubmit
)

// checkRole returns the caller's rights, if its role allows what is needed.
func (s *Service) checkRole(caller Caller, needed need) (*access.Caller, error) {
	switch rights := s.rightsOf(caller); {
	case rights == nil:
		return nil, Refusef(client.Unauthorized, "Authorization: a caller's token is required")
	case needed == toSubmit && rights.Role != access.Send:
		return nil, Refusef(client.Unauthorized, "role: caller %q has the role %q, which may not submit", rights.Name, rights.Role)
	case needed == toAct && caller.guest:
		return nil, Refusef(client.Unauthorized, "role: a guest only looks")
	case needed == toAct && rights.Role != access.Send && rights.Role != access.Operate:
		return nil, Refusef(client.Unauthorized, "role: caller %q has the role %q, which only looks", rights.Name, rights.Role)
	default:
		return rights, nil
	}
}

// resolve returns the key of a group, or of any address, on a configured chain.
func (s *Service) resolve(target Target) (storage.Key, error) {
	chain, err := strconv.ParseUint(target.Chain, 10, 64)
	if err != nil {
		return storage.Key{}, Refusef(client.InvalidRequest, "chain id: %.64q in %s is not a decimal number", target.Chain, target.Source)
	}
	key := storage.Key{Chain: chain}
	if s.config.Directory.IsGroupName(target.Sender) {
		key = storage.GroupKey(chain, strings.ToLower(target.Sender))
	} else if key.Address, err = s.resolveSender(target); err != nil {
		return storage.Key{}, err
	}
	if !s.config.Directory.HasChain(chain) {
		return storage.Key{}, Refusef(client.UnknownSender, "chain id: chain %d is not configured", chain)
	}
	return key, nil
}

func (s *Service) resolveSender(target Target) (common.Address, error) {
	if access.IsSenderName(target.Sender) {
		address, known := s.config.Directory.SenderNamed(target.Sender)
		if !known {
			return address, Refusef(client.UnknownSender, "sender: none has the name %q", target.Sender)
		}
		return address, nil
	}
	address, err := client.ParseAddress(strings.ToLower(target.Sender))
	if err != nil {
		return common.Address{}, Refusef(client.InvalidRequest, "sender: %.64q in %s is no name, and %s", target.Sender, target.Source, err)
	}
	return common.Address(address), nil
}

// holdsKey is true of a configured group too.
func (s *Service) holdsKey(key storage.Key) bool {
	if key.Kind == storage.KindGroup {
		return len(s.config.Directory.Members(key)) > 0
	}
	return s.config.Directory.HoldsKey(key.Chain, key.Address)
}

// isSender is also true of an address that has left the configuration with operations open, since those may still be paid.
func (s *Service) isSender(ctx context.Context, key storage.Key) bool {
	return s.holdsKey(key) || s.config.Router.MayHaveOperations(ctx, key)
}

func (s *Service) checkAccess(ctx context.Context, rights *access.Caller, key storage.Key) error {
	switch {
	case !s.isSender(ctx, key):
		return unknownSender(key)
	case !rights.SeesKey(key):
		return noAccess(rights, key)
	}
	return nil
}

func unknownSender(key storage.Key) *client.Error {
	return Refusef(client.UnknownSender, "sender: %s is not configured on chain %d", key.Label(), key.Chain)
}

func noAccess(rights *access.Caller, key storage.Key) *client.Error {
	return Refusef(client.Unauthorized, "sender: caller %q has no access to %s", rights.Name, key.Label())
}

func (r Request[Body]) checkDecoded() error {
	if r.Malformed != nil {
		return Refusef(client.InvalidRequest, "%s", r.Malformed)
	}
	return nil
}

// authorize makes the checks that the verbs share, and returns the sender. A new order needs permitToSubmit instead.
func (r Request[Body]) authorize(ctx context.Context, s *Service, needed need) (storage.Key, error) {
	rights, err := s.checkRole(r.Caller, needed)
	if err != nil {
		return storage.Key{}, err
	}
	key, err := s.resolve(r.Target)
	if err != nil {
		return storage.Key{}, err
	}
	if err := s.checkAccess(ctx, rights, key); err != nil {
		return storage.Key{}, err
	}
	return key, r.checkDecoded()
}

func checkWaitTimeout(timeout time.Duration) error {
	if timeout < 0 || timeout > maxWaitTimeout {
		return Refusef(client.InvalidRequest, "wait_timeout: must be between 0s and %s", maxWaitTimeout)
	}
	return nil
}

func parseWait(wait client.Wait, timeout *client.Duration) (actors.Wait, error) {
	parsed := actors.Wait{Timeout: client.DefaultWaitTimeout}
	if timeout != nil {
		parsed.Timeout = time.Duration(*timeout)
	}
	if err := checkWaitTimeout(parsed.Timeout); err != nil {
		return actors.Wait{}, err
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
		return parsed, Refusef(client.InvalidRequest, "wait: must be sent, included or final")
	}
	return parsed, nil
}
