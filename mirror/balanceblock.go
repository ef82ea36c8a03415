package mirror

import (
	"context"
	"net/url"
)

// BlockOfBalance returns a block that the account's balance has all of, or 0 if none is known. It is given any recent block.
//
// Two requests may reach two replicas, so only the account's own reply tells how new it is: by the time of its last change.
// A replica imports each block whole, so it has the block of that change.
func (c *Client) BlockOfBalance(ctx context.Context, account Account, recent Block) (uint64, error) {
	switch changed := account.balanceAt; {
	case changed == 0:
		return 0, nil
	case changed >= recent.From:
		return recent.Number, nil
	}
	// The mirror compares a timestamp with a block's end.
	query := url.Values{"order": {"asc"}, "timestamp": {"gte:" + account.balanceAt.String()}}
	got, err := page[wireBlock](ctx, c, "blocks", "blocks", setFreshly(query, "limit", 1))
	if err != nil || len(got.rows) == 0 {
		return 0, err
	}
	block, err := c.checkBlock(got.rows[0])
	if err != nil || block.From > account.balanceAt {
		return 0, err
	}
	return block.Number, nil
}
