package mirror

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
)

const (
	pageSize = "100"
	maxPages = 100
)

// list reads every page of the rows under the field. It returns all of them or none.
func list[T any](ctx context.Context, c *Client, path, field string, query url.Values) ([]T, error) {
	query.Set("limit", pageSize)
	var all []T
	// One more than the limit, since a full last page can be followed by an empty one.
	for number := range maxPages + 1 {
		rows, next, err := page[T](ctx, c, path, field, query)
		if err != nil {
			return nil, err
		}
		if number == maxPages && len(rows) > 0 {
			break
		}
		all = append(all, rows...)
		if next == nil {
			return all, nil
		}
		maps.Copy(query, next)
	}
	return nil, c.errorf("%w: a list has over %d pages", ErrTooLarge, maxPages)
}

// page returns only the query of the next link. Its path knows nothing of a provider's
// prefix, and its host is not one to be trusted with the API key.
func page[T any](ctx context.Context, c *Client, path, field string, query url.Values) ([]T, url.Values, error) {
	body, err := get[map[string]json.RawMessage](ctx, c, path, query)
	if err != nil {
		return nil, nil, err
	}
	var rows []T
	if err := json.Unmarshal(body[field], &rows); err != nil {
		return nil, nil, c.errorf("unreadable list of %s: %s", field, c.quote(err.Error()))
	}
	var links struct {
		Next string `json:"next"`
	}
	if body["links"] != nil && json.Unmarshal(body["links"], &links) != nil {
		return nil, nil, c.errorf("unreadable links in a list of %s", field)
	}
	if links.Next == "" {
		return rows, nil, nil
	}
	next, err := url.Parse(links.Next)
	if err != nil || next.RawQuery == "" {
		return nil, nil, c.errorf("unreadable next link in a list of %s", field)
	}
	return rows, next.Query(), nil
}

// between selects the rows after one moment and up to another, oldest first.
func between(after, through Timestamp) url.Values {
	return url.Values{"timestamp": {"gte:" + max(after+1, 0).String(), "lte:" + through.String()}, "order": {"asc"}}
}
