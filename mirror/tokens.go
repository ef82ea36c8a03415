package mirror

import (
	"context"
	"strconv"

	"github.com/ethereum/go-ethereum/common"
)

// maxEntityNumber is the largest that the mirror takes in a path.
const maxEntityNumber = 9_999_999_999

// TokenCreated returns when the native token at that address was made. Any other address is ErrNotFound.
func (c *Client) TokenCreated(ctx context.Context, address common.Address) (Timestamp, error) {
	wire, err := getNumbered[struct {
		Created Timestamp `json:"created_timestamp"`
	}](ctx, c, "tokens/", address)
	return wire.Created, err
}

// ScheduleCreated is TokenCreated for a scheduled transaction.
func (c *Client) ScheduleCreated(ctx context.Context, address common.Address) (Timestamp, error) {
	wire, err := getNumbered[struct {
		Created Timestamp `json:"consensus_timestamp"`
	}](ctx, c, "schedules/", address)
	return wire.Created, err
}

// getNumbered reads an entity whose only address is its number. The mirror supplies its own shard and realm.
func getNumbered[T any](ctx context.Context, c *Client, path string, address common.Address) (T, error) {
	number := address.Big()
	if number.Sign() == 0 || !number.IsUint64() || number.Uint64() > maxEntityNumber {
		var none T
		return none, c.errorf("%w", ErrNotFound)
	}
	return get[T](ctx, c, path+strconv.FormatUint(number.Uint64(), 10), nil)
}
