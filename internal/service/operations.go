package service

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/actors"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// maxSearches is how many senders one search asks at once.
const maxSearches = 32

// Operations finds an id or a hash among all the caller's senders and groups, newest first. It reads no Target.
// If any sender cannot answer, it fails: a short list would say that a payment was never asked for.
func (s *Service) Operations(ctx context.Context, request Request[client.SearchRequest]) (_ client.Page, err error) {
	defer classifyResult(&err)
	rights, err := s.checkRole(request.Caller, toLook)
	if err := cmp.Or(err, request.checkDecoded()); err != nil {
		return client.Page{}, err
	}
	search := request.Body
	if (search.ID == "") == (search.Hash == nil) {
		return client.Page{}, Refusef(client.InvalidRequest, "id: give either id or hash")
	}
	keys, err := s.keysToSearch(ctx, rights)
	if err != nil {
		return client.Page{}, err
	}
	found := make([]*storage.Entry, len(keys))
	searches, ctx := errgroup.WithContext(ctx)
	searches.SetLimit(maxSearches)
	for i, key := range keys {
		searches.Go(func() (err error) {
			found[i], err = s.search(ctx, key, search)
			return err
		})
	}
	if err := searches.Wait(); err != nil {
		return client.Page{}, err
	}
	page := client.Page{Operations: []client.Operation{}}
	for i, entry := range found {
		// A caller that sees a group has its operation from there, and would count the member's as a second payment.
		if entry != nil && (entry.Group() == "" || !slices.Contains(keys, storage.GroupKey(keys[i].Chain, entry.Group()))) {
			page.Operations = append(page.Operations, s.config.Renderer.Operation(keys[i], entry))
		}
	}
	slices.SortStableFunc(page.Operations, func(a, b client.Operation) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return page, nil
}

// keysToSearch includes the senders that have left the configuration with operations open, since those may still be paid.
func (s *Service) keysToSearch(ctx context.Context, rights *access.Caller) (keys []storage.Key, _ error) {
	for _, chain := range slices.Sorted(maps.Keys(s.config.Chains)) {
		for _, address := range s.config.Directory.Senders(chain, rights) {
			keys = append(keys, storage.Key{Chain: chain, Address: address})
		}
	}
	keys = append(keys, s.config.Directory.Groups(rights)...)
	statuses, err := s.config.Router.Statuses(ctx, false)
	for _, status := range statuses {
		if rights.SeesKey(status.Key) && !s.holdsKey(status.Key) {
			keys = append(keys, status.Key)
		}
	}
	return keys, err
}

// search returns nil if the sender has no such operation.
func (s *Service) search(ctx context.Context, key storage.Key, search client.SearchRequest) (*storage.Entry, error) {
	if search.Hash != nil {
		var err error
		if search.ID, err = s.idOfAttempt(ctx, key, *search.Hash); err != nil || search.ID == "" {
			return nil, err
		}
	}
	entry, err := s.config.Router.Get(ctx, key, search.ID, actors.Wait{})
	if isRefusal(err, book.NotFound) {
		return nil, nil
	}
	return entry, err
}
