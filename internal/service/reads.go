package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"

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
		if body.ID, err = s.idOfAttempt(ctx, key, *body.Hash); err != nil {
			return client.Operation{}, err
		} else if body.ID == "" {
			return client.Operation{}, Refusef(client.NotFound, "hash: no operation of %s has the attempt %s", key.Label(), body.Hash)
		}
	}
	entry, err := s.config.Router.Get(ctx, key, body.ID, wait)
	if err != nil {
		return client.Operation{}, err
	}
	return s.config.Renderer.Operation(key, entry), nil
}

// idOfAttempt is empty if no operation of the sender or group has that hash.
func (s *Service) idOfAttempt(ctx context.Context, key storage.Key, hash common.Hash) (string, error) {
	if key.Kind == storage.KindSender {
		found, err := s.config.Router.LocateFor(ctx, key, hash)
		if err != nil || found.Entry == nil {
			return "", err
		}
		return found.Entry.ID, nil
	}
	found, err := s.config.Router.Locate(ctx, key.Chain, hash)
	if err != nil || found.Entry == nil || found.Entry.Group() != key.Name {
		return "", err
	}
	return storage.IDAtGroup(key.Name, found.Entry.ID), nil
}

// List returns a page of the operations of a sender or a group, newest first.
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
	if body.Cursor != "" && !parseCursor(body.Cursor, &query) {
		return client.Page{}, Refusef(client.InvalidRequest, "cursor: not one that a page gave")
	}
	found, err := s.config.Router.List(ctx, key, query)
	page := client.Page{Operations: each(found.Entries, func(entry *storage.Entry) client.Operation { return s.config.Renderer.Operation(key, entry) })}
	if found.Next != nil {
		page.Cursor = cursorOf(*found.Next)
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
	if s.holdsKey(key) || key.Kind == storage.KindGroup || !seesWallets(rights) {
		err = s.checkAccess(ctx, rights, key)
	}
	if err := cmp.Or(err, request.checkDecoded()); err != nil {
		return client.Status{}, err
	}
	status, err := s.config.Router.Status(ctx, key)
	return s.renderStatus(status), err
}

// Senders describes the caller's senders and groups on every chain, and the members. It reads no Target.
func (s *Service) Senders(ctx context.Context, request Request[NoBody]) (_ client.SenderList, err error) {
	defer classifyResult(&err)
	rights, err := s.checkRole(request.Caller, toLook)
	if err := cmp.Or(err, request.checkDecoded()); err != nil {
		return client.SenderList{}, err
	}
	statuses, err := s.config.Router.Statuses(ctx, seesWallets(rights))
	list := client.SenderList{Senders: []client.Status{}, Members: each(s.config.Router.Members(), renderMember)}
	for _, status := range statuses {
		switch {
		case !status.IsWallet() && !rights.SeesKey(status.Key):
		case status.IsGroup():
			list.Groups = append(list.Groups, s.renderStatus(status))
		default:
			list.Senders = append(list.Senders, s.renderStatus(status))
		}
	}
	return list, err
}

func seesWallets(rights *access.Caller) bool { return rights.Role == access.Operate }
