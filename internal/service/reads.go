package service

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/storage"
)

const (
	defaultPageLimit = 100
	// MaxPageLimit is the most operations or events in a page.
	MaxPageLimit = 1000
)

// GetBody is client.GetRequest with a wait_timeout of 0 told from none.
type GetBody struct {
	ID          string           `json:"id"`
	Hash        *common.Hash     `json:"hash"`
	Wait        client.Wait      `json:"wait"`
	WaitTimeout *client.Duration `json:"wait_timeout"`
}

// Get returns an operation, by its id or by the hash of any of its attempts.
func (s *Service) Get(ctx context.Context, request Request[GetBody]) (_ client.Operation, err error) {
	defer classifyResult(&err)
	key, err := request.authorize(ctx, s, toLook)
	if err != nil {
		return client.Operation{}, err
	}
	body := request.Body
	wait, err := parseWait(body.Wait, body.WaitTimeout)
	if err != nil {
		return client.Operation{}, err
	}
	if (body.ID == "") == (body.Hash == nil) {
		return client.Operation{}, Refusef(client.InvalidRequest, "id: give either id or hash")
	}
	if body.Hash != nil {
		found, err := s.config.Router.LocateFor(ctx, key, *body.Hash)
		if err != nil {
			return client.Operation{}, err
		}
		if found.Entry == nil || !found.Entry.IsOperation() {
			return client.Operation{}, Refusef(client.NotFound, "hash: no operation of this sender has the attempt %s", body.Hash)
		}
		body.ID = found.Entry.ID
	}
	entry, err := s.config.Router.Get(ctx, key, body.ID, wait)
	if err != nil {
		return client.Operation{}, err
	}
	return s.config.Renderer.Operation(key, entry), nil
}

// List returns a page of a sender's operations, newest first.
func (s *Service) List(ctx context.Context, request Request[client.ListRequest]) (_ client.Page, err error) {
	defer classifyResult(&err)
	key, err := request.authorize(ctx, s, toLook)
	if err != nil {
		return client.Page{}, err
	}
	body := request.Body
	query := storage.Query{State: storage.State(body.State), Since: body.Since, Until: body.Until}
	if states := storage.States(); query.State != "" && !slices.Contains(states, query.State) {
		return client.Page{}, Refusef(client.InvalidRequest, "state: must be one of %s", states)
	}
	if query.Limit, err = parseLimit(body.Limit); err != nil {
		return client.Page{}, err
	}
	if body.Cursor != "" {
		below, err := strconv.ParseUint(body.Cursor, 10, 64)
		if err != nil {
			return client.Page{}, Refusef(client.InvalidRequest, "cursor: not one that a page gave")
		}
		query.Below = &below
	}
	found, err := s.config.Router.List(ctx, key, query)
	page := client.Page{Operations: each(found.Entries, func(entry *storage.Entry) client.Operation { return s.config.Renderer.Operation(key, entry) })}
	if found.More {
		page.Cursor = strconv.FormatUint(found.Entries[len(found.Entries)-1].Nonce, 10)
	}
	return page, err
}

// parseLimit returns the most items that a page may have.
func parseLimit(asked int) (int, error) {
	if asked < 0 || asked > MaxPageLimit {
		return 0, Refusef(client.InvalidRequest, "limit: must be between 1 and %d", MaxPageLimit)
	}
	return cmp.Or(asked, defaultPageLimit), nil
}

// Status describes a sender. An operator may also ask about a wallet.
func (s *Service) Status(ctx context.Context, request Request[NoBody]) (_ client.Status, err error) {
	defer classifyResult(&err)
	rights, err := s.checkRole(request.Caller, toLook)
	if err != nil {
		return client.Status{}, err
	}
	key, err := s.resolve(request.Target)
	if err != nil {
		return client.Status{}, err
	}
	if s.holdsKey(key) || !seesWallets(rights) {
		err = s.checkAccess(ctx, rights, key)
	}
	if err := cmp.Or(err, request.checkDecoded()); err != nil {
		return client.Status{}, err
	}
	status, err := s.config.Router.Status(ctx, key)
	return s.renderStatus(status), err
}

// Senders describes the caller's senders on every chain, and the members. It reads no Target.
func (s *Service) Senders(ctx context.Context, request Request[NoBody]) (_ client.SenderList, err error) {
	defer classifyResult(&err)
	rights, err := s.checkRole(request.Caller, toLook)
	if err := cmp.Or(err, request.checkDecoded()); err != nil {
		return client.SenderList{}, err
	}
	statuses, err := s.config.Router.Statuses(ctx, seesWallets(rights))
	statuses = slices.DeleteFunc(statuses, func(status actors.Status) bool { return !status.IsWallet() && !rights.Sees(status.Key.Address) })
	return client.SenderList{Senders: each(statuses, s.renderStatus), Members: each(s.config.Router.Members(), renderMember)}, err
}

func seesWallets(rights *access.Caller) bool { return rights.Role == access.Operate }
