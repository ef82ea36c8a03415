package mirror

import (
	"context"
	"errors"
	"net/url"

	"github.com/ethereum/go-ethereum/common"
)

// CheckVersion returns ErrTooOld for a mirror that this package cannot read. No route gives the version, so it
// asks for a result that does not exist: a mirror checks the parameters first.
func (c *Client) CheckVersion(ctx context.Context) error {
	_, err := get[struct{}](ctx, c, "contracts/results/"+common.MaxHash.Hex(), url.Values{"hbar": {"false"}})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
