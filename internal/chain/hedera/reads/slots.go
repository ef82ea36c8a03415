package reads

import (
	"context"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/errgroup"
)

// maxSlots is far below geth's 1,024, because each slot costs a request.
const maxSlots = 64

// getStorageValues names the moment even for the head, so that all slots are of one block.
func (r *Reader) getStorageValues(ctx context.Context, args arguments) (map[common.Address][]common.Hash, error) {
	asked, err := required[map[common.Address][]common.Hash](args, 0, "slots")
	if err != nil {
		return nil, err
	}
	name, err := optional(args, 1, "block", latest)
	if err != nil {
		return nil, err
	}
	count := 0
	for _, slots := range asked {
		count += len(slots)
	}
	if count == 0 || count > maxSlots {
		return nil, errorf(codeInvalidParams, "invalid argument 0 (slots): %d slots, and a call may ask for 1 to %d", count, maxSlots)
	}
	header, err := r.existingHeader(ctx, name)
	if err != nil {
		return nil, err
	}
	values := make(map[common.Address][]common.Hash, len(asked))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLookups)
	for address, slots := range asked {
		found := make([]common.Hash, len(slots))
		values[address] = found
		for i, slot := range slots {
			group.Go(func() (err error) {
				found[i], err = r.client.Storage(ctx, address, slot, header.To)
				return unlessMissing(err)
			})
		}
	}
	return values, group.Wait()
}
