package actors

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/actors/internal/wire"
	"github.com/dispatcher/dispatcher/internal/book"
	"github.com/dispatcher/dispatcher/storage"
)

// list merges by their creation the operations that have slots and those that have none. The query holds a position in each.
func (m *Member) list(ctx context.Context, key storage.Key, query storage.Query) (page Page, err error) {
	var slotted, slotless []*storage.Entry
	if key.Kind == storage.KindSender {
		if slotted, err = m.listKind(ctx, key, query); err != nil {
			return Page{}, err
		}
	}
	if m.view.Record(key).HadSlotless {
		without := query
		without.Slotless = true
		if slotless, err = m.listKind(ctx, key, without); err != nil {
			return Page{}, err
		}
	}
	// The manifest is read last, since it changes before anything expires.
	if mayBeFinished(query) {
		if err := m.checkWhole(ctx, query); err != nil {
			return Page{}, err
		}
	}
	for size, next := 0, query; len(slotted)+len(slotless) > 0; {
		from := &slotted
		if len(slotted) == 0 || (len(slotless) > 0 && slotless[0].CreatedAt.After(slotted[0].CreatedAt)) {
			from = &slotless
		}
		bare := withoutSignedBytes((*from)[0], nil)
		encoded, err := wire.Encode(bare)
		if err != nil {
			return Page{}, err
		}
		// As JSON a page can be four times as large, and an operator's own server may take only 1 MiB.
		full := len(page.Entries) == query.Limit || size > maxAnswerBytes
		if size += len(encoded); full || (len(page.Entries) > 0 && int64(4*size) > m.config.Conn.MaxPayload()) {
			page.Next = &next
			break
		}
		page.Entries = append(page.Entries, bare)
		next = next.After(bare)
		*from = (*from)[1:]
	}
	return page, nil
}

func mayBeFinished(query storage.Query) bool { return query.State == "" || query.State.Final() }

// listKind returns, in order, more than the query's limit if there are as many.
func (m *Member) listKind(ctx context.Context, key storage.Key, query storage.Query) ([]*storage.Entry, error) {
	entries := m.view.Operations(key, func(entry *storage.Entry) bool {
		if entry.HasSlot() {
			return query.Matches(entry.Nonce, entry.State, entry.CreatedAt)
		}
		return query.MatchesSlotless(&entry.Operation)
	})
	if mayBeFinished(query) {
		query.Limit++
		finished, err := m.config.Storage.List(ctx, key, query)
		if err != nil {
			return nil, err
		}
		entries = append(entries, finished...)
	}
	slices.SortFunc(entries, func(a, b *storage.Entry) int {
		if query.Slotless {
			return storage.CompareAge(&b.Operation, &a.Operation)
		}
		return cmp.Compare(b.Nonce, a.Nonce)
	})
	return slices.CompactFunc(entries, func(a, b *storage.Entry) bool { return a.ID == b.ID && a.Nonce == b.Nonce }), nil
}

// checkWhole refuses a period from which operations are missing. With no start, a listing claims only the newest before its end.
func (m *Member) checkWhole(ctx context.Context, query storage.Query) error {
	field, earliest := "since", query.Since
	if earliest.IsZero() {
		field = "until"
		earliest = query.Until
	}
	if earliest.IsZero() {
		return nil
	}
	manifest, err := m.config.Storage.Manifest(ctx, nil)
	if err != nil || !earliest.Before(manifest.WholeFrom) {
		return err
	}
	return &book.Refusal{Code: book.InvalidRequest, Message: fmt.Sprintf(
		"%s: history is whole only from %s, because earlier operations have expired: ask for a period that begins then or later", field, manifest.WholeFrom.Format(time.RFC3339))}
}
