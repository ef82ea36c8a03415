package mirror

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
)

const (
	maxPages     = 100
	maxListBytes = 64 << 20
)

// list reads every page of the rows under the field. It returns all of them or none.
func list[T any](ctx context.Context, c *Client, path, field string, query url.Values) ([]T, error) {
	var all []T
	err := walk(ctx, c, path, field, query, maxPages, func(row *T) bool {
		all = append(all, *row)
		return true
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// walk visits rows until visit returns false or the list ends. Unless the query sets a limit, no page comes from the mirror's cache.
func walk[T any](ctx context.Context, c *Client, path, field string, query url.Values, pages int, visit func(*T) bool) error {
	size, fresh := 0, !query.Has("limit")
	// One more than the limit, since a full last page can be followed by an empty one.
	for number := range pages + 1 {
		if fresh {
			setFreshly(query, "limit", maxLimit)
		}
		got, err := page[T](ctx, c, path, field, query)
		if err != nil {
			return err
		}
		if size += got.size; size > maxListBytes {
			return c.errorf("%w: a list is over %d MiB", ErrTooLarge, maxListBytes>>20)
		}
		if number == pages && len(got.rows) > 0 {
			break
		}
		for i := range got.rows {
			if !visit(&got.rows[i]) {
				return nil
			}
		}
		if got.next == nil {
			return nil
		}
		maps.Copy(query, got.next)
	}
	return c.errorf("%w: a list has over %d pages", ErrTooLarge, pages)
}

type sheet[T any] struct {
	rows []T
	size int
	// next is only the query of the next link. The link's path knows nothing of a
	// provider's prefix, and its host is not one to be trusted with the API key.
	next url.Values
}

func page[T any](ctx context.Context, c *Client, path, field string, query url.Values) (sheet[T], error) {
	body, err := get[map[string]json.RawMessage](ctx, c, path, query)
	if err != nil {
		return sheet[T]{}, err
	}
	got := sheet[T]{size: len(body[field])}
	if err := json.Unmarshal(body[field], &got.rows); err != nil {
		return sheet[T]{}, c.errorf("unreadable list of %s: %s", field, c.quote(err.Error()))
	}
	var links struct {
		Next string `json:"next"`
	}
	if body["links"] != nil && json.Unmarshal(body["links"], &links) != nil {
		return sheet[T]{}, c.errorf("unreadable links in a list of %s", field)
	}
	if links.Next == "" {
		return got, nil
	}
	next, err := url.Parse(links.Next)
	if err != nil || next.RawQuery == "" {
		return sheet[T]{}, c.errorf("unreadable next link in a list of %s", field)
	}
	got.next = next.Query()
	return got, nil
}

// between selects the rows after one moment and up to another, oldest first.
func between(after, through Timestamp) url.Values {
	return url.Values{"timestamp": {"gte:" + max(after+1, 0).String(), "lte:" + through.String()}, "order": {"asc"}}
}
